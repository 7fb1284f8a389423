"""FAQ files, and files of queries with the entry that answers each."""

import logging
from collections.abc import Collection
from typing import Any

from .. import limits
from ..errors import DAKDError
from .columns import FileOptions
from .entries import Entry, default_id
from .tables import read_records

logger = logging.getLogger(__name__)


def load_faq(source: Any, options: FileOptions | None = None) -> list[Entry]:
    """Rows with the same id (or, without one, the same answer) are wordings of one entry."""
    options = options or FileOptions()
    table, stream = read_records(source, options.faq(), options.encoding, limits.FAQ_WORDINGS)
    records = list(stream)
    named = {default_id(record["answer"]): record["id"] for _, record in reversed(records) if record.get("id")}
    questions: dict[str, dict[str, None]] = {}
    answers: dict[str, str] = {}
    first_rows: dict[str, int] = {}
    for number, record in records:
        where, answer = f"{table.name}, row {number}", record["answer"]
        if not record["question"]:
            raise DAKDError(f"{where}: the question is empty")
        if not answer and not record.get("id"):
            raise DAKDError(f"{where}: the answer is empty; repeat it, or the entry's id, on every wording's row")
        entry = record.get("id") or named.get(default_id(answer), default_id(answer))
        first_rows.setdefault(entry, number)
        if answer and answers.setdefault(entry, answer).split() != answer.split():
            raise DAKDError(f"{where}: the id {entry!r} has another answer in row {first_rows[entry]}")
        questions.setdefault(entry, {})[record["question"]] = None
    if unanswered := [entry for entry in questions if entry not in answers]:
        raise DAKDError(f"{table.name}, row {first_rows[unanswered[0]]}: the entry {unanswered[0]!r} has no answer")
    if not questions:
        raise DAKDError(f"{table.name} has no entries")
    entries = [Entry(entry, tuple(wordings), answers[entry]) for entry, wordings in questions.items()]
    _report_conflicts(entries, table.name)
    return entries


def _report_conflicts(entries: list[Entry], name: str) -> None:
    owners: dict[str, str] = {}
    shared = [
        question
        for entry in entries
        for question in entry.questions
        if owners.setdefault(question.casefold(), entry.id) != entry.id
    ]
    if shared:
        logger.warning(f"{name}: {len(shared):,} questions stand under more than one answer, such as {shared[0]!r}")


def load_queries(source: Any, ids: Collection[str], options: FileOptions) -> tuple[list[str], list[str | None]]:
    """The queries, and each one's entry id, or None where no entry fits."""
    table, records = read_records(source, options.queries(), options.encoding)
    known, queries, expected = set(ids), [], []
    for number, record in records:
        if not record["query"]:
            raise DAKDError(f"{table.name}, row {number}: the query is empty")
        if record["id"] not in known and default_id(record["id"]) in known:
            record["id"] = default_id(record["id"])  # An entry without an id goes by its answer.
        if record["id"] and record["id"] not in known:
            raise DAKDError(f"{table.name}, row {number}: the FAQ has no entry with the id {record['id']!r}")
        queries.append(record["query"])
        expected.append(record["id"] or None)
    if not any(expected):
        raise DAKDError(f"{table.name}: no query has an id")
    return queries, expected
