"""One query against 30 texts, and one FAQ question, beside the peers. One thread, tokenising included."""

import os

os.environ["TOKENIZERS_PARALLELISM"] = "false"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import json
from pathlib import Path

import numpy as np
from peers import EMBEDDER, MINILM, TINYBERT, Peer, race, read

from hf_dakd import FAQ, Matcher
from hf_dakd.data.entries import Entry

QUERIES = 300


def pairs(model, data, name):
    rows, generator = read(data, name, "test"), np.random.default_rng(0)
    texts = list(dict.fromkeys(row["text_b"] for row in rows))
    queries = list(dict.fromkeys(row["text_a"] for row in rows))[:QUERIES]
    draws = [generator.choice(len(texts), 30, replace=False) for _ in queries]
    jobs = [(query, [texts[place] for place in places], places) for query, places in zip(queries, draws, strict=True)]
    raw, indexed, cold = (Matcher.from_pretrained(model) for _ in range(3))
    corpus = indexed.index(texts)

    def forgetful(query, texts, _):
        cold.runtime.tokenizer.pieces.clear()
        cold.rank(query, texts)

    runners = {name: lambda query, texts, _, peer=Peer(name): peer.rank(query, texts) for name in (MINILM, TINYBERT)}  # noqa: B008
    runners["raw texts"] = lambda query, texts, _: raw.rank(query, texts)
    runners["raw texts, no word seen before"] = forgetful
    runners["indexed texts"] = lambda query, _, places: indexed.rank(query, corpus, candidates=places)
    return race(runners, jobs), [MINILM, TINYBERT]


def faq(model, data, name):
    ours, peer = FAQ.from_pretrained(model), Peer(EMBEDDER)
    keys = np.array([np.mean([peer.embed(question) for question in entry.questions], 0) for entry in ours.entries])
    large, generator = FAQ.from_pretrained(model), np.random.default_rng(0)
    wordings = [question for entry in ours.entries for question in entry.questions]
    made_up = [f"{wordings[a]} {wordings[b]}" for a, b in generator.integers(len(wordings), size=(100_000, 2))]
    large.replace_entries([Entry(str(number), (question,), "answer") for number, question in enumerate(made_up)])
    runners = {
        EMBEDDER: lambda query: (keys @ peer.embed(query)).argmax(),
        "FAQ.ask": ours.ask,
        "FAQ.ask, 100,000 entries": large.ask,
    }
    return race(runners, [(row["query"],) for row in read(data, name, "test")[::3][:1000]]), [EMBEDDER]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark sets")
    parser.add_argument("name", help="the set, such as cikm_en or banking77")
    parser.add_argument("model")
    args = parser.parse_args()
    times, peers = (faq if (args.data / args.name / "faq.jsonl.gz").exists() else pairs)(
        args.model, args.data, args.name
    )
    for runner, milliseconds in times.items():
        ratios = {peer: round(times[peer] / milliseconds, 1) for peer in peers if runner not in peers}
        print(json.dumps({"runner": runner, "ms": round(milliseconds, 3), "times faster than": ratios}))
