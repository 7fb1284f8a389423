"""Which columns each kind of file has, and finding them in a header."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..fields import flag

PAIR_NAMES = (
    ("text_a", "text_b"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("text1", "text2"),
    ("sentence_a", "sentence_b"),
    ("question_a", "question_b"),
    ("text", "text_pair"),
)
TEXT_NAMES = ("text", "sentence")
# Beside a label these are usually half of a pair, so only unlabelled files may use them.
LOG_NAMES = (*TEXT_NAMES, "query", "question")
LABEL_NAMES = ("label", "labels", "is_duplicate", "gold_label")


def fold(name: object) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


@dataclass(frozen=True)
class Columns:
    """The layouts that a file may have, best first. Each maps a role to the column names that can fill it."""

    layouts: Sequence[Mapping[str, Sequence[str]]]
    optional: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def find(self, header: Sequence[object]) -> dict[str, int] | None:
        """Each role's position in `header`, or None if no layout fits."""
        folded = [fold(cell) for cell in header]

        def positions(roles: Mapping[str, Sequence[str]]) -> dict[str, int]:
            return {
                role: folded.index(fold(name))
                for role, names in roles.items()
                for name in reversed(names)
                if fold(name) in folded
            }

        for layout in self.layouts:
            if len(found := positions(layout)) == len(layout):
                return positions(self.optional) | found
        return None

    def __str__(self) -> str:
        shapes = {tuple(layout): ", ".join(names[0] for names in layout.values()) for layout in self.layouts[::-1]}
        return " or ".join(f"({names})" for names in reversed(shapes.values()))


@dataclass
class FileOptions:
    """How to read the user's files."""

    encoding: str = flag("utf-8", "Encoding of text files, such as cp1252 or utf-16.")
    text_a_column: str | None = flag(None, "Column of a pair's first text.")
    text_b_column: str | None = flag(None, "Column of a pair's second text.")
    text_column: str | None = flag(None, "Column of single texts, or of FAQ questions.")
    label_column: str | None = flag(None, "Column of labels.")
    answer_column: str | None = flag(None, "Column of FAQ answers.")
    id_column: str | None = flag(None, "Column of FAQ entry ids.")

    def texts(self, *, pairs: bool = True, singles: bool = True, labelled: bool = False) -> Columns:
        layouts: list[dict[str, Sequence[str]]] = []
        if pairs:
            layouts += [
                {"text_a": [self.text_a_column or first], "text_b": [self.text_b_column or second]}
                for first, second in PAIR_NAMES
            ]
        if singles and not (pairs and (self.text_a_column or self.text_b_column)):
            layouts.insert(
                0 if self.text_column else len(layouts),
                {"text_a": _named(self.text_column, TEXT_NAMES if labelled else LOG_NAMES)},
            )
        label = {"label": _named(self.label_column, LABEL_NAMES)} if labelled else {}
        return Columns([layout | label for layout in layouts])

    def faq(self) -> Columns:
        layout = {
            "question": _named(self.text_column, ("question", "questions")),
            "answer": _named(self.answer_column, ("answer", "answers")),
        }
        return Columns([layout | {"id": [self.id_column]}]) if self.id_column else Columns([layout], {"id": ["id"]})

    def queries(self) -> Columns:
        query = (*_named(self.text_column, ()), "query", "question", "text")
        return Columns([{"query": query, "id": _named(self.id_column, ("id",))}])


def _named(given: str | None, usual: Sequence[str]) -> Sequence[str]:
    return [given] if given else usual
