"""The one reader: any supported file as a header and a stream of rows."""

import csv
import gzip
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar
from zipfile import ZipFile

from .. import limits
from ..errors import DAKDError, LimitError, explained
from .columns import Columns, fold

Row = tuple[int, Sequence[Any]]
Key = TypeVar("Key")
HEADER_SEARCH_ROWS = 50
DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON = (".json", ".jsonl", ".ndjson")


@dataclass
class Table:
    name: str
    header: list[str]
    positions: dict[str, int]
    rows: Iterable[Row]

    def __iter__(self) -> Iterator[Row]:
        """Each row that has content, with its number in the file, as wide as the header."""
        width = len(self.header)
        with _reading(self.name):
            for number, cells in self.rows:
                if not any(map(_has_content, cells)):
                    continue
                if any(map(_has_content, cells[width:])):
                    raise DAKDError(
                        f"{self.name}, row {number}: {len(cells)} fields under {width} columns; "
                        "put quotes around texts that contain the separator"
                    )
                if cells[0] != self.header[0] or list(cells) != self.header:  # Joined exports repeat the header.
                    yield number, [*cells[:width], *[None] * (width - len(cells))]

    def text(self, row: Row, role: str) -> str:
        number, cells = row
        value = cells[self.positions[role]]
        if isinstance(value, list | dict):
            raise DAKDError(f"{self.name}, row {number}: {self.header[self.positions[role]]!r} is not a single value")
        text = as_text(value)
        if len(text) > limits.TEXT_CHARACTERS:
            limits.check(len(text), limits.TEXT_CHARACTERS, f"{self.name}, row {number}, characters in one field")
        return text


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return "" if value is None else str(value)


def _has_content(value: object) -> bool:
    return bool(as_text(value))


def format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_text(path: Path, mode: str, encoding: str) -> IO[str]:
    opener: Callable[..., IO[str]] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode + "t", encoding=encoding, newline="")


def read_records(
    source: Any, columns: Columns, encoding: str, most: int | None = None
) -> tuple[Table, Iterator[tuple[int, dict[str, str]]]]:
    """For jobs that hold the whole file: the table, and each row's number and texts by role."""
    most = most or limits.FILE_ROWS
    table = read_table(source, columns, encoding, keyed_rows=most)

    def records() -> Iterator[tuple[int, dict[str, str]]]:
        for count, row in enumerate(table, 1):
            if count > most:
                raise LimitError(f"{table.name} is over the limit of {most:,} rows")
            yield row[0], {role: table.text(row, role) for role in table.positions}

    return table, records()


def read_table(source: Any, columns: Columns, encoding: str = "utf-8", keyed_rows: int | None = None) -> Table:
    """Open a file, a `datasets` name (`name[:config][:split]`) or a `datasets.Dataset`.

    A JSON file's columns are the keys of all its rows, or of the first `keyed_rows`.
    """
    if not isinstance(source, str | Path):
        return _dataset_table("the dataset", source, columns)
    path, kind = Path(source), format_of(Path(source))
    known = kind in (*DELIMITED, *JSON, ".parquet", ".xlsx")
    if not path.is_file():
        if known or not re.fullmatch(r"[\w-][\w.-]*(/[\w.-]+)?(:[\w.%\[\]-]+){0,2}", str(source)):
            raise DAKDError(f"{source}: no such file")
        return _hub_table(str(source), columns)
    if not known:
        raise DAKDError(f"{path}: save it as .csv, .tsv, .txt, .json, .jsonl, .parquet or .xlsx")
    with _reading(str(path)):
        if kind in JSON:
            return _json_table(path, encoding, columns, keyed_rows)
        if kind in DELIMITED:
            return _delimited_table(path, partial(_lines, path, encoding), columns)
        return _sheet_table(path, columns) if kind == ".xlsx" else _parquet_table(path, columns)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    with explained(f"cannot read {name}"):
        try:
            yield
        except UnicodeError as error:
            raise DAKDError(
                f"{name} is not {getattr(error, 'encoding', 'valid')} text: save it as UTF-8, "
                "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from error


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, "r", "utf-8-sig" if fold(encoding) == "utf8" else encoding) as handle:
        # A bounded read refuses a file without line breaks before it fills the memory.
        longest = limits.JSON_CHARACTERS if format_of(path) == ".json" else limits.LINE_CHARACTERS
        for line in iter(partial(handle.readline, longest + 1), ""):
            if len(line) > longest:
                raise LimitError(f"{path}: a line is over the limit of {longest:,} characters")
            if "\0" in line:
                raise UnicodeError
            yield line


def _whole_text(path: Path, encoding: str) -> str:
    parts, size = [], 0
    for line in _lines(path, encoding):
        parts.append(line)
        if (size := size + len(line)) > limits.JSON_CHARACTERS:
            raise LimitError(f"{path} is over the limit of {limits.JSON_CHARACTERS:,} characters; use JSON Lines")
    return "".join(parts)


def _table(name: str, header: Sequence[Any], columns: Columns, rows: Iterable[Row]) -> Table:
    positions = columns.find(header)
    if positions is None:
        found = ", ".join(as_text(cell) for cell in header)[:200] or "nothing"
        raise DAKDError(f"{name}: expected the columns {columns}, found {found!r}; the --*_column flags name others")
    folded = [fold(cell) for cell in header]
    for position in positions.values():
        if folded.count(folded[position]) > 1:
            raise DAKDError(f"{name}: two columns are named {header[position]!r}; rename one")
    return Table(name, ["" if cell is None else str(cell) for cell in header], positions, rows)


