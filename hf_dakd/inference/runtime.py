"""Run a student's two ONNX graphs in batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ..data.entries import unit
from ..data.labels import LabelSpace
from ..errors import DAKDError, explained
from .folder import ENCODER, SCORER, read_config
from .tokenising import TextTokenizer, pack

# Batches of this size stay in the core's cache.
BATCH = 64
DISTINCT_WITHIN = 4096


@dataclass(slots=True)
class Corpus:
    """Encoded texts. `states` has each branch's token states, and `texts` the arrays with one row for each text."""

    states: list[np.ndarray]
    texts: dict[str, np.ndarray]
    weights: str

    def __len__(self) -> int:
        return len(self.texts["lengths"])

    def __getitem__(self, rows: Any) -> "Corpus":
        return Corpus(self.states, {name: values[rows] for name, values in self.texts.items()}, self.weights)


def _session(file: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # It would keep a plan for every shape of input that it ever saw.
    options.enable_mem_pattern = False
    with explained(f"cannot load {file}; `dakd export` writes it again"):
        return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


class Runtime:
    def __init__(self, folder: Path, graphs: Path, manifest: dict[str, Any], threads: int) -> None:
        if threads < 1:
            raise DAKDError("threads must be at least 1")
        self.folder, self.config, self.weights = folder, read_config(folder), manifest["weights"]
        self.labels = LabelSpace(tuple(self.config["class_names"]))
        with explained(f"cannot load {folder / 'tokenizer.json'}"):
            self.tokenizer = TextTokenizer(folder / "tokenizer.json", self.config["text_length"])
        self._encoder, self._scorer = _session(graphs / ENCODER, threads), _session(graphs / SCORER, threads)
        # Rounding to int8 would blow up the tiny differences that padding causes, so only equal lengths share a batch.
        self._may_pad = not manifest["int8_layers"]
        self._outputs = [output.name for output in self._encoder.get_outputs()]
        self._reads_lengths = len(self._encoder.get_inputs()) == 2  # DAM encodes each token alone.
        self._embeds = "embeddings" in self._outputs
        self._branches = len(self._outputs) - self._embeds
        inputs = [(item.name, *item.name.split("_", 1)) for item in self._scorer.get_inputs()]
        self._state_inputs = [(name, side == "b", int(part[7:])) for name, side, part in inputs if "states" in part]
        self._text_inputs = [(name, side == "b", part) for name, side, part in inputs if "states" not in part]

    def _encode_batch(self, framed: Sequence[bytes]) -> list[np.ndarray]:
        packed = pack(framed)
        lengths = packed["lengths"] if self._reads_lengths else packed.pop("lengths")
        return [*self._encoder.run(self._outputs, packed), lengths]

    def encode(self, texts: Sequence[str]) -> Corpus:
        framed, order = self.tokenizer.framed(texts), None
        if len(framed) <= (BATCH if self._may_pad else 1):
            *outputs, lengths = self._encode_batch(framed)
        else:
            order = np.argsort(list(map(len, framed)), kind="stable")
            framed = [framed[place] for place in order.tolist()]
            runs = [framed] if self._may_pad else [list(run) for _, run in groupby(framed, len)]
            parts = [self._encode_batch(run[at : at + BATCH]) for run in runs for at in range(0, len(run), BATCH)]
            *outputs, lengths = map(np.concatenate, zip(*parts, strict=True))
        rows = {"lengths": lengths, "starts": lengths.cumsum() - lengths}
        if self._embeds:
            rows["embeddings"] = outputs[-1]
        corpus = Corpus(outputs[: self._branches], rows, self.weights)
        return corpus if order is None else corpus[order.argsort()]

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A unit vector for each text. A model that has none of its own gives the mean of its token states."""
        if self._embeds and len(texts) == 1:
            return self._encode_batch(self.tokenizer.framed(texts))[-2]
        if len(texts) > DISTINCT_WITHIN:
            return np.concatenate(
                [self.embed(texts[at : at + DISTINCT_WITHIN]) for at in range(0, len(texts), DISTINCT_WITHIN)]
            )
        corpus = self.encode(texts)
        if self._embeds:
            return corpus.texts["embeddings"]
        starts = corpus.texts["starts"]
        sums = np.add.reduceat(np.concatenate(corpus.states, 1), np.sort(starts))[starts.argsort().argsort()]
        return unit(sums)

    def score(self, *sides: Corpus) -> np.ndarray:
        """Logits for the sides, row by row. A first side with one text stands for every row."""
        count = len(sides[-1])
        if count <= BATCH:
            feed = {name: sides[second].states[branch] for name, second, branch in self._state_inputs}
            for name, second, part in self._text_inputs:
                feed[name] = sides[second].texts[part]
            return self._scorer.run(["logits"], feed)[0]
        # Rows of like lengths on both sides pad least.
        order = np.lexsort((sides[-1].texts["lengths"], np.resize(sides[0].texts["lengths"] // 4, count)))
        logits = np.empty((count, self.labels.logit_count), np.float32)
        for at in range(0, count, BATCH):
            rows = order[at : at + BATCH]
            logits[rows] = self.score(*(side if len(side) == 1 else side[rows] for side in sides))
        return logits

    def against(self, query: str, texts: Sequence[str]) -> np.ndarray:
        """Logits of one query, encoded once, with each raw text."""
        parts = []
        for at in range(0, len(texts), DISTINCT_WITHIN):
            encoded = self.encode([query, *texts[at : at + DISTINCT_WITHIN]])
            parts.append(self.score(encoded[:1], encoded[1:]))
        return np.concatenate(parts)

    def logits(self, texts: Sequence[Sequence[str]]) -> np.ndarray:
        """Score raw texts, given as one list for each side. A text that recurs nearby is encoded once."""
        parts = [np.empty((0, self.labels.logit_count), np.float32)]
        for at in range(0, len(texts[0]), DISTINCT_WITHIN // 2):
            places: dict[str, int] = {}
            block = [side[at : at + DISTINCT_WITHIN // 2] for side in texts]
            rows = [np.array([places.setdefault(text, len(places)) for text in side]) for side in block]
            corpus = self.encode(list(places))
            parts.append(self.score(*(corpus[side] for side in rows)))
        return np.concatenate(parts)
