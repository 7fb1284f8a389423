"""The measures of a model's predictions, as plain functions."""

import numpy as np
from sklearn.metrics import f1_score, roc_auc_score


def classification_measures(probabilities: np.ndarray, truth: np.ndarray, threshold: float = 0.5) -> dict[str, float]:
    """`probabilities` is (rows,) for the positive class of two, or (rows, classes)."""
    truth, binary = truth.astype(int), probabilities.ndim == 1
    if binary:
        predicted = probabilities >= threshold
        confidence, came_true, columns = probabilities, truth, {1: probabilities}
    else:
        predicted = probabilities.argmax(1)
        confidence, came_true, columns = probabilities.max(1), predicted == truth, dict(enumerate(probabilities.T))
    areas = [roc_auc_score(truth == label, column) for label, column in columns.items() if np.ptp(1 * (truth == label))]
    return {
        "accuracy": float((predicted == truth).mean()),
        "auc": float(np.mean(areas)) if areas else float("nan"),
        "f1": float(f1_score(truth, predicted, average="binary" if binary else "macro", zero_division=0)),
        "ece": calibration_error(confidence, came_true),
    }


def calibration_error(confidence: np.ndarray, came_true: np.ndarray, bins: int = 10) -> float:
    """The mean gap between confidence and outcome, over equally wide bins."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - came_true)).sum() / len(confidence))


def regression_measures(values: np.ndarray, truth: np.ndarray) -> dict[str, float]:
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
