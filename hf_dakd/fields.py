"""Dataclass fields that are also documented command-line flags."""

from dataclasses import field
from typing import Any


def flag(default: Any, description: str, **parser_options: Any) -> Any:
    return field(default=default, metadata={"help": description, **parser_options})


def list_flag(description: str) -> Any:
    return field(default_factory=list, metadata={"help": description})
