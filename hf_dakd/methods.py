"""Each method of the two papers is a row of settings on the one model and the one trainer."""

from dataclasses import dataclass
from typing import Literal

from .errors import DAKDError


@dataclass(frozen=True)
class Method:
    shared: bool = False
    private: bool = False
    sources: bool = False
    kd: Literal["hard", "soft"] | None = None
    expertise: bool = False
    hints: bool = False
    domain_loss: Literal["maximise", "reverse"] | None = None


METHODS = {
    "base": Method(private=True),
    "fs": Method(shared=True, sources=True),
    "sp": Method(shared=True, private=True, sources=True),
    "kd-hard": Method(private=True, kd="hard"),
    "kd-soft": Method(private=True, kd="soft"),
    "dakd": Method(shared=True, private=True, kd="soft", expertise=True, hints=True),
    "maxloss": Method(shared=True, private=True, sources=True, domain_loss="maximise"),
    "grl-shared": Method(shared=True, sources=True, domain_loss="reverse"),
    "grl": Method(shared=True, private=True, sources=True, domain_loss="reverse"),
    "dakd-grl": Method(
        shared=True, private=True, sources=True, kd="soft", expertise=True, hints=True, domain_loss="reverse"
    ),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise DAKDError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]
