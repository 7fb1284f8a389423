"""What teachers said about each row, kept as dataset columns named `<part>/<teacher>`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from datasets import Dataset

from .rows import from_arrow


@dataclass
class Guidance:
    """One teacher's columns. `hint` may cover only the first rows."""

    logits: np.ndarray
    kd_weight: np.ndarray
    hint_weight: np.ndarray
    hint: np.ndarray


def list_column(values: np.ndarray, rows: int) -> pa.Array:
    offsets = np.minimum(np.arange(rows + 1), len(values)) * values.shape[1]
    return pa.LargeListArray.from_arrays(offsets, values.reshape(-1))


def with_columns(rows: Dataset, columns: dict[str, pa.Array]) -> Dataset:
    table = rows.with_format("arrow")[:].replace_schema_metadata()
    for name, column in columns.items():
        table = table.append_column(name, column)
    return from_arrow(table)


def with_guidance(rows: Dataset, teachers: dict[str, Guidance]) -> Dataset:
    columns = {}
    for name, said in teachers.items():
        columns[f"logits/{name}"] = list_column(said.logits.astype(np.float32), len(rows))
        columns[f"kd_weight/{name}"] = pa.array(said.kd_weight.astype(np.float32))
        columns[f"hint_weight/{name}"] = pa.array(said.hint_weight.astype(np.float32))
        columns[f"hint/{name}"] = list_column(said.hint.astype(np.float16), len(rows))
    return with_columns(rows, columns)


def teacher_names(rows: Dataset) -> list[str]:
    return [name.removeprefix("logits/") for name in rows.column_names if name.startswith("logits/")]


def hint_sizes(rows: Dataset) -> list[int]:
    sizes = [ListColumn(rows, f"hint/{name}").width for name in teacher_names(rows)]
    return sizes if any(sizes) else []


def number_column(rows: Dataset, name: str) -> np.ndarray:
    """Zero where a row has no value, as source rows have no teacher weights."""
    return rows.select_columns(name).with_format("arrow")[:][name].fill_null(0).to_numpy()


class ListColumn:
    """A column of equally long lists, some of them missing, for fast lookups by row."""

    def __init__(self, rows: Dataset, name: str) -> None:
        column = rows.select_columns(name).with_format("arrow")[:][name].combine_chunks()
        lengths = column.value_lengths().fill_null(0).to_numpy()
        self.width, self.present = int(lengths.max()), lengths > 0
        self.places = np.maximum(self.present.cumsum() - 1, 0)
        values = column.flatten().to_numpy()
        self.values = values.reshape(-1, self.width) if self.width else np.zeros((1, 0), values.dtype)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.values[self.places[rows]] * self.present[rows, None]
