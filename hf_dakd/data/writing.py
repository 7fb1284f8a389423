"""Write a stream of rows in the format that a file's extension names."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

from .. import limits
from ..errors import DAKDError, explained
from ..storage import staged
from .tables import format_of, open_text

Rows = Iterable[Sequence[Any]]
SHEET_ROWS = 1_048_576
SHEET_CELL_CHARACTERS = 32_767
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


def write_table(path: Path, header: Sequence[str], rows: Rows) -> None:
    kind = format_of(path)
    if kind not in (".csv", ".tsv", ".json", ".jsonl") and path.suffix.lower() not in (".parquet", ".xlsx"):
        raise DAKDError(f"{path}: name it .csv, .tsv, .json, .jsonl, .parquet or .xlsx")
    with staged(path) as scratch:
        if kind == ".xlsx":
            _write_sheet(scratch, header, rows)
        elif kind == ".parquet":
            _write_parquet(scratch, header, rows)
        elif kind in (".csv", ".tsv"):
            # Without the mark, Excel shows UTF-8 as garbage.
            with open_text(scratch, "w", "utf-8-sig") as handle:
                writer = csv.writer(handle, delimiter="," if kind == ".csv" else "\t")
                writer.writerow(map(_inert, header))
                writer.writerows(map(_inert, row) for row in rows)
        else:
            with open_text(scratch, "w", "utf-8") as handle:
                write_json(handle, header, rows, lines=kind == ".jsonl")


def write_json(handle: IO[str], header: Sequence[str], rows: Rows, *, lines: bool = True) -> None:
    keys, encode = _distinct(header), json.JSONEncoder(ensure_ascii=False, default=str).encode
    handle.write("" if lines else "[")
    for count, row in enumerate(rows):
        handle.write(("," if count and not lines else "") + encode(dict(zip(keys, row, strict=True))) + "\n")
    handle.write("" if lines else "]\n")


def _distinct(header: Sequence[str]) -> list[str]:
    """Keyed formats would lose a column whose name stands twice."""
    return [f"{name}_{place + 1}" if name in header[:place] else name for place, name in enumerate(header)]


def _flat(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value


def _inert(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a text as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return _flat(value)


def _write_sheet(path: Path, header: Sequence[str], rows: Rows) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        limits.check(len(value), SHEET_CELL_CHARACTERS, "characters in an xlsx cell")
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"
        return text

    try:
        sheet.append([cell(name) for name in header])
        for number, row in enumerate(rows, 2):
            limits.check(number, SHEET_ROWS, "rows in an xlsx sheet")
            with explained(f"row {number} does not fit in an xlsx file"):
                sheet.append([cell(_flat(value)) for value in row])
    finally:
        book.save(path)


def _write_parquet(path: Path, header: Sequence[str], rows: Rows) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    keys, remaining = _distinct(header), iter(rows)

    def next_block() -> Any:
        block = list(islice(remaining, 50_000))
        return pa.table({key: [row[place] for row in block] for place, key in enumerate(keys)})

    with explained("Parquet needs one type in each column; write .jsonl instead"):
        block = next_block()
        schema = pa.schema(kind.with_type(pa.string()) if kind.type == pa.null() else kind for kind in block.schema)
        with ParquetWriter(path, schema) as writer:
            while len(block):
                writer.write_table(block.cast(schema))
                block = next_block()
