"""The default student beside every peer: train them all, time them in one run, print the tables and draw the chart."""

import os

os.environ |= {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import argparse
import logging
import statistics
from pathlib import Path

from accuracy import PEERS, Contest
from chart import draw
from peers import read
from ranking_speed import time_ranking

from hf_dakd.recipes.flags import quieten_libraries

CHARTED = ("cikm_en", "scitail")
# Each set's peers. `set:rows` is a sample of the training rows, with no validation file.
SETS = {
    **dict.fromkeys(CHARTED, tuple(PEERS)),
    "askubuntu": ("MiniLM", "TinyBERT", "bi-encoder"),
    **dict.fromkeys(("cikm_es", "sick"), ("MiniLM", "TinyBERT")),
    **{f"{name}:{rows}": ("MiniLM", "bi-encoder") for name in CHARTED for rows in (200, 1000)},
}


def accuracy_row(title, runs, splits):
    def figure(split, metric):
        values = [run[split][metric] for run in runs]
        spread = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
        return f"{statistics.mean(values):.3f}{spread}".replace("0.", ".")

    figures = [f"{split} {figure(split, 'accuracy')} / {figure(split, 'auc')}" for split in splits]
    seconds = ", ".join(f"{run['core_seconds']:.0f}" for run in runs)
    chosen = ", ".join(run["chosen"] for run in runs)
    return " | ".join([title, *figures, f"ECE {figure('test', 'ece')}", chosen, f"{seconds} core-seconds"])


def report(contest, seeds):
    """Print a set's tables, and return its points for the chart."""
    students = [contest.student(seed) for seed in seeds]
    peers = {title: contest.peer(title) for title in SETS[contest.name]}
    print(f"\n{contest.name}", accuracy_row("student", students, contest.tests), sep="\n")
    print(*(accuracy_row(title, [run], contest.tests) for title, run in peers.items()), sep="\n")
    if contest.name != contest.set:
        return []
    folders = {title: run["folder"] for title, run in peers.items()}
    times, runtimes = time_ranking(students[0]["folder"], folders, read(contest.data, contest.set, "test"))
    for runner, milliseconds in times.items():
        ratios = ", ".join(f"{times[peer] / milliseconds:.1f}x {peer}" for peer in peers)
        print(f"{runner} | {milliseconds:.2f} ms | {runtimes.get(runner, ratios)}", flush=True)
    accuracies = [run["test"]["accuracy"] for run in students]
    ours = [(f"hf-dakd, {runner}", times[runner], accuracies, True) for runner in ("indexed", "raw")]
    return ours + [(title, times[title], [run["test"]["accuracy"]], False) for title, run in peers.items()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark sets")
    parser.add_argument("names", nargs="*", default=list(SETS), help=", ".join(SETS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--output_dir", type=Path, default=Path("runs/pairs"))
    args = parser.parse_args()
    quieten_libraries()
    logging.getLogger("hf_dakd").setLevel(logging.INFO)
    logging.getLogger("hf_dakd").addHandler(logging.StreamHandler())
    points = {name: report(Contest(args.data, name, args.output_dir), args.seeds) for name in args.names}
    if panels := {name: points[name] for name in CHARTED if name in points}:
        draw(panels, args.output_dir / "chart.png")
