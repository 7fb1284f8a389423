"""How much to trust each teacher on the target."""

import numpy as np
from scipy.special import softmax

from ..data.labels import LabelSpace
from ..evaluation.calibration import Calibration, all_classes, calibrate

# Log-likelihood that a teacher must gain over guessing. Chance gains this much about one time in 250.
LEAST_EVIDENCE = 3.5
# A smaller share changes the pooled logits less than it costs to score every row.
LEAST_SHARE = 0.08


def published_expertise(logits: np.ndarray, truth: np.ndarray, labels: LabelSpace) -> np.ndarray:
    """Chen et al., eq. 4 for one teacher and eq. 12 for several. An unlabelled row takes each teacher's mean."""
    known = ~np.isnan(truth)
    if labels.regression:
        errors = logits[known, :, 0] - truth[known, None]
    else:
        probabilities = softmax(all_classes(logits[known]), -1)
        errors = 1 - probabilities[np.arange(known.sum()), :, truth[known].astype(int)]
    squares = errors.astype(np.float64) ** 2
    scores = np.exp(-np.logaddexp(squares, 0)) if logits.shape[1] == 1 else softmax(-squares, 1)
    expertise = np.tile(scores.mean(0), (len(truth), 1))
    expertise[known] = scores
    return expertise


def beats_guessing(logits: np.ndarray, truth: np.ndarray, labels: LabelSpace) -> bool:
    return calibrate(logits[:, None], truth, labels).evidence > LEAST_EVIDENCE


def pool(logits: np.ndarray, truth: np.ndarray, labels: LabelSpace) -> tuple[list[int], Calibration | None]:
    """The teachers worth hearing on these held-out rows, and the calibration that adds up their logits."""
    kept = [m for m in range(logits.shape[1]) if beats_guessing(logits[:, m], truth, labels)]
    while kept:
        pooled = calibrate(logits[:, kept], truth, labels)
        if pooled.shares.min() >= LEAST_SHARE:
            return kept, pooled
        del kept[pooled.shares.argmin()]
    return [], None
