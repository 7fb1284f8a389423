"""The fast path against the torch model and the stock loaders."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from conftest import FILLERS, TOPICS, make_pairs
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from sentence_transformers import CrossEncoder
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    pipeline,
)

from hf_dakd import DAKDError, Matcher, new_student, save_student
from hf_dakd.cli import main
from hf_dakd.data.labels import LabelSpace
from hf_dakd.inference import folder as saved_folder
from hf_dakd.models import DAMForSequenceClassification, configuration_dakd
from hf_dakd.models.backbone import Side
from hf_dakd.models.packing import Packing
from hf_dakd.saving.int8_grid import round_to_grids
from hf_dakd.training.students import SHAPES

PAIRS = [(a, b) for a, b, _ in make_pairs(8, seed=4)]
PAIRS += [("", "card"), ("a [SEP] b [PAD]", "[CLS]"), ("card " * 90, "my card"), ("price " * 40, "the parcel " * 40)]
texts = st.lists(st.sampled_from([*TOPICS, *FILLERS, "", "é", "😀", "[SEP]"]), max_size=24).map(" ".join)


def torch_logits(folder, *sides):
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        return model(**tokenizer(*map(list, sides), padding=True, truncation=True, return_tensors="pt")).logits


@pytest.fixture(scope="module", params=[*SHAPES, "slim-2"])
def untrained(request, base_model, task, tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp(request.param)
    save_student(*new_student(request.param, task[0], task[2], "dakd", base_model, text_length=16), folder)
    return folder, Matcher.from_pretrained(folder)


def test_onnx_agrees_with_torch(untrained):
    folder, matcher = untrained
    expected = torch_logits(folder, *zip(*PAIRS, strict=True))[:, 0].sigmoid()
    tolerance = 0.02 if matcher.facts["encoder_layers"] else 1e-4
    np.testing.assert_allclose(matcher.predict(PAIRS), expected, atol=tolerance)


@given(query=texts, others=st.lists(texts, min_size=1, max_size=6))
def test_a_score_does_not_depend_on_its_batch(untrained, query, others):
    matcher = untrained[1]
    alone = [matcher.predict([(query, other)])[0] for other in others]
    np.testing.assert_allclose(
        matcher.predict([(query, other) for other in others] * 15)[: len(others)], alone, atol=1e-4
    )
    for ranked in (matcher.rank(query, others), matcher.rank(query, matcher.index(others))):
        np.testing.assert_allclose(
            [hit["score"] for hit in ranked], [alone[hit["corpus_id"]] for hit in ranked], atol=1e-4
        )
        np.testing.assert_allclose([hit["score"] for hit in ranked], sorted(alone, reverse=True), atol=1e-4)


def test_torch_scores_do_not_depend_on_padding(untrained):
    together = torch_logits(untrained[0], *zip(*PAIRS, strict=True))
    torch.testing.assert_close(
        together[:1], torch_logits(untrained[0], *zip(*PAIRS[:1], strict=True)), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("backbone", SHAPES)
@pytest.mark.parametrize("classes", [(), ("no", "yes"), ("a", "b", "c")])
def test_single_texts(base_model, tmp_path, backbone, classes):
    rows = Dataset.from_dict({"text_a": ["x"], "label": [0.0]})
    save_student(*new_student(backbone, rows, LabelSpace(classes), "base", base_model, text_length=16), tmp_path)
    singles, matcher = [a for a, _ in PAIRS], Matcher.from_pretrained(tmp_path)
    logits = torch_logits(tmp_path, singles)
    expected = {0: logits[:, 0], 2: logits[:, 0].sigmoid(), 3: logits.softmax(1)}[len(classes)]
    np.testing.assert_allclose(matcher.predict(singles), expected, atol=0.01)
    with pytest.raises(DAKDError, match="single texts"):
        matcher.predict(PAIRS)


def test_the_stem_is_the_base_models_own_layers(base_model, task):
    model, tokenizer = new_student("transformer", task[0], task[2], "base", base_model)
    ids = tokenizer([a for a, _ in PAIRS[:10]])["input_ids"]
    packed = model.eval().stem(torch.tensor(np.concatenate(ids)), Packing(torch.tensor(list(map(len, ids)))))
    bert = AutoModel.from_pretrained(base_model).eval()
    expected = torch.cat([bert(torch.tensor([text])).last_hidden_state[0] for text in ids])
    torch.testing.assert_close(packed, expected, atol=1e-4, rtol=0)


def test_bimpm_matchings_equal_the_formulas(base_model, task):
    branch = new_student("bimpm", task[0], task[2], "base", base_model, width=4, perspectives=2)[0].private[0]
    p, q = torch.randn(3, 8), torch.randn(5, 8)
    matched, _ = branch.matchings(*(Side(x[None], torch.ones(1, len(x), dtype=bool)) for x in (p, q)))
    cosine = torch.nn.CosineSimilarity(dim=-1)
    for token in range(3):
        expected = []
        for direction, weights in enumerate(branch.perspectives):
            x, ys = p[token, 4 * direction :][:4], q[:, 4 * direction :][:, :4]
            attention = cosine(x[None], ys)
            every = torch.stack([cosine(weights[1] * x, weights[1] * y) for y in ys])
            expected += [
                cosine(weights[0] * x, weights[0] * ys[0 if direction else -1]),
                every.amax(0),
                cosine(weights[2] * x, weights[2] * (attention @ ys)),
                cosine(weights[3] * x, weights[3] * ys[attention.argmax()]),
            ]
        torch.testing.assert_close(matched[0, token], torch.cat(expected), atol=1e-4, rtol=0)


def test_rounding_is_stable_and_two_bytes_are_nearly_exact(base_model, task, tmp_path, monkeypatch):
    torch.manual_seed(0)
    model, tokenizer = new_student("transformer", task[0], task[2], "base", base_model, text_length=16)
    for weight in model.stem.layers.parameters():
        weight.data *= 4
    first, second = (round_to_grids(model.eval(), tokenizer) for _ in range(2))
    assert all((first[name].codes == second[name].codes).all() for name in first)
    gaps = []
    for place, refined in enumerate([(), ("layers",)]):
        monkeypatch.setattr("hf_dakd.saving.export.REFINED_LAYERS", (refined,))
        save_student(model, tokenizer, tmp_path / str(place))
        manifest = json.loads((tmp_path / str(place) / "onnx" / "export.json").read_bytes())
        assert manifest["int8_layers"] == 8
        gaps.append(manifest["largest_gap"])
    assert gaps[1] < gaps[0] / 20


def test_dam_has_its_own_class(base_model, task, tmp_path):
    save_student(*new_student("dam", task[0], task[2], "base", base_model), tmp_path)
    assert type(AutoModelForSequenceClassification.from_pretrained(tmp_path)) is DAMForSequenceClassification


@pytest.fixture(scope="module")
def matcher(student):
    return Matcher.from_pretrained(student)


@given(st.text(max_size=40))
def test_tokenising_by_word_equals_the_tokenizer(student, matcher, text):
    expected = AutoTokenizer.from_pretrained(student)(text, truncation=True, max_length=17)["input_ids"]
    assert np.frombuffer(matcher.runtime.tokenizer.framed([text])[0], np.int64).tolist() == expected


def test_special_tokens_in_a_question_are_text(matcher):
    assert matcher.count_tokens(["[SEP]"]) == matcher.count_tokens(["[ sep ]"]) > 3


@pytest.mark.parametrize("classes", [(), ("no", "yes"), ("neutral", "entailment", "contradiction")])
def test_stock_loaders_give_matchers_scores(base_model, task, tmp_path, classes):
    save_student(*new_student("conv", task[0], LabelSpace(classes), "dakd", base_model, text_length=16), tmp_path)
    expected = Matcher.from_pretrained(tmp_path).predict(PAIRS)
    np.testing.assert_allclose(CrossEncoder(str(tmp_path)).predict(PAIRS), expected, atol=1e-4)
    results = pipeline("text-classification", str(tmp_path))(
        [{"text": a, "text_pair": b} for a, b in PAIRS], batch_size=4
    )
    np.testing.assert_allclose(
        [result["score"] for result in results], expected.reshape(len(PAIRS), -1).max(1), atol=1e-4
    )


WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules["hf_dakd"] = None
from sentence_transformers import CrossEncoder
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline
folder, query, texts = json.loads(sys.argv[1])
trust = {"trust_remote_code": True}
inputs = AutoTokenizer.from_pretrained(folder, **trust)([query] * len(texts), texts, padding=True, return_tensors="pt")
model = AutoModelForSequenceClassification.from_pretrained(folder, **trust)
ranked = sorted(CrossEncoder(folder, **trust).rank(query, texts), key=lambda hit: hit["corpus_id"])
piped = pipeline("text-classification", folder, **trust)([{"text": query, "text_pair": text} for text in texts])
model.save_pretrained(sys.argv[2])
scores = [[float(hit["score"]) for hit in hits] for hits in (ranked, piped)]
print(json.dumps([*scores, model(**inputs).logits[:, 0].sigmoid().tolist()]))
"""


