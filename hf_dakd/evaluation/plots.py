"""The expertise chart: Chen et al.'s figure 3."""

from collections.abc import Sequence
from pathlib import Path

from .report import Standing


def save_expertise_chart(teachers: Sequence[Standing], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 1.1 + 0.4 * len(teachers)), dpi=110, layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(range(len(teachers)), [teacher.expertise or 0 for teacher in teachers], color="#2563eb")
    axes.set_yticks(range(len(teachers)), [teacher.name for teacher in teachers], parse_math=False)
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xlabel("Expertise on the target")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file)
