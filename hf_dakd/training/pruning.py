"""Narrow a student's feed-forward layers to the neurons that the user's texts need."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

MOST_TOKENS = 16_000
# As if this many tokens had shown no need for a correction, so that a few texts cannot bend the weights.
RIDGE = 10.0


@torch.no_grad()
def prune(model: Any, tokenizer: Any, texts: Sequence[str], neurons: int) -> None:
    """Keep `neurons` in each layer, in place, and refit them by least squares to stand in for the others."""
    sample = np.random.default_rng(0).permutation(len(texts))[: MOST_TOKENS // 8]
    ids = tokenizer([texts[row] for row in sample], truncation=True, max_length=model.config.text_length + 2)
    lengths = torch.tensor(list(map(len, ids["input_ids"])))
    lengths = lengths[lengths.cumsum(0) <= MOST_TOKENS]
    tokens = torch.tensor(np.concatenate(ids["input_ids"][: len(lengths)]))
    activations: list[Tensor] = []
    layers = model.stem.layers
    hooks = [layer.contract.register_forward_pre_hook(lambda _, inputs: activations.extend(inputs)) for layer in layers]
    model.eval().encode(tokens, lengths)
    for layer, hook, seen in zip(layers, hooks, activations, strict=True):
        hook.remove()
        _narrow(layer.expand, layer.contract, seen, neurons)
    model.train().config.encoder_inner_size = neurons


def _narrow(expand: nn.Linear, contract: nn.Linear, activations: Tensor, neurons: int) -> None:
    mean = activations.mean(0)
    moments = (activations - mean).T @ (activations - mean) + RIDGE * activations.var(0).mean() * torch.eye(len(mean))
    wanted = moments @ contract.weight.T
    kept = _most_useful(moments, wanted, neurons)
    weight = torch.linalg.solve(moments[kept][:, kept], wanted[kept]).T.contiguous()
    contract.bias += contract.weight @ mean - weight @ mean[kept]
    contract.weight = nn.Parameter(weight)
    expand.weight, expand.bias = nn.Parameter(expand.weight[kept]), nn.Parameter(expand.bias[kept])
    expand.out_features = contract.in_features = neurons


def _most_useful(moments: Tensor, wanted: Tensor, count: int) -> list[int]:
    """Forward selection: each neuron explains the most of the output that the earlier ones left unexplained."""
    moments, wanted = moments.clone(), wanted.clone()
    kept: list[int] = []
    for _ in range(count):
        gains = wanted.square().sum(1) / moments.diagonal()
        gains[kept] = -1
        kept.append(best := int(gains.argmax()))
        overlap = moments[best] / moments[best, best]
        wanted.addr_(overlap, wanted[best].clone(), alpha=-1)
        moments.addr_(overlap, moments[best].clone(), alpha=-1)
    return kept
