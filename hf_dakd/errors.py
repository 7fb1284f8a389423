"""Errors that users can act on. The command line prints each as one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class DAKDError(ValueError):
    """Something is wrong with an input, and the message says what."""


class LimitError(DAKDError):
    """An input is past a limit in `hf_dakd.limits`."""


def first_line(error: BaseException) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn a library's failure to open something into one line that says what was being opened."""
    try:
        yield
    except DAKDError:
        raise
    except Exception as error:
        raise DAKDError(f"{what}: {first_line(error)}") from error
