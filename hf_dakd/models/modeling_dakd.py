"""The shared-private model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

from .adversarial import Discriminator
from .backbone import Backbone, Side
from .configuration_dakd import DAKDConfig, DAMConfig
from .fast_backbones import ConvBackbone, TransformerBackbone
from .heads import Head, compare
from .packing import Packing, with_filler
from .paper_backbones import BiMPMBackbone, DAMBackbone, TextCNNBackbone
from .stem import Stem

BACKBONES: dict[str, type[Backbone]] = {
    "conv": ConvBackbone,
    "transformer": TransformerBackbone,
    "dam": DAMBackbone,
    "bimpm": BiMPMBackbone,
    "textcnn": TextCNNBackbone,
}
# A low scale makes texts gather round their entry's key, so that the mean of its wordings can stand in for it.
KEY_SCALE = 12.0


@dataclass
class DAKDOutput(SequenceClassifierOutput):
    """`logits`, and what the training losses read. `hints` holds every teacher's projection, side by side."""

    hints: Tensor | None = None
    shared_domain_logits: Tensor | None = None
    private_domain_logits: Tensor | None = None
    confusion_logits: Tensor | None = None


@dataclass
class Encoded:
    """Texts after `encode`: packed token states for each branch, and a unit vector a text if scores use one."""

    states: list[Tensor]
    embeddings: Any
    texts: Packing

    def select(self, texts: Tensor | slice) -> "Encoded":
        embeddings = None if self.embeddings is None else self.embeddings[texts]
        return Encoded(self.states, embeddings, self.texts.select(texts))

    def side(self, branch: int) -> Side:
        return Side(self.texts.pad(self.states[branch]), self.texts.mask)


