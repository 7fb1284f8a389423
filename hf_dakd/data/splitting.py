"""Hold out validation rows without letting a repeated pair straddle the split."""

import logging
from collections import defaultdict

import numpy as np
from datasets import Dataset

from ..errors import DAKDError
from .columns import fold
from .labels import LabelSpace
from .rows import labelled_only, labels_of, sides, subset

logger = logging.getLogger(__name__)
VALIDATION_SHARE = 0.2
MOST_VALIDATION_ROWS = 2_000


def _identities(rows: Dataset, *, ordered: bool) -> list[tuple[str, ...]]:
    folded = ([fold(text) or text for text in texts] for texts in zip(*sides(rows), strict=True))
    return [tuple(texts if ordered else sorted(texts)) for texts in folded]


def report_conflicts(rows: Dataset, name: str) -> None:
    seen = defaultdict(set)
    identities = _identities(rows, ordered=True)
    for identity, label in zip(identities, labels_of(rows), strict=True):
        if not np.isnan(label):
            seen[identity].add(label)
    if conflicts := [identity for identity, labels in seen.items() if len(labels) > 1]:
        example = " / ".join(repr(texts[identities.index(conflicts[0])][:60]) for texts in sides(rows))
        logger.warning(f"{name}: {len(conflicts):,} repeated rows have conflicting labels, such as {example}")


def without_overlap(train: Dataset, validation: Dataset) -> Dataset:
    """The validation rows that are not also training rows: those would flatter whatever memorises."""
    known = set(_identities(labelled_only(train), ordered=True))
    kept = [place for place, identity in enumerate(_identities(validation, ordered=True)) if identity not in known]
    if len(kept) < len(validation):
        logger.warning(f"Left out {len(validation) - len(kept):,} validation rows that are also training rows")
    return subset(validation, kept)


def hold_out(rows: Dataset, labels: LabelSpace, seed: int) -> tuple[Dataset, Dataset]:
    """Split by class. Rows that differ only in case, punctuation or order stay together."""
    values, identities = labels_of(rows), _identities(rows, ordered=False)
    labelled = ~np.isnan(values)
    classes = defaultdict(list)
    for identity, value in {identities[place]: values[place] for place in np.flatnonzero(labelled)}.items():
        classes[0 if labels.regression else value].append(identity)
    share = min(VALIDATION_SHARE, MOST_VALIDATION_ROWS / labelled.sum())
    generator = np.random.default_rng(seed)
    held: set[tuple[str, ...]] = set()
    for members in classes.values():
        count = min(max(2, round(share * len(members))), len(members) // 2)
        held.update(members[place] for place in generator.permutation(len(members))[:count])
    chosen = np.array([identity in held for identity in identities]) & labelled
    return subset(rows, np.flatnonzero(~chosen)), subset(rows, np.flatnonzero(chosen))


def require_variety(rows: Dataset, name: str) -> None:
    values = labels_of(rows)
    if len(np.unique(values[~np.isnan(values)])) < 2:
        raise DAKDError(f"{name} need at least two different labels; add more distinct rows of each class")
