"""A file's texts and labels as plain lists, so that `evaluate` starts without importing `datasets`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from ..errors import DAKDError
from .columns import Columns, FileOptions
from .labels import LabelSpace, infer_labels, key
from .tables import read_records

logger = logging.getLogger(__name__)
SIDES = ("text_a", "text_b")


def read_texts(source: Any, columns: Columns, options: FileOptions) -> tuple[str, list[int], dict[str, list[str]]]:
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


def read_labelled(
    source: Any,
    labels: LabelSpace | None,
    options: FileOptions,
    pairs: bool | None,
    classes: Sequence[str] | None = None,
    regression: bool = False,
    group_column: str | None = None,
    other_domain: bool = False,
) -> tuple[dict[str, list[str]], np.ndarray, LabelSpace]:
    """The texts and groups by column, the encoded labels (NaN on unlabelled rows), and their classes."""
    columns = options.texts(pairs=pairs is not False, singles=not pairs, labelled=True)
    if group_column:
        columns = replace(columns, layouts=[{**layout, "group": [group_column]} for layout in columns.layouts])
    name, numbers, values = read_texts(source, columns, options)
    typed = values.pop("label")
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
    if other_domain and labels.binary and key(labels.names[0]) == "neutral":
        kept = [key(label) != "contradiction" for label in typed]
        if not all(kept):
            logger.info(f"{name}: left out {kept.count(False):,} contradictions, a class that the target lacks")
            values, encoded = {role: list(compress(column, kept)) for role, column in values.items()}, encoded[kept]
    return {role: values[role] for role in (*SIDES, "group") if role in values}, encoded, labels
