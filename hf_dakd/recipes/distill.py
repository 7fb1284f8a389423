"""The main job: Chen et al.'s Algorithm 1, with the choices made for the user."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets

from ..data.rows import is_pairs, labels_of, sides, subset, with_sources
from ..errors import DAKDError
from ..evaluation.metrics import quick_metrics
from ..evaluation.report import Report, Standing
from ..hub import public_name
from ..methods import method_named
from ..teachers.kinds import Teacher
from ..teachers.panel import EXPERTISE_KINDS, Panel
from ..training.students import layer_count, parse_student
from .choosing import Candidate, choose, tolerance
from .delivering import deliver
from .distill_faq import distill_faq
from .fitting import fit_student, untrained_embedder
from .options import DistillOptions
from .task import Task, load_log, load_sources, load_task
from .teaching import FEW_LABELS, MOST_COSTLY_MINED, TARGET_TEACHER, extra_rows, gather_teachers
from .timing import time_teacher
from .workspace import Workspace

logger = logging.getLogger(__name__)
# The most that keep a query of indexed texts at about a millisecond or two.
FAST_LAYERS = 3


def distill(**flags: Any) -> Report:
    """Takes the flags of `dakd distill`, and leaves a finished student in `output_dir`."""
    options, trainer_flags = DistillOptions.split(flags)
    if bool(options.train_file) == bool(options.faq_file):
        raise DAKDError("pass either --train_file or --faq_file")
    if options.student != "auto":
        parse_student(options.student)
    if options.expertise not in EXPERTISE_KINDS:
        raise DAKDError(f"--expertise must be one of {', '.join(EXPERTISE_KINDS)}")
    workspace = Workspace(options, trainer_flags)
    if options.faq_file:
        return distill_faq(workspace, options)
    task = load_task(options, workspace.args.seed)
    sources, log = load_sources(options, task), load_log(options, task.pairs)
    check_sources(workspace.args.method, options)
    _report_unused(workspace.args.method, options)
    with workspace.opened():
        lessons = prepare(workspace, options, task, sources, log)
        if options.student == "auto":
            chosen, others, reason = lessons.best_student()
        else:
            chosen, others, reason = lessons.train(options.student, pushes=True), [], ""
        report = lessons.report(chosen, others, reason)
        deliver(workspace, task, chosen.model, report, checkpoints_pushed=options.student != "auto")
    return report


def check_sources(method: str, options: DistillOptions) -> None:
    if method_named(method).sources and not options.source_file:
        raise DAKDError(f"the method {method} needs --source_file")


def _report_unused(name: str, options: DistillOptions) -> None:
    method = method_named(name)
    unused = {
        "--teacher": options.teacher and not method.kd,
        "--source_file": options.source_file and not (method.kd or method.sources),
        "--unlabeled_file": options.unlabeled_file and not (method.kd or method.domain_loss),
    }
    for flag in filter(unused.get, unused):
        logger.warning(f"The method {name} does not use {flag}")


def prepare(
    workspace: Workspace, options: DistillOptions, task: Task, sources: dict[str, Dataset], log: Dataset | None
) -> "Lessons":
    """Stage 1: get the teachers, judge them, and have them label the rows."""
    method = method_named(workspace.args.method)
    panel, rows = None, task.train
    if method.kd:
        teachers = gather_teachers(workspace, options, task, sources)
        if not teachers:
            raise DAKDError(f"the method {workspace.args.method} needs a teacher")
        logger.info("Judging the teachers on the validation rows")
        panel = Panel(teachers, task.validation, task.labels, workspace.args.method, options.expertise, workspace.cache)
        extra = extra_rows(workspace, options, task, log, panel)
        rows = panel.teach(task.train, extra, hints=workspace.args.hint_weight > 0)
    elif method.domain_loss and log:
        if is_pairs(log) != task.pairs:
            raise DAKDError(f"without teachers, {options.unlabeled_file} must hold pairs")
        rows = concatenate_datasets([rows, log])
    return Lessons(workspace, task, panel, rows, list(sources.values()) if method.sources else [])


@dataclass
class Lessons:
    """Stage 2: train students on what stage 1 prepared."""

    workspace: Workspace
    task: Task
    panel: Panel | None
    rows: Dataset
    sources: list[Dataset]

    def judge(self, model: Teacher, method: str) -> Candidate:
        logits = self.workspace.cache.scores(model, sides(self.task.validation)).logits
        return Candidate(model, quick_metrics(logits, labels_of(self.task.validation), self.task.labels), method)

    def train(self, student: str, pushes: bool = False, most_extra: int | None = None) -> Candidate:
        rows, method = self.rows, self.workspace.args.method
        if most_extra is not None:
            rows = subset(rows, np.arange(min(len(rows), len(self.task.train) + most_extra)))
        rows = with_sources(rows, self.sources) if self.sources else rows
        return self.judge(fit_student(self.workspace, self.task, student, rows, method, pushes=pushes), method)

    def best_student(self) -> tuple[Candidate, list[Candidate], str]:
        teachers = self.panel.teachers if self.panel else []
        # A student of ours that was fine-tuned as a teacher is on offer as it is.
        ready = [self.judge(teacher, "base") for teacher in teachers if teacher.name == f"transformer {TARGET_TEACHER}"]
        pooled = self.panel.pooled_metrics["quality"] if self.panel and self.panel.pooled_metrics else np.inf
        # With plenty of labels the goal is the fine-tuned model's quality. With few, the other teachers raise it.
        few = self.task.labelled_count <= FEW_LABELS
        bar = pooled if not ready or (few and pooled > ready[0].quality + 0.005) else ready[0].quality
        slack = tolerance(len(self.task.validation), bar if np.isfinite(bar) else 0)
        off_the_shelf = []
        if self.task.pairs and self.task.labels.binary:
            off_the_shelf = [
                self.judge(untrained_embedder(self.workspace, self.task.defaults.base_model, self.task.labels), "none")
            ]

        def ladder() -> Iterator[Callable[[], Candidate]]:
            if slack > 0:
                yield partial(self.train, "conv")
                if layer_count(self.workspace.loader.folder(self.task.defaults.base_model)) > FAST_LAYERS:
                    for kind in ("slim", "transformer"):
                        yield partial(self.train, f"{kind}-{FAST_LAYERS}", most_extra=MOST_COSTLY_MINED)
            if not ready or pooled > ready[0].quality + 0.005:
                yield partial(self.train, "transformer", most_extra=MOST_COSTLY_MINED)

        floor = off_the_shelf[0].quality if off_the_shelf else -np.inf
        return choose(ladder(), ready + off_the_shelf, bar, floor, slack)

    def report(self, chosen: Candidate, others: list[Candidate], reason: str) -> Report:
        teachers = self.panel.standings if self.panel else []
        if self.panel and self.workspace.state.is_main_process:
            for standing, teacher in zip(teachers, self.panel.teachers, strict=True):
                standing.milliseconds = time_teacher(teacher, sides(self.task.validation))
        return Report(
            method=chosen.method,
            base_model=public_name(self.task.defaults.base_model),
            teachers=teachers,
            candidates=[Standing(other.model.name, other.metrics) for other in others],
            reason=reason,
            rows={"labelled by teachers": len(self.rows) - self.task.labelled_count} if self.panel else {},
        )
