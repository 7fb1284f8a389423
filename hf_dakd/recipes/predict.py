"""Score a file of any size, keeping every row and column."""

import logging
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..data.columns import FileOptions
from ..data.tables import Row, Table, read_table
from ..data.writing import write_json, write_table
from ..errors import DAKDError
from ..inference.matcher import warn_cut
from .scoring import Scorer, load_scorer

logger = logging.getLogger(__name__)
BLOCK = 2048


def predict(model: str, input_file: str, output_file: str | None, options: FileOptions, threads: int) -> None:
    """Write the rows with `score` and `prediction` added; as JSON Lines on standard output if no file is named."""
    if output_file and Path(output_file).resolve() == Path(input_file).resolve():
        raise DAKDError("the output file must not be the input file")
    scorer = load_scorer(model)
    table = read_table(input_file, options.texts(pairs=scorer.pairs, singles=not scorer.pairs), options.encoding)
    added = ["score", "prediction"]
    while set(added) & set(table.header):
        added = [f"model_{name}" for name in added]
    rows = _scored_rows(table, scorer, threads if scorer.thread_safe else 1)
    if output_file:
        write_table(Path(output_file), table.header + added, rows)
    else:
        write_json(sys.stdout, table.header + added, rows)


def _scored_rows(table: Table, scorer: Scorer, threads: int) -> Iterator[list[Any]]:
    """Reading and writing go on while other threads score; a short queue keeps the memory flat."""
    roles = [role for role in ("text_a", "text_b") if role in table.positions]
    remaining, empty, cut = iter(table), 0, 0
    queue: deque[tuple[list[Row], list[bool], Future[np.ndarray]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while (block := list(islice(remaining, BLOCK))) or queue:
            if block:
                texts = [[table.text(row, role) for row in block] for role in roles]
                whole = list(map(all, zip(*texts, strict=True)))
                empty += whole.count(False)
                cut += sum(map(scorer.count_cut, texts))
                queue.append((block, whole, pool.submit(scorer.score, texts)))
            if len(queue) > threads or not block:
                rows, whole, scores = queue.popleft()
                for (_, cells), scored, *result in zip(rows, whole, *scorer.decide(scores.result()), strict=True):
                    yield [*cells, *result] if scored else [*cells, None, None]
    if empty:
        logger.warning(f"{empty:,} rows have an empty text, and got no score")
    warn_cut(cut, "texts")
