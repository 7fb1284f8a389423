"""Learn from another domain's labelled rows, with gradient reversal (Kamath et al.'s T3)."""

import argparse

from transformers import set_seed

from hf_dakd import DAKDTrainer, DAKDTrainingArguments, load_labelled, new_student, save_student, with_sources

parser = argparse.ArgumentParser(description=__doc__)
for name in ("train_file", "validation_file", "source_file", "output_dir"):
    parser.add_argument(f"--{name}", required=True)
parser.add_argument("--base_model", default="sentence-transformers/all-MiniLM-L6-v2")
options = parser.parse_args()

args = DAKDTrainingArguments(f"{options.output_dir}/_work", method="grl", domain_weight=0.1, num_train_epochs=6)
target, labels = load_labelled(options.train_file)
validation, _ = load_labelled(options.validation_file, labels)
source, _ = load_labelled(options.source_file, labels, other_domain=True)
train = with_sources(target, [source])

set_seed(args.seed)
model, tokenizer = new_student("conv", train, labels, args.method, options.base_model)
trainer = DAKDTrainer(model, args, train_dataset=train, processing_class=tokenizer)
trainer.train()  # The logs show both discriminators' accuracy.
if trainer.is_world_process_zero():
    print(save_student(model, tokenizer, options.output_dir, validation))
