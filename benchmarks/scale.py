"""`distill` at the usual size and at ten times that: core-seconds and peak memory.

The base model is MiniLM's first layer, which keeps the runs short and the vectors at their real size.
"""

import os

os.environ |= {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import argparse
import subprocess
import sys
import tempfile
from itertools import islice, product
from pathlib import Path

from peers import EMBEDDER, read
from throughput import write_csv
from transformers import AutoModel, AutoTokenizer


def distill(title, *words):
    process = subprocess.Popen([sys.executable, "-m", "hf_dakd", "distill", *map(str, words)])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, title
    print(f"{title}: {usage.ru_utime + usage.ru_stime:.0f} core-seconds, {usage.ru_maxrss / 1e6:.1f} GB", flush=True)


def pairs(rows, times, folder):
    chosen = [(row["text_a"], row["text_b"], row["label"]) for row in rows[: 7_000 * times]]
    return (
        f"{len(chosen):,} pairs",
        "--train_file",
        write_csv(folder / "pairs.csv", ["text_a", "text_b", "label"], chosen),
    )


def faq(rows, times, folder):
    same = [row for row in rows if row["label"]][: 1_000 * times]
    wordings = [
        (wording, number)
        for number, row in enumerate(same)
        for wording in (row["text_a"], row["text_b"], f"Tell me: {row['text_a']}")
    ]
    openings = ("", "hi", "hello", "please", "so", "hey", "and", "well", "ok", "sorry", "help", "quick one")
    logged = ([f"{opening} {row[side]}"] for opening, row, side in product(openings, rows, ("text_a", "text_b")))
    log = write_csv(folder / "log.csv", ["text"], islice(logged, 100_000 * times))
    file = write_csv(folder / "faq.csv", ["question", "answer"], wordings)
    return f"{len(same):,} entries, {100_000 * times:,} logged", "--faq_file", file, "--unlabeled_file", log


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark sets")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    args = parser.parse_args()
    rows = read(args.data, "qqp", "train")
    for (job, student), times in product(((pairs, "conv"), (faq, "transformer-1")), args.times):
        with tempfile.TemporaryDirectory() as scratch:
            base, output = Path(scratch, "base"), Path(scratch, "out")
            AutoModel.from_pretrained(EMBEDDER, num_hidden_layers=1).save_pretrained(base)
            AutoTokenizer.from_pretrained(EMBEDDER).save_pretrained(base)
            common = ["--base_model", base, "--student", student, "--num_train_epochs", 1, "--output_dir", output]
            distill(*job(rows, times, Path(scratch)), *common)
