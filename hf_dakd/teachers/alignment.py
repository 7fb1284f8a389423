"""Put a teacher's outputs in the target's classes."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logsumexp
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ..data.labels import LabelSpace
from .expertise import beats_guessing

Aligner = Callable[[np.ndarray], np.ndarray]
ROWS_PER_WEIGHT = 30


def by_name(outputs: Sequence[str], labels: LabelSpace) -> Aligner | None:
    """Match classes by name. An NLI teacher serves two classes by merging contradiction with neutral."""
    if labels.regression:
        return (lambda logits: logits) if list(outputs) == ["value"] else None
    places = [labels.place(name) for name in outputs]
    if labels.binary and len(places) == 1 and places[0] is not None:
        return lambda logits: logits * (1 if places[0] else -1)
    if set(places) != set(range(len(labels.names))):
        return None

    def merge(logits: np.ndarray) -> np.ndarray:
        merged = np.stack([logsumexp(logits[:, np.array(places) == place], 1) for place in range(len(labels.names))], 1)
        return merged[:, 1:] - merged[:, :1] if labels.binary else merged

    return merge


def aligner(outputs: Sequence[str], logits: np.ndarray, truth: np.ndarray, labels: LabelSpace, refit: bool) -> Aligner:
    """By name if the names allow it. With `refit`, enough rows may redraw the borders between a teacher's classes.

    Sets disagree on those: what SNLI calls a contradiction is often neutral in SICK.
    """
    named = by_name(outputs, labels)
    if named is None:
        return inferred(logits, truth, labels)
    enough = refit and len(outputs) > 2 and len(truth) >= ROWS_PER_WEIGHT * len(outputs) * labels.logit_count
    return inferred(logits, truth, labels) if enough and beats_guessing(named(logits), truth, labels) else named


def inferred(logits: np.ndarray, truth: np.ndarray, labels: LabelSpace) -> Aligner:
    """Learn what outputs such as `LABEL_0` or a cosine mean, from labelled rows."""
    if labels.regression:
        line = LinearRegression().fit(logits, truth)
        return lambda logits: line.predict(logits)[:, None]
    # One neutral row for each class keeps every class present, whichever rows were drawn.
    classes = np.arange(len(labels.names))
    padded = np.concatenate([logits, np.repeat(logits.mean(0, keepdims=True), len(classes), 0)])
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)).fit(
        padded, np.concatenate([truth, classes])
    )
    return lambda logits: model.decision_function(logits).reshape(len(logits), -1)
