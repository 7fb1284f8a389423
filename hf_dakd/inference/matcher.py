"""Score and rank texts with a student, on ONNX Runtime."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from ..errors import DAKDError
from ..evaluation.scores import match_margins, sigmoid, to_scores
from ..hub import local_folder
from .folder import current_export, read_config
from .runtime import Corpus, Runtime
from .tokenising import pack

logger = logging.getLogger(__name__)


class Ranked(TypedDict):
    corpus_id: int
    score: float


class Matcher:
    """A student, ready to serve. It imports neither torch nor transformers, and is safe to share among threads."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.labels = runtime.labels
        self.threshold: float = runtime.config["threshold"]
        self.pairs: bool = runtime.config["pairs"]
        self._reported_cut = False

    @classmethod
    def from_pretrained(
        cls, model: str | Path, threads: int = 1, revision: str | None = None, token: str | None = None
    ) -> "Matcher":
        """Load from a folder or a Hub id."""
        folder = local_folder(model, revision=revision, token=token)
        read_config(folder)
        return cls(Runtime(folder, *current_export(folder), threads))

    def predict(self, inputs: Iterable[Any], raw_scores: bool = False) -> np.ndarray:
        """Calibrated probabilities for pairs or single texts: (n,) if binary or regression, else (n, classes)."""
        items = as_list(inputs)
        if self.pairs and not all(not isinstance(item, str | dict) and _length(item) == 2 for item in items):
            raise DAKDError("this model scores pairs: pass [(text_a, text_b), ...]")
        if not self.pairs and not all(isinstance(item, str) for item in items):
            raise DAKDError("this model scores single texts: pass [text, ...]")
        sides: list[Any] = (list(zip(*items, strict=True)) or [()]) if self.pairs else [items]
        logits = self.runtime.logits(sides)
        self.report_first_cut(*sides)
        if raw_scores:
            return logits if logits.shape[1] > 1 else logits[:, 0]
        return to_scores(logits, self.labels)

    def count_cut(self, texts: Sequence[str]) -> int:
        """How many of `texts` are longer than the model reads."""
        return self.runtime.tokenizer.count_cut(texts)

    def count_tokens(self, texts: Sequence[str]) -> int:
        return len(pack(self.runtime.tokenizer.framed(texts))["ids"])

    @property
    def facts(self) -> dict[str, Any]:
        names = ("backbone", "encoder_layers", "pairs", "class_names", "threshold", "text_length", "format_version")
        return {name: self.runtime.config[name] for name in names}

    def report_cut(self, texts: Sequence[str], what: str) -> None:
        if count := self.count_cut(texts):
            self._reported_cut = True
            warn_cut(count, what)

    def report_first_cut(self, *groups: Sequence[str]) -> None:
        """Once, so that a busy service does not flood its log."""
        if self.runtime.tokenizer.has_cut and not self._reported_cut:
            self.report_cut([text for group in groups for text in group], "texts")

    def index(self, texts: Iterable[str]) -> Corpus:
        """Encode texts once, for many calls of `rank`."""
        texts = as_list(texts)
        corpus = self.runtime.encode(texts or [""])[: len(texts)]
        if self.runtime.tokenizer.has_cut:
            self.report_cut(texts, "indexed texts")
        return corpus

    def rank(
        self,
        query: str,
        texts: Iterable[str] | Corpus,
        top_k: int | None = None,
        candidates: Sequence[int] | None = None,
        raw_scores: bool = False,
    ) -> list[Ranked]:
        """Score `(query, text)` for each text, or for those at the positions `candidates`. Best first."""
        if not self.pairs:
            raise DAKDError("this model scores single texts, so it cannot rank")
        if top_k is not None and top_k < 0:
            raise DAKDError("top_k must not be negative")
        stored = texts if isinstance(texts, Corpus) else as_list(texts)
        if not (len(stored) if candidates is None else len(candidates)):
            return []
        places = None if candidates is None else np.asarray(candidates)
        if places is not None and (places.dtype.kind not in "iu" or places.min() < 0 or places.max() >= len(stored)):
            raise DAKDError(f"candidates must be positions from 0 to {len(stored) - 1}")
        if isinstance(stored, Corpus):
            if stored.weights != self.runtime.weights:
                raise DAKDError("another model indexed these texts; index them again")
            logits = self.runtime.score(self.runtime.encode([query]), stored if places is None else stored[places])
            self.report_first_cut([query])
        else:
            chosen = stored if places is None else [stored[place] for place in places]
            logits = self.runtime.against(query, chosen)
            self.report_first_cut([query], chosen)
        margins = match_margins(logits, self.labels)
        # Probabilities can saturate and tie, so the order comes from the logits.
        order = (-margins).argsort(kind="stable")[:top_k]
        scores = margins[order] if raw_scores or self.labels.regression else sigmoid(margins[order])
        ids = order if places is None else places[order]
        return [
            {"corpus_id": place, "score": score} for place, score in zip(ids.tolist(), scores.tolist(), strict=True)
        ]


def warn_cut(count: int, what: str) -> None:
    if count:
        logger.warning(f"{count:,} {what} are longer than the model reads, so their ends are ignored")


def as_list(items: Iterable[Any]) -> list[Any]:
    if isinstance(items, str):
        raise DAKDError("expected a list, not one string")
    return items if isinstance(items, list) else list(items)


def _length(item: Any) -> int:
    return len(item) if hasattr(item, "__len__") else 0
