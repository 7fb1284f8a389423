"""An FAQ's entries, and the vectors that stand for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..storage import digest


@dataclass(frozen=True)
class Entry:
    id: str
    questions: tuple[str, ...]
    answer: str


def default_id(answer: str) -> str:
    """An id that does not depend on the row's position, so that it survives reordering."""
    return digest(answer.split())[:12]


def wordings_of(entries: Sequence[Entry]) -> list[str]:
    return [question for entry in entries for question in entry.questions]


def wording_counts(entries: Sequence[Entry]) -> np.ndarray:
    return np.array([len(entry.questions) for entry in entries])


def owners_of(entries: Sequence[Entry]) -> np.ndarray:
    """Each wording's entry."""
    return np.repeat(np.arange(len(entries)), wording_counts(entries))


def entry_sums(vectors: np.ndarray, entries: Sequence[Entry]) -> np.ndarray:
    counts = wording_counts(entries)
    return np.add.reduceat(vectors, counts.cumsum() - counts)


def entry_keys(vectors: np.ndarray, entries: Sequence[Entry]) -> np.ndarray:
    """An entry's key is the mean of its wordings' vectors, so a new entry needs no training."""
    return unit(entry_sums(vectors, entries))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
