"""The measures of a model's predictions. Importing scikit-learn's would take longer than most evaluations."""

import numpy as np

from ..data.labels import LabelSpace
from ..errors import DAKDError


def measure(scores: np.ndarray, truth: np.ndarray, labels: LabelSpace, threshold: float = 0.5) -> dict[str, float]:
    """Measure what `Matcher.predict` returns, on the rows that have a label."""
    known = ~np.isnan(truth)
    if labels.regression:
        return regression_measures(scores[known], truth[known])
    return classification_measures(scores[known], truth[known], threshold)


def classification_measures(probabilities: np.ndarray, truth: np.ndarray, threshold: float = 0.5) -> dict[str, float]:
    """`probabilities` is (rows,) for the positive class of two, or (rows, classes)."""
    _require_finite(probabilities)
    truth, binary = truth.astype(int), probabilities.ndim == 1
    if binary:
        predicted = probabilities >= threshold
        confidence, came_true, columns = probabilities, truth, {1: probabilities}
    else:
        predicted = probabilities.argmax(1)
        confidence, came_true, columns = probabilities.max(1), predicted == truth, dict(enumerate(probabilities.T))
    areas = [_auc(column, truth == label) for label, column in columns.items() if np.ptp(1 * (truth == label))]
    scored = [1] if binary else np.union1d(truth, predicted)
    return {
        "accuracy": float((predicted == truth).mean()),
        "auc": float(np.mean(areas)) if areas else float("nan"),
        "f1": float(np.mean([_f1(predicted == label, truth == label) for label in scored])),
        "ece": calibration_error(confidence, came_true),
    }


def _require_finite(scores: np.ndarray) -> None:
    if count := int((~np.isfinite(scores)).sum()):
        raise DAKDError(f"{count:,} of the scores to measure are not finite")


def _auc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one. A tie counts half."""
    negatives = np.sort(scores[~positive])
    beaten = [negatives.searchsorted(scores[positive], "left"), negatives.searchsorted(scores[positive], "right")]
    return float(np.mean(beaten) / len(negatives))


def _f1(predicted: np.ndarray, actual: np.ndarray) -> float:
    return 2 * (predicted & actual).sum() / max(1, predicted.sum() + actual.sum())


def calibration_error(confidence: np.ndarray, came_true: np.ndarray, bins: int = 10) -> float:
    """The mean gap between confidence and outcome, over equally wide bins."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - came_true)).sum() / len(confidence))


def regression_measures(values: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    _require_finite(values)
    pearson = np.corrcoef(values, truth)[0, 1] if np.ptp(values) and np.ptp(truth) else 0.0
    return {"pearson": float(pearson), "rmse": float(np.sqrt(np.mean((values - truth) ** 2)))}


def ranking_measures(ranks: np.ndarray) -> dict[str, float]:
    """`ranks` counts from 1, and is 0 where the right entry was not retrieved."""
    found = ranks[ranks > 0]
    return {
        "top1": float((found == 1).sum() / len(ranks)),
        "mrr": float((1 / found).sum() / len(ranks)),
        "recall_at_30": float((found <= 30).sum() / len(ranks)),
    }


def rank_of(ranked: list[str], right: str) -> int:
    return ranked.index(right) + 1 if right in ranked else 0
