"""Tokenise a dataset once, and cut batches of tensors from it."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from .rows import labels_of, sides
from .teacher_columns import ListColumn, number_column, teacher_names

UNLIKELY = -1e4


class Tokens:
    """A tokenizer's output for many rows, held without padding."""

    def __init__(self, tokenizer: Any, texts: Sequence[Sequence[str]]) -> None:
        self.pad_id = tokenizer.pad_token_id
        blocks: dict[str, list[np.ndarray]] = {}
        lengths: list[int] = []
        longest = min(tokenizer.model_max_length, 512 * len(texts))
        for start in range(0, len(texts[0]), 4096):
            block = [list(side[start : start + 4096]) for side in texts]
            output = tokenizer(*block, truncation=True, max_length=longest, return_attention_mask=False)
            lengths += map(len, output["input_ids"])
            for name, values in output.items():
                blocks.setdefault(name, []).append(np.fromiter(chain.from_iterable(values), np.int32))
        self.fields = {name: np.concatenate(parts) for name, parts in blocks.items()}
        self.lengths = np.array(lengths)
        self.starts = self.lengths.cumsum() - self.lengths

    def padded(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        steps = np.arange(self.lengths[rows].max())
        mask = steps < self.lengths[rows, None]
        places = (self.starts[rows, None] + steps) * mask
        batch = {name: values[places].astype(np.int64) * mask for name, values in self.fields.items()}
        batch["input_ids"][~mask] = self.pad_id
        return batch | {"attention_mask": mask.astype(np.int64)}


class TokenisedRows(torch.utils.data.Dataset):
    """An item is only a row's number; `collate` does the work for a whole batch at once."""

    def __init__(self, rows: Dataset, tokenizer: Any, regression: bool) -> None:
        self.tokens = Tokens(tokenizer, sides(rows))
        labels = labels_of(rows).astype(np.float32)
        self.labels = labels if regression else np.where(labels < 0, np.float32("nan"), labels)
        self.domains = number_column(rows, "domain") if "domain" in rows.column_names else np.zeros(len(rows), np.int64)
        self.teachers = teacher_names(rows)
        self.entries = ListColumn(rows, "entries") if "entries" in rows.column_names else None
        if self.teachers:
            self.logits = [ListColumn(rows, f"logits/{name}") for name in self.teachers]
            self.hints = [ListColumn(rows, f"hint/{name}") for name in self.teachers]
            self.kd_weights, self.hint_weights = (
                np.stack([number_column(rows, f"{part}/{name}") for name in self.teachers], 1)
                for part in ("kd_weight", "hint_weight")
            )
            self.has_hints = np.stack([hint.present for hint in self.hints], 1)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple["TokenisedRows", int]:
        return self, row

    def batch(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        batch = self.tokens.padded(rows) | {"labels": self.labels[rows], "domains": self.domains[rows]}
        if self.teachers:
            batch |= {
                "teacher_logits": np.stack([column[rows] for column in self.logits], 1),
                "teacher_hints": np.concatenate([hint.values[hint.places[rows]] for hint in self.hints], 1),
                "kd_weights": self.kd_weights[rows],
                "hint_weights": self.hint_weights[rows] * self.has_hints[rows],
                "hinted": self.has_hints[rows].any(1),
            }
        if self.entries is not None:
            batch |= _listed_entries(self.entries[rows], batch.get("teacher_logits"), batch["labels"])
        return {name: torch.from_numpy(values) for name, values in batch.items()}


def _listed_entries(shortlists: np.ndarray, logits: np.ndarray | None, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Score every row of an FAQ batch against all the rows' shortlists: the others' entries are its negatives."""
    labelled = ~np.isnan(labels)
    entries = np.union1d(shortlists, labels[labelled].astype(np.int64))
    listed = {"entries": entries, "labels": np.where(labelled, entries.searchsorted(labels), np.nan).astype(np.float32)}
    if logits is not None:
        listed["teacher_logits"] = np.full((*logits.shape[:2], len(entries)), UNLIKELY, np.float32)
        np.put_along_axis(listed["teacher_logits"], entries.searchsorted(shortlists)[:, None], logits, 2)
    return listed


def collate(items: Sequence[tuple[TokenisedRows, int]]) -> dict[str, torch.Tensor]:
    return items[0][0].batch(np.array([row for _, row in items]))
