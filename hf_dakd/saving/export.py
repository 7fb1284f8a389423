"""Trace the torch model into two ONNX graphs, and check them against it."""

import io
import json
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from ..errors import DAKDError
from ..evaluation.scores import to_scores
from ..hub import local_folder
from ..inference.folder import ENCODER, MANIFEST, SCORER, read_config, weights_digest
from ..inference.runtime import Runtime
from ..models.modeling_dakd import DAKDForSequenceClassification, Encoded
from ..models.packing import Packing
from ..teachers.kinds import SavedStudent
from ..teachers.loading import TeacherLoader
from .int8_grid import TABLE, round_to_grids
from .quantising import quantise

TOLERANCE = 0.02
# The layers that read two bytes of each input in each attempt, fastest first.
REFINED_LAYERS = ((), ("query",), ("query", "contract"), ("layers",))
OPSET = 20
SAMPLE_TEXTS = (
    "How do I reset my password?",
    "I forgot my password and cannot log in",
    "Where is my order? It was due last week and the tracking page has not changed since Monday.",
    "My parcel has not arrived",
    "refund",
    "Can I get my money back?",
)


class _Traced(torch.nn.Module):
    def __init__(self, model: DAKDForSequenceClassification, run: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.run = model, run

    def forward(self, *inputs: Tensor) -> Any:
        return self.run(*inputs)


def _trace(model: Any, run: Callable[..., Any], inputs: dict[str, Tensor], outputs: list[str]) -> onnx.ModelProto:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Tracing takes a tenth of the time of the dynamo exporter, and handles an LSTM over texts of any length.
        torch.onnx.export(
            _Traced(model, run).eval(),
            tuple(inputs.values()),
            buffer,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: f"{name}_rows"} for name in (*inputs, *outputs)},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


@torch.no_grad()
def _graphs(model: DAKDForSequenceClassification) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    states = [] if model.config.cosine_only else [f"states_{place}" for place in range(len(model.branches(0)))]
    outputs = states + ["embeddings"] * model.uses_cosine
    fields = [*outputs, "starts", "lengths"]
    sides = "ab" if model.config.pairs else "a"

    def encode(ids: Tensor, lengths: Tensor) -> list[Tensor]:
        encoded = model.encode(ids, lengths)
        return encoded.states[: len(states)] + [encoded.embeddings] * model.uses_cosine

    def score(*flat: Tensor) -> Tensor:
        texts = [dict(zip(fields, flat[place * len(fields) :], strict=False)) for place in range(len(sides))]
        packings = [Packing(side["lengths"], side["starts"]) for side in texts]
        encoded = zip(texts, packings, strict=True)
        return model.match([Encoded([s[name] for name in states], s.get("embeddings"), p) for s, p in encoded])[0]

    lengths, ids = torch.tensor([2, 3, 2]), torch.arange(7)
    example = [*encode(ids, lengths), lengths.cumsum(0) - lengths, lengths]
    inputs = {f"{side}_{name}": value.clone() for side in sides for name, value in zip(fields, example, strict=True)}
    return _trace(model, encode, {"ids": ids, "lengths": lengths}, outputs), _trace(model, score, inputs, ["logits"])


def export(model: str | Path, output_dir: str | Path | None = None, texts: Sequence[Sequence[str]] = ()) -> Path:
    """Write a saved student's ONNX files, by default into its `onnx/`. `texts` (a list for each side) check them."""
    folder = local_folder(model)
    config, weights = read_config(folder), weights_digest(folder)
    student = TeacherLoader().load(str(folder))
    assert isinstance(student, SavedStudent)
    if not texts:
        pairs = [(a, b) for a in SAMPLE_TEXTS for b in SAMPLE_TEXTS]
        texts = list(zip(*pairs, strict=True)) if config["pairs"] else [SAMPLE_TEXTS]
    expected = student.score(texts, hints=False).logits
    (encoder, scorer), int8 = _graphs(student.model), round_to_grids(student.model, student.tokenizer)
    target = folder / "onnx" if output_dir is None else Path(output_dir)
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target, prefix=".partial-") as name:
        scratch = Path(name)
        onnx.save(scorer, scratch / SCORER)
        attempts = [(int8, refined) for refined in REFINED_LAYERS if config["encoder_layers"]]
        # Weights that were trained further have left the grids, so they may need float32 layers.
        for grids, refined in [*attempts, ({TABLE: int8[TABLE]}, ())]:
            onnx.save(quantise(encoder, grids, refined), scratch / ENCODER)
            manifest = {"weights": weights, "int8_layers": len(grids) - 1, "refined": refined}
            runtime = Runtime(folder, scratch, manifest, threads=1)
            scores, wanted = (to_scores(logits, runtime.labels) for logits in (runtime.logits(texts), expected))
            gap = float(np.abs(scores - wanted).max() / max(1, np.abs(wanted).max()))
            # Rounded activations are noisy, so they need a margin for the texts that were not checked.
            if gap <= TOLERANCE * (0.75 if manifest["int8_layers"] else 1):
                break
        else:
            raise DAKDError(f"the ONNX model differs from the torch model by {gap:.3f}, so it was not saved")
        (scratch / MANIFEST).write_text(json.dumps(manifest | {"largest_gap": round(gap, 6)}), encoding="utf-8")
        # The manifest vouches for the graphs, so it goes first and comes back last.
        (target / MANIFEST).unlink(missing_ok=True)
        for file in (ENCODER, SCORER, MANIFEST):
            (scratch / file).replace(target / file)
    return target
