"""BM25 over an FAQ's wordings, for the rare words and product codes that a small model blurs."""

import re
from collections.abc import Sequence

import bm25s
import numpy as np

_WORD = re.compile(r"\w+(?:[-./]\w+)*")
_JOINS = re.compile(r"[-./_]")
# Letters and digits together, as in XR-200, but not an ordinal, a time or a size such as 21st, 10am or 50k.
_CODE = re.compile(r"(?!\d+[^\W\d]{1,2}$)(?=.*\d)(?=.*[^\W\d])\w{3,}|\d{4,}")
# A code that more entries than this share tells them apart no better than a word does.
MOST_ENTRIES_PER_CODE = 5
CODE_BONUS = 0.3


def words(text: str) -> list[str]:
    """XR-200, xr200 and XR_200 are one word."""
    return [word if word.isalnum() else _JOINS.sub("", word) for word in _WORD.findall(text.casefold())]


class Lexicon:
    def __init__(self, documents: Sequence[str]) -> None:
        ids: dict[str, int] = {}
        self.size = len(documents)
        corpus = [[ids.setdefault(word, len(ids)) for word in words(text) or [""]] for text in documents]
        bm25 = bm25s.BM25()
        bm25.index((corpus, dict(ids)), show_progress=False)
        edges, entries, weights = bm25.scores["indptr"].tolist(), bm25.scores["indices"], bm25.scores["data"]
        self.postings = {
            word: (entries[edges[place] : edges[place + 1]], weights[edges[place] : edges[place + 1]])
            for word, place in ids.items()
        }
        self.codes = {
            word
            for word, (found, _) in self.postings.items()
            if not word.isalpha() and len(found) <= MOST_ENTRIES_PER_CODE and _CODE.fullmatch(word)
        }
        # What a word that only one entry has would score.
        self.rarest = float(np.log1p((self.size - 0.5) / 1.5)) / (1 + bm25.k1)

    def add_to(self, fits: np.ndarray, question: str, weight: float) -> None:
        """Add up to `weight` to each entry's fit for shared words, and a fixed bonus for each shared code."""
        asked = dict.fromkeys(words(question))
        for code in self.codes.intersection(asked):
            fits[self.postings[code][0]] += CODE_BONUS
        if weight and (found := [self.postings[word] for word in asked if word in self.postings]):
            entries, weights = map(np.concatenate, zip(*found, strict=True))
            fits += weight * np.tanh(np.bincount(entries, weights, self.size) / (self.rarest * len(asked)))