class DAKDForSequenceClassification(PreTrainedModel):
    """A shared branch, a private branch for each domain, or both, under a head for each domain.

    Domain 0 is the target. The input is what a cross-encoder takes: one joined sequence with `token_type_ids`.
    """

    config_class: type[DAKDConfig] = DAKDConfig
    base_model_prefix = "dakd"
    accepts_loss_kwargs = False

    def __init__(self, config: DAKDConfig) -> None:
        super().__init__(config)
        domains, backbone = 1 + config.num_sources, BACKBONES[config.backbone]
        self.stem = Stem(config)
        self.stem.table.requires_grad_(False)
        branched = not (config.cosine_only and config.encoder_layers)
        self.shared = backbone(config, domains) if branched and config.shared else None
        self.private = nn.ModuleList(backbone(config, 1) for _ in range(domains * (branched and config.private)))
        self.uses_cosine = config.pairs and bool(config.cosine_only or config.encoder_layers)
        if self.uses_cosine:
            self.cosine = nn.Linear(1, config.num_labels)
        branches = self.branches(0)
        if config.cosine_only:
            hint_size = sum(branch.state_size for branch in branches) or config.embedding_size
            if config.num_keys:
                self.keys = nn.Embedding(config.num_keys, hint_size)
        else:
            size = branches[0].match_size if config.pairs else branches[0].pool_size
            kind = backbone.head_kind if config.pairs else "single"
            heads = (Head(kind, size * len(branches), config.num_labels, config.dropout) for _ in range(domains))
            self.heads = nn.ModuleList(heads)
            hint_size = size * (4 if config.pairs else 1)
        if config.hint_sizes:
            self.hint_projection = nn.Linear(hint_size, sum(config.hint_sizes), bias=False)
        if config.domain_loss:
            self.shared_discriminator = Discriminator(branches[0].state_size, domains)
        if config.domain_loss == "reverse" and config.private:
            self.private_discriminator = Discriminator(branches[0].state_size, domains)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Each layer keeps the start that it gave itself."""

    def get_input_embeddings(self) -> nn.Module:
        return self.stem.table

    def branches(self, domain: int) -> list[Backbone]:
        return [branch for branch in (self.shared, *self.private[domain : domain + 1]) if branch is not None]

    def encode(self, ids: Tensor, lengths: Tensor, domain: int = 0) -> Encoded:
        """Encode texts whose token ids lie end to end. No text's result depends on another's."""
        if not torch.is_autocast_enabled("cpu"):
            return self._encode(ids, lengths, domain)
        encoded = self._encode(*with_filler(ids, lengths), domain).select(slice(len(lengths)))
        return replace(encoded, states=[states[: len(ids)] for states in encoded.states])

    def _encode(self, ids: Tensor, lengths: Tensor, domain: int) -> Encoded:
        texts, branches = Packing(lengths), self.branches(domain)
        tokens = self.stem(ids, texts)
        shares = tokens.split(self.config.width, -1) if self.config.folded else [tokens] * len(branches)
        states = [branch.encode(branch.project(share), texts) for branch, share in zip(branches, shares, strict=True)]
        embeddings = None
        if self.uses_cosine:
            pooled = texts.mean(tokens if self.config.encoder_layers else torch.cat(states, -1))
            embeddings = functional.normalize(pooled.float(), dim=-1)
        return Encoded(states, embeddings, texts)

    def match(self, sides: Sequence[Encoded], domain: int = 0) -> tuple[Tensor, Tensor]:
        """The logits of pairs or single texts, and the first branch's representation of them."""
        similarity: Any = 0
        if self.uses_cosine:
            u, v = (side.embeddings for side in sides)
            with torch.autocast(self.device.type, enabled=False):
                similarity = self.cosine((u * v).sum(-1, keepdim=True))
            if self.config.cosine_only:
                return similarity, compare(u.expand_as(v), v)
        vectors = [
            branch.match(sides[0].side(place), sides[1].side(place), domain if branch is self.shared else 0)
            if self.config.pairs
            else (branch.pool(sides[0].side(place)),)
            for place, branch in enumerate(self.branches(domain))
        ]
        logits = self.heads[domain](*(torch.cat(parts, -1) for parts in zip(*vectors, strict=True))).float()
        representation = compare(*vectors[0]) if self.config.pairs else vectors[0][0]
        return logits + similarity if self.uses_cosine else logits, representation

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        domains: Tensor | None = None,
        entries: Tensor | None = None,
        domain_weight: float = 1.0,
        **kwargs: Any,
    ) -> DAKDOutput:
        """`DAKDTrainer` adds `domains` (each row's), `domain_weight` (λ) and `entries` (FAQ keys to score)."""
        real = torch.ones_like(input_ids).bool() if attention_mask is None else attention_mask.bool()
        kept = [real]
        if self.config.pairs and entries is None:
            if token_type_ids is None or not (real & (token_type_ids == 1)).any(1).all():
                raise ValueError("this model scores pairs: pass the output of tokenizer(a, b), with token_type_ids")
            kept = [real & (token_type_ids == side) for side in (0, 1)]
        kept = [self.truncate(mask) for mask in kept]
        if domains is None or not self.config.num_sources:
            outputs = self._run(input_ids, kept, 0, entries, domain_weight)
        else:
            groups = {domain: (domains == domain).nonzero()[:, 0] for domain in domains.unique().tolist()}
            parts = [
                self._run(input_ids[rows], [mask[rows] for mask in kept], domain, entries, domain_weight)
                for domain, rows in groups.items()
            ]
            order = torch.cat(list(groups.values())).argsort()
            outputs = {name: torch.cat([part[name] for part in parts])[order] for name in parts[0]}
        loss = None if labels is None else task_loss(outputs["logits"], labels, not self.config.class_names).mean()
        return DAKDOutput(loss=loss, **outputs)

    def truncate(self, mask: Tensor) -> Tensor:
        """Keep a text's opening mark, its first `text_length` tokens and its closing mark."""
        rank = mask.cumsum(1)
        return mask & ((rank <= self.config.text_length + bool(self.config.encoder_layers)) | (rank == rank[:, -1:]))

    def _run(
        self, ids: Tensor, kept: list[Tensor], domain: int, entries: Tensor | None, domain_weight: float
    ) -> dict[str, Tensor]:
        encoded = self.encode(torch.cat([ids[mask] for mask in kept]), torch.cat(kept).sum(1), domain)
        sides = [encoded.select(slice(place * len(ids), (place + 1) * len(ids))) for place in range(len(kept))]
        if entries is None:
            logits, representation = self.match(sides, domain)
        else:
            representation = encoded.embeddings
            with torch.autocast(self.device.type, enabled=False):
                logits = KEY_SCALE * representation @ functional.normalize(self.keys(entries), dim=-1).T
            representation = representation * representation.shape[1] ** 0.5
        outputs = {"logits": logits}
        if self.config.hint_sizes:
            outputs["hints"] = self.hint_projection(representation)
        if self.config.domain_loss:
            shared = [side.side(0) for side in sides]
            reverse = self.config.domain_loss == "reverse"
            outputs["shared_domain_logits"] = self.shared_discriminator(shared, -domain_weight if reverse else 0.0)
            if not reverse:
                outputs["confusion_logits"] = self.shared_discriminator.frozen(shared, domain_weight)
            elif self.config.private:
                private = [side.side(1) for side in sides]
                outputs["private_domain_logits"] = self.private_discriminator(private, domain_weight)
        return outputs


class DAMForSequenceClassification(DAKDForSequenceClassification):
    """The decomposable attention model as published: one `dam` branch."""

    config_class = DAMConfig


def task_loss(logits: Tensor, labels: Tensor, regression: bool) -> Tensor:
    """Each row's squared error, or its cross-entropy (Chen et al., eq. 3)."""
    logits, labels = logits.float(), labels.reshape(-1)
    if logits.shape[1] > 1:
        return functional.cross_entropy(logits, labels.long(), reduction="none")
    measure = functional.mse_loss if regression else functional.binary_cross_entropy_with_logits
    return measure(logits[:, 0], labels.float(), reduction="none")
