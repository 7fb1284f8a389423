"""What a run found. It is saved with the student, so it holds no texts and no paths."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

SHOWN_METRICS = ("accuracy", "auc", "pearson", "top1", "mrr")
TITLES = {"auc": "AUC", "top1": "top-1", "mrr": "MRR", "ece": "ECE", "rmse": "RMSE", "f1": "F1"}


@dataclass
class Standing:
    """One model's results on the validation rows. Only teachers have an expertise."""

    name: str
    metrics: dict[str, float]
    expertise: float | None = None
    milliseconds: float | None = None


@dataclass
class Report:
    method: str = ""
    base_model: str = ""
    teachers: list[Standing] = field(default_factory=list)
    candidates: list[Standing] = field(default_factory=list)
    student: Standing | None = None
    reason: str = ""
    query: str = ""
    rows: dict[str, int] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        (folder / "report.json").write_text(json.dumps(asdict(self), indent=2), encoding="utf-8")

    def table(self) -> list[list[str]]:
        """A header, then a row for each teacher, each student that was not chosen, and the student."""
        groups = {
            "teacher": self.teachers,
            "not chosen": self.candidates,
            "student": [self.student] if self.student else [],
        }
        standings = [(role, standing) for role, group in groups.items() for standing in group]
        names = [name for name in SHOWN_METRICS if any(name in standing.metrics for _, standing in standings)]
        rows = [["role", "model", *(TITLES.get(name, name) for name in names), "expertise", "ms/query"]]
        for role, standing in standings:
            figures = [_figure(standing.metrics.get(name), 3) for name in names]
            rows.append(
                [role, standing.name, *figures, _figure(standing.expertise, 2), _figure(standing.milliseconds, 2)]
            )
        return rows

    def show(self) -> None:
        print_table(self.table())
        print(f"A query is {self.query}, on one thread. {self.reason}")


def _figure(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def print_table(rows: list[list[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in rows[0]:
        table.add_column(title, overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    console = Console()
    (console if console.is_terminal else Console(width=160)).print(table)


def print_measures(measures: dict[str, Any]) -> None:
    """Single figures first, then a table for each list of rows."""

    def shown(value: Any) -> str:
        return f"{value:.4f}" if isinstance(value, float) else str(value)

    lists = {name: rows for name, rows in measures.items() if isinstance(rows, list)}
    print_table(
        [["measure", "value"], *([name, shown(value)] for name, value in measures.items() if name not in lists)]
    )
    for name, rows in lists.items():
        if rows:
            print(f"\n{name}")
            print_table([list(rows[0]), *([shown(value) for value in row.values()] for row in rows)])
