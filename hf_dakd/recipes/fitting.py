"""Train one model of any kind on a task, with a schedule that suits it."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from transformers import AutoModelForSequenceClassification

from ..data.labels import LabelSpace
from ..data.rows import labels_of, unlabelled_rows
from ..errors import explained
from ..methods import method_named
from ..models.configuration_dakd import label_settings
from ..storage import digest
from ..teachers.kinds import SavedStudent, Teacher
from ..teachers.loading import TeacherLoader
from ..training.students import SHAPES, is_slim, is_student_name, new_student, parse_student
from .task import Task
from .workspace import Workspace

LORA_RANK = 16
MOST_KD_WEIGHT = 10
# Hints give a model's first layers some of what its later ones knew.
CUT_TRANSFORMER_HINT_WEIGHT = 3.0
PLENTY_OF_ROWS = 100_000


def schedule(backbone: str, rows: int) -> dict[str, Any]:
    """Few rows get small batches, and many rows fewer epochs."""
    shape = SHAPES[backbone]
    epochs = shape.epochs
    if rows > PLENTY_OF_ROWS:
        epochs = 2
    elif rows > shape.many_rows:
        epochs = max(2, epochs // 2)
    return {
        "learning_rate": shape.learning_rate,
        "num_train_epochs": epochs,
        "per_device_train_batch_size": 16 if rows < 2_000 else 32 if rows <= 20_000 else 64 if rows <= 60_000 else 128,
    }


def text_length(workspace: Workspace) -> dict[str, Any]:
    return {"text_length": workspace.options.text_length} if workspace.options.text_length else {}


def fit_student(
    workspace: Workspace,
    task: Task,
    student: str,
    rows: Dataset,
    method: str,
    name: str | None = None,
    changes: dict[str, Any] | None = None,
    as_student: bool = True,
    pushes: bool = False,
) -> Teacher:
    """`changes` alter the schedule."""
    base_model = task.defaults.base_model
    settings = text_length(workspace)
    backbone, layers = parse_student(student)
    plan = schedule(backbone, len(rows)) | {"method": method}
    if method_named(method).hints and layers:
        plan["hint_weight"] = CUT_TRANSFORMER_HINT_WEIGHT
    if method_named(method).kd:
        # Each term is a mean over its own rows, so without this a few labelled rows would outweigh all the mined ones.
        unlabelled = int(np.isnan(labels_of(rows)).sum())
        plan["kd_weight"] = float(np.clip(unlabelled / (len(rows) - unlabelled), 1, MOST_KD_WEIGHT))
    if len(rows) > PLENTY_OF_ROWS:
        settings["dropout"] = 0.0
        if backbone == "conv":
            # So many rows can teach a second convolution, but only in more epochs.
            settings["depth"] = 2
            plan["num_train_epochs"] *= 2
    if is_slim(student):
        # It has more to relearn, and each epoch costs half as much.
        plan["num_train_epochs"] *= 2
    return workspace.fit(
        name or student,
        partial(new_student, student, rows, task.labels, method, base_model, **settings),
        rows,
        task.validation,
        plan | (changes or {}),
        identity=[student, task.labels.names, workspace.loader.fingerprint(base_model), settings],
        as_student=as_student,
        pushes=pushes,
    )


def fit_supervised(
    workspace: Workspace,
    task: Task,
    model: str,
    name: str | None = None,
    changes: dict[str, Any] | None = None,
    as_student: bool = True,
    pushes: bool = False,
    lora: bool = False,
) -> Teacher:
    """Plain training of a backbone, or of a pretrained model as a cross-encoder."""
    if is_student_name(model):
        return fit_student(workspace, task, model, task.train, "base", name, changes, as_student, pushes)
    plan = schedule("transformer", len(task.train)) | {"method": "base", "learning_rate": 5e-4 if lora else 5e-5}
    return workspace.fit(
        name or model,
        partial(_cross_encoder, workspace.loader, model, task.labels, task.pairs, lora),
        task.train,
        task.validation,
        plan | (changes or {}),
        identity=[model, task.labels.names, workspace.loader.fingerprint(model), lora],
        as_student=as_student,
        pushes=pushes,
    )


def _cross_encoder(loader: TeacherLoader, name: str, labels: LabelSpace, pairs: bool, lora: bool) -> tuple[Any, Any]:
    folder = loader.folder(name)
    with explained(f"cannot load {name}"):
        model, loaded = AutoModelForSequenceClassification.from_pretrained(
            folder,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            num_labels=labels.logit_count,
            **loader.options,
        )
        tokenizer = loader.tokenizer(folder, model.config)
    model.config.update(
        {"class_names": list(labels.names), "threshold": 0.5, "pairs": pairs} | label_settings(labels.names)
    )
    if lora:
        from peft import LoraConfig, get_peft_model

        # The adapter records this name, which must be the user's and not the download's path.
        model.name_or_path = model.config.name_or_path = str(folder.resolve()) if folder == Path(name) else name
        # A pooler that the base model lacks starts at random, so the adapter must carry it.
        pooler = ["pooler"] if any("pooler" in key for key in loaded["missing_keys"]) else None
        settings = LoraConfig(
            task_type="SEQ_CLS",
            r=LORA_RANK,
            lora_alpha=2 * LORA_RANK,
            target_modules="all-linear",
            modules_to_save=pooler,
        )
        model = get_peft_model(model, settings)
    return model, tokenizer


def untrained_embedder(workspace: Workspace, base_model: str, labels: LabelSpace) -> Teacher:
    """The base model as a student: what users would get off the shelf."""
    length = text_length(workspace)
    model, tokenizer = new_student(
        "transformer", unlabelled_rows([""]), labels, "base", base_model, cosine_only=True, **length
    )
    fingerprint = digest(workspace.loader.fingerprint(base_model), length, "untrained")
    compute = workspace.loader.compute
    return SavedStudent("the base model, untrained", fingerprint, model.to(compute.device).eval(), compute, tokenizer)
