"""From an FAQ file, and perhaps a log of questions, to a student that holds the FAQ."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from datasets import Dataset

from ..data.entries import entry_keys, wordings_of
from ..errors import DAKDError
from ..evaluation.report import Report, Standing
from ..hub import FAQ_FILE, public_name
from ..inference.faq import FAQ
from ..inference.faq_measures import measure_faq
from ..inference.faq_tuning import LEAST_QUERIES
from ..inference.matcher import Matcher
from ..publishing import publishing
from ..saving.finishing import write_model, write_report
from ..teachers.entry_teachers import adapt, label_texts, shortlists, weigh
from ..teachers.panel import standardise
from ..training.students import parse_student
from .choosing import Candidate, choose
from .faq_fitting import LABELS, Lesson, fit_faq_student
from .faq_task import FAQTask
from .fitting import untrained_embedder
from .options import DistillOptions
from .timing import median_milliseconds, time_embedder
from .workspace import Workspace

logger = logging.getLogger(__name__)
METHODS = ("dakd", "kd-soft", "base")
# With fewer logged questions, one layer cannot make up for those that it lacks.
LEAST_LOGGED_FOR_ONE_LAYER = 1_000


def distill_faq(workspace: Workspace, options: DistillOptions) -> Report:
    if workspace.args.method not in METHODS or options.source_file:
        raise DAKDError(f"an FAQ takes no --source_file, and its --method is one of {', '.join(METHODS)}")
    if options.student != "auto" and parse_student(options.student)[0] not in ("conv", "transformer"):
        raise DAKDError("an FAQ's --student is conv, slim-N, transformer-N or transformer")
    task = FAQTask(options, workspace.args.seed, workspace.cache)
    report = Report(base_model=public_name(task.defaults.base_model), query="one question")
    with workspace.opened(holds_faq=True):
        if options.student == "auto" and not task.can_validate:
            chosen = _keep_untrained(workspace, task, report)
        else:
            chosen = _best_student(workspace, options, task, report)
        pairs = task.validation_pairs(chosen.model)
        if workspace.state.is_main_process:
            _deliver(workspace, task, chosen, pairs, report)
    return report


def _keep_untrained(workspace: Workspace, task: FAQTask, report: Report) -> Candidate:
    name = task.defaults.untrained_faq_model or task.defaults.base_model
    report.base_model = public_name(name)
    report.reason = (
        f"Kept {report.base_model} untrained: showing that a trained student is better takes {LEAST_QUERIES} "
        "validation queries, or as many entries with three wordings."
    )
    return task.judge(untrained_embedder(workspace, name, LABELS), "none")


def _best_student(workspace: Workspace, options: DistillOptions, task: FAQTask, report: Report) -> Candidate:
    if len(task.entries) < 2:
        raise DAKDError("training needs an FAQ with at least two entries")
    named = options.student != "auto"
    taught = workspace.args.method != "base" and bool(task.logged or options.teacher or named)
    teachers = [workspace.loader.embedder(str(name)) for name in options.teacher or task.defaults.faq_teachers * taught]
    untrained = task.judge(untrained_embedder(workspace, task.defaults.base_model, LABELS), "none")
    keys, fit = task.keys(untrained.model), partial(fit_faq_student, workspace, task)
    lesson = Lesson(shortlists(task.embed(untrained.model, task.wordings), keys)[0], keys, options.mined_rows)
    if named and not taught:
        return fit(lesson, options.student)
    tuned = fit(lesson, "transformer", "transformer fine-tuned on the FAQ", as_student=not taught)
    students, pooled = [], 0.0
    if taught:
        listed, logits, pooled = _ask_teachers(task, [*teachers, tuned.model], report)
        hints = standardise(task.embed(untrained.model, task.wordings, task.logged))
        lesson = replace(lesson, listed=listed, logits=logits, hints=hints)
        students = ["transformer-1"] * (len(task.logged) >= LEAST_LOGGED_FOR_ONE_LAYER) + ["transformer"]
    if named:
        return fit(lesson, options.student)
    # A log lifts a large enough student above its teachers, so a faster one must about match them.
    ladder, bar = [partial(fit, lesson, student) for student in students], max(pooled, tuned.quality)
    chosen, others, report.reason = choose(ladder, [tuned, untrained], bar, untrained.quality, slack=0.005)
    others += [untrained] * (chosen is not untrained)
    report.candidates = [Standing(other.model.name, other.metrics) for other in others]
    return chosen


def _ask_teachers(task: FAQTask, teachers: list[Any], report: Report) -> tuple[np.ndarray, np.ndarray, float]:
    """Each wording's and logged question's shortlist and logits, and the teachers' pooled top-1."""
    taught = len(task.wordings) + len(task.logged)
    logger.info(f"Asking {len(teachers)} teachers about {taught:,} questions")
    spaces = [adapt(task.embed(model, task.wordings, task.logged, task.answerable), task.entries) for model in teachers]
    queries = [space[taught:] for space in spaces]
    keys = [entry_keys(space[: len(task.wordings)], task.entries) for space in spaces]
    scales, expertise = weigh(queries, keys, task.right)
    if not scales.any():
        raise DAKDError("no teacher does better than chance on the validation queries; check their ids")
    for teacher, query, key, share in zip(teachers, queries, keys, expertise.tolist(), strict=True):
        milliseconds = time_embedder(teacher, task.wordings)
        report.teachers.append(Standing(teacher.name, task.measure(query, key), share, milliseconds))
    scaled = [scale * query for scale, query in zip(scales.tolist(), queries, strict=True)]
    pooled = task.measure(np.concatenate(scaled, 1), np.concatenate(keys, 1)).get("top1", 0.0)
    return *label_texts([space[:taught] for space in spaces], scales, task.entries), pooled


def _deliver(workspace: Workspace, task: FAQTask, chosen: Candidate, pairs: Dataset | None, report: Report) -> None:
    wordings, model = wordings_of(task.all_entries), chosen.model
    report.method = chosen.method
    report.rows = {"FAQ wordings": len(wordings), "logged": len(task.logged), "validation": len(task.queries)}
    with publishing(workspace.output_dir, workspace.options.overwrite) as folder:
        write_model(model.model, model.tokenizer, folder, pairs)
        faq = FAQ.tuned(Matcher.from_pretrained(folder), task.entries, task.queries, task.ids)
        measures = measure_faq(faq, task.queries, task.ids) if task.answerable else {}
        faq.replace_entries(task.all_entries)
        faq.stored().write(folder / FAQ_FILE)
        metrics = {name: value for name, value in measures.items() if name in ("top1", "mrr", "recall_at_30")}
        report.student = Standing(model.name, metrics, None, median_milliseconds(faq.ask, wordings[:200]))
        write_report(folder, workspace.model_name, report)
    workspace.push(model)
    logger.info(f"Saved to {workspace.output_dir}")
