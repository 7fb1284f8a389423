"""Pick the fastest student that is about as good as the best on offer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..teachers.kinds import Teacher


@dataclass
class Candidate:
    model: Teacher
    metrics: dict[str, float]
    method: str

    @property
    def quality(self) -> float:
        return self.metrics["quality"]


def tolerance(validation_rows: int, bar: float) -> float:
    """About a point on a few thousand rows, and less where few errors are left. On few rows a tie may be luck."""
    return min(0.02 - 0.4 / validation_rows**0.5, max(0.15 * (1 - bar), 0.002))


def choose(
    ladder: Iterable[Callable[[], Candidate]], ready: Sequence[Candidate], bar: float, floor: float, slack: float
) -> tuple[Candidate, list[Candidate], str]:
    """Train the students of `ladder`, fastest first, until one is within `slack` of `bar` and not below `floor`.

    `ready` are full-size models that need no training. Returns the choice, the other students tried, and the reason.
    """
    tried: list[Candidate] = []
    for step in ladder:
        candidate = step()
        if candidate.quality >= max(bar - slack, floor):
            return (
                candidate,
                tried,
                f"Chose {candidate.model.name}: the fastest student that keeps up with the teachers.",
            )
        tried.append(candidate)
    offered = [*tried, *ready]
    small = [candidate for candidate in offered if _layers(candidate) < max(map(_layers, offered))]
    chosen = max(offered[len(small) :] or offered, key=lambda candidate: candidate.quality)
    chosen = next((candidate for candidate in small if candidate.quality >= max(chosen.quality - slack, floor)), chosen)
    others = [candidate for candidate in tried if candidate is not chosen]
    return chosen, others, f"Chose {chosen.model.name}: the fastest student shown to be close to the best one."


def _layers(candidate: Candidate) -> int:
    return candidate.model.model.config.encoder_layers
