"""Train one FAQ student: it learns to pick each text's entry from a shortlist."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..data.entries import owners_of
from ..data.labels import LabelSpace
from ..data.mining import perturb
from ..data.teacher_columns import Guidance, list_column, with_columns, with_guidance
from ..training.students import new_student, parse_student
from .choosing import Candidate
from .faq_task import FAQTask
from .fitting import text_length
from .workspace import Workspace

LABELS = LabelSpace(("no match", "match"))
# Perturbed copies top the rows up to this many.
ENOUGH_ROWS = 30_000


@dataclass
class Lesson:
    """A shortlist of entries for each wording and then each logged question, and what teachers said, if any did."""

    listed: np.ndarray
    start_keys: np.ndarray
    copies: int | None
    logits: np.ndarray | None = None
    hints: np.ndarray | None = None

    def rows(self, task: FAQTask, seed: int) -> Dataset:
        """A perturbed copy keeps its original's labels."""
        texts, generator = (task.wordings + task.logged)[: len(self.listed)], np.random.default_rng(seed)
        copies = max(0, min(3 * len(texts), ENOUGH_ROWS - len(texts))) if self.copies is None else self.copies
        originals, donors = np.arange(copies) % len(texts), generator.integers(len(texts), size=copies)
        drawn = zip(originals, donors, strict=True)
        perturbed = [perturb(texts[own], texts[donor], generator, splice=False) for own, donor in drawn]
        origin = np.concatenate([np.arange(len(texts)), originals])
        labels = np.concatenate([owners_of(task.entries), np.full(len(texts) - len(task.wordings), np.nan)])
        rows = Dataset.from_dict({"text_a": texts + perturbed, "label": labels[origin]})
        rows = with_columns(rows, {"entries": list_column(self.listed[origin], len(rows))})
        if self.logits is None or self.hints is None:
            return rows
        weights = np.ones(len(rows))
        return with_guidance(rows, {"teachers": Guidance(self.logits[origin], weights, weights, self.hints)})


def fit_faq_student(
    workspace: Workspace, task: FAQTask, lesson: Lesson, student: str, name: str | None = None, as_student: bool = True
) -> Candidate:
    (backbone, layers), base_model = parse_student(student), task.defaults.base_model
    rows, method = lesson.rows(task, workspace.args.seed), "base" if lesson.logits is None else workspace.args.method
    settings: dict[str, Any] = {"cosine_only": True, "num_keys": len(task.entries), "shared": True, "private": False}
    schedule: dict[str, Any] = {"method": method, "num_train_epochs": 2, "learning_rate": 1e-3}
    if method != "base":
        schedule |= {"kd_weight": 10.0, "hint_weight": 10.0, "per_device_train_batch_size": 64}
    if backbone == "conv":
        settings |= {"width": 256, "depth": 2}
        schedule |= {"num_train_epochs": 5, "learning_rate": 3e-3}
    elif layers == 1:
        schedule |= {"num_train_epochs": 5, "encoder_learning_rate": 1e-3}
    settings |= text_length(workspace)

    def build() -> tuple[Any, Any]:
        model, tokenizer = new_student(student, rows, LABELS, method, base_model, **settings)
        keys = model.keys.weight.data
        keys.copy_(torch.from_numpy(lesson.start_keys) if backbone == "transformer" else keys / keys.shape[1] ** 0.5)
        return model, tokenizer

    identity = [student, workspace.loader.fingerprint(base_model), settings]
    model = workspace.fit(name or student, build, rows, None, schedule, identity=identity, as_student=as_student)
    return task.judge(model, method)
