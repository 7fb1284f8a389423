"""An FAQ's entries with their vectors: retrieve, then rerank. An index never changes, so threads can share it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.entries import Entry, entry_keys, wording_counts, wordings_of
from ..evaluation.scores import match_margins, sigmoid
from .lexical import Lexicon
from .runtime import Runtime

SHORTLIST = 30


@dataclass(frozen=True)
class Settings:
    """An entry's fit is its key's cosine, plus `lexical_weight` of BM25, mixed with `rerank_weight` of a second look.

    Its score is `sigmoid(slope * fit + offset)`, and it answers from `threshold` up.
    """

    lexical_weight: float = 0.0
    rerank_weight: float = 0.0
    slope: float = 10.0
    offset: float = -5.0
    threshold: float = 0.5


class Index:
    def __init__(self, runtime: Runtime, entries: Sequence[Entry], vectors: np.ndarray | None = None) -> None:
        """`vectors` has a row for each wording, in order."""
        self.runtime, self.entries, self.wordings = runtime, tuple(entries), wordings_of(entries)
        self.vectors = vectors = runtime.embed(self.wordings) if vectors is None else vectors
        self.counts = wording_counts(entries)
        self.starts = self.counts.cumsum() - self.counts
        self.keys = vectors if len(vectors) == len(entries) else entry_keys(vectors, entries)
        self.lexicon = Lexicon([" ".join(entry.questions) for entry in entries])

    def search(
        self, question: str, vector: np.ndarray, count: int, settings: Settings
    ) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the best `count` entries and their fits, best first."""
        fits = self.keys @ vector
        self.lexicon.add_to(fits, question, settings.lexical_weight)
        if not settings.rerank_weight:
            places = _best(fits, count)
            return places, fits[places]
        places = _best(fits, max(count, SHORTLIST))
        mixed = fits[places] + settings.rerank_weight * (self._second_look(question, vector, places) - fits[places])
        order = _best(mixed, count)
        return places[order], mixed[order]

    def _second_look(self, question: str, vector: np.ndarray, places: np.ndarray) -> np.ndarray:
        """How well each entry's nearest wording matches: by the pair scorer, which for an FAQ student is the cosine."""
        last = self.counts[places, None] - 1
        rows = self.starts[places, None] + np.minimum(np.arange(last.max() + 1), last)
        cosines = self.vectors[rows] @ vector
        if self.runtime.config["cosine_only"]:
            return cosines.max(1)
        nearest = rows[np.arange(len(rows)), cosines.argmax(1)]
        return sigmoid(
            match_margins(self.runtime.against(question, [self.wordings[row] for row in nearest]), self.runtime.labels)
        )

    def nearest_wording(self, place: int, vector: np.ndarray) -> str:
        questions, start = self.entries[place].questions, self.starts[place]
        return questions[(self.vectors[start : start + len(questions)] @ vector).argmax()]


def _best(fits: np.ndarray, count: int) -> np.ndarray:
    if count == 1:
        return fits.argmax(0, keepdims=True)
    places = np.sort(np.argpartition(-fits, count)[:count]) if count < len(fits) else np.arange(len(fits))
    return places[(-fits[places]).argsort(kind="stable")]
