"""The models that `distill` uses when none is named."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Defaults:
    """`base_model` is a BERT sentence embedder: students are cut from it, and it finds neighbours for mining."""

    base_model: str
    entailment_teachers: tuple[str, ...] = ()
    few_label_teachers: tuple[str, ...] = ()
    faq_teachers: tuple[str, ...] = ()
    untrained_faq_model: str | None = None


ENGLISH = Defaults(
    base_model="sentence-transformers/all-MiniLM-L6-v2",
    entailment_teachers=("cross-encoder/nli-deberta-v3-xsmall",),
    few_label_teachers=("cross-encoder/stsb-distilroberta-base", "cross-encoder/nli-deberta-v3-xsmall"),
    faq_teachers=("sentence-transformers/all-mpnet-base-v2",),
    untrained_faq_model="sentence-transformers/all-MiniLM-L12-v2",
)
MULTILINGUAL = Defaults(base_model="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")

# Common in English, and rare in other languages that use the Latin alphabet.
_ENGLISH_WORDS = frozenset(
    (
        "the to and of you my it how what why when where which who can does did with from for this that have has not "
        "are be get there your if about after at or please want need should would could cannot"
    ).split()
)
ENGLISH_SHARE = 0.6


def defaults_for(texts: Sequence[str], base_model: str | None = None) -> Defaults:
    """The English models if the texts are English, else the multilingual one. A named base model stands alone."""
    if base_model:
        return Defaults(str(base_model))
    sample = [re.findall(r"[^\W\d_]+", text.casefold()) for text in texts[:: max(1, len(texts) // 2000)]]
    # A few keywords say nothing about the language, unless the letters themselves do.
    telling = [words for words in sample if len(words) > 3 or not all(map(str.isascii, words))] or sample
    english = [not _ENGLISH_WORDS.isdisjoint(words) for words in telling]
    accented = [not known and not all(map(str.isascii, words)) for known, words in zip(english, telling, strict=True)]
    return (
        ENGLISH
        if sum(english) >= ENGLISH_SHARE * len(telling) and sum(accented) <= 0.03 * len(telling)
        else MULTILINGUAL
    )
