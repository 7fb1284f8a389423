"""An FAQ with its logged and held-out questions, and how well a model does on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from datasets import Dataset

from ..data.entries import Entry, entry_keys, wordings_of
from ..data.faq_files import load_faq, load_queries
from ..data.rows import sides
from ..inference.faq_tuning import LEAST_QUERIES, hold_out_wordings
from ..teachers.cache import ScoreCache
from ..teachers.defaults import defaults_for
from ..teachers.entry_teachers import shortlists
from .choosing import Candidate
from .options import DistillOptions
from .task import load_log


class FAQTask:
    """`entries` are `all_entries` without any wordings that were held out as `queries`."""

    def __init__(self, options: DistillOptions, seed: int, cache: ScoreCache) -> None:
        self.cache = cache
        self.all_entries: list[Entry] = load_faq(options.faq_file, options)
        places = {entry.id: place for place, entry in enumerate(self.all_entries)}
        self.ids: Sequence[str | None]
        if options.validation_file:
            self.entries = self.all_entries
            self.queries, self.ids = load_queries(options.validation_file, places, options)
        else:
            self.entries, self.queries, self.ids = hold_out_wordings(self.all_entries, seed)
        self.wordings = wordings_of(self.entries)
        self.answerable = [query for query, id in zip(self.queries, self.ids, strict=True) if id is not None]
        self.right = np.array([places[id] for id in self.ids if id is not None], np.int64)
        log, seen = load_log(options, pairs=False), {*self.wordings, *self.queries}
        self.logged = [text for text in dict.fromkeys(sides(log)[0] if log else []) if text not in seen]
        self.defaults = defaults_for(wordings_of(self.all_entries) + self.logged[:5000], options.base_model)

    @property
    def can_validate(self) -> bool:
        return len(self.right) >= LEAST_QUERIES and len(self.entries) > 1

    def embed(self, model: Any, *groups: Sequence[str]) -> np.ndarray:
        return np.concatenate([self.cache.embeddings(model, texts) for texts in groups if texts])

    def keys(self, model: Any) -> np.ndarray:
        return entry_keys(self.embed(model, self.wordings), self.entries)

    def measure(self, queries: np.ndarray, keys: np.ndarray) -> dict[str, float]:
        if not len(self.right):
            return {}
        top1 = float((shortlists(queries, keys)[0][:, 0] == self.right).mean())
        return {"top1": top1, "quality": top1}

    def judge(self, model: Any, method: str) -> Candidate:
        metrics = self.measure(self.embed(model, self.answerable), self.keys(model)) if self.answerable else {}
        return Candidate(model, metrics, method)

    def validation_pairs(self, model: Any) -> Dataset | None:
        """Each query with a wording of its entry and one of the nearest other entry: these calibrate the pair score."""
        if not self.can_validate:
            return None
        listed, _ = shortlists(self.embed(model, self.answerable), self.keys(model))
        wrong = np.where(listed[:, 0] == self.right, listed[:, 1], listed[:, 0])
        entries = [self.entries[place].questions for pair in zip(self.right, wrong, strict=True) for place in pair]
        text_b = [questions[row % len(questions)] for row, questions in enumerate(entries)]
        text_a = [query for query in self.answerable for _ in range(2)]
        return Dataset.from_dict({"text_a": text_a, "text_b": text_b, "label": [1.0, 0.0] * len(self.right)})
