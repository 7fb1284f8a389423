"""Train the default student and each peer on a set of pairs. Each result is saved, so an interrupted run continues."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import peer_training
from peers import EMBEDDER, MULTILINGUAL, TINYBERT, read

import hf_dakd
from hf_dakd.data.columns import FileOptions
from hf_dakd.data.rows import labels_of
from hf_dakd.evaluation.calibration import best_threshold, calibrate
from hf_dakd.evaluation.measures import measure
from hf_dakd.evaluation.metrics import quick_metrics
from hf_dakd.evaluation.scores import to_scores
from hf_dakd.recipes.evaluate import evaluate

# Each peer's training, its model, and the learning rates that validation chooses from.
PEERS = {
    "MiniLM": (peer_training.cross_encoder, EMBEDDER, (5e-5, 1.5e-4)),
    "TinyBERT": (peer_training.cross_encoder, TINYBERT, (1e-4, 4e-4)),
    "bi-encoder": (peer_training.bi_encoder, EMBEDDER, (5e-5,)),
    "distilled TinyBERT": (peer_training.distilled_cross_encoder, TINYBERT, (4e-4,)),
}


@dataclass
class Contest:
    """`name` is a set, or `set:rows` for a sample of its training rows and no validation file."""

    data: Path
    name: str
    output: Path

    def __post_init__(self):
        self.set, _, sampled = self.name.partition(":")
        self.folder, source = self.output / self.name.replace(":", "-"), self.data / self.set
        self.folder.mkdir(parents=True, exist_ok=True)
        self.tests = {file.name.partition(".")[0]: str(file) for file in sorted(source.glob("test*.jsonl.gz"))}
        self.files = {f"{split}_file": str(source / f"{split}.jsonl.gz") for split in ("train", "validation")}
        if sampled:
            rows, sample = read(self.data, self.set, "train"), self.folder / "train.jsonl"
            places = np.random.default_rng(0).permutation(len(rows))[: int(sampled)]
            sample.write_text("".join(json.dumps(rows[place]) + "\n" for place in places), encoding="utf-8")
            self.files = {"train_file": str(sample)}

    def _kept(self, title, train, measure_model):
        folder = self.folder / title.replace(" ", "-")
        file = folder.with_name(f"{folder.name}.json")
        if not file.exists():
            start = time.process_time()
            train(folder)
            result = {"folder": str(folder), "core_seconds": time.process_time() - start} | measure_model(folder)
            file.write_text(json.dumps(result), encoding="utf-8")
        return json.loads(file.read_bytes())

    def student(self, seed):
        def train(folder):
            hf_dakd.distill(**self.files, output_dir=folder, work_dir=self.folder / "work", seed=seed, overwrite=True)

        def measure_model(folder):
            chosen = json.loads((folder / "report.json").read_bytes())["student"]["name"]
            return {"chosen": chosen} | {
                split: evaluate(str(folder), file, FileOptions()) for split, file in self.tests.items()
            }

        return self._kept(f"student {seed}", train, measure_model)

    def peer(self, title, rates=None):
        train, model, usual_rates = PEERS[title]
        model = MULTILINGUAL if model == EMBEDDER and self.set.endswith("_es") else model
        results = [
            self._kept(
                f"{title} {rate:g}", lambda to, rate=rate: train(model, rate, self.files, to), self._measure_peer
            )
            | {"chosen": f"learning rate {rate:g}"}
            for rate in rates or usual_rates
        ]
        return max(results, key=lambda result: result["validation"]["quality"])

    def _measure_peer(self, folder):
        task = peer_training.task_of(self.files, folder)
        held_out, truth = peer_training.logits_of(folder, task.validation), labels_of(task.validation)
        calibration = calibrate(held_out[:, None], truth, task.labels)

        def scores(logits):
            return to_scores(calibration(logits[:, None]), task.labels)

        threshold = best_threshold(scores(held_out), truth) if task.labels.binary else 0.5
        result = {"validation": quick_metrics(held_out, truth, task.labels)}
        for split, file in self.tests.items():
            rows, _ = hf_dakd.load_labelled(file, task.labels)
            logits = peer_training.logits_of(folder, rows)
            result[split] = measure(scores(logits), labels_of(rows), task.labels, threshold)
        return result
