"""Texts to packed token ids, as the student's own tokenizer gives them but several times faster."""

from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from .. import limits
from ..errors import DAKDError

ID_BYTES = 8
MOST_WORDS = 50_000
LONGEST_REMEMBERED = 32


class _Pieces(dict[str, bytes]):
    """The token ids of recent words. Bytes join faster than lists."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.tokenizer = tokenizer

    def __missing__(self, word: str) -> bytes:
        try:
            word.encode()
        except UnicodeError as error:
            raise DAKDError("a text holds half of a character (a lone surrogate)") from error
        ids = array("q", self.tokenizer.encode(word, add_special_tokens=False).ids).tobytes()
        if len(word) <= LONGEST_REMEMBERED:
            if len(self) >= MOST_WORDS:
                self.clear()
            self[word] = ids
        return ids


class TextTokenizer:
    def __init__(self, file: Path, text_length: int) -> None:
        tokenizer = Tokenizer.from_file(str(file))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "[SEP]" in a question is text.
        frame = array("q", tokenizer.encode("").ids).tobytes()
        self.opening, self.closing = frame[:-ID_BYTES], frame[-ID_BYTES:]
        self.most_bytes = text_length * ID_BYTES
        # Only these cut at every space first, so that a word's tokens do not depend on its neighbours.
        self.by_word = any(kind in str(tokenizer.pre_tokenizer) for kind in ("BertPreTokenizer", "WhitespaceSplit"))
        self.pieces = _Pieces(tokenizer)
        self.has_cut = False

    def _contents(self, texts: Sequence[str]) -> list[bytes]:
        lookup, join = self.pieces.__getitem__, b"".join
        try:
            limits.check(max(map(str.__len__, texts), default=0), limits.TEXT_CHARACTERS, "characters in one text")
        except TypeError as error:
            raise DAKDError("every text must be a string") from error
        return [join(map(lookup, text.split(" "))) for text in texts] if self.by_word else list(map(lookup, texts))

    def framed(self, texts: Sequence[str]) -> list[bytes]:
        opening, closing, most = self.opening, self.closing, self.most_bytes
        contents = self._contents(texts)
        if contents and max(map(len, contents)) > most:
            self.has_cut = True
        return [opening + content[:most] + closing for content in contents]

    def count_cut(self, texts: Sequence[str]) -> int:
        """How many of the texts have more tokens than the model reads."""
        # A text with fewer bytes than that has fewer tokens too.
        long = [text for text in texts if len(text) * ID_BYTES * (1 if text.isascii() else 4) >= self.most_bytes]
        return sum(len(content) > self.most_bytes for content in self._contents(long))


def pack(framed: Sequence[bytes]) -> dict[str, np.ndarray]:
    lengths = np.array([len(text) // ID_BYTES for text in framed], np.int64)
    return {"ids": np.frombuffer(b"".join(framed), np.int64), "lengths": lengths}
