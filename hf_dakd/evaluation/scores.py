"""From logits to what users see."""

import numpy as np

from ..data.labels import POSITIVE, LabelSpace, key, number
from ..errors import DAKDError


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits, dtype=np.float64))


def to_scores(logits: np.ndarray, labels: LabelSpace) -> np.ndarray:
    """Shape (n,) for a binary model's probability or a regression's number; otherwise (n, classes)."""
    if labels.regression:
        return logits[:, 0]
    if labels.binary:
        return sigmoid(logits[:, 0])
    powers = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(1, keepdims=True)


def match_margins(logits: np.ndarray, labels: LabelSpace) -> np.ndarray:
    """The log-odds of a match. With several classes, that is the one named like a match, such as entailment."""
    if logits.shape[1] == 1:
        return logits[:, 0]
    for place, name in enumerate(labels.names):
        if key(name) in POSITIVE and number(name) is None:
            return logits[:, place] - np.logaddexp.reduce(np.delete(logits, place, 1), 1)
    raise DAKDError(f"none of the classes {', '.join(labels.names)} means a match, so this model cannot rank")
