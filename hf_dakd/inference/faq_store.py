"""An FAQ on disk: entries, settings and vectors in one file, so that one rename replaces them all."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..data.entries import Entry
from ..errors import DAKDError, explained
from ..storage import staged
from .faq_index import Settings

FORMAT_VERSION = 1


@dataclass
class StoredFAQ:
    """`weights` is the digest of the model that made the vectors."""

    entries: list[Entry]
    settings: Settings
    vectors: np.ndarray
    weights: str

    @classmethod
    def read(cls, file: Path) -> "StoredFAQ":
        with explained(f"cannot read {file}"), np.load(file, allow_pickle=False) as archive:
            stored = json.loads(archive["faq"].tobytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise DAKDError(f"{file} has format version {stored['format_version']}; upgrade hf-dakd to open it")
            entries = [Entry(entry["id"], tuple(entry["questions"]), entry["answer"]) for entry in stored["entries"]]
            return cls(entries, Settings(**stored["settings"]), archive["vectors"], stored["weights"])

    def write(self, file: Path) -> None:
        stored = {"format_version": FORMAT_VERSION, "weights": self.weights, "settings": asdict(self.settings)}
        text = json.dumps(stored | {"entries": [vars(entry) for entry in self.entries]})
        with staged(file) as scratch:
            np.savez(scratch, faq=np.frombuffer(text.encode(), np.uint8), vectors=self.vectors)


def version_of(file: Path) -> tuple[int, int, int] | None:
    """Changes with every save."""
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
