"""Put a finished model into the output folder, so that a crash never leaves a mix of two."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import DAKDError
from .hub import MODEL_FILES
from .storage import staged

WORK = "_work"
READY = "ready"


def require_free(output_dir: Path, overwrite: bool) -> None:
    """Refuse to replace a model, or any file of the user's that has the name of one of a model's."""
    if output_dir.exists() and not output_dir.is_dir():
        raise DAKDError(f"{output_dir} is a file, not a folder")
    _move_in(output_dir)
    taken = [name for name in MODEL_FILES if (output_dir / name).exists()]
    if taken and not overwrite:
        held = "a finished model" if "config.json" in taken else taken[0]
        raise DAKDError(f"{output_dir} already holds {held}; choose another folder, or pass --overwrite")


@contextmanager
def publishing(output_dir: Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder to fill. The output folder is touched only once that is whole and on disk."""
    require_free(output_dir, overwrite)
    with staged(output_dir / WORK / READY) as scratch:
        scratch.mkdir()
        yield scratch
        (scratch / "files").write_text("\n".join(name for name in MODEL_FILES if (scratch / name).exists()))
    _move_in(output_dir)


def _move_in(output_dir: Path) -> None:
    """Renames only, with `config.json` absent meanwhile. If they were interrupted, this finishes them."""
    ready = output_dir / WORK / READY
    if (ready / "config.json").exists():
        new = (ready / "files").read_text().splitlines()
        (output_dir / "config.json").unlink(missing_ok=True)
        for name in sorted(MODEL_FILES, key=lambda name: name == "config.json"):
            if name not in new:
                (output_dir / name).unlink(missing_ok=True)
            elif (ready / name).exists():
                (output_dir / name).parent.mkdir(exist_ok=True)
                (ready / name).replace(output_dir / name)
    shutil.rmtree(ready, ignore_errors=True)
