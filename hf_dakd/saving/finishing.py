"""Turn a trained model into the folder that every loader opens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..data.labels import LabelSpace
from ..data.rows import labelled_only, labels_of, sides
from ..errors import explained
from ..evaluation.calibration import LEAST_SCALE, best_threshold, calibrate
from ..evaluation.measures import measure
from ..evaluation.plots import save_expertise_chart
from ..evaluation.report import Report
from ..evaluation.scores import to_scores
from ..hardware import Compute
from ..models import DAKDForSequenceClassification
from ..publishing import publishing
from ..teachers.kinds import CrossEncoder, SavedStudent
from .card import write_card
from .export import export
from .int8_grid import round_to_grids
from .stripping import strip

EXPORT_CHECK_ROWS = 1_000


def _output_layers(model: Any) -> list[torch.nn.Linear]:
    """The linear layers whose outputs add up to the logits."""
    if isinstance(model, DAKDForSequenceClassification):
        return [head.output for head in getattr(model, "heads", [])] + ([model.cosine] if model.uses_cosine else [])
    linear = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
    return [layer for layer in linear if layer.out_features == model.config.num_labels][-1:]


@torch.no_grad()
def calibrate_in_place(model: Any, tokenizer: Any, validation: Dataset) -> dict[str, float]:
    """Fold the calibration into the last layer, so that every loader gets it. Choose the threshold, and measure."""
    labels, validation = LabelSpace(tuple(model.config.class_names)), labelled_only(validation)
    kind = SavedStudent if isinstance(model, DAKDForSequenceClassification) else CrossEncoder
    scorer = kind("calibrating", "", model.eval(), Compute(str(model.device)), tokenizer)
    logits, truth = scorer.score(sides(validation), hints=False).logits, labels_of(validation)
    fitted, layers = calibrate(logits[:, None], truth, labels, LEAST_SCALE), _output_layers(model)
    scale, bias = float(fitted.scales[0]), fitted.bias if layers[0].bias is not None else np.zeros(1)
    for layer in layers:
        for weight in layer.parameters():
            weight *= scale
    if layers[0].bias is not None:
        layers[0].bias += torch.from_numpy(bias).to(layers[0].bias)
    scores = to_scores(logits * scale + bias, labels)
    if labels.binary:
        model.config.threshold = best_threshold(scores, truth)
    return measure(scores, truth, labels, model.config.threshold)


def write_model(model: Any, tokenizer: Any, folder: Path, validation: Dataset | None) -> dict[str, float]:
    """Write weights, tokenizer, code and ONNX graphs into a new folder. Returns the validation metrics."""
    student = isinstance(model, DAKDForSequenceClassification)
    if student:
        model = strip(model)
        round_to_grids(model, tokenizer)
    metrics = {} if validation is None else calibrate_in_place(model, tokenizer, validation)
    save_weights(model, tokenizer, folder)
    if student:
        checked: Sequence[Sequence[str]] = [] if validation is None else sides(validation)
        export(folder, texts=[side[:EXPORT_CHECK_ROWS] for side in checked])
    return metrics


def save_weights(model: Any, tokenizer: Any, folder: Path) -> None:
    with explained("cannot save the model"):
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        # PEFT saves no label names.
        model.config.save_pretrained(folder)


def write_report(folder: Path, name: str, report: Report) -> None:
    report.save(folder)
    if report.teachers:
        save_expertise_chart(report.teachers, folder / "expertise.png")
    write_card(folder, name, report)


def save_student(
    model: Any,
    tokenizer: Any,
    output_dir: str | Path,
    validation: Dataset | None = None,
    overwrite: bool = False,
    name: str | None = None,
) -> dict[str, float]:
    """Save a trained model for serving, calibrated on `validation` if that is given."""
    with publishing(Path(output_dir), overwrite) as folder:
        metrics = write_model(model, tokenizer, folder, validation)
        write_report(folder, name or Path(output_dir).resolve().name, Report())
    return metrics
