"""How well an FAQ answers labelled queries."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..evaluation.measures import rank_of, ranking_measures
from .faq import FAQ

SHARES = (0.5, 0.7, 0.8, 0.9, 1.0)


def measure_faq(faq: FAQ, queries: Sequence[str], expected: Sequence[str | None]) -> dict[str, Any]:
    """Ranking measures cover the queries that have an entry. Precision counts answers to the others as wrong."""
    faq.matcher.report_cut(queries, "queries")
    ranks, scores, confusions = [], [], Counter[tuple[str, str]]()
    for query, right in zip(queries, expected, strict=True):
        answers = faq.ask(query, top_k=30, threshold=0)
        ranks.append(0 if right is None else rank_of([answer.id for answer in answers], right))
        scores.append(answers[0].score)
        if right is not None and ranks[-1] != 1:
            confusions[right, answers[0].id] += 1
    answerable, correct = np.array([right is not None for right in expected]), np.equal(ranks, 1)
    answered = np.array(scores) >= faq.threshold
    measures: dict[str, Any] = ranking_measures(np.array(ranks)[answerable])
    measures |= {"threshold": faq.threshold, "in_scope_answered": float(answered[answerable].mean())}
    if not answerable.all():
        measures["out_of_scope_declined"] = float((~answered)[~answerable].mean())
    if answered.any():
        measures["precision"] = float(correct[answered].mean())
    order = np.argsort(scores)[::-1]
    tops = [order[: max(1, round(share * len(order)))] for share in SHARES]
    first_wording = {entry.id: entry.questions[0] for entry in faq.entries}
    return measures | {
        "queries": len(queries),
        "answered_against_precision": [
            {"answered": len(top) / len(order), "precision": float(correct[top].mean()), "threshold": scores[top[-1]]}
            for top in tops
        ],
        "most_confused": [
            {"count": count, "entry": right, "question": first_wording[right], "taken_for": wrong}
            for (right, wrong), count in confusions.most_common(10)
        ],
    }
