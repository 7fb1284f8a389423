"""Train one LoRA teacher for each source file, then distil them all. They share one copy of the base model."""

import argparse

from hf_dakd import distill, train

parser = argparse.ArgumentParser(description=__doc__)
for name in ("train_file", "output_dir"):
    parser.add_argument(f"--{name}", required=True)
parser.add_argument("--source_file", nargs="+", required=True)
parser.add_argument("--base_model", default="sentence-transformers/all-MiniLM-L6-v2")
options = parser.parse_args()

teachers = [f"{options.output_dir}/teacher-{number}" for number in range(len(options.source_file))]
for source, folder in zip(options.source_file, teachers, strict=True):
    train(train_file=source, model=options.base_model, lora=True, output_dir=folder)

distill(
    train_file=options.train_file, teacher=teachers, base_model=options.base_model, output_dir=options.output_dir
).show()
