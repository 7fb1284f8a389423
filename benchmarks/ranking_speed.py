"""One query against 30 texts: the student beside each peer, in whichever runtime is fastest for that peer."""

from functools import partial

import numpy as np
from peers import OpenVINOPeer, Peer, race

from hf_dakd import Matcher

QUERIES = 200
CANDIDATES = 30


def _rerank(peer, query, texts, _):
    peer.rank(query, texts)


def _by_cosine(peer, vectors, query, _, places):
    (vectors[places] @ peer.embed(query)).argsort()


def fastest_runner(title, folder, jobs, stored):
    """The bi-encoder gets its texts encoded ahead, like the indexed student."""
    pairs = [(query, text) for query, texts, _ in jobs[:5] for text in texts[:10]]
    runtimes = {
        "ONNX Runtime, int8": Peer(folder),
        "OpenVINO": OpenVINOPeer(folder),
        "OpenVINO, int8": OpenVINOPeer(folder, pairs),
    }
    runners = {name: partial(_rerank, peer) for name, peer in runtimes.items()}
    if title == "bi-encoder":
        vectors = np.array([runtimes["ONNX Runtime, int8"].embed(text) for text in stored])
        runners = {name: partial(_by_cosine, peer, vectors) for name, peer in runtimes.items()}
    times = race(runners, jobs[:24], rounds=3)
    best = min(times, key=times.get)
    return best, runners[best]


def time_ranking(student, peers, rows):
    """Each runner's median milliseconds, and each peer's runtime. `peers` maps titles to folders."""
    generator = np.random.default_rng(0)
    stored = list(dict.fromkeys(row["text_b"] for row in rows))[:1000]
    queries = list(dict.fromkeys(row["text_a"] for row in rows))[:QUERIES]
    draws = [generator.choice(len(stored), CANDIDATES, replace=False) for _ in queries]
    jobs = [(query, [stored[place] for place in places], places) for query, places in zip(queries, draws, strict=True)]
    raw, indexed, cold = (Matcher.from_pretrained(student) for _ in range(3))
    corpus = indexed.index(stored)

    def forgetful(query, texts, _):
        cold.runtime.tokenizer.pieces.clear()
        cold.rank(query, texts)

    chosen = {title: fastest_runner(title, folder, jobs, stored) for title, folder in peers.items()}
    runners = {title: runner for title, (_, runner) in chosen.items()} | {
        "indexed": lambda query, _, places: indexed.rank(query, corpus, candidates=places),
        "raw": partial(_rerank, raw),
        "raw, no word seen before": forgetful,
    }
    return race(runners, jobs), {title: runtime for title, (runtime, _) in chosen.items()}
