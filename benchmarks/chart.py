"""Accuracy against the time of a query, with a panel for each set."""

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

OURS, PEER = "#2563eb", "#6b7280"


def draw(panels, file):
    """`panels` maps a set's name to its points: title, milliseconds, each seed's accuracy, and whether it is ours."""
    figure = Figure(figsize=(5.2 * len(panels), 3.8), dpi=130, layout="constrained")
    for axes, (name, points) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for place, (title, milliseconds, accuracies, ours) in enumerate(points):
            mean, colour = sum(accuracies) / len(accuracies), OURS if ours else PEER
            axes.plot([milliseconds] * 2, [min(accuracies), max(accuracies)], color=colour, linewidth=1)
            axes.plot(milliseconds, mean, "o", color=colour)
            above = ours and not place
            style = {"ha": "center" if above else "left", "color": colour, "size": 9}
            spot, offset = (max(accuracies), (0, 6)) if above else (mean, (6, -3 if ours else -10))
            axes.annotate(title, (milliseconds, spot), offset, textcoords="offset points", **style)
        axes.set(xscale="log", title=name, xlabel="ms for one query against 30 texts, one core", ylabel="Test accuracy")
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.margins(x=0.18, y=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file)
