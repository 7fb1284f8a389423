"""SetFit on an FAQ set, as a peer: its top-1 accuracy on the queries that have an entry."""

import argparse
import tempfile

import numpy as np
import torch
from datasets import Dataset
from peers import EMBEDDER, read
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.linear_model import LogisticRegression

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="the folder of benchmark sets")
parser.add_argument("name", help="banking77 or clinc150")
parser.add_argument("--iterations", type=int, default=5, help="pairs of each kind for each wording")
args = parser.parse_args()

faq = read(args.data, args.name, "faq")
ids = sorted({row["id"] for row in faq})
texts, labels = [row["question"] for row in faq], [ids.index(row["id"]) for row in faq]
model = SetFitModel.from_pretrained(EMBEDDER)
with tempfile.TemporaryDirectory() as folder:
    settings = TrainingArguments(
        folder,
        batch_size=32,
        num_iterations=args.iterations,
        body_learning_rate=5e-5,
        save_strategy="no",
        report_to="none",
    )
    trainer = Trainer(model, settings, train_dataset=Dataset.from_dict({"text": texts, "label": labels}))
    with torch.autocast("cpu", cache_enabled=False):
        trainer.train()


def encoded(split):
    rows = [row for row in read(args.data, args.name, split) if row["id"]]
    return model.encode([row["query"] for row in rows]), np.array([ids.index(row["id"]) for row in rows])


wordings, validation = model.encode(texts), encoded("validation")
heads = [LogisticRegression(C=strength, max_iter=1000).fit(wordings, labels) for strength in (1, 10, 100)]
head = max(heads, key=lambda head: head.score(*validation))
print(f"{args.name}: validation {head.score(*validation):.3f}, test {head.score(*encoded('test')):.3f}")
