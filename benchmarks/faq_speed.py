"""One FAQ question, beside an embedder. One thread, tokenising included."""

import os

os.environ["TOKENIZERS_PARALLELISM"] = "false"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
from pathlib import Path

import numpy as np
from peers import EMBEDDER, Peer, race, read

from hf_dakd import FAQ
from hf_dakd.data.entries import Entry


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
    return race(runners, [(row["query"],) for row in read(data, name, "test")[::3][:1000]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark sets")
    parser.add_argument("name", help="the set, such as banking77")
    parser.add_argument("model")
    args = parser.parse_args()
    times = faq(args.model, args.data, args.name)
    for runner, milliseconds in times.items():
        print(f"{runner}: {milliseconds:.2f} ms, {times[EMBEDDER] / milliseconds:.1f} times as fast as the peer")
