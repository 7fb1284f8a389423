"""What the labels of a file mean. Classes are matched by name, never by position."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import limits
from ..errors import DAKDError
from .columns import fold

POSITIVE = frozenset(
    fold(name)
    for name in (
        "1 yes y true t duplicate dup is_duplicate match same similar paraphrase equivalent entailment positive "
        "relevant sí si verdadero да истина ja wahr oui vrai"
    ).split()
)
NEGATIVE = frozenset(
    fold(name)
    for name in (
        "0 no n false f not_duplicate non_duplicate no_match different not_similar not_paraphrase not_equivalent "
        "not_entailment non_entailment negative irrelevant falso нет ложь nein falsch non faux"
    ).split()
)
NLI = frozenset({"entailment", "neutral", "contradiction"})
ALIASES = {"entails": "entailment", "nan": "", "n/a": "", "#n/a": "", "null": ""}
MOST_NUMBERED_CLASSES = 20


def number(label: str) -> float | None:
    text = label.strip().replace("−", "-")
    if re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", text, re.IGNORECASE):
        return float(text.replace(",", "."))
    return None


def key(label: str) -> str:
    """One spelling for all the ways to type a label."""
    if (value := number(label)) is not None:
        return f"{value + 0:.15g}"
    name = re.sub(r"[\s_-]+", "", label.casefold())
    return ALIASES.get(name, name)


@dataclass(frozen=True)
class LabelSpace:
    """Class names in the model's order (negative first when there are two), or none for regression."""

    names: tuple[str, ...]
    _places: dict[str, int] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        places = {}
        if self.binary and key(self.names[1]) in POSITIVE:
            places = dict.fromkeys([*NEGATIVE, *NLI], 0) | dict.fromkeys(POSITIVE, 1)
        object.__setattr__(self, "_places", places | {key(name): place for place, name in enumerate(self.names)})

    @property
    def regression(self) -> bool:
        return not self.names

    @property
    def binary(self) -> bool:
        return len(self.names) == 2

    @property
    def logit_count(self) -> int:
        return len(self.names) if len(self.names) > 2 else 1

    @property
    def output_names(self) -> tuple[str, ...]:
        """What each logit stands for."""
        return self.names[1:] if self.binary else self.names or ("value",)

    def place(self, label: str) -> int | None:
        return self._places.get(key(label))

    def encode(self, label: str) -> float | None:
        """The class's position or the number; NaN for an unlabelled row; None for an unknown label."""
        if not key(label):
            return math.nan
        if self.regression:
            return number(label)
        place = self.place(label)
        return math.nan if place is None and key(label) == "-1" else place


def infer_labels(
    labels: Sequence[str],
    rows: Sequence[int],
    file: str,
    classes: Sequence[str] | None = None,
    regression: bool = False,
) -> LabelSpace:
    """Work out the task from a training file's labels, and refuse to guess where it is ambiguous."""
    if regression:
        return LabelSpace(())
    if classes:
        if len({key(name) for name in classes}) < max(2, len(classes)):
            raise DAKDError("--classes needs two or more different names")
        return LabelSpace(tuple(classes))
    keys = {label: key(label) for label in dict.fromkeys(labels)}
    counts = Counter(keys[label] for label in labels if keys[label])
    spelling = {name: label for label, name in reversed(keys.items())}
    if not counts:
        raise DAKDError(f"{file}: no row has a label")

    def refuse(name: str, advice: str) -> DAKDError:
        return DAKDError(
            f"{file}, row {rows[labels.index(spelling[name])]}: unknown label {spelling[name]!r}; {advice}"
        )

    numbers = {name: value for name in counts if (value := number(name)) is not None}
    fractions = [name for name, value in numbers.items() if not value.is_integer()]
    if fractions:
        if counts["0"] + counts["1"] > 0.95 * counts.total():
            raise refuse(fractions[0], "correct it, or pass --regression")
        return LabelSpace(())
    if len(numbers) > MOST_NUMBERED_CLASSES:
        raise DAKDError(f"{file}: the labels are {len(numbers)} whole numbers; pass --regression or --classes")
    if "-1" in counts and set(counts) != {"-1", "1"}:
        del counts["-1"]
    limits.check(len(counts), limits.CLASSES, f"classes in {file}")
    ordered = sorted(counts, key=lambda name: (numbers.get(name, math.inf), name))
    shown = {name: name if name in numbers or name in POSITIVE | NEGATIVE | NLI else spelling[name] for name in counts}
    shown |= {name: spelling[name].casefold() for name in counts if name in POSITIVE | NEGATIVE and name not in numbers}
    positives = [name for name, _ in counts.most_common() if name in POSITIVE]
    negatives = [name for name, _ in counts.most_common() if name in NEGATIVE or name == "-1"]
    others = [name for name in ordered if name not in positives + negatives]
    if len(counts) == 1 or (not others and not (positives and negatives)):
        raise DAKDError(f"{file}: every row has the same class ({spelling[ordered[0]]!r}); training needs two")
    if not others:
        return LabelSpace((shown[negatives[0]], shown[positives[0]]))
    if len(counts) == 2:
        if numbers or not (positives or negatives):
            first, second = (spelling[name] for name in ordered)
            raise DAKDError(f"{file}: is {first!r} or {second!r} the positive class? Pass --classes NEGATIVE POSITIVE")
        return LabelSpace(tuple(shown[name] for name in (*negatives, *others, *positives)))
    advice = "correct it, or list every class with --classes"
    if positives and negatives and (strays := [name for name in others if name not in numbers and name not in NLI]):
        raise refuse(strays[0], advice)
    rarest = min(counts, key=counts.__getitem__)
    if counts[rarest] == 1 or (len(counts) <= 4 and counts[rarest] < 0.005 * counts.total()):
        raise refuse(rarest, advice)
    return LabelSpace(tuple(shown[name] for name in ordered))
