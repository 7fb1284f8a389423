"""The backbones of Chen et al. (2021) and Kamath et al. (2019)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from .backbone import AttentionPooling, Backbone, Side
from .configuration_dakd import DAKDConfig
from .packing import Packing, full_precision, gather_windows, masked_softmax, take, with_filler


def _two_layers(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())


class DAMBackbone(Backbone):
    """Attend, compare and aggregate (Parikh et al., 2016). A token's state is its embedding and its attention key."""

    head_kind = "concatenation"

    def __init__(self, config: DAKDConfig, domains: int) -> None:
        super().__init__(config, domains)
        self.attend = _two_layers(config.width, config.width)
        self.compare = _two_layers(2 * config.width, config.width)
        self.state_size, self.match_size, self.pool_size = 2 * config.width, config.width, 4 * config.width
        # Start by aligning equal words and comparing by difference: a random start stalls on a few thousand rows.
        with torch.no_grad():
            for layer, gain in ((self.attend[0], 1.0), (self.attend[2], 0.5)):
                layer.weight.copy_(gain * torch.eye(config.width))
                layer.bias.zero_()
            self.compare[0].weight[:, config.width :] = -self.compare[0].weight[:, : config.width]

    def encode(self, tokens: Tensor, texts: Packing) -> Tensor:
        tokens = self.dropout(tokens)
        return torch.cat([tokens, self.attend(tokens)], -1)

    def match(self, a: Side, b: Side, domain: int) -> tuple[Tensor, Tensor]:
        (words_a, keys_a), (words_b, keys_b) = (side.states.float().split(self.match_size, -1) for side in (a, b))
        with full_precision():
            scores = keys_a @ keys_b.transpose(1, 2)
            aligned_a = masked_softmax(scores, b.mask[:, None]) @ words_b
            aligned_b = masked_softmax(scores.transpose(1, 2), a.mask[:, None]) @ words_a
        return self._aggregate(words_a, aligned_a, a.mask), self._aggregate(words_b, aligned_b, b.mask)

    def _aggregate(self, words: Tensor, aligned: Tensor, mask: Tensor) -> Tensor:
        texts = Packing(mask.sum(1).expand(aligned.shape[0]))
        slots = with_filler(texts.slots, texts.lengths)[0] if torch.is_autocast_enabled("cpu") else texts.slots
        compared = self.compare(take(torch.cat([words.expand_as(aligned), aligned], -1).flatten(0, 1), slots))
        return texts.mean(compared) * texts.lengths[:, None]


class BiMPMBackbone(Backbone):
    """Bilateral multi-perspective matching (Wang et al., 2017), aggregated by attention as Kamath et al. do."""

    head_kind = "bilinear"

    def __init__(self, config: DAKDConfig, domains: int) -> None:
        super().__init__(config, domains)
        self.width = config.width
        # Two one-way LSTMs, because a two-way one would read the padding first.
        self.lstms = nn.ModuleList(nn.LSTM(config.width, config.width, batch_first=True) for _ in range(2))
        self.perspectives = nn.Parameter(torch.rand(2, 4, config.perspectives, config.width))
        self.state_size, self.match_size, self.pool_size = 2 * config.width, 8 * config.perspectives, 4 * config.width
        self.poolings = nn.ModuleList(AttentionPooling(self.match_size) for _ in range(domains))

    def encode(self, tokens: Tensor, texts: Packing) -> Tensor:
        mirror = 2 * texts.starts[:, None] + texts.lengths[:, None] - 1 - texts.rows
        tokens = self.dropout(tokens).float()
        with full_precision():
            forward = texts.unpad(self.lstms[0](texts.pad(tokens))[0])
            backward = texts.unpad(self.lstms[1](take(tokens, mirror))[0])
        return torch.cat([forward, take(backward, texts.unpad(mirror))], -1)

    def match(self, a: Side, b: Side, domain: int) -> tuple[Tensor, Tensor]:
        # Cosines of similar vectors need more than bfloat16's three digits.
        with torch.autocast(a.states.device.type, enabled=False):
            matched_a, matched_b = self.matchings(a, b)
        return self.poolings[domain](matched_a, a.mask), self.poolings[domain](matched_b, b.mask)

    def matchings(self, a: Side, b: Side) -> tuple[Tensor, Tensor]:
        """Per token: for each LSTM direction, the full, max-pooling, attentive and max-attentive matchings."""
        halves_a = a.states.float().expand(b.states.shape[0], -1, -1).split(self.width, -1)
        halves_b = b.states.float().split(self.width, -1)
        found_a, found_b = [], []
        for direction, (p, q) in enumerate(zip(halves_a, halves_b, strict=True)):
            weights = self.perspectives[direction] ** 2
            cosines = normalize(p, dim=-1) @ normalize(q, dim=-1).transpose(1, 2)
            norms_p, norms_q = (_inverse_norms(x, weights[1]).transpose(1, 2) for x in (p, q))
            products = (p[:, None] * weights[1][:, None]).flatten(1, 2) @ q.transpose(1, 2)
            every_pair = (
                products.view(p.shape[0], -1, p.shape[1], q.shape[1]) * norms_p[..., None] * norms_q[:, :, None]
            )
            found_a += _match_one_way(p, Side(q, b.mask), cosines, every_pair.amax(3), weights, direction)
            found_b += _match_one_way(
                q, Side(p, a.mask), cosines.transpose(1, 2), every_pair.amax(2), weights, direction
            )
        return torch.cat(found_a, -1), torch.cat(found_b, -1)


def _inverse_norms(states: Tensor, weights: Tensor) -> Tensor:
    return ((states * states) @ weights.T + 1e-12).rsqrt()


def _cosines(states: Tensor, others: Tensor, weights: Tensor) -> Tensor:
    """cos(w * x, w * y) for each perspective w, as three matrix products. `weights` holds w squared."""
    return (states * others) @ weights.T * _inverse_norms(states, weights) * _inverse_norms(others, weights)


def _match_one_way(
    states: Tensor, other: Side, cosines: Tensor, maxima: Tensor, weights: Tensor, direction: int
) -> list[Tensor]:
    final = other.states[:, :1] if direction else other.states[:, -1:]
    # The published mean also divides by the sum of these weights. That only rescales, and can divide by zero.
    attended = (cosines * other.mask[:, None]) @ other.states
    closest = other.states.gather(1, cosines.argmax(-1, keepdim=True).expand_as(states))
    return [
        _cosines(states, final, weights[0]),
        maxima.transpose(1, 2),
        _cosines(states, attended, weights[2]),
        _cosines(states, closest, weights[3]),
    ]


class TextCNNBackbone(Backbone):
    """Convolutions of widths 3, 4 and 5 with max pooling (Kim, 2014). It pools each side of a pair alone."""

    def __init__(self, config: DAKDConfig, domains: int) -> None:
        super().__init__(config, domains)
        self.convolutions = nn.ModuleList(nn.Linear(size * config.width, config.width) for size in (3, 4, 5))
        self.state_size = self.match_size = self.pool_size = 3 * config.width

    def encode(self, tokens: Tensor, texts: Packing) -> Tensor:
        tokens = self.dropout(tokens)
        sized = zip((3, 4, 5), self.convolutions, strict=True)
        return torch.cat([layer(gather_windows(tokens, texts.windows(size))).relu() for size, layer in sized], -1)

    def pool(self, text: Side) -> Tensor:
        return text.states.amax(1)

    def match(self, a: Side, b: Side, domain: int) -> tuple[Tensor, Tensor]:
        pooled = self.pool(b)
        return self.pool(a).expand_as(pooled), pooled
