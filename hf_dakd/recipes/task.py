"""Read and check all of a run's files, before anything is downloaded or trained."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from datasets import Dataset

from ..data.labels import LabelSpace
from ..data.rows import is_pairs, labelled_only, labels_of, load_labelled, load_unlabelled, sides, subset
from ..data.splitting import hold_out, report_conflicts, require_variety, without_overlap
from ..errors import DAKDError
from ..teachers.defaults import Defaults, defaults_for
from .options import DistillOptions, RunOptions

logger = logging.getLogger(__name__)
# More would lengthen training without changing a small student.
MOST_UNLABELLED_ROWS = 50_000
MOST_DOMAINS = 50


@dataclass
class Task:
    train: Dataset
    validation: Dataset
    labels: LabelSpace
    defaults: Defaults

    @property
    def pairs(self) -> bool:
        return is_pairs(self.train)

    @property
    def labelled_count(self) -> int:
        return int((~np.isnan(labels_of(self.train))).sum())


def load_task(options: RunOptions, seed: int) -> Task:
    if not options.train_file:
        raise DAKDError("--train_file is required")
    train, labels = load_labelled(
        options.train_file, None, options, classes=options.classes, regression=options.regression
    )
    require_variety(train, "the training rows")
    report_conflicts(train, str(options.train_file))
    if options.validation_file:
        given, _ = load_labelled(options.validation_file, labels, options, pairs=is_pairs(train))
        validation = without_overlap(train, labelled_only(given))
    else:
        train, validation = hold_out(train, labels, seed)
        logger.info(f"Held out {len(validation):,} rows for validation")
    require_variety(validation, "the validation rows")
    texts = [text for side in sides(train) for text in side]
    return Task(train, validation, labels, defaults_for(texts, options.base_model))


def sample(rows: Dataset, most: int | None, name: str) -> Dataset:
    """The same sample whatever the run's seed, so that runs share their teachers."""
    if most is None or len(rows) <= most:
        return rows
    logger.info(f"{name}: using a sample of {most:,} of its {len(rows):,} rows")
    return subset(rows, np.sort(np.random.default_rng(0).permutation(len(rows))[:most]))


def load_sources(options: DistillOptions, task: Task) -> dict[str, Dataset]:
    """Each source domain's rows, under the target's labels."""
    sources = {}
    for place, file in enumerate(options.source_file, 1):
        rows, _ = load_labelled(
            file, task.labels, options, pairs=task.pairs, group_column=options.source_column, other_domain=True
        )
        stem = Path(file).name.partition(".")[0]
        name = Path(file).resolve().parent.name if stem == "train" else stem
        domains = {name: rows}
        if options.source_column:
            groups = np.array([group.casefold() or "(empty)" for group in rows["group"][:]])
            if len(values := np.unique(groups)) > MOST_DOMAINS:
                raise DAKDError(f"{file}: {options.source_column!r} has {len(values):,} values, over {MOST_DOMAINS}")
            rows = rows.remove_columns("group")
            domains = {str(value): subset(rows, np.flatnonzero(groups == value)) for value in values}
        for name, rows in domains.items():
            require_variety(rows, f"the source rows of {name}")
            sources[f"{name} ({place})" if name in sources else name] = sample(rows, options.max_source_rows, name)
    return sources


def load_log(options: DistillOptions, pairs: bool) -> Dataset | None:
    if not options.unlabeled_file:
        return None
    rows = load_unlabelled(options.unlabeled_file, options, pairs=pairs)
    return sample(rows, MOST_UNLABELLED_ROWS, str(options.unlabeled_file))