def test_loads_offline_where_the_package_is_not_installed(student, matcher, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    query, others = "my parcel", ["where is the parcel", "refund please", "parcel"]
    command = [
        sys.executable,
        "-c",
        WITHOUT_THE_PACKAGE,
        json.dumps([str(student), query, others]),
        str(tmp_path / "again"),
    ]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=tmp_path).stdout
    expected = matcher.predict([(query, other) for other in others])
    np.testing.assert_allclose(json.loads(output.splitlines()[-1]), [expected] * 3, atol=1e-4)
    assert {file.name for file in (tmp_path / "again").glob("*.py")} == {file.name for file in student.glob("*.py")}


def test_further_training_is_never_served_stale(student, matcher, tmp_path):
    folder = shutil.copytree(student, tmp_path / "tuned", ignore=shutil.ignore_patterns("_work"))
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    flipped = [{**tokenizer(a, b), "labels": 1 - label} for a, b, label in make_pairs(64)]
    args = TrainingArguments(str(folder), learning_rate=1e-2, save_strategy="no", use_cpu=True, disable_tqdm=True)
    trainer = Trainer(model, args, train_dataset=flipped, processing_class=tokenizer)
    trainer.train()
    trainer.save_model()
    expected = torch_logits(folder, *zip(*PAIRS, strict=True))[:, 0].sigmoid().numpy()
    assert np.abs(expected - matcher.predict(PAIRS)).max() > 0.3
    np.testing.assert_allclose(Matcher.from_pretrained(folder).predict(PAIRS), expected, atol=0.02)
    assert main(["export", str(folder)]) == 0
    assert saved_folder.current_export(folder)[0] == folder / "onnx"