def _find_header(candidates: Sequence[tuple[Key, Sequence[Any]]], columns: Columns) -> Key | None:
    """The first candidate that fills the most roles: a title such as "Text" is not the header of a file of pairs."""
    filled = [len(columns.find(cells) or ()) for _, cells in candidates]
    return candidates[filled.index(max(filled))][0] if any(filled) else None


def _delimited_table(path: Path, lines: Callable[[], Iterator[str]], columns: Columns) -> Table:
    csv.field_size_limit(limits.LINE_CHARACTERS)
    head = list(islice(lines(), HEADER_SEARCH_ROWS))
    splits = {
        (number, delimiter): next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        for number, line in enumerate(head, 1)
        for delimiter in "\t,;|"
    }
    found = _find_header(list(splits.items()), columns)
    if format_of(path) == ".txt" and columns.find(["text"]) and (not found or found[0] > 1):
        return _table(str(path), ["text"], columns, enumerate(([line.rstrip("\r\n")] for line in lines()), 1))
    if not found:
        return _table(str(path), [next((line for line in head if line.strip()), "")], columns, [])
    (start, delimiter), header = found, splits[found]

    def parse(quoting: Any) -> Iterator[Row]:
        padded = delimiter != "\t" and delimiter + " " in head[start - 1]
        body = islice(lines(), start, None)
        reader = csv.reader(body, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=padded)
        number = start + 1
        try:
            for cells in reader:
                yield number, cells
                number = start + reader.line_num + 1
        except csv.Error as error:
            raise DAKDError(f"{path}, row {number}: a quote is not closed, or not doubled ({error})") from error

    plain = delimiter == "\t" and _quotes_are_text(parse, len(header))
    return _table(str(path), header, columns, parse(csv.QUOTE_NONE if plain else csv.QUOTE_MINIMAL))


def _quotes_are_text(parse: Callable[[Any], Iterator[Row]], width: int) -> bool:
    """Spreadsheets quote TSV fields and scripts do not. Quotes are text when, as syntax, they would swallow rows."""
    if not all(len(cells) == width for _, cells in parse(csv.QUOTE_NONE) if any(cells)):
        return False
    try:
        return any("\t" in cell for _, cells in parse(csv.QUOTE_MINIMAL) for cell in cells)
    except DAKDError:
        return True


def _json_table(path: Path, encoding: str, columns: Columns, keyed_rows: int | None) -> Table:
    lines = partial(_lines, path, encoding)

    def parse(text: str, number: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise DAKDError(f"{path}, row {number + error.lineno - 1}: not valid JSON ({error.msg})") from error

    head = list(islice((line.strip() for line in lines() if line.strip()), 2))
    line_by_line = bool(head) and all(line[0] + line[-1] == "{}" for line in head)
    document = None
    if not line_by_line or len(head) == 1:
        document = parse(_whole_text(path, encoding), 1) if head else []
        if isinstance(document, dict):
            lists = [value for value in document.values() if isinstance(value, list)]
            document = lists[0] if len(lists) == 1 and not columns.find(list(document)) else [document]

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        if document is None:
            items = ((number, parse(line.rstrip(), number)) for number, line in enumerate(lines(), 1) if line.strip())
        else:
            items = (item for item in enumerate(document if isinstance(document, list) else [document], 1))
        for number, item in items:
            if not isinstance(item, dict):
                raise DAKDError(f"{path}, row {number}: expected an object with the keys {columns}")
            yield number, item

    header = list({key: None for _, item in islice(objects(), keyed_rows) for key in item})
    return _table(str(path), header, columns, ((number, list(map(item.get, header))) for number, item in objects()))


def _sheet_table(path: Path, columns: Columns) -> Table:
    from openpyxl import load_workbook

    def rows(title: str) -> Iterator[Row]:
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            book[title].reset_dimensions()  # Some programs store a wrong size, which would hide rows.
            yield from enumerate(book[title].iter_rows(values_only=True), 1)

    with ZipFile(path) as archive:
        limits.check(
            sum(part.file_size for part in archive.infolist()), limits.SHEET_BYTES, f"unpacked bytes in {path}"
        )
    with closing(load_workbook(path, read_only=True)) as book:
        heads = {sheet.title: dict(islice(rows(sheet.title), HEADER_SEARCH_ROWS)) for sheet in book.worksheets}
    starts = {title: start for title, head in heads.items() if (start := _find_header(list(head.items()), columns))}
    if len(starts) > 1:
        raise DAKDError(f"{path}: the sheets {', '.join(starts)} all have these columns; keep the rows on one sheet")
    title, start = next(iter(starts.items()), (next(iter(heads)), 1))
    return _table(str(path), heads[title].get(start, []), columns, islice(rows(title), start, None))


def _parquet_table(path: Path, columns: Columns) -> Table:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(path)
    rows = (list(row.values()) for batch in file.iter_batches(4096) for row in batch.to_pylist())
    return _table(str(path), file.schema_arrow.names, columns, enumerate(rows, 1))


def _hub_table(name: str, columns: Columns) -> Table:
    from datasets import load_dataset

    repository, *rest = name.split(":")
    with explained(f"{name} is not a file, and `datasets` cannot load it"):
        dataset = load_dataset(repository, *rest[:-1], split=rest[-1] if rest else "train")
    return _dataset_table(name, dataset, columns)


def _dataset_table(name: str, dataset: Any, columns: Columns) -> Table:
    classes = {key: dict(enumerate(kind.names)) for key, kind in dataset.features.items() if hasattr(kind, "names")}
    rows = ([classes[key].get(value) if key in classes else value for key, value in row.items()] for row in dataset)
    return _table(name, dataset.column_names, columns, enumerate(rows, 1))
