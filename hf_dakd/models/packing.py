"""Texts laid end to end, so that no layer spends work on padding."""

from functools import cached_property

import torch
from torch import Tensor


class Packing:
    """Where each text's tokens lie among the rows of a (tokens, features) tensor."""

    def __init__(self, lengths: Tensor, starts: Tensor | None = None) -> None:
        self.lengths = lengths
        self.starts = lengths.cumsum(0) - lengths if starts is None else starts
        self.steps = torch.arange(lengths.max(), device=lengths.device)
        self.mask = self.steps < lengths[:, None]

    def select(self, texts: Tensor | slice) -> "Packing":
        return Packing(self.lengths[texts], self.starts[texts])

    @cached_property
    def rows(self) -> Tensor:
        return self.starts[:, None] + torch.minimum(self.steps, self.lengths[:, None] - 1)

    @cached_property
    def slots(self) -> Tensor:
        return self.mask.flatten().nonzero()[:, 0]

    @cached_property
    def positions(self) -> Tensor:
        return self.slots % self.mask.shape[1]

    def pad(self, tokens: Tensor) -> Tensor:
        """(texts, longest, features). Short texts repeat their last token, so a maximum needs no mask."""
        return take(tokens, self.rows)

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.slots)

    def mean(self, tokens: Tensor) -> Tensor:
        return masked_mean(self.pad(tokens), self.mask)

    def windows(self, size: int) -> Tensor:
        """(tokens, size): the rows around each token, counted from 1, and 0 beyond its own text."""
        offsets = torch.arange(size, device=self.lengths.device) - size // 2
        places = self.positions[:, None] + offsets
        texts = torch.div(self.slots, self.mask.shape[1], rounding_mode="trunc")
        inside = (places >= 0) & (places < self.lengths[texts][:, None])
        return (self.starts[texts][:, None] + places + 1) * inside


def with_filler(ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Round the token count up with throwaway texts: a CPU compiles, and keeps, a bfloat16 kernel for each shape."""
    missing = -len(ids) % max(16, 2 ** (len(ids).bit_length() - 5))
    filler = [8] * (missing // 8) + [1] * (missing % 8)
    return torch.cat([ids, ids.new_zeros(missing)]), torch.cat([lengths, lengths.new_tensor(filler)])


def full_precision() -> torch.autocast:
    """For small products of ever-changing shapes, which a CPU runs faster in float32."""
    return torch.autocast("cpu", enabled=False)


def take(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, with a much faster backward pass on a CPU."""
    if not table.requires_grad:
        return table[rows]
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def gather_windows(tokens: Tensor, windows: Tensor) -> Tensor:
    return take(torch.cat([tokens.new_zeros(1, tokens.shape[1]), tokens]), windows).flatten(1)


def masked_mean(padded: Tensor, mask: Tensor) -> Tensor:
    weights = mask.float()[:, None]
    with full_precision():
        return (weights @ padded.float())[:, 0] / weights.sum(-1)


def padding_penalty(mask: Tensor) -> Tensor:
    return (mask.float() - 1) * 1e4


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return (scores + padding_penalty(mask)).softmax(-1)