def test_an_export_that_disagrees_with_torch_is_refused(student, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("hf_dakd.saving.int8_grid.TABLE_LEVELS", 1)
    assert main(["export", str(student), "--output_dir", str(tmp_path)]) == 1
    assert "differs from the torch model" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_serving_imports_neither_torch_nor_transformers(faq_student):
    code = f"""
import sys, hf_dakd, hf_dakd.serving.server
hf_dakd.Matcher.from_pretrained({str(faq_student)!r}).rank("a", ["b"])
hf_dakd.FAQ.from_pretrained({str(faq_student)!r}).ask("a")
import hf_dakd.recipes.evaluate, hf_dakd.recipes.predict
assert not {{"torch", "transformers", "datasets", "sklearn"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_candidates_and_top_k(matcher):
    stored = [f"my {topic}" for topic in TOPICS] * 10
    corpus = matcher.index(stored)
    ranked = matcher.rank("refund refund please", corpus, candidates=[3, 110, 17])
    assert ranked[0]["corpus_id"] == 110
    assert {hit["corpus_id"] for hit in ranked} == {3, 110, 17}
    best = matcher.rank("refund refund please", stored, top_k=2)
    assert [stored[hit["corpus_id"]] for hit in best] == ["my refund"] * 2
    assert best[0]["score"] == pytest.approx(ranked[0]["score"], abs=1e-5)
    assert (
        matcher.rank("a", []) == matcher.rank("a", matcher.index([])) == matcher.rank("a", corpus, candidates=[]) == []
    )
    assert matcher.predict([]).shape == (0,)


def test_saturated_probabilities_do_not_tie_the_ranking(matcher, monkeypatch):
    monkeypatch.setattr(matcher.runtime, "against", lambda *_: np.array([[50], [70], [60]], np.float32))
    assert [hit["corpus_id"] for hit in matcher.rank("a", ["b", "c", "d"])] == [1, 2, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda matcher: matcher.predict(["ab", "cd"]), "scores pairs"),
        (lambda matcher: matcher.predict([("a", None)]), "must be a string"),
        (lambda matcher: matcher.rank("a", "text"), "not one string"),
        (lambda matcher: matcher.rank("a", ["b"], candidates=[-1]), "from 0 to 0"),
        (lambda matcher: matcher.rank("a" * 100_001, ["b"]), "limit of 100,000"),
        (lambda matcher: matcher.rank("\ud800", ["b"]), "surrogate"),
    ],
)
def test_bad_calls(matcher, call, message):
    with pytest.raises(DAKDError, match=message):
        call(matcher)


@pytest.mark.parametrize(
    "call",
    [
        lambda matcher, long: matcher.predict([(long, "a"), ("a", long)]),
        lambda matcher, long: matcher.rank(long, ["a", long]),
        lambda matcher, long: matcher.rank(long, matcher.index([long, "a", long])),
    ],
)
def test_texts_that_are_cut_short_are_counted(student, caplog, call):
    matcher = Matcher.from_pretrained(student)
    call(matcher, "card " * 16)
    assert not caplog.messages
    call(matcher, "card " * 17)
    matcher.rank("card " * 17, ["a"])
    assert [message[:2] for message in caplog.messages] == ["2 "]


def test_an_index_of_another_model_is_refused(matcher, faq_student):
    with pytest.raises(DAKDError, match="another model"):
        matcher.rank("a", Matcher.from_pretrained(faq_student).index(["b"]))


def test_a_pair_model_refuses_input_without_sides(student):
    with pytest.raises(ValueError, match="token_type_ids"):
        torch_logits(student, ["one text"])


def test_many_threads(matcher, monkeypatch):
    monkeypatch.setattr("hf_dakd.inference.tokenising.MOST_WORDS", 5)
    queries, others = [f"{a} x{n}" for n, (a, _, _) in enumerate(make_pairs(400))], [b for _, b in PAIRS]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda query: matcher.rank(query, others), queries)) == [
            matcher.rank(q, others) for q in queries
        ]


@pytest.mark.parametrize(
    "name", ["config.json", "tokenizer.json", "onnx/encoder.onnx", "onnx/scorer.onnx", "model.safetensors"]
)
@pytest.mark.parametrize("damage", ["truncated", "missing"])
def test_a_damaged_file_gives_one_line(student, tmp_path, name, damage):
    folder = shutil.copytree(student, tmp_path / "copy", ignore=shutil.ignore_patterns("_work"))
    file = folder / name
    file.unlink() if damage == "missing" else file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(DAKDError, match=str(folder)) as caught:
        Matcher.from_pretrained(folder)
    assert "\n" not in str(caught.value)


def test_a_newer_format_asks_for_an_upgrade(student, tmp_path):
    assert saved_folder.FORMAT_VERSION == configuration_dakd.FORMAT_VERSION
    folder = shutil.copytree(student, tmp_path / "copy", ignore=shutil.ignore_patterns("_work"))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"format_version": config["format_version"] + 1}))
    for load in (Matcher.from_pretrained, AutoModelForSequenceClassification.from_pretrained):
        with pytest.raises(ValueError, match="upgrade hf-dakd"):
            load(folder)
