"""Several teachers, judged on the target and turned into dataset columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from accelerate import PartialState
from datasets import Dataset, concatenate_datasets

from ..data.labels import LabelSpace
from ..data.rows import labelled_only, labels_of, sides
from ..data.teacher_columns import Guidance, with_guidance
from ..errors import DAKDError
from ..evaluation.calibration import LEAST_SCALE, calibrate
from ..evaluation.measures import measure
from ..evaluation.metrics import quick_metrics
from ..evaluation.report import Standing
from ..evaluation.scores import to_scores
from ..hardware import Compute, has_accelerator
from ..methods import method_named
from .alignment import aligner
from .cache import ScoreCache
from .expertise import pool, published_expertise
from .kinds import Teacher
from .loading import TeacherLoader

EXPERTISE_KINDS = ("calibrated", "published")
# The teachers share this many hint features, so that a training step costs the same however many there are.
HINT_FEATURES = 1024


class Panel:
    """Teachers are judged on `held_out` rows, because some may have been fitted on the training rows.

    With `calibrated` expertise, the useful teachers' logits are added into one verdict, and each one's expertise is its
    share of that sum. With `published`, each teacher speaks as it is, under Chen's weights.
    """

    def __init__(
        self,
        teachers: Sequence[Teacher],
        held_out: Dataset,
        labels: LabelSpace,
        method: str,
        expertise: str,
        cache: ScoreCache,
    ) -> None:
        if expertise not in EXPERTISE_KINDS:
            raise DAKDError(f"expertise must be one of {', '.join(EXPERTISE_KINDS)}")
        self.teachers, self.labels, self.method, self.cache = list(teachers), labels, method_named(method), cache
        self.calibrated = self.method.expertise and expertise == "calibrated"
        names = [teacher.name for teacher in teachers]
        self.names = [f"{name} ({m + 1})" if names.count(name) > 1 else name for m, name in enumerate(names)]
        held_out = labelled_only(held_out)
        truth, texts = labels_of(held_out), sides(held_out)
        raw = [cache.scores(teacher, texts).logits for teacher in teachers]
        for name, outputs in zip(self.names, raw, strict=True):
            if not np.isfinite(outputs).all():
                raise DAKDError(f"the teacher {name} gives scores that are not finite")
        self.aligners = [
            aligner(teacher.output_names, outputs, truth, labels, refit=self.calibrated)
            for teacher, outputs in zip(teachers, raw, strict=True)
        ]
        logits = np.stack([align(outputs) for align, outputs in zip(self.aligners, raw, strict=True)], 1)
        self.heard, self.verdict = pool(logits, truth, labels) if self.calibrated else (list(range(len(raw))), None)
        self.expertise = np.zeros(len(raw))
        if self.verdict:
            self.expertise[self.heard] = self.verdict.shares
        elif not self.calibrated:
            self.expertise = published_expertise(logits, truth, labels).mean(0)
        self.standings = [
            Standing(name, self._measure(logits[:, [m]], truth), float(self.expertise[m]))
            for m, name in enumerate(self.names)
        ]
        self.pooled_metrics = quick_metrics(self.verdict(logits[:, self.heard]), truth, labels) if self.verdict else {}

    def _measure(self, logits: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        """One teacher as students hear it. They are measured once calibrated, so the report's rows compare."""
        heard = calibrate(logits, truth, self.labels, LEAST_SCALE)(logits) if self.calibrated else logits[:, 0]
        return measure(to_scores(heard, self.labels), truth, self.labels)

    @property
    def costs_a_pass_per_pair(self) -> bool:
        return any(self.teachers[m].costs_a_pass_per_pair for m in self.heard)

    def teach(self, rows: Dataset, extra: Dataset | None = None, hints: bool = True) -> Dataset:
        """`rows` and then `extra`, with teacher columns. Only `rows` get hints, which are large."""
        parts = [rows] if extra is None or not len(extra) else [rows, extra]
        together = concatenate_datasets(parts)
        count, teachers = len(together), len(self.teachers)
        logits = np.zeros((count, teachers, self.labels.logit_count), np.float32)
        features = [np.zeros((0, 0))] * teachers
        for m in self.heard:
            wanted = [hints and self.method.hints, False]
            scored = [self.cache.scores(self.teachers[m], sides(p), w) for p, w in zip(parts, wanted, strict=False)]
            logits[:, m] = self.aligners[m](np.concatenate([scores.logits for scores in scored]))
            features[m] = standardise(_thinned(scored[0].hints, HINT_FEATURES // len(self.heard)))
        kd_weights = hint_weights = np.full((count, teachers), 1 / teachers)
        if self.calibrated:
            kd_weights = hint_weights = np.tile(self.expertise, (count, 1))
            if self.verdict:
                logits[:] = self.verdict(logits[:, self.heard])[:, None]
        elif self.method.expertise:
            kd_weights = published_expertise(logits, labels_of(together), self.labels) / teachers
        columns = zip(logits.swapaxes(0, 1), kd_weights.T, hint_weights.T, features, strict=True)
        return with_guidance(together, {name: Guidance(*said) for name, said in zip(self.names, columns, strict=True)})


def _thinned(hints: np.ndarray, most: int) -> np.ndarray:
    return hints if hints.shape[1] <= most else hints[:, np.arange(most) * hints.shape[1] // most]


def standardise(hints: np.ndarray) -> np.ndarray:
    """The softmax of a unit vector is almost uniform, and so would teach nothing."""
    hints = hints.astype(np.float32)
    hints -= hints.mean(0)
    hints /= hints.std(0) + 1e-6
    return hints.clip(-5, 5).astype(np.float16)


def add_teacher_columns(
    rows: Dataset,
    teachers: Sequence[str],
    held_out: Dataset,
    labels: LabelSpace,
    method: str = "dakd",
    expertise: str = "calibrated",
    cache_dir: str | Path | None = None,
) -> Dataset:
    """Score `rows` with each teacher (a folder or Hub id), for `DAKDTrainer`. See `Panel`."""
    compute = Compute(str(PartialState(cpu=not has_accelerator()).device))
    loaded = TeacherLoader(compute).load_all(teachers)
    return Panel(loaded, held_out, labels, method, expertise, ScoreCache(cache_dir)).teach(rows)
