"""The backbones built for speed. They differ in `encode` and match alike."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .backbone import Backbone, Side
from .configuration_dakd import DAKDConfig
from .packing import Packing, full_precision, gather_windows, masked_softmax

KERNELS = 8


class CoverageBackbone(Backbone):
    """Match by asking, of each token, how well the other text covers it.

    A token's coverage is its best cosine with the other side. Each side is pooled twice, under learned importances
    and gates on that coverage (at first: everything, and what is left uncovered), and adds a soft histogram of it.
    No layer runs on every token of every pair, which is what makes it fast.
    """

    def __init__(self, config: DAKDConfig, domains: int) -> None:
        super().__init__(config, domains)
        self.importance = nn.Linear(config.width, 2, bias=False)
        self.gate_slope = nn.Parameter(torch.tensor([0.0, -5.0, *[8.0] * KERNELS])[:, None])
        self.gate_offset = nn.Parameter(torch.tensor([2.0, 2.5, *(-0.8 - step for step in range(KERNELS))])[:, None])
        self.match_size = 2 * config.width + KERNELS

    def match(self, a: Side, b: Side, domain: int) -> tuple[Tensor, Tensor]:
        a, b = (Side(side.states.float(), side.mask) for side in (a, b))
        with full_precision():
            # `encode` ends in a plain layer norm, so a dot product over the width is a cosine.
            products = b.states @ a.states.transpose(1, 2)
            return self._summarise(a, products.amax(1)), self._summarise(b, products.amax(2))

    def _summarise(self, side: Side, best: Tensor) -> Tensor:
        # Laid out as (channels, pairs, tokens), so that each step runs over a few long rows and not many short ones.
        scores = (self.importance.weight @ side.states.flatten(0, 1).T).view(2, *side.mask.shape)
        importance = masked_softmax(scores, side.mask)
        slope, offset = self.gate_slope[..., None] / self.state_size, self.gate_offset[..., None]
        gates, kernels = (best * slope + offset).sigmoid().split([2, KERNELS])
        histogram = (kernels * importance[:1]).sum(-1).T
        pooled = (2 * importance * gates).transpose(0, 1) @ side.states
        return torch.cat([pooled.flatten(1), 4 * histogram - 2], -1)


class ConvBackbone(CoverageBackbone):
    """Residual convolutions of width three over pretrained word embeddings."""

    def __init__(self, config: DAKDConfig, domains: int) -> None:
        super().__init__(config, domains)
        self.convolutions = nn.ModuleList(nn.Linear(3 * config.width, config.width) for _ in range(config.depth))

    def encode(self, tokens: Tensor, texts: Packing) -> Tensor:
        tokens, windows = self.dropout(tokens), texts.windows(3)
        for convolution in self.convolutions:
            tokens = tokens + convolution(gather_windows(tokens, windows)).relu()
        return functional.layer_norm(tokens, [self.state_size])


class TransformerBackbone(CoverageBackbone):
    """A view of the stem's pretrained layers, which the branches share so that two cost what one does."""

    def encode(self, tokens: Tensor, texts: Packing) -> Tensor:
        return functional.layer_norm(tokens, [self.state_size])
