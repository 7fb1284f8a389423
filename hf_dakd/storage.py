"""Writes that leave the old contents whole when they fail, and digests that key caches."""

import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or a new folder at; it becomes `target` only if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".partial-{secrets.token_hex(4)}-{target.name}")
    try:
        yield scratch
        for file in files_under(scratch):
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())
        if target.is_file():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


def files_under(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True, default=str).encode())


def digest_files(files: Iterable[Path]) -> str:
    state = xxhash.xxh3_128()
    for file in files:
        with file.open("rb") as handle:
            while block := handle.read(1 << 20):
                state.update(block)
    return state.hexdigest()
