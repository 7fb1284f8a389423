"""The kinds of teacher. Each is frozen and reads texts with its own tokenizer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm

from ..data.collating import Tokens
from ..errors import DAKDError
from ..hardware import Compute
from ..models.modeling_dakd import Encoded
from ..models.packing import Packing

Texts = Sequence[Sequence[str]]
BATCH_TOKENS = 2048
# Bounds the memory that a student's token states take while it scores.
MOST_STATE_VALUES = 2**29


class Scores(NamedTuple):
    """A teacher's own outputs. `hints` has no columns unless they were asked for."""

    logits: np.ndarray
    hints: np.ndarray


@dataclass
class Teacher:
    """`fingerprint` changes whenever the model's files do."""

    name: str
    fingerprint: str
    model: Any
    compute: Compute
    tokenizer: Any = None
    folder: Path | None = None

    # Whether each new pair costs a whole pass through a transformer.
    costs_a_pass_per_pair = False

    @property
    def output_names(self) -> list[str]:
        """The class that each logit stands for, as the model names it."""
        return [name for _, name in sorted(self.model.config.id2label.items())]

    def score(self, texts: Texts, hints: bool) -> Scores:
        """`texts` holds one list for each side."""
        raise NotImplementedError

    def forget(self) -> None:
        """Drop anything remembered about earlier texts."""

    def _batches(self, lengths: np.ndarray, tokens: int = BATCH_TOKENS) -> Iterator[np.ndarray]:
        order, start = np.argsort(-lengths, kind="stable"), 0
        with tqdm(total=len(order), desc=self.name, leave=False, delay=2, disable=None) as progress:
            while start < len(order):
                rows = order[start : start + max(1, tokens // lengths[order[start]])]
                yield rows
                start += len(rows)
                progress.update(len(rows))

    def _tensors(self, batch: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(values).to(self.compute.device) for name, values in batch.items()}


def _in_order(parts: list[tuple[np.ndarray, torch.Tensor, torch.Tensor]]) -> Scores:
    rows, logits, hints = zip(*parts, strict=True)
    order = np.concatenate(rows).argsort()
    return Scores(torch.cat(logits).float().cpu().numpy()[order], torch.cat(hints).half().cpu().numpy()[order])


@dataclass
class CrossEncoder(Teacher):
    """Any sequence classifier, or one adapter of a base model that several teachers share."""

    adapter: str | None = None
    adapter_outputs: list[str] | None = None
    costs_a_pass_per_pair = True

    @property
    def output_names(self) -> list[str]:
        return self.adapter_outputs or super().output_names

    @torch.inference_mode()
    def score(self, texts: Texts, hints: bool) -> Scores:
        tokens, parts = Tokens(self.tokenizer, texts), []
        if self.adapter:
            self.model.set_adapter(self.adapter)
        with self.compute.autocast():
            for rows in self._batches(tokens.lengths):
                outputs = self.model(**self._tensors(tokens.padded(rows)), output_hidden_states=hints)
                features = outputs.hidden_states[-1][:, 0].clone() if hints else outputs.logits[:, :0]
                parts.append((rows, outputs.logits, features))
        return _in_order(parts)


@dataclass
class Embedder(Teacher):
    """A sentence embedder. Its logit is the cosine, and its hint is `[|u - v|, u * v]`."""

    _known: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def output_names(self) -> list[str]:
        return ["cosine"]

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            with self.compute.autocast():
                vectors = self.model.encode(new, batch_size=64, convert_to_tensor=True, show_progress_bar=False)
            self._known.update(zip(new, torch.nn.functional.normalize(vectors.float()).cpu().numpy(), strict=True))
        return np.stack([self._known[text] for text in texts])

    def forget(self) -> None:
        self._known.clear()

    def score(self, texts: Texts, hints: bool) -> Scores:
        if len(texts) != 2:
            raise DAKDError(f"{self.name} is an embedder, which can only teach pairs or an FAQ")
        self.embed([*dict.fromkeys([*texts[0], *texts[1]])])
        parts = []
        for rows in np.array_split(np.arange(len(texts[0])), len(texts[0]) // 4096 + 1):
            u, v = (torch.from_numpy(self.embed([side[row] for row in rows])) for side in texts)
            parts.append(
                (
                    rows,
                    (u * v).sum(1, keepdim=True),
                    torch.cat([(u - v).abs(), u * v], 1) if hints else u[:, :0].clone(),
                )
            )
        return _in_order(parts)


def _blocks(texts: Texts, most_tokens: int, text_length: int) -> Iterator[tuple[int, list[str], np.ndarray]]:
    """Runs of rows: the first one's number, their distinct texts, and each side's places among those."""
    places: dict[str, int] = {}
    rows, tokens = [], 0
    for number, row in enumerate(zip(*texts, strict=True), 1):
        tokens += sum(min(2 + len(text.encode()) // 4, text_length) for text in row if text not in places)
        rows.append([places.setdefault(text, len(places)) for text in row])
        if tokens >= most_tokens or number == len(texts[0]):
            yield number - len(rows), list(places), np.array(rows).T
            places, rows, tokens = {}, [], 0


@dataclass
class SavedStudent(Teacher):
    """A model of this package. It encodes each distinct text once, so that new pairs of known texts are cheap."""

    def _encode(self, texts: Sequence[str]) -> Encoded:
        tokens = Tokens(self.tokenizer, [texts])
        parts, order = [], []
        for rows in self._batches(tokens.lengths):
            batch = self._tensors(tokens.padded(rows))
            mask = self.model.truncate(batch["attention_mask"].bool())
            encoded = self.model.encode(batch["input_ids"][mask], mask.sum(1))
            parts.append(
                ([state.to(self.compute.precision) for state in encoded.states], encoded.embeddings, mask.sum(1))
            )
            order.append(rows)
        states, embeddings, lengths = zip(*parts, strict=True)
        together = Encoded(
            [torch.cat(branch) for branch in zip(*states, strict=True)],
            torch.cat(embeddings) if self.model.uses_cosine else None,
            Packing(torch.cat(lengths)),
        )
        return together.select(torch.from_numpy(np.concatenate(order).argsort()))

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        with self.compute.autocast():
            return self._encode(texts).embeddings.cpu().numpy()

    @torch.inference_mode()
    def score(self, texts: Texts, hints: bool) -> Scores:
        if len(texts) != 1 + self.model.config.pairs:
            raise DAKDError(
                f"{self.name} scores {'pairs' if self.model.config.pairs else 'single texts'}, unlike this task"
            )
        state_size = max(128, sum(branch.state_size for branch in self.model.branches(0)))
        parts = []
        for start, distinct, sides in _blocks(texts, MOST_STATE_VALUES // state_size, self.model.config.text_length):
            with self.compute.autocast():
                encoded = self._encode(distinct)
                lengths = encoded.texts.lengths.cpu().numpy()[sides].max(0)
                for rows in self._batches(lengths, 2 * BATCH_TOKENS):
                    logits, features = self.model.match(
                        [encoded.select(torch.from_numpy(side[rows])) for side in sides]
                    )
                    parts.append((start + rows, logits, features if hints else logits[:, :0]))
        return _in_order(parts)
