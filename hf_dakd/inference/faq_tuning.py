"""Choose an FAQ's settings: how much BM25 and reranking to use, and when to say that no entry fits."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ..data.entries import Entry
from ..data.labels import LabelSpace
from ..evaluation.scores import sigmoid
from .faq_index import Index, Settings
from .off_topic import off_topic_questions

LEXICAL_WEIGHTS = (0.0, 0.2, 0.6, 2.0)
RERANK_WEIGHTS = (0.0, 0.3, 0.6)
LEAST_QUERIES = 30
MOST_QUERIES = 1_000
# Enough for a quartile. Each may cost a reranking, whenever an FAQ file is opened.
MOST_PROBES = 200
# A setting that costs time must gain this much top-1 accuracy.
LEAST_GAIN = 0.005


def hold_out_wordings(entries: Sequence[Entry], seed: int) -> tuple[list[Entry], list[str], list[str]]:
    """The entries without a few of their wordings, those wordings as queries, and each one's entry id."""
    generator = np.random.default_rng(seed)
    kept = list(entries)
    queries: list[str] = []
    ids: list[str] = []
    for place in generator.permutation(len(entries)):
        entry = entries[place]
        if len(entry.questions) >= 3 and len(queries) < MOST_QUERIES:
            count = min(max(1, len(entry.questions) // 8), 20)
            held = set(generator.permutation(len(entry.questions))[:count].tolist())
            queries += [entry.questions[wording] for wording in sorted(held)]
            ids += [entry.id] * len(held)
            kept[place] = replace(entry, questions=tuple(q for at, q in enumerate(entry.questions) if at not in held))
    return (kept, queries, ids) if len(queries) >= LEAST_QUERIES else (list(entries), [], [])


def tune(index: Index, queries: Sequence[str], ids: Sequence[str | None]) -> Settings:
    """`queries` must not be among the wordings. Those whose id is None are ones that no entry fits."""
    runtime, entries = index.runtime, index.entries
    places = {entry.id: place for place, entry in enumerate(entries)}
    answerable = [(query, places[id]) for query, id in zip(queries, ids, strict=True) if id is not None]
    if len(answerable) < LEAST_QUERIES or len(entries) < 2:
        return _without_queries(index)
    answerable = answerable[:: -(-len(answerable) // MOST_QUERIES)]
    questions, right = [query for query, _ in answerable], np.array([place for _, place in answerable])
    vectors = runtime.embed(questions)
    best, settings = -1.0, Settings()
    for rerank, lexical in product(RERANK_WEIGHTS, LEXICAL_WEIGHTS):
        trial = Settings(lexical, rerank)
        trial_found, trial_fits = _top_two(index, questions, vectors, trial)
        if (accuracy := (trial_found[:, 0] == right).mean()) >= best + max(LEAST_GAIN, 2 / len(right)):
            best, settings, found, fits = accuracy, trial, trial_found, trial_fits
    # Most answerable queries fit above `low`, and most small talk below `stray`. Unanswerable ones lie between.
    low, stray = float(np.quantile(fits[:, 0], 0.09)), _off_topic_fit(index, settings, 0.8)
    cut = low - 0.3 * max(0.0, low - stray)
    if len(strays := [query for query, id in zip(queries, ids, strict=True) if id is None]) >= LEAST_QUERIES:
        strays = strays[:MOST_QUERIES]
        cut = _balanced_cut(fits[:, 0], _top_two(index, strays, runtime.embed(strays), settings)[1][:, 0])
    return _calibrated(settings, fits.ravel(), (found == right[:, None]).ravel(), cut)


def _top_two(
    index: Index, questions: Sequence[str], vectors: np.ndarray, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    results = [index.search(question, vector, 2, settings) for question, vector in zip(questions, vectors, strict=True)]
    return np.array([places for places, _ in results]), np.array([fits for _, fits in results])


def _off_topic_fit(index: Index, settings: Settings, quantile: float) -> float:
    """How well small talk and trivia fit. A quantile, since an FAQ may cover a few of them."""
    questions = off_topic_questions()
    return float(np.quantile(_top_two(index, questions, index.runtime.embed(questions), settings)[1][:, 0], quantile))


def _balanced_cut(answerable: np.ndarray, strays: np.ndarray) -> float:
    """The cut that makes the worse of the two error rates smallest."""
    cuts = np.sort(np.concatenate([answerable, strays]))
    worse = np.maximum((answerable < cuts[:, None]).mean(1), (strays >= cuts[:, None]).mean(1))
    return float(np.median(cuts[worse == worse.min()]))


def _without_queries(index: Index) -> Settings:
    """With nothing to measure on, a fit must beat that of small talk, and that of unrelated entries."""
    config = index.runtime.config
    # A pair student without pretrained layers was never taught to retrieve, so it leans on words and on its pair score.
    settings = Settings(0.2, 0.0) if config["cosine_only"] or config["encoder_layers"] else Settings(2.0, 0.5)
    cut = _off_topic_fit(index, settings, 0.95)
    if len(index.entries) > 1:
        rows = index.starts[:: -(-len(index.starts) // MOST_PROBES)]
        _, fits = _top_two(index, [index.wordings[row] for row in rows], index.vectors[rows], settings)
        # Entries that are near copies of each other say nothing about questions that fit none.
        cut = max(cut, min(float(np.quantile(fits[:, 1], 0.25)), cut + 0.1))
    return replace(settings, offset=-settings.slope * cut)


def _calibrated(settings: Settings, fits: np.ndarray, right: np.ndarray, cut: float) -> Settings:
    from ..evaluation.calibration import calibrate

    fitted = calibrate(fits[:, None, None], right.astype(float), LabelSpace(("wrong", "right")), least_scale=1.0)
    slope, offset = float(fitted.scales[0]), float(fitted.bias[0])
    return replace(settings, slope=slope, offset=offset, threshold=float(sigmoid(np.array(slope * cut + offset))))
