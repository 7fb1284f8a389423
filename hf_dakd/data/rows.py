"""Labelled and unlabelled files as `datasets.Dataset`s with the columns `text_a`, `text_b` (pairs only) and `label`.

`label` is a class's position or a number, and NaN on unlabelled rows.
"""

import logging
import math
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets

from ..errors import DAKDError
from .columns import Columns, FileOptions
from .labels import LabelSpace, infer_labels, key
from .tables import read_records

logger = logging.getLogger(__name__)
SIDES = ("text_a", "text_b")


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


def _read(source: Any, columns: Columns, options: FileOptions) -> tuple[str, list[int], dict[str, list[str]]]:
    table, records = read_records(source, columns, options.encoding)
    values: dict[str, list[str]] = {role: [] for role in table.positions}
    numbers: list[int] = []
    skipped: list[int] = []
    for number, record in records:
        if not all(record.get(side, True) for side in SIDES):
            skipped.append(number)
            continue
        numbers.append(number)
        for role, value in record.items():
            values[role].append(value)
    if skipped:
        logger.warning(f"{table.name}: left out {len(skipped):,} rows with an empty text (first: row {skipped[0]})")
    if not numbers:
        raise DAKDError(f"{table.name} has no rows with text")
    used = ", ".join(table.header[place] for place in table.positions.values())
    logger.info(f"{table.name}: {len(numbers):,} rows, from the columns {used}")
    return table.name, numbers, values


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
    options = options or FileOptions()
    columns = options.texts(pairs=pairs is not False, singles=not pairs, labelled=True)
    if group_column:
        columns = replace(columns, layouts=[{**layout, "group": [group_column]} for layout in columns.layouts])
    name, numbers, values = _read(source, columns, options)
    typed = values["label"]
    labels = labels or infer_labels(typed, numbers, name, classes, regression)
    codes = {label: labels.encode(label) for label in dict.fromkeys(typed)}
    for label, code in codes.items():
        if code is None:
            expected = "a number" if labels.regression else "one of " + ", ".join(labels.names[:20])
            raise DAKDError(f"{name}, row {numbers[typed.index(label)]}: unknown label {label!r}; expected {expected}")
    encoded = np.array([codes[label] for label in typed], dtype=np.float64)
    if unlabelled := int(np.isnan(encoded).sum()):
        logger.info(f"{name}: {unlabelled:,} rows have no label")
    if unlabelled == len(encoded):
        raise DAKDError(f"{name}: no row has a label")
    rows = Dataset.from_dict({role: values[role] for role in (*SIDES, "group") if role in values} | {"label": encoded})
    if other_domain and labels.binary and key(labels.names[0]) == "neutral":
        kept = [place for place, label in enumerate(typed) if key(label) != "contradiction"]
        if len(kept) < len(rows):
            logger.info(f"{name}: left out {len(rows) - len(kept):,} contradictions, a class that the target lacks")
            rows = subset(rows, kept)
    return rows, labels


def load_unlabelled(source: Any, options: FileOptions, *, pairs: bool = True) -> Dataset:
    """Read pairs or single texts without labels. Their columns may have the usual names or the flagged ones."""
    layouts = [*options.texts(pairs=pairs).layouts, *FileOptions().texts(pairs=pairs).layouts]
    _, _, values = _read(source, Columns(sorted(layouts, key=len, reverse=True)), options)
    return unlabelled_rows(*(values[side] for side in SIDES if side in values))


def with_sources(target: Dataset, sources: Sequence[Dataset]) -> Dataset:
    """One dataset with a `domain` column: 0 for the target, and 1 onwards for the sources."""
    parts = enumerate([target, *sources])
    return concatenate_datasets([rows.add_column("domain", [domain] * len(rows)) for domain, rows in parts])
