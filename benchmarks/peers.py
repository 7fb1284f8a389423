"""Peers at their fastest: fused int8 ONNX graphs on one thread, with pairs sorted by length and scored in tens."""

import gzip
import json
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

MINILM = "cross-encoder/ms-marco-MiniLM-L6-v2"
TINYBERT = "cross-encoder/ms-marco-TinyBERT-L2-v2"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


def read(data, name, split):
    with gzip.open(Path(data, name, f"{split}.jsonl.gz"), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def race(runners, jobs, rounds=10):
    """Each runner's median milliseconds. They take turns, so that drift hits all alike, and see each job once."""
    times = {name: [] for name in runners}
    for part in np.array_split(np.arange(len(jobs)), rounds):
        for name, run in runners.items():
            for job in part:
                start = time.perf_counter()
                run(*jobs[job])
                times[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def export_peer(name, folder):
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer

    embeds = "Classification" not in AutoConfig.from_pretrained(name).architectures[0]
    kind = AutoModel if embeds else AutoModelForSequenceClassification
    model, tokenizer = (
        kind.from_pretrained(name, attn_implementation="eager").eval(),
        AutoTokenizer.from_pretrained(name),
    )

    class Plain(torch.nn.Module):
        """BERT's forward pass in the form that ONNX Runtime's attention fusion recognises."""

        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, ids, mask, types):
            bert = model.base_model
            padding = (1.0 - mask[:, None, None, :].float()) * -10000.0
            states = bert.embeddings(input_ids=ids, token_type_ids=types)
            for layer in bert.encoder.layer:
                states = layer.feed_forward_chunk(
                    layer.attention.output(attend(layer.attention.self, states, padding), states)
                )
            return states if embeds else model.classifier(bert.pooler(states))

    def attend(layer, states, padding):
        shape = (*states.shape[:2], layer.num_attention_heads, layer.attention_head_size)
        query, key, value = (
            part(states).view(shape).permute(0, 2, 1, 3) for part in (layer.query, layer.key, layer.value)
        )
        scores = query @ key.transpose(-1, -2) / layer.attention_head_size**0.5 + padding
        return (scores.softmax(-1) @ value).permute(0, 2, 1, 3).contiguous().view(*shape[:2], layer.all_head_size)

    folder.mkdir(parents=True, exist_ok=True)
    example = tokenizer(
        ["how do I pay", "hello"], ["a question", "b"], padding=True, return_tensors="pt", return_token_type_ids=True
    )
    axes = {key: {0: "batch", 1: "tokens"} for key in INPUTS}
    with warnings.catch_warnings(action="ignore"):
        inputs = tuple(example[key] for key in INPUTS)
        torch.onnx.export(
            Plain().eval(),
            inputs,
            folder / "plain.onnx",
            input_names=INPUTS,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    fused = optimize_model(
        str(folder / "plain.onnx"), "bert", model.config.num_attention_heads, model.config.hidden_size
    )
    assert fused.get_fused_operator_statistics()["Attention"] == model.config.num_hidden_layers, (
        "attention was not fused"
    )
    fused.save_model_to_file(str(folder / "fused.onnx"))
    session = onnxruntime.InferenceSession(folder / "fused.onnx")
    output = session.run(
        None, {item.name: example[item.name].numpy().astype(_kind(item)) for item in session.get_inputs()}
    )[0]
    np.testing.assert_allclose(output[0], model(**example)[0][0].detach(), atol=1e-3)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    quantize_dynamic(folder / "fused.onnx", folder / "int8.onnx", extra_options={"DefaultTensorType": 1})


def _kind(item):
    return np.int32 if "int32" in item.type else np.int64


def _arrays(encodings):
    arrays = np.zeros((3, len(encodings), max(map(len, encodings))), np.int64)
    for row, encoding in enumerate(encodings):
        arrays[:, row, : len(encoding)] = encoding.ids, encoding.attention_mask, encoding.type_ids
    return dict(zip(INPUTS, arrays, strict=True))


class Peer:
    """It has as much of `Matcher`'s interface as the server's `/rerank` uses."""

    def __init__(self, name, cache="runs/peers"):
        self.folder = Path(cache, "--".join(Path(name).parts[-2:]))
        if not (self.folder / "int8.onnx").exists():
            export_peer(name, self.folder)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.folder / "int8.onnx", options)
        self.kinds = {item.name: _kind(item) for item in self.session.get_inputs()}
        self.tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(256)

    def run(self, encodings):
        arrays = _arrays(encodings)
        return self.session.run(
            None, {name: arrays[name].astype(kind, copy=False) for name, kind in self.kinds.items()}
        )[0]

    def predict(self, pairs):
        encodings = self.tokenizer.encode_batch_fast(pairs)
        order, logits = np.argsort(list(map(len, encodings))), np.empty(len(pairs))
        for at in range(0, len(pairs), 10):
            logits[order[at : at + 10]] = self.run([encodings[row] for row in order[at : at + 10]])[:, 0]
        return logits

    def rank(self, query, texts, **_):
        logits = self.predict([(query, text) for text in texts])
        return [{"corpus_id": int(row), "score": float(logits[row])} for row in np.argsort(-logits)]

    def embed(self, text):
        vector = self.run([self.tokenizer.encode(text)])[0].mean(0)
        return vector / np.linalg.norm(vector)

    def count_cut(self, texts):
        return 0


class OpenVINOPeer(Peer):
    """The same model in OpenVINO: static int8 set from `pairs`, or else the CPU's own precision."""

    def __init__(self, name, pairs=None):
        import nncf
        import openvino

        super().__init__(name)
        model = openvino.Core().read_model(self.folder / "plain.onnx")
        if pairs:
            batches = [_arrays(self.tokenizer.encode_batch(pairs[at : at + 5])) for at in range(0, len(pairs), 5)]
            settings = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": len(batches)}
            model = nncf.quantize(model, nncf.Dataset(batches), **settings)
        self.compiled = openvino.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1})

    def run(self, encodings):
        return self.compiled(_arrays(encodings))[0]
