"""Answer questions from an FAQ, and change its entries without training."""

import math
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .. import limits
from ..data.columns import FileOptions
from ..data.entries import Entry, default_id, wordings_of
from ..data.faq_files import load_faq
from ..errors import DAKDError
from ..hub import FAQ_FILE, MODEL_FILES
from ..publishing import WORK, publishing
from .faq_index import Index, Settings
from .faq_store import StoredFAQ, version_of
from .faq_tuning import hold_out_wordings, tune
from .matcher import Matcher


@dataclass(frozen=True, slots=True)
class Answer:
    """`question` is the entry's wording that is nearest to what was asked."""

    id: str
    question: str
    answer: str
    score: float

    def __str__(self) -> str:
        return f"{self.answer}\n  ({self.question}; id {self.id}, score {self.score:.2f})"


class FAQ:
    """Safe to share among threads, also while one of them edits it. Edits last once `save` is called."""

    def __init__(self, matcher: Matcher, index: Index, settings: Settings) -> None:
        self.matcher, self._index, self.settings = matcher, index, settings
        self._runtime, self._lock = matcher.runtime, threading.RLock()
        self._file = self._runtime.folder / FAQ_FILE
        self._version = version_of(self._file)

    @classmethod
    def tuned(
        cls, matcher: Matcher, entries: Sequence[Entry], queries: Sequence[str], ids: Sequence[str | None]
    ) -> "FAQ":
        """Encode the entries, and choose the settings on `queries`."""
        index = Index(matcher.runtime, entries)
        matcher.report_cut(index.wordings, "FAQ questions")
        return cls(matcher, index, tune(index, queries, ids))

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path,
        threads: int = 1,
        faq_file: str | Path | None = None,
        options: FileOptions | None = None,
        revision: str | None = None,
        token: str | None = None,
    ) -> "FAQ":
        """Load a student's own FAQ, or serve `faq_file` with any student that scores pairs."""
        matcher = Matcher.from_pretrained(model, threads, revision, token)
        runtime, file = matcher.runtime, matcher.runtime.folder / FAQ_FILE
        if not matcher.pairs:
            raise DAKDError(f"{model} scores single texts, so it cannot serve an FAQ")
        version = version_of(file)
        if not version and not faq_file:
            raise DAKDError(f"{model} holds no FAQ; pass --faq_file")
        entries = load_faq(faq_file, options) if faq_file else None
        stored = StoredFAQ.read(file) if version else None
        if stored and stored.weights == runtime.weights:
            faq = cls(matcher, Index(runtime, stored.entries, stored.vectors), stored.settings)
        else:
            # A new FAQ, or one whose model was trained further: its vectors and settings must be made again.
            entries = entries or (stored.entries if stored else [])
            faq = cls.tuned(matcher, *hold_out_wordings(entries, seed=0))
        if entries:
            faq.replace_entries(entries)
        faq._version = version
        return faq

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self._index.entries

    @property
    def threshold(self) -> float:
        return self.settings.threshold

    @property
    def changed_on_disk(self) -> bool:
        return version_of(self._file) != self._version

    def ask(self, question: str, top_k: int = 1, threshold: float | None = None) -> list[Answer]:
        """The best entries whose score reaches the threshold. An empty list means that no entry fits."""
        if top_k < 1:
            raise DAKDError("top_k must be at least 1")
        index, settings = self._index, self.settings
        least = settings.threshold if threshold is None else threshold
        vector = self._runtime.embed([question])[0]
        self.matcher.report_first_cut([question])
        places, fits = index.search(question, vector, top_k, settings)
        answers = []
        for place, fit in zip(places.tolist(), fits.tolist(), strict=True):
            score = (1 + math.tanh((settings.slope * fit + settings.offset) / 2)) / 2
            if score >= least and (least <= 0 or question.strip()):
                entry = index.entries[place]
                answers.append(Answer(entry.id, index.nearest_wording(place, vector), entry.answer, score))
        return answers

    def add(self, questions: str | Sequence[str], answer: str, id: str | None = None) -> str:
        """Add an entry with one or more wordings, and return its id."""
        entry = _checked(Entry(default_id(answer) if id is None else id, _wordings(questions), answer))
        with self._lock:
            if any(other.id == entry.id for other in self.entries):
                raise DAKDError(f"the entry {entry.id!r} already exists; edit it instead")
            self.replace_entries([*self.entries, entry])
        return entry.id

    def edit(self, id: str, questions: str | Sequence[str] | None = None, answer: str | None = None) -> None:
        """Replace an entry's wordings, its answer or both."""
        if questions is None and answer is None:
            raise DAKDError("give new questions, a new answer or both")
        with self._lock:
            old = self._find(id)
            new = replace(old, questions=old.questions if questions is None else _wordings(questions))
            new = _checked(new if answer is None else replace(new, answer=answer))
            self.replace_entries([new if entry is old else entry for entry in self.entries])

    def remove(self, id: str) -> None:
        with self._lock:
            old = self._find(id)
            self.replace_entries([entry for entry in self.entries if entry is not old])

    def replace_entries(self, entries: Sequence[Entry]) -> None:
        """Only wordings that are new get encoded."""
        if not entries:
            raise DAKDError("an FAQ needs at least one entry")
        wordings = wordings_of(entries)
        limits.check(len(wordings), limits.FAQ_WORDINGS, "questions in the FAQ")
        with self._lock:
            rows, vectors = {wording: row for row, wording in enumerate(self._index.wordings)}, self._index.vectors
            if new := [wording for wording in dict.fromkeys(wordings) if wording not in rows]:
                self.matcher.report_cut(new, "FAQ questions")
                rows |= {wording: len(vectors) + row for row, wording in enumerate(new)}
                vectors = np.concatenate([vectors, self._runtime.embed(new)])
            self._index = Index(self._runtime, entries, vectors[[rows[wording] for wording in wordings]])

    def reload(self) -> None:
        """Take up what another process has saved since, in place of any unsaved edits."""
        with self._lock:
            if self.changed_on_disk:
                self._version = version_of(self._file)
                stored = StoredFAQ.read(self._file)
                if stored.weights != self._runtime.weights:
                    raise DAKDError(f"{self._file} now belongs to another model; load it anew")
                self._index, self.settings = Index(self._runtime, stored.entries, stored.vectors), stored.settings

    def stored(self) -> StoredFAQ:
        index = self._index
        return StoredFAQ(list(index.entries), self.settings, index.vectors, self._runtime.weights)

    def save(self, output_dir: str | Path | None = None, overwrite: bool = False) -> None:
        """Save in the model's folder, or with a copy of the model in `output_dir`. A crash leaves the old FAQ whole."""
        from filelock import FileLock

        folder = self._runtime.folder
        with self._lock:
            stored = self.stored()
            if output_dir is not None and Path(output_dir).resolve() != folder.resolve():
                with publishing(Path(output_dir), overwrite) as copy:
                    (copy / "onnx").mkdir()
                    for name in MODEL_FILES:
                        if (folder / name).exists():
                            shutil.copyfile(folder / name, copy / name)
                    stored.write(copy / FAQ_FILE)
                return
            if folder.parent.name == "snapshots" and folder.parent.parent.name.startswith("models--"):
                raise DAKDError("this FAQ came from the Hub; download it, or save it with save(output_dir)")
            with FileLock(folder / WORK / ".faq.lock"):
                if self.changed_on_disk:
                    raise DAKDError(f"{self._file} changed after it was loaded; load it again and repeat the edit")
                stored.write(self._file)
                self._version = version_of(self._file)

    def _find(self, id: str) -> Entry:
        for entry in self.entries:
            if entry.id == id:
                return entry
        raise DAKDError(f"the FAQ has no entry with the id {id!r}")


def _wordings(questions: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([questions] if isinstance(questions, str) else questions))


def _checked(entry: Entry) -> Entry:
    if not entry.questions or not all(
        isinstance(text, str) and text.strip() for text in (entry.id, entry.answer, *entry.questions)
    ):
        raise DAKDError("an entry needs an id, an answer and at least one question, all as text")
    return entry
