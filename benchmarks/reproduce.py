"""Run the papers' experiments in examples/experiments/, and print each one's table as Markdown."""

import argparse
import logging
from pathlib import Path

import pandas as pd

from hf_dakd import compare
from hf_dakd.recipes.flags import parse_flags, quieten_libraries

EXPERIMENTS = Path(__file__).parents[1] / "examples" / "experiments"


def split_reviews(data, folder):
    """One folder for each domain of the reviews."""
    for split in ("train", "validation", "test"):
        reviews = pd.read_json(data / "amazon_reviews" / f"{split}.jsonl.gz", lines=True)
        for domain, rows in reviews.groupby("domain"):
            (folder / "reviews" / domain).mkdir(parents=True, exist_ok=True)
            rows.to_json(folder / "reviews" / domain / f"{split}.jsonl", orient="records", lines=True)


def run(name, data, output):
    def locate(file):
        return str((output if file.startswith("reviews/") else data) / file)

    flags = parse_flags("compare", "", [str(EXPERIMENTS / f"{name}.yaml")])
    flags |= {key: locate(flags[key]) for key in ("train_file", "validation_file", "test_file")}
    flags["source_file"] = [locate(file) for file in flags.get("source_file", [])]
    header, *rows = compare(**flags, output_dir=str(output / name)).table()
    print(f"\n### {name}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark sets")
    parser.add_argument("names", nargs="*", default=sorted(file.stem for file in EXPERIMENTS.glob("*.yaml")))
    parser.add_argument("--output_dir", type=Path, default=Path("runs/papers"))
    args = parser.parse_args()
    quieten_libraries()
    logging.getLogger("hf_dakd").setLevel(logging.INFO)
    logging.getLogger("hf_dakd").addHandler(logging.StreamHandler())
    split_reviews(args.data, args.output_dir)
    for experiment in args.names:
        run(experiment, args.data, args.output_dir)
