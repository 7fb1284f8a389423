"""Metrics of raw logits, and the packaged `evaluate` modules."""

from pathlib import Path
from typing import Any

import numpy as np

from ..data.labels import LabelSpace
from .calibration import calibrate
from .measures import measure
from .scores import to_scores


def load_metric(name: str) -> Any:
    """The `evaluate` module for `classification`, `regression` or `ranking`. It needs no network."""
    import evaluate

    return evaluate.load(str(Path(__file__).parent / "modules" / f"dakd_{name}.py"), keep_in_memory=True)


def quick_metrics(logits: np.ndarray, truth: np.ndarray, labels: LabelSpace) -> dict[str, float]:
    """Measure raw logits as they will be once calibrated. `quality` is the figure that chooses among models."""
    known = ~np.isnan(truth)
    logits, truth = logits[known, None].astype(np.float64), truth[known].astype(np.float64)
    metrics = measure(to_scores(calibrate(logits, truth, labels)(logits), labels), truth, labels)
    headline = [metrics[name] for name in ("accuracy", "auc", "pearson") if name in metrics]
    return metrics | {"quality": float(np.nanmean(headline))}
