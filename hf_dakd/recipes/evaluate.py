"""Measure a saved model on a test file."""

from itertools import compress
from typing import Any

import numpy as np

from ..data.columns import FileOptions
from ..data.faq_files import load_queries
from ..data.reading import SIDES, read_labelled
from ..data.tables import read_table
from ..errors import DAKDError
from ..evaluation.measures import measure
from ..hub import FAQ_FILE, local_folder
from ..inference.matcher import warn_cut
from .scoring import load_scorer


def evaluate(model: str, test_file: str, options: FileOptions, faq_file: str | None = None) -> dict[str, Any]:
    """A file of queries and entry ids measures the model's FAQ; labelled pairs or texts measure its scores."""
    if faq_file or ((local_folder(model) / FAQ_FILE).exists() and not _is_labelled(test_file, options)):
        from ..inference.faq import FAQ
        from ..inference.faq_measures import measure_faq

        faq = FAQ.from_pretrained(model, faq_file=faq_file, options=options)
        return measure_faq(faq, *load_queries(test_file, [entry.id for entry in faq.entries], options))
    scorer = load_scorer(model)
    values, truth, _ = read_labelled(test_file, scorer.labels, options, scorer.pairs)
    known = ~np.isnan(truth)
    texts = [list(compress(values[side], known)) for side in SIDES if side in values]
    warn_cut(sum(map(scorer.count_cut, texts)), "texts")
    metrics = measure(scorer.score(texts), truth[known], scorer.labels, scorer.threshold)
    # AUC is undefined on one class, and JSON has no NaN.
    return {name: value for name, value in metrics.items() if value == value} | {"rows": int(known.sum())}


def _is_labelled(file: str, options: FileOptions) -> bool:
    try:
        read_table(file, options.texts(singles=False, labelled=True), options.encoding)
    except DAKDError:
        return False
    return True
