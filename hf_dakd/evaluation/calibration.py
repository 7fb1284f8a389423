"""Fit logits to labelled rows: one model's calibration, or the weights of several teachers."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..data.labels import LabelSpace

# Pulls standardised weights towards zero, which shares the weight among teachers that few rows cannot tell apart.
RIDGE = 0.25
# A model that validation cannot tell from chance still keeps its ranking.
LEAST_SCALE = 0.01


@dataclass(frozen=True)
class Calibration:
    """`sum(scale * logits) + bias`. No scale is negative, so a model that is always wrong is muted, not inverted."""

    scales: np.ndarray
    bias: np.ndarray
    shares: np.ndarray
    evidence: float

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return np.einsum("nkc,k->nc", logits, self.scales) + self.bias


def all_classes(logits: np.ndarray) -> np.ndarray:
    """One logit z stands for [0, z]."""
    return np.concatenate([np.zeros_like(logits), logits], -1) if logits.shape[-1] == 1 else logits


def calibrate(logits: np.ndarray, truth: np.ndarray, labels: LabelSpace, least_scale: float = 0.0) -> Calibration:
    """Fit logits of shape (rows, models, classes). `evidence` is the log-likelihood gained over ignoring them."""
    rows, models, classes = logits.shape
    centred = logits.astype(np.float64) - logits.mean(0)
    if classes > 1:
        centred -= centred.mean(-1, keepdims=True)
    spreads = np.sqrt((centred**2).mean((0, 2))) + 1e-9
    features, unit = centred / spreads[:, None], (truth.std() + 1e-9 if labels.regression else 1.0)
    if not labels.regression:
        # Platt's smoothing: rows that happen to be separable must not make the model certain.
        smoothing = 1 / (rows + len(labels.names))
        targets = np.eye(len(labels.names))[truth.astype(int)] * (1 - smoothing * len(labels.names)) + smoothing

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = parameters[:models]
        pooled = np.einsum("nkc,k->nc", features, weights) + parameters[models:]
        if labels.regression:
            slope = pooled - truth[:, None] / unit
            value = (slope**2).sum() / 2
        else:
            log_probabilities = log_softmax(all_classes(pooled), -1)
            value, slope = -(targets * log_probabilities).sum(), (np.exp(log_probabilities) - targets)[:, -classes:]
        gradient = np.concatenate([np.einsum("nkc,nc->k", features, slope) + RIDGE * weights, slope.sum(0)])
        return value + RIDGE * (weights @ weights) / 2, gradient

    start = np.zeros(models + classes)
    fitted, blind = (
        minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(0, most)] * models + [(None, None)] * classes)
        for most in (None, 0)
    )
    weights = fitted.x[:models]
    scales = np.maximum(weights * unit / spreads, least_scale)
    bias = fitted.x[models:] * unit - scales @ logits.mean(0)
    return Calibration(scales, bias, weights / max(weights.sum(), 1e-12), float(blind.fun - fitted.fun))


def best_threshold(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The most accurate threshold, with each row's vote blurred so that a few rows cannot pull it far from one half."""
    grid = np.linspace(0.05, 0.95, 91)
    blur = len(truth) ** -0.33
    votes = [((2 * truth - 1) * np.tanh((probabilities - threshold) / blur)).sum() for threshold in grid]
    return round(float(grid[np.argmax(votes - len(truth) ** 0.5 * (grid - 0.5) ** 2 * 4)]), 2)
