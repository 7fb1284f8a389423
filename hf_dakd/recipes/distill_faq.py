"""From an FAQ file, and perhaps a log of questions, to a student that holds the FAQ."""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..data.faq_files import Entry, load_faq, load_queries
from ..data.labels import LabelSpace
from ..data.mining import perturb
from ..data.rows import sides
from ..data.teacher_columns import Guidance, list_column, with_columns, with_guidance
from ..errors import DAKDError
from ..evaluation.faq_measures import measure_faq
from ..evaluation.report import Report, Standing
from ..hub import FAQ_FILE, public_name
from ..inference.faq import FAQ
from ..inference.faq_index import entry_keys, wordings_of
from ..inference.faq_tuning import LEAST_QUERIES, hold_out_wordings, tune
from ..inference.matcher import Matcher
from ..publishing import publishing
from ..teachers.defaults import Defaults, defaults_for
from ..teachers.entry_teachers import adapt, label_texts, owners_of, shortlists, weigh
from ..teachers.panel import standardise
from ..training.finishing import write_model, write_report
from ..training.students import new_student, parse_student
from .choosing import Candidate, choose
from .fitting import text_length, untrained_embedder
from .options import DistillOptions
from .task import load_log
from .timing import median_milliseconds, time_in_torch
from .workspace import Workspace

logger = logging.getLogger(__name__)
LABELS = LabelSpace(("no match", "match"))
METHODS = ("dakd", "kd-soft", "base")
# With fewer logged questions, one layer cannot make up for the five that it lacks.
LEAST_LOGGED_FOR_ONE_LAYER = 1_000
BACKBONES = ("conv", "transformer")
# Perturbed copies top the rows up to this many.
ENOUGH_ROWS = 30_000


def distill_faq(workspace: Workspace, options: DistillOptions) -> Report:
    if workspace.args.method not in METHODS or options.source_file:
        raise DAKDError(f"an FAQ takes no --source_file, and its --method is one of {', '.join(METHODS)}")
    if options.student != "auto" and parse_student(options.student)[0] not in BACKBONES:
        raise DAKDError("an FAQ's --student is conv, transformer or transformer-N")
    entries = load_faq(options.faq_file, options)
    if options.validation_file:
        kept, (queries, ids) = entries, load_queries(options.validation_file, [entry.id for entry in entries], options)
    else:
        kept, queries, ids = hold_out_wordings(entries, workspace.args.seed)  # type: ignore[assignment]
    log = load_log(options, pairs=False)
    seen = {*wordings_of(kept), *queries}
    logged = [text for text in dict.fromkeys(sides(log)[0] if log else []) if text not in seen]
    defaults = defaults_for(wordings_of(entries) + logged[:5000], options.base_model)
    job = FAQJob(workspace, options, defaults, kept, logged, queries, ids)
    with workspace.opened(holds_faq=True):
        chosen, report = job.best_student()
        pairs = job.validation_pairs(chosen.model)
        if workspace.state.is_main_process:
            job.deliver(chosen, report, entries, pairs)
    return report


