"""Score a pair with a binary student's ONNX files alone: `python onnx_only.py FOLDER "text a" "text b"`."""

import json
import sys
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

folder, texts = Path(sys.argv[1]), sys.argv[2:]
config = json.loads((folder / "config.json").read_text())
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
tokenizer.no_padding()
tokenizer.encode_special_tokens = True
tokenizer.enable_truncation(config["text_length"] + tokenizer.num_special_tokens_to_add(False))
encoder, scorer = (InferenceSession(folder / "onnx" / name) for name in ("encoder.onnx", "scorer.onnx"))


def run(session, values):
    outputs = session.run(None, {item.name: values[item.name] for item in session.get_inputs()})
    return {item.name: output for item, output in zip(session.get_outputs(), outputs, strict=True)}


sides = {}
for side, text in zip("ab", texts, strict=True):
    ids = tokenizer.encode(text).ids
    values = {"ids": np.array(ids), "lengths": np.array([len(ids)]), "starts": np.array([0])}
    sides |= {f"{side}_{name}": value for name, value in (values | run(encoder, values)).items()}
print(1 / (1 + np.exp(-run(scorer, sides)["logits"][0, 0])))
