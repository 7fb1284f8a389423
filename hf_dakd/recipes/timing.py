"""The time of one query, for the table that ends a run."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch

from ..inference.matcher import Matcher
from ..teachers.kinds import Embedder, SavedStudent, Teacher, Texts

CANDIDATES = 30


def median_milliseconds(run: Callable[[str], object], queries: Sequence[str]) -> float:
    times = []
    for query in queries:
        start = time.perf_counter()
        run(query)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def _time_in_torch(teacher: Teacher, queries: Sequence[str], run: Callable[[str], object]) -> float:
    def fresh(query: str) -> None:
        teacher.forget()
        run(query)

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return median_milliseconds(fresh, queries[:3])
    finally:
        torch.set_num_threads(threads)


def describe_query(texts: Texts) -> str:
    return f"one text against {len(texts[1][:CANDIDATES])} others" if len(texts) == 2 else "one text"


def time_teacher(teacher: Teacher, texts: Texts) -> float:
    others = [side[:CANDIDATES] for side in texts[1:]]
    copies = len(others[0]) if others else 1
    return _time_in_torch(teacher, texts[0], lambda query: teacher.score([[query] * copies, *others], hints=False))


def time_embedder(teacher: Embedder | SavedStudent, texts: Sequence[str]) -> float:
    return _time_in_torch(teacher, texts, lambda text: teacher.embed([text]))


def time_matcher(matcher: Matcher, texts: Texts) -> float:
    def run(query: str) -> object:
        if not matcher.pairs:
            return matcher.predict([query])
        others = texts[1][:CANDIDATES]
        return matcher.rank(query, others) if matcher.labels.binary else matcher.predict([(query, b) for b in others])

    return median_milliseconds(run, texts[0][:50])