@dataclass
class FAQJob:
    """`entries` lack any wordings that were held out as `queries`."""

    workspace: Workspace
    options: DistillOptions
    defaults: Defaults
    entries: list[Entry]
    logged: list[str]
    queries: list[str]
    ids: list[str | None]

    def __post_init__(self) -> None:
        places = {entry.id: place for place, entry in enumerate(self.entries)}
        self.answerable = [query for query, id in zip(self.queries, self.ids, strict=True) if id is not None]
        self.right = np.array([places[id] for id in self.ids if id is not None], np.int64)
        self.wordings = wordings_of(self.entries)

    def embed(self, model: Any, *groups: Sequence[str]) -> np.ndarray:
        return np.concatenate([self.workspace.cache.embeddings(model, texts) for texts in groups if texts])

    def measure(self, queries: np.ndarray, keys: np.ndarray) -> dict[str, float]:
        if not len(self.right):
            return {}
        top1 = float((shortlists(queries, keys)[0][:, 0] == self.right).mean())
        return {"top1": top1, "quality": top1}

    def judge(self, model: Any, method: str) -> Candidate:
        vectors, count = self.embed(model, self.wordings, self.answerable), len(self.wordings)
        return Candidate(model, self.measure(vectors[count:], entry_keys(vectors[:count], self.entries)), method)

    def best_student(self) -> tuple[Candidate, Report]:
        workspace, options, method = self.workspace, self.options, self.workspace.args.method
        report = Report(base_model=public_name(self.defaults.base_model))
        named = [workspace.loader.embedder(str(name)) for name in options.teacher]
        if options.student == "auto" and (len(self.right) < LEAST_QUERIES or len(self.entries) < 2):
            name = self.defaults.untrained_faq_model or self.defaults.base_model
            report.base_model = public_name(name)
            report.reason = (
                f"Kept {report.base_model} untrained: showing that a trained student is better takes {LEAST_QUERIES} "
                "validation queries, or as many entries with three wordings."
            )
            return self.judge(untrained_embedder(workspace, name, LABELS), "none"), report
        if len(self.entries) < 2:
            raise DAKDError("training needs an FAQ with at least two entries")
        taught = method != "base" and bool(self.logged or named or options.student != "auto")
        if taught and not named:
            named = [workspace.loader.embedder(name) for name in self.defaults.faq_teachers]
        untrained = self.judge(untrained_embedder(workspace, self.defaults.base_model, LABELS), "none")
        listed, _ = shortlists(vectors := self.embed(untrained.model, self.wordings), entry_keys(vectors, self.entries))
        fit = partial(self.fit, start=entry_keys(vectors, self.entries))
        if options.student != "auto" and not taught:
            return fit(options.student, "base", listed, as_student=True), report
        tuned = fit("transformer", "base", listed, as_student=not taught, name="transformer fine-tuned on the FAQ")
        ladder: list[Callable[[], Candidate]] = []
        pooled = 0.0
        if taught:
            lesson, pooled = self.teach([*named, tuned.model], untrained, report)
            students = ["transformer-1"] * (len(self.logged) >= LEAST_LOGGED_FOR_ONE_LAYER) + ["transformer"]
            ladder = [
                partial(fit, name, method, *lesson)
                for name in (students if options.student == "auto" else [options.student])
            ]
        if options.student != "auto":
            return ladder[0](), report
        # A log lifts a large enough student above its teachers, so a faster one must at least match them.
        bar = max(pooled, tuned.quality)
        chosen, others, report.reason = choose(ladder, [tuned, untrained], bar, untrained.quality, slack=0.005)
        others += [untrained] * (chosen is not untrained)
        report.candidates = [Standing(other.model.name, other.metrics) for other in others]
        return chosen, report

    def teach(
        self, teachers: list[Any], base: Candidate, report: Report
    ) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray], float]:
        """Each wording's and logged question's shortlist, logits and hint; and the teachers' pooled top-1."""
        logger.info(f"Asking {len(teachers)} teachers about {len(self.wordings) + len(self.logged):,} questions")
        count, taught = len(self.wordings), len(self.wordings) + len(self.logged)
        spaces = [
            adapt(self.embed(model, self.wordings, self.logged, self.answerable), self.entries) for model in teachers
        ]
        queries, keys = (
            [space[taught:] for space in spaces],
            [entry_keys(space[:count], self.entries) for space in spaces],
        )
        scales, expertise = weigh(queries, keys, self.right)
        if not scales.any():
            raise DAKDError("no teacher does better than chance on the validation queries; check their ids")
        for teacher, query, key, share in zip(teachers, queries, keys, expertise, strict=True):
            milliseconds = time_in_torch(teacher, self.wordings, lambda text, embed=teacher.embed: embed([text]))  # type: ignore[misc]
            report.teachers.append(Standing(teacher.name, self.measure(query, key), float(share), milliseconds))
        listed, logits = label_texts([space[:taught] for space in spaces], scales, self.entries)
        scaled = [float(scale) * query for scale, query in zip(scales, queries, strict=True)]
        pooled = self.measure(np.concatenate(scaled, 1), np.concatenate(keys, 1)).get("top1", 0.0)
        return (listed, logits, standardise(self.embed(base.model, self.wordings, self.logged))), pooled

    def fit(
        self,
        student: str,
        method: str,
        listed: np.ndarray,
        logits: np.ndarray | None = None,
        hints: np.ndarray | None = None,
        *,
        start: np.ndarray,
        as_student: bool = True,
        name: str | None = None,
    ) -> Candidate:
        """Train on the texts that `listed` covers, and on perturbed copies that keep their originals' labels."""
        backbone, layers = parse_student(student)
        texts = (self.wordings + self.logged)[: len(listed)]
        generator = np.random.default_rng(self.workspace.args.seed)
        copies = self.options.mined_rows
        if copies is None:
            copies = max(0, min(3 * len(texts), ENOUGH_ROWS - len(texts)))
        originals, donors = np.arange(copies) % len(texts), generator.integers(len(texts), size=copies)
        perturbed = [
            perturb(texts[own], texts[donor], generator, splice=False)
            for own, donor in zip(originals, donors, strict=True)
        ]
        origin = np.concatenate([np.arange(len(texts)), originals])
        labels = np.concatenate([owners_of(self.entries), np.full(len(texts) - len(self.wordings), np.nan)])
        rows = Dataset.from_dict({"text_a": texts + perturbed, "label": labels[origin]})
        rows = with_columns(rows, {"entries": list_column(listed[origin], len(rows))})
        if logits is not None and hints is not None:
            rows = with_guidance(
                rows, {"teachers": Guidance(logits[origin], np.ones(len(rows)), np.ones(len(rows)), hints)}
            )
        settings: dict[str, Any] = {
            "cosine_only": True,
            "num_keys": len(self.entries),
            "shared": True,
            "private": False,
        }
        settings |= ({"width": 256, "depth": 2} if backbone == "conv" else {}) | text_length(self.workspace)

        def build() -> tuple[Any, Any]:
            model, tokenizer = new_student(student, rows, LABELS, method, self.defaults.base_model, **settings)
            with torch.no_grad():
                model.keys.weight.copy_(
                    torch.from_numpy(start) if backbone == "transformer" else model.keys.weight / 16
                )
            return model, tokenizer

        schedule: dict[str, Any] = {"method": method, "num_train_epochs": 2, "learning_rate": 1e-3}
        if logits is not None:
            schedule |= {"kd_weight": 10.0, "hint_weight": 10.0, "per_device_train_batch_size": 64}
        if backbone == "conv":
            schedule |= {"num_train_epochs": 5, "learning_rate": 3e-3}
        elif layers == 1:
            schedule |= {"num_train_epochs": 5, "encoder_learning_rate": 1e-3}
        identity = [student, self.workspace.loader.folder(self.defaults.base_model)[1], settings]
        model = self.workspace.fit(
            name or student, build, rows, None, schedule, identity=identity, as_student=as_student
        )
        return self.judge(model, method)

    def validation_pairs(self, model: Any) -> Dataset | None:
        """Each query with a wording of its entry and one of the nearest other entry: these calibrate the pair score."""
        if len(self.right) < LEAST_QUERIES or len(self.entries) < 2:
            return None
        vectors, count = self.embed(model, self.wordings, self.answerable), len(self.wordings)
        listed, _ = shortlists(vectors[count:], entry_keys(vectors[:count], self.entries))
        wrong = np.where(listed[:, 0] == self.right, listed[:, 1], listed[:, 0])
        entries = [self.entries[place].questions for pair in zip(self.right, wrong, strict=True) for place in pair]
        text_b = [questions[row % len(questions)] for row, questions in enumerate(entries)]
        text_a = [query for query in self.answerable for _ in range(2)]
        return Dataset.from_dict({"text_a": text_a, "text_b": text_b, "label": [1.0, 0.0] * len(self.right)})

    def deliver(self, chosen: Candidate, report: Report, entries: list[Entry], pairs: Dataset | None) -> None:
        workspace, model = self.workspace, chosen.model
        report.method, report.query = chosen.method, "one question"
        report.rows = {
            "FAQ wordings": len(wordings_of(entries)),
            "logged": len(self.logged),
            "validation": len(self.queries),
        }
        with publishing(workspace.output_dir, self.options.overwrite) as folder:
            write_model(copy.deepcopy(model.model), model.tokenizer, folder, pairs)
            matcher = Matcher.from_pretrained(folder)
            faq = FAQ(matcher, self.entries, tune(matcher.runtime, self.entries, self.queries, self.ids))
            measures = measure_faq(faq, self.queries, self.ids) if len(self.right) else {}
            faq.replace_entries(entries)
            matcher.report_cut(self.wordings, "FAQ questions")
            faq.stored().write(folder / FAQ_FILE)
            metrics: dict[str, float] = {
                name: measures[name] for name in ("top1", "mrr", "recall_at_30") if name in measures
            }
            report.student = Standing(
                model.name, metrics, None, median_milliseconds(faq.ask, (self.queries or self.wordings)[:200])
            )
            write_report(folder, workspace.model_name, report)
        workspace.push(model)
        logger.info(f"Saved to {workspace.output_dir}")
