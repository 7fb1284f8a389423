"""What bad teachers cost in accuracy, and what five teachers cost in time."""

import argparse
import copy
import statistics
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, PrinterCallback

import hf_dakd
from hf_dakd.data.columns import FileOptions
from hf_dakd.recipes.evaluate import evaluate
from hf_dakd.recipes.flags import quieten_libraries
from hf_dakd.teachers.cache import ScoreCache
from hf_dakd.teachers.defaults import ENGLISH
from hf_dakd.teachers.loading import TeacherLoader
from hf_dakd.teachers.panel import Panel


def bad_teachers(files, test_file, output, work):
    """One teacher has random weights, and the other is a good student with its answers reversed."""

    def distil(name, **flags):
        hf_dakd.distill(**files, **flags, output_dir=output / name, work_dir=work, overwrite=True).show()
        print(name, evaluate(str(output / name), test_file, FileOptions()))

    distil("default")
    rows, labels = hf_dakd.load_labelled(files["train_file"])
    hf_dakd.save_student(*hf_dakd.new_student("conv", rows, labels), output / "random", overwrite=True)
    wrong = AutoModelForSequenceClassification.from_pretrained(output / "default")
    with torch.no_grad():
        for weight in wrong.heads[0].output.parameters():
            weight.neg_()
    hf_dakd.save_student(wrong, AutoTokenizer.from_pretrained(output / "default"), output / "wrong", overwrite=True)
    distil("with-bad-teachers", teacher=[ENGLISH.base_model, output / "random", output / "wrong"])


def step_times(files, output, backbone):
    """Five copies of the embedder against one, all heard, with hints on every row."""
    rows, labels = hf_dakd.load_labelled(files["train_file"])
    held_out, _ = hf_dakd.load_labelled(files["validation_file"], labels)
    teacher = TeacherLoader().load(ENGLISH.base_model)
    times = {1: [], 5: []}
    for count in (1, 5) * 3:
        teachers = [copy.copy(teacher) for _ in range(count)]
        taught = Panel(teachers, held_out, labels, "dakd", "published", ScoreCache(output / "scores")).teach(rows)
        model, tokenizer = hf_dakd.new_student(backbone, taught, labels)
        args = hf_dakd.DAKDTrainingArguments(str(output), max_steps=100, save_strategy="no", disable_tqdm=True)
        trainer = hf_dakd.DAKDTrainer(model, args, train_dataset=taught, processing_class=tokenizer)
        trainer.remove_callback(PrinterCallback)
        times[count].append(10 * trainer.train().metrics["train_runtime"])
    one, five = map(statistics.median, times.values())
    print(f"{backbone}: {one:.1f} ms a step with one teacher, {five:.1f} with five: {five / one:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark sets")
    parser.add_argument("job", choices=["bad", "steps"])
    parser.add_argument("--output_dir", type=Path, default=Path("runs/teachers"))
    parser.add_argument("--work_dir", default="runs/teachers/_work")
    args = parser.parse_args()
    quieten_libraries()
    given = {f"{split}_file": str(args.data / "cikm_en" / f"{split}.jsonl.gz") for split in ("train", "validation")}
    if args.job == "bad":
        bad_teachers(given, str(args.data / "cikm_en" / "test.jsonl.gz"), args.output_dir, args.work_dir)
    else:
        for student in ("conv", "dam"):
            step_times(given, args.output_dir, student)
