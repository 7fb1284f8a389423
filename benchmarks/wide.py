"""Time each command and call for each backbone, on 1, 30 and 100,000 items of short and long texts, on one core.

Weights do not change the time, so the students are untrained. A 100,000 marked ~ is a straight line through the time
of 30 items and that of a sample which took at least a second longer.
"""

import os

os.environ |= {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import argparse
import http.client
import json
import logging
import socket
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import uvicorn
from peers import EMBEDDER, read
from throughput import time_command, write_csv
from transformers import pipeline

import hf_dakd
from hf_dakd import Matcher, limits
from hf_dakd.data.labels import LabelSpace
from hf_dakd.data.rows import unlabelled_rows
from hf_dakd.recipes.flags import quieten_libraries
from hf_dakd.serving.app import create_app

BACKBONES = ("conv", "transformer-2", "transformer", "dam", "bimpm", "textcnn")
MANY = 100_000
# Long texts are this many questions joined.
JOINED = {"short": 1, "long": 8}


def seconds_of(call, repeat=True):
    times = []
    while not times or (repeat and sum(times) < 0.1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def shown(seconds):
    value, unit = (1000 * seconds, "ms") if seconds < 1 else (seconds, "s") if seconds < 120 else (seconds / 60, "min")
    return f"{float(f'{value:.2g}'):g} {unit}"


def scaling(bench, call):
    seconds_for = getattr(bench, call)
    one, thirty = "-" if call in TRAINING else shown(seconds_for(1)), seconds_for(30)
    if call == "ask":
        # Setting the threshold has a fixed cost past a few hundred entries, so no straight line fits.
        return f"{one}, {shown(thirty)}, {shown(seconds_for(MANY)) if bench.backbone == 'conv' else '-'}"
    count, extra = 30, 0
    while count < MANY and extra < 1:
        count = min(MANY, count * int(np.clip(1.5 / max(extra, 0.1), 2, 12)))
        extra = seconds_for(count) - thirty
    return f"{one}, {shown(thirty)}, {'~' * (count < MANY)}{shown(thirty + extra * (MANY - 30) / (count - 30))}"


@contextmanager
def serving(matcher):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(matcher), log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield http.client.HTTPConnection(*listener.getsockname())
        finally:
            server.should_exit = True
            thread.join()


class Bench:
    """Each method gives the seconds that one interface takes for `count` items."""

    def __init__(self, backbone, pairs, folder):
        self.backbone, self.pairs, self.folder, self.model = backbone, pairs, folder, folder / backbone
        self.query, self.texts = pairs[0][0], [b for _, b in pairs]
        if not self.model.exists():
            student = hf_dakd.new_student(backbone, unlabelled_rows([""], [""]), LabelSpace(("0", "1")))
            hf_dakd.save_student(*student, self.model)
        self.matcher, self.pipe = Matcher.from_pretrained(self.model), pipeline("text-classification", str(self.model))

    def labelled(self, count):
        rows = [(*pair, row % 2) for row, pair in enumerate(self.pairs[:count])]
        return write_csv(self.folder / "pairs.csv", ["text_a", "text_b", "label"], rows)

    def matcher_predict(self, count):
        return seconds_of(partial(self.matcher.predict, self.pairs[:count]))

    def matcher_rank(self, count):
        corpus = self.matcher.index(self.texts[: min(count, 1000)])
        return seconds_of(partial(self.matcher.rank, self.query, corpus, candidates=np.arange(count) % len(corpus)))

    def pipeline(self, count):
        return seconds_of(
            partial(self.pipe, [{"text": a, "text_pair": b} for a, b in self.pairs[:count]], batch_size=32)
        )

    def serve(self, count):
        def post(connection):
            for at in range(0, count, limits.REQUEST_TEXTS):
                body = {"query": self.query, "texts": self.texts[at : min(count, at + limits.REQUEST_TEXTS)]}
                connection.request("POST", "/rerank", json.dumps(body).encode(), {"Content-Type": "application/json"})
                reply = connection.getresponse()
                assert reply.read() and reply.status == 200

        with serving(self.matcher) as connection:
            post(connection) if count <= 30 else connection.connect()
            return seconds_of(partial(post, connection))

    def predict(self, count):
        return time_command("predict", self.model, "--input_file", self.labelled(count), "--threads", 1)[0]

    def evaluate(self, count):
        return time_command("evaluate", self.model, "--test_file", self.labelled(count))[0]

    def ask(self, count):
        faq = write_csv(self.folder / "faq.csv", ["answer", "question"], enumerate(self.texts[:count]))
        return time_command("ask", self.model, self.query, "--faq_file", faq)[0]

    def _training(self, job, count, **flags):
        with tempfile.TemporaryDirectory() as output:
            given = {"train_file": self.labelled(count), "output_dir": output, "base_model": EMBEDDER}
            return seconds_of(partial(job, **given, num_train_epochs=1, **flags), repeat=False)

    def train(self, count):
        return self._training(hf_dakd.train, count, model=self.backbone)

    def distill(self, count):
        return self._training(hf_dakd.distill, count, student=self.backbone, target_teacher="none", mined_rows=0)

    def compare(self, count):
        test = write_csv(self.folder / "test.csv", ["text_a", "text_b", "label"], [(*self.pairs[-1], 1)])
        flags = {"student": self.backbone, "test_file": str(test), "methods": ["base"], "seeds": [1]}
        return self._training(hf_dakd.compare, count, **flags)


CALLS = ("matcher_predict", "matcher_rank", "pipeline", "serve", "predict", "evaluate", "ask")
TRAINING = ("train", "distill", "compare")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark sets")
    parser.add_argument("--backbones", nargs="+", default=BACKBONES)
    parser.add_argument("--calls", nargs="+", default=CALLS + TRAINING)
    args = parser.parse_args()
    quieten_libraries()
    logging.disable(logging.WARNING)
    questions = list(
        dict.fromkeys(row[side] for row in read(args.data, "qqp", "train") for side in ("text_a", "text_b"))
    )
    print("| " + " | ".join(["backbone", "texts", *args.calls]) + " |")
    with tempfile.TemporaryDirectory() as scratch:
        for length, joined in JOINED.items():
            draws = np.random.default_rng(0).integers(len(questions), size=(MANY, 2, joined)).tolist()
            pairs = [tuple(" ".join(questions[place] for place in text) for text in pair) for pair in draws]
            for backbone in args.backbones:
                bench = Bench(backbone, pairs, Path(scratch))
                cells = [scaling(bench, call) for call in args.calls]
                print("| " + " | ".join([f"`{backbone}`", length, *cells]) + " |", flush=True)
