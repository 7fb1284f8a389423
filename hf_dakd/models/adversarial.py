"""Gradient reversal and the domain discriminators of Kamath et al. (2019)."""

from typing import Any

import torch
from torch import Tensor, nn

from .backbone import AttentionPooling, Side


class _ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, factor: float) -> Tensor:
        context.factor = factor
        return tensor.view_as(tensor)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * context.factor, None


def scale_gradient(tensor: Tensor, factor: float) -> Tensor:
    """The identity, whose gradient is multiplied by `factor`: -λ is the reversal layer, and +λ its twin."""
    return _ScaleGradient.apply(tensor, factor)


class Discriminator(nn.Module):
    """Guess a row's domain from the token states of its texts."""

    def __init__(self, state_size: int, domains: int) -> None:
        super().__init__()
        self.pooling = AttentionPooling(state_size)
        self.output = nn.Linear(state_size, domains)

    def forward(self, sides: list[Side], gradient_factor: float) -> Tensor:
        pooled = [self.pooling(scale_gradient(states, gradient_factor), mask) for states, mask in sides]
        return self.output(torch.stack(pooled).mean(0))

    def frozen(self, sides: list[Side], gradient_factor: float) -> Tensor:
        """The same logits, with a gradient for the encoder alone."""
        weights = {name: weight.detach() for name, weight in self.named_parameters()}
        return torch.func.functional_call(self, weights, (sides, gradient_factor))
