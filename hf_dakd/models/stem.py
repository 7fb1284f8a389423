"""The pretrained part that all branches read: an embedding table and, optionally, BERT layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .configuration_dakd import DAKDConfig
from .packing import Packing, full_precision, padding_penalty, take

BERT_EPSILON = 1e-12


class Buckets:
    """Texts in groups of like length, so that attention pads little."""

    def __init__(self, texts: Packing) -> None:
        groups = [texts]
        if not torch.jit.is_tracing() and len(texts.lengths) > 8:
            groups = [texts.select(part) for part in texts.lengths.argsort(stable=True).chunk(4)]
        self.padding = [padding_penalty(group.mask[:, None, None]) for group in groups]
        self.rows = torch.cat([group.rows.flatten() for group in groups])
        self.sizes = [group.mask.numel() for group in groups] if len(groups) > 1 else None
        real = torch.cat([group.mask.flatten() for group in groups]).nonzero()[:, 0]
        self.slots = real[self.rows[real].argsort()] if self.sizes else real

    def pad(self, tokens: Tensor) -> Sequence[Tensor]:
        padded = take(tokens, self.rows)
        return padded.split(self.sizes) if self.sizes else [padded]

    def unpad(self, groups: list[Tensor]) -> Tensor:
        return take(torch.cat(groups) if self.sizes else groups[0], self.slots)


class BertLayer(nn.Module):
    """A BERT layer on packed tokens: only the attention itself sees padding."""

    def __init__(self, config: DAKDConfig) -> None:
        super().__init__()
        size, self.heads = config.embedding_size, config.encoder_heads
        self.head_size = size // self.heads
        self.query_key_value = nn.Linear(size, 3 * size)
        self.attention_output = nn.Linear(size, size)
        self.attention_norm = nn.LayerNorm(size, BERT_EPSILON)
        self.expand = nn.Linear(size, config.encoder_inner_size)
        self.contract = nn.Linear(config.encoder_inner_size, size)
        self.output_norm = nn.LayerNorm(size, BERT_EPSILON)

    def forward(self, tokens: Tensor, buckets: Buckets) -> Tensor:
        padded = buckets.pad(self.query_key_value(tokens))
        context = buckets.unpad([self._attend(*group) for group in zip(padded, buckets.padding, strict=True)])
        tokens = self.attention_norm(tokens + self.attention_output(context))
        return self.output_norm(tokens + self.contract(functional.gelu(self.expand(tokens))))

    def _attend(self, projections: Tensor, padding: Tensor) -> Tensor:
        with full_precision():
            heads = projections.float().view(padding.shape[0], -1, 3 * self.heads, self.head_size).transpose(1, 2)
            query, key, value = heads.split(self.heads, 1)
            attention = (query @ key.transpose(2, 3) * self.head_size**-0.5 + padding).softmax(-1)
            return (attention @ value).transpose(1, 2).reshape(-1, self.heads * self.head_size)


class Stem(nn.Module):
    def __init__(self, config: DAKDConfig) -> None:
        super().__init__()
        self.table = nn.Embedding(config.vocab_size, config.embedding_size)
        self.layers = nn.ModuleList(BertLayer(config) for _ in range(config.encoder_layers))
        if config.encoder_layers:
            self.positions = nn.Embedding(config.text_length + 2, config.embedding_size)
            self.norm = nn.LayerNorm(config.embedding_size, BERT_EPSILON)
            self.dropout = nn.Dropout(config.dropout)

    def forward(self, ids: Tensor, texts: Packing) -> Tensor:
        # The table stays as pretrained, so that words which training never saw keep their place among the others.
        tokens = self.table(ids).detach()
        if not self.layers:
            return tokens
        tokens = self.dropout(self.norm(tokens + self.positions(texts.positions)))
        buckets = Buckets(texts)
        for layer in self.layers:
            tokens = layer(tokens, buckets)
        return tokens
