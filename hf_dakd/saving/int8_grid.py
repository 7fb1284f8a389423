"""How each weight is stored in int8. The torch model is rounded to the same values, so that the two agree."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ..inference.off_topic import off_topic_questions

TABLE = "stem.table"
TABLE_LEVELS = 127
# With all 8 bits, products overflow on CPUs that have AVX2 but not VNNI.
LAYER_LEVELS = 63
GELU_MINIMUM = -0.171


@dataclass(frozen=True)
class Grid:
    """A layer computes `(codes * scales) @ ((input - centre) / spread)`, where `codes` are int8.

    Centring and spreading (Xiao et al.'s SmoothQuant) keep a few large features from blurring the rest.
    """

    codes: np.ndarray
    scales: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    unsigned: bool
    bias: Any

    @property
    def weight(self) -> np.ndarray:
        return self.codes * self.scales / self.spread


def _grid(layer: Any, levels: int, centre: np.ndarray, spread: np.ndarray, unsigned: bool = False) -> Grid:
    matrix = layer.weight.detach().numpy() * spread
    scales = np.maximum(np.abs(matrix).max(1, keepdims=True), 1e-12) / np.float32(levels)
    bias = layer.bias.detach().numpy() if hasattr(layer, "bias") else None
    return Grid(np.rint(matrix / scales).astype(np.int8), scales, centre, spread, unsigned, bias)


@torch.no_grad()
def round_to_grids(model: Any, tokenizer: Any) -> dict[str, Grid]:
    """Round the model in place, and return the grids by module name.

    Built-in texts set the ranges, and each layer is rounded before they pass it, so rounding again changes nothing.
    """
    one, found = np.ones(1, np.float32), {}

    def settle(name: str, grid: Grid) -> None:
        found[name] = grid
        model.get_submodule(name).weight.copy_(torch.from_numpy(grid.weight))

    settle(TABLE, _grid(model.stem.table, TABLE_LEVELS, 0 * one, one))

    def observe(name: str, layer: torch.nn.Linear, inputs: tuple[torch.Tensor]) -> None:
        if name.endswith("contract"):
            settle(name, _grid(layer, LAYER_LEVELS, GELU_MINIMUM * one, one, unsigned=True))
        else:
            centre = inputs[0].mean(0)
            spread = (inputs[0] - centre).abs().amax(0).clamp(min=1e-2).sqrt().log2().round().exp2()
            settle(name, _grid(layer, LAYER_LEVELS, centre.numpy(), spread.numpy()))

    layers = model.stem.layers.named_modules(prefix="stem.layers")
    hooks = [
        layer.register_forward_pre_hook(partial(observe, name))
        for name, layer in layers
        if isinstance(layer, torch.nn.Linear)
    ]
    texts = off_topic_questions()
    ids = tokenizer(texts, truncation=True, max_length=model.config.text_length + 2)["input_ids"]
    model.encode(torch.tensor(np.concatenate(ids)), torch.tensor(list(map(len, ids))))
    for hook in hooks:
        hook.remove()
    return found
