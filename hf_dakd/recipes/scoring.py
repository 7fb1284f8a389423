"""Open whatever `distill` or `train` saved, for `predict` and `evaluate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.labels import LabelSpace
from ..errors import DAKDError
from ..evaluation.scores import to_scores
from ..hub import local_folder
from ..inference.folder import is_student
from ..inference.matcher import Matcher


@dataclass
class Scorer:
    logits: Callable[[Sequence[Sequence[str]]], np.ndarray]
    labels: LabelSpace
    threshold: float
    pairs: bool
    count_cut: Callable[[Sequence[str]], int]
    thread_safe: bool

    def score(self, texts: Sequence[Sequence[str]]) -> np.ndarray:
        return to_scores(self.logits(texts), self.labels)

    def decide(self, scores: np.ndarray) -> tuple[list[float], list[Any]]:
        """Each row's score (with several classes, the predicted one's) and its prediction."""
        if self.labels.regression:
            return scores.tolist(), scores.tolist()
        places = scores >= self.threshold if self.labels.binary else scores.argmax(1)
        shown = scores if self.labels.binary else scores.max(1)
        return shown.round(6).tolist(), [self.labels.names[place] for place in places.tolist()]


def load_scorer(model: str) -> Scorer:
    folder = local_folder(model)
    if is_student(folder):
        matcher = Matcher.from_pretrained(folder)
        return Scorer(matcher.runtime.logits, matcher.labels, matcher.threshold, matcher.pairs, matcher.count_cut, True)
    from transformers import AutoConfig

    from ..teachers.loading import TeacherLoader

    teacher = TeacherLoader().load(model)
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if not hasattr(config, "class_names"):
        raise DAKDError(f"{model} was not saved by hf-dakd; it can be a --teacher, or the --model of `dakd train`")

    def count_cut(texts: Sequence[str]) -> int:
        tokenizer = teacher.tokenizer
        return sum(len(ids) > tokenizer.model_max_length for ids in tokenizer(list(texts), verbose=False)["input_ids"])

    labels = LabelSpace(tuple(config.class_names))
    return Scorer(
        lambda texts: teacher.score(texts, hints=False).logits, labels, config.threshold, config.pairs, count_cut, False
    )
