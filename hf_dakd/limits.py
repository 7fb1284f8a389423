"""Limits on input, all far above real use."""

from .errors import LimitError

TEXT_CHARACTERS = 100_000
LINE_CHARACTERS = 10_000_000
JSON_CHARACTERS = 500_000_000
SHEET_BYTES = 2_000_000_000
FILE_ROWS = 5_000_000
FAQ_WORDINGS = 1_000_000
CLASSES = 1_000
REQUEST_TEXTS = 1_000
REQUEST_BYTES = 2_000_000


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitError(f"{what}: {count:,} is over the limit of {limit:,}")
