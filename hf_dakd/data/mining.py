"""New rows made from the user's own texts, for teachers to label."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from .neighbours import nearest

Embed = Callable[[Sequence[str]], np.ndarray]
NEIGHBOURS = 40
# More texts than mined pairs could use would only make the search quadratic.
MOST_TEXTS = 30_000


def perturb(text: str, other: str, generator: np.random.Generator, splice: bool = True) -> str:
    """A copy of `text` with words dropped, or with words of `other` swapped in, inserted or spliced on."""
    joiner = " " if " " in text or text.isascii() else ""  # Chinese and Japanese have no spaces.
    words, donor = (part.split() if joiner else list(part) for part in (text, other))
    kind, place, start = generator.integers([3 + splice, len(words), len(donor)])
    if kind == 0:
        words = [word for word in words if generator.random() > 0.2] or words
    elif kind == 1:
        words[place : place + 1] = donor[start : start + 1]
    elif kind == 2:
        words[place:place] = donor[start : start + generator.integers(1, 4)]
    else:
        cut = max(1, len(words) // 2)
        words = words[:cut] + donor[len(donor) // 2 :] if start % 2 else donor[: len(donor) // 2] + words[-cut:]
    return joiner.join(words)


def perturbed_copies(texts: Sequence[str], count: int, seed: int) -> list[str]:
    generator = np.random.default_rng(seed)
    draws = generator.integers(len(texts), size=(count, 2))
    copies = dict.fromkeys(perturb(texts[first], texts[second], generator) for first, second in draws)
    known = set(texts)
    return [copy for copy in copies if copy not in known]


def mine_pairs(
    pairs: Sequence[tuple[str, str]],
    loose_texts: Sequence[str],
    embed: Embed,
    count: int,
    exclude: Collection[tuple[str, str]],
    seed: int,
) -> list[tuple[str, str]]:
    """Up to `count` hard pairs: real ones with a side replaced by a similar text, and texts with their neighbours."""
    generator = np.random.default_rng(seed)
    loose = [loose_texts[place] for place in generator.permutation(len(loose_texts))[: MOST_TEXTS // 2]]
    seeds = [pairs[place] for place in generator.permutation(len(pairs))[: (MOST_TEXTS - len(loose)) // 2]]
    texts = list(dict.fromkeys([*(text for pair in seeds for text in pair), *loose]))
    if len(texts) < 2 or not count:
        return []
    places = {text: place for place, text in enumerate(texts)}
    neighbours = nearest(embed(texts), NEIGHBOURS)

    def similar(to: np.ndarray) -> np.ndarray:
        return neighbours[to, (neighbours.shape[1] * generator.random(len(to)) ** 2).astype(int)]

    # Teachers encode each distinct text once, so a few variants of each text serve many pairs cheaply.
    versions = 1 + min(8, max(1, count // (6 * len(texts))))
    originals = np.tile(np.arange(len(texts)), versions - 1)
    donors = np.where(generator.random(len(originals)) < 0.7, similar(originals), generator.permutation(originals))
    variants = texts + [
        perturb(texts[own], texts[donor], generator) for own, donor in zip(originals, donors, strict=True)
    ]

    def varied(text: np.ndarray) -> np.ndarray:
        return text + len(texts) * generator.integers(1, versions, len(text)) * (generator.random(len(text)) < 0.4)

    draws = 2 * count
    a, b = np.array([[places[text] for text in pair] for pair in seeds])[generator.integers(len(seeds), size=draws)].T
    anchors, kind = generator.integers(len(texts), size=draws), generator.random(draws)
    own_neighbour, stranger = kind < (0.4 if loose else 0.12), kind > 0.95
    a = np.where(own_neighbour, anchors, np.where(generator.random(draws) < 0.55, similar(a), a))
    b = np.where(stranger, anchors, np.where(generator.random(draws) < 0.55, similar(b), b))
    b = np.where(own_neighbour, similar(anchors), b)
    mined = dict.fromkeys(
        (variants[first], variants[second]) for first, second in zip(varied(a), varied(b), strict=True)
    )
    return [pair for pair in mined if pair not in exclude][:count]
