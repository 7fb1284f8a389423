"""Fine-tune the peers on a set of pairs. Each keeps its best epoch on validation, and is calibrated as students are."""

import numpy as np
import torch
from datasets import Dataset
from sentence_transformers import CrossEncoder, SentenceTransformer, SentenceTransformerTrainer
from sentence_transformers import SentenceTransformerTrainingArguments as EmbedderArguments
from sentence_transformers.cross_encoder import CrossEncoderTrainer, CrossEncoderTrainingArguments
from sentence_transformers.cross_encoder.losses import MSELoss
from sentence_transformers.sentence_transformer.losses import CoSENTLoss
from transformers import PrinterCallback, TrainerCallback

import hf_dakd
from hf_dakd.data.rows import labels_of, sides
from hf_dakd.data.teacher_columns import ListColumn, teacher_names
from hf_dakd.evaluation.metrics import quick_metrics
from hf_dakd.hardware import fastest_precision
from hf_dakd.recipes.distill import prepare
from hf_dakd.recipes.options import DistillOptions
from hf_dakd.recipes.task import load_task
from hf_dakd.recipes.workspace import Workspace
from hf_dakd.teachers.loading import TeacherLoader


def epochs_for(task):
    return 4 if len(task.train) > 1000 else 8


def task_of(files, folder):
    return load_task(DistillOptions(output_dir=str(folder), **files), seed=1)


def cross_encoder(name, rate, files, folder):
    epochs = epochs_for(task_of(files, folder))
    hf_dakd.train(**files, model=name, output_dir=folder, learning_rate=rate, num_train_epochs=epochs, seed=1)


def bi_encoder(name, rate, files, folder):
    task, model = task_of(files, folder), SentenceTransformer(name)
    args = EmbedderArguments(**_arguments(folder, rate, epochs_for(task) - 1, 32))
    rows = _columns(task.train, labels_of(task.train))
    _keep_best(SentenceTransformerTrainer(model, args, rows, loss=CoSENTLoss(model)), task, folder)


def distilled_cross_encoder(name, rate, files, folder):
    """sentence-transformers' recipe, on the rows and the pooled logits that our own student learns from."""
    options = DistillOptions(output_dir=str(folder), work_dir=str(folder.parent / "work"), **files)
    task, model = task_of(files, folder), CrossEncoder(name)
    workspace = Workspace(options, {"seed": 1})
    with workspace.opened(publishes=False):
        taught = prepare(workspace, options, task, {}, None).rows
    logits = ListColumn(taught, f"logits/{teacher_names(taught)[0]}").values[:, 0]
    epochs, batch = (2, 128) if len(taught) > 100_000 else (4, 32)
    args = CrossEncoderTrainingArguments(**_arguments(folder, rate, epochs, batch))
    _keep_best(CrossEncoderTrainer(model, args, _columns(taught, logits), loss=MSELoss(model)), task, folder)


def logits_of(folder, rows):
    return TeacherLoader().load(str(folder)).score(sides(rows), hints=False).logits


def _columns(rows, labels):
    return Dataset.from_dict(dict(zip("ab", sides(rows), strict=True)) | {"label": labels.astype(np.float32)})


def _arguments(folder, rate, epochs, batch):
    return {
        "output_dir": str(folder),
        "learning_rate": rate,
        "num_train_epochs": epochs,
        "per_device_train_batch_size": batch,
        "warmup_steps": 0.1,
        "use_cpu": True,
        "bf16": fastest_precision(use_cpu=True) == torch.bfloat16,
        "save_strategy": "no",
        "disable_tqdm": True,
        "seed": 1,
    }


def _keep_best(trainer, task, folder):
    qualities = []

    class KeepBest(TrainerCallback):
        def on_epoch_end(self, *_, **__):
            trainer.model.save_pretrained(str(folder / "latest"), create_model_card=False)
            logits = logits_of(folder / "latest", task.validation)
            qualities.append(quick_metrics(logits, labels_of(task.validation), task.labels)["quality"])
            if qualities[-1] == max(qualities):
                trainer.model.save_pretrained(str(folder), create_model_card=False)

    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(KeepBest())
    trainer.train()
