"""From logits to what users see."""

import numpy as np

from ..data.labels import LabelSpace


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
