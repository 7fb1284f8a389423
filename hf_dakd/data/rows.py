"""Labelled and unlabelled files as `datasets.Dataset`s with the columns `text_a`, `text_b` (pairs only) and `label`.

`label` is a class's position or a number, and NaN on unlabelled rows.
"""

import math
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets

from .columns import Columns, FileOptions
from .labels import LabelSpace
from .reading import SIDES, read_labelled, read_texts


def sides(rows: Dataset) -> list[list[str]]:
    """The texts of each side: two lists for pairs, one for single texts."""
    return [rows.select_columns(name)[:][name] for name in SIDES if name in rows.column_names]


def labels_of(rows: Dataset) -> np.ndarray:
    return np.asarray(rows.select_columns("label")[:]["label"], dtype=np.float64)


def is_pairs(rows: Dataset) -> bool:
    return "text_b" in rows.column_names


def from_arrow(table: Any) -> Dataset:
    # The default fingerprint would pickle the whole table.
    return Dataset(table, fingerprint=secrets.token_hex(8))


def subset(rows: Dataset, places: Any) -> Dataset:
    return from_arrow(rows.with_format("arrow")[:].take(np.asarray(places, np.int64)))


def labelled_only(rows: Dataset) -> Dataset:
    return subset(rows, np.flatnonzero(~np.isnan(labels_of(rows))))


def unlabelled_rows(*texts: Sequence[str]) -> Dataset:
    return Dataset.from_dict(dict(zip(SIDES, texts, strict=False)) | {"label": np.full(len(texts[0]), math.nan)})


def load_labelled(
    source: Any,
    labels: LabelSpace | None = None,
    options: FileOptions | None = None,
    *,
    pairs: bool | None = None,
    classes: Sequence[str] | None = None,
    regression: bool = False,
    group_column: str | None = None,
    other_domain: bool = False,
) -> tuple[Dataset, LabelSpace]:
    """Read pairs or single texts. Pass the training file's `labels` for every other file, so that they agree.

    `group_column` is kept as `group`. With `other_domain`, contradictions are left out for a target whose only
    other class is `neutral`.
    """
    values, encoded, labels = read_labelled(
        source, labels, options or FileOptions(), pairs, classes, regression, group_column, other_domain
    )
    return Dataset.from_dict(values | {"label": encoded}), labels


def load_unlabelled(source: Any, options: FileOptions, *, pairs: bool = True) -> Dataset:
    """Read pairs or single texts without labels. Their columns may have the usual names or the flagged ones."""
    layouts = [*options.texts(pairs=pairs).layouts, *FileOptions().texts(pairs=pairs).layouts]
    _, _, values = read_texts(source, Columns(sorted(layouts, key=len, reverse=True)), options)
    return unlabelled_rows(*(values[side] for side in SIDES if side in values))


def with_sources(target: Dataset, sources: Sequence[Dataset]) -> Dataset:
    """One dataset with a `domain` column: 0 for the target, and 1 onwards for the sources."""
    parts = enumerate([target, *sources])
    return concatenate_datasets([rows.add_column("domain", [domain] * len(rows)) for domain, rows in parts])
