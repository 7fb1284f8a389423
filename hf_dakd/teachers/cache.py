"""Score rows once: across processes, and across runs."""

import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from accelerate import PartialState
from accelerate.utils import gather_object

from ..storage import digest, staged
from .kinds import Embedder, SavedStudent, Scores, Teacher, Texts

# Raise it when the same teacher would give other scores for the same rows.
SCORING_VERSION = 1


class ScoreCache:
    """Files named by a digest of the teacher's files, the rows and the precision. They hold no text."""

    def __init__(self, folder: str | Path | None) -> None:
        self.folder = None if folder is None else Path(folder)

    def scores(self, teacher: Teacher, texts: Texts, hints: bool = False) -> Scores:
        return Scores(*self._arrays(teacher, texts, f"scores, hints {hints}", lambda part: teacher.score(part, hints)))

    def embeddings(self, teacher: Embedder | SavedStudent, texts: Sequence[str]) -> np.ndarray:
        return self._arrays(teacher, [texts], "embeddings", lambda part: [teacher.embed(part[0])])[0]

    def _arrays(
        self, teacher: Teacher, texts: Texts, job: str, compute: Callable[[Texts], Sequence[np.ndarray]]
    ) -> list[np.ndarray]:
        key = digest(SCORING_VERSION, job, teacher.fingerprint, teacher.compute.precision, texts)
        file = self.folder and self.folder / f"{key}.npz"
        stored = None
        if file:
            with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(file) as archive:
                stored = [archive[name] for name in archive.files]
        if all(gather_object([stored is not None])) and stored is not None:
            return stored
        # Rounding depends on batch mates, so what earlier jobs left behind would set a resumed run apart.
        teacher.forget()
        arrays = _sharded(compute, texts)
        if file and PartialState().is_main_process:
            with staged(file) as scratch:
                np.savez(scratch, *arrays)
        return arrays


def _sharded(compute: Callable[[Texts], Sequence[np.ndarray]], texts: Texts) -> list[np.ndarray]:
    state = PartialState()
    rows = np.array_split(np.arange(len(texts[0])), state.num_processes)[state.process_index]
    mine = [compute([side[rows[0] : rows[-1] + 1] for side in texts])] if len(rows) else []
    return [np.concatenate(shards) for shards in zip(*gather_object(mine), strict=True)]
