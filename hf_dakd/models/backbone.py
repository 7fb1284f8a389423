"""What every backbone provides."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .configuration_dakd import DAKDConfig
from .packing import Packing, masked_mean, masked_softmax


class Side(NamedTuple):
    """One side of a batch of pairs: padded token states, and which of them are real."""

    states: Tensor
    mask: Tensor


class Backbone(nn.Module):
    """One branch. `encode` sees a text alone, so stored texts can be encoded ahead; `match` compares two."""

    head_kind = "comparison"

    def __init__(self, config: DAKDConfig, domains: int) -> None:
        super().__init__()
        self.project: nn.Module = nn.Identity() if config.folded else nn.Linear(config.embedding_size, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.state_size = config.width
        self.match_size = self.pool_size = 2 * config.width

    def encode(self, tokens: Tensor, texts: Packing) -> Tensor:
        """Projected tokens (tokens, width) to token states (tokens, state_size)."""
        raise NotImplementedError

    def match(self, a: Side, b: Side, domain: int) -> tuple[Tensor, Tensor]:
        """One vector for each side, (pairs, match_size). `a` may be a single text, to be matched with all of `b`."""
        raise NotImplementedError

    def pool(self, text: Side) -> Tensor:
        """A single text's vector, (texts, pool_size)."""
        return torch.cat([masked_mean(*text), text.states.amax(1)], -1)


class AttentionPooling(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(size, size), nn.Tanh(), nn.Linear(size, 1))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return (masked_softmax(self.score(states).transpose(1, 2), mask[:, None]) @ states)[:, 0]
