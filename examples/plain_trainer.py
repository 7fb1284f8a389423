"""Distil with DAKDTrainer, as in any Trainer script. It also runs under `accelerate launch`."""

import argparse

from transformers import set_seed

from hf_dakd import DAKDTrainer, DAKDTrainingArguments, add_teacher_columns, load_labelled, new_student, save_student

parser = argparse.ArgumentParser(description=__doc__)
for name in ("train_file", "validation_file", "output_dir"):
    parser.add_argument(f"--{name}", required=True)
parser.add_argument("--base_model", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--teacher", nargs="+", default=["cross-encoder/stsb-distilroberta-base"])
options = parser.parse_args()

args = DAKDTrainingArguments(f"{options.output_dir}/_work", method="dakd", num_train_epochs=6, eval_strategy="epoch")
train, labels = load_labelled(options.train_file)
validation, _ = load_labelled(options.validation_file, labels)
train = add_teacher_columns(train, options.teacher, validation, labels, cache_dir=f"{args.output_dir}/scores")

set_seed(args.seed)
model, tokenizer = new_student("conv", train, labels, args.method, options.base_model)
trainer = DAKDTrainer(model, args, train_dataset=train, eval_dataset=validation, processing_class=tokenizer)
trainer.train()
if trainer.is_world_process_zero():
    print(save_student(model, tokenizer, options.output_dir, validation))
