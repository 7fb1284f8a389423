"""Loading, aligning, weighing and caching teachers."""

import json
import shutil
from dataclasses import dataclass
from math import log

import numpy as np
import pytest
import torch
from conftest import TOPICS, make_base_model, make_pairs, write_pairs
from peft import AutoPeftModelForSequenceClassification, LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer

import hf_dakd
from hf_dakd import DAKDError
from hf_dakd.data.labels import LabelSpace
from hf_dakd.data.mining import mine_pairs
from hf_dakd.data.neighbours import nearest
from hf_dakd.data.rows import labels_of, sides
from hf_dakd.evaluation.calibration import best_threshold, calibrate
from hf_dakd.evaluation.metrics import load_metric
from hf_dakd.hardware import Compute
from hf_dakd.recipes.scoring import load_scorer
from hf_dakd.teachers.alignment import aligner, by_name
from hf_dakd.teachers.cache import ScoreCache
from hf_dakd.teachers.defaults import ENGLISH, MULTILINGUAL, defaults_for
from hf_dakd.teachers.kinds import Scores, Teacher
from hf_dakd.teachers.loading import TeacherLoader
from hf_dakd.teachers.panel import Panel

BINARY = LabelSpace(("0", "1"))
TEXTS = [["my parcel", "a refund please", "card"], ["where is the parcel", "price", "how do i card"]]


@dataclass
class RuleTeacher(Teacher):
    """Knows the made-up task's rule, and sees it through noise."""

    sign: float = 1.0
    names: tuple = ("1",)

    @property
    def output_names(self):
        return list(self.names)

    def score(self, texts, hints):
        same = np.array([bool(set(a.split()) & set(b.split()) & set(TOPICS)) for a, b in zip(*texts, strict=True)])
        generator = np.random.default_rng(len(self.name))
        logits = self.sign * (2.0 * same - 1) + 0.6 * generator.normal(size=len(same))
        logits = logits[:, None] if len(self.names) == 1 else np.stack([-logits, logits], 1)
        return Scores(logits, 100 + generator.normal(size=(len(same), 4 * hints)))


def rule(name, sign=1.0, names=("1",)):
    return RuleTeacher(name, name, None, Compute(), sign=sign, names=names)


def panel(task, teachers, method="dakd", expertise="calibrated"):
    return Panel(teachers, task[1], task[2], method, expertise, ScoreCache(None))


def test_useless_teachers_get_no_weight_and_change_nothing(task):
    alone = panel(task, [rule("good")])
    crowd = panel(task, [rule("good"), rule("random", 0), rule("always wrong", -1)])
    assert [standing.expertise for standing in crowd.standings] == [1, 0, 0]
    assert [round(standing.metrics["auc"]) for standing in crowd.standings[::2]] == [1, 0]
    taught = crowd.teach(task[0])
    assert taught["logits/good"][:] == alone.teach(task[0])["logits/good"][:]
    assert max(taught["kd_weight/random"]) == max(taught["hint_weight/always wrong"]) == 0
    assert max(panel(task, [rule("random", 0)]).teach(task[0])["kd_weight/random"]) == 0


def test_a_teachers_standing_ignores_an_offset_that_calibration_removes(task):
    class Eager(RuleTeacher):
        def score(self, texts, hints):
            said = super().score(texts, hints)
            return Scores(said.logits + 5, said.hints)

    teachers = [rule("fair"), Eager("keen", "keen", None, Compute())]
    fair, keen = (standing.metrics["accuracy"] for standing in panel(task, teachers).standings)
    assert fair == keen > 0.9
    assert panel(task, teachers, expertise="published").standings[1].metrics["accuracy"] == 0.5


def test_the_pool_beats_each_teacher_and_its_weights_sum_to_one(task):
    pooled = panel(task, [rule("a", 0.5), rule("bb", 0.5), rule("ccc", 0.5)])
    assert pooled.expertise.sum() == pytest.approx(1)
    assert pooled.pooled_metrics["auc"] > max(standing.metrics["auc"] for standing in pooled.standings)


def test_published_weights_and_the_plain_mean(task):
    teachers = [rule("good"), rule("always wrong", -1)]
    published = panel(task, teachers, expertise="published").teach(task[0])
    weights = np.array([published[f"kd_weight/{teacher.name}"][:] for teacher in teachers])
    np.testing.assert_allclose(weights.sum(0), 0.5, rtol=1e-6)
    assert weights[0].mean() > weights[1].mean() > 0.15
    assert set(panel(task, teachers, "kd-soft").teach(task[0])["kd_weight/always wrong"]) == {0.5}
    hints = np.array(published["hint/good"][:])
    np.testing.assert_allclose([hints.mean(), hints.std()], [0, 1], atol=0.01)


@pytest.mark.parametrize("names", [("duplicate", "not_duplicate"), ("LABEL_0", "LABEL_1"), ("no",)])
def test_reversed_labels_are_matched_by_name_or_inferred(task, names):
    assert panel(task, [rule("reversed", -1, names)]).standings[0].metrics["accuracy"] > 0.9


def test_rows_redraw_the_borders_of_a_useful_teacher_but_not_of_a_wrong_one():
    three, truth = LabelSpace(("neutral", "contradiction", "entailment")), np.arange(300) % 3
    said = np.array([[0, 2, -4], [-4, 4, -4], [0, -4, 4]])[truth] + np.random.default_rng(0).normal(0, 0.3, (300, 3))

    def accuracy(logits, rows=300, refit=True):
        return (aligner(three.names, logits[:rows], truth[:rows], three, refit)(logits).argmax(1) == truth).mean()

    assert accuracy(said) == 1
    assert accuracy(said, refit=False) == accuracy(said, rows=30) == pytest.approx(2 / 3)
    assert accuracy(-said) == 0


def test_an_nli_teacher_serves_two_and_three_classes():
    outputs, logits = ["CONTRADICTION", "entailment", "neutral"], np.log([[0.1, 0.6, 0.3]])
    np.testing.assert_allclose(by_name(outputs, BINARY)(logits), [[log(1.5)]])
    three = LabelSpace(("neutral", "contradiction", "entailment"))
    np.testing.assert_allclose(np.exp(by_name(outputs, three)(logits)), [[0.3, 0.1, 0.6]])
    assert by_name(["0", "1"], three) is None


def save_classifier(folder, seed):
    base = make_base_model(folder, seed)
    AutoModelForSequenceClassification.from_pretrained(base, num_labels=3).save_pretrained(folder)
    return base


def test_each_teacher_uses_its_own_tokenizer(tmp_path):
    for seed in (1, 2):
        folder = save_classifier(tmp_path / str(seed), seed)
        inputs = AutoTokenizer.from_pretrained(folder)(*TEXTS, padding=True, return_tensors="pt")
        expected = AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits.detach()
        np.testing.assert_allclose(TeacherLoader().load(folder).score(TEXTS, hints=True).logits, expected, atol=1e-5)


def test_an_embedders_logit_and_hint(base_model):
    teacher = TeacherLoader().load(base_model)
    (logits, hints), (u, v) = teacher.score(TEXTS, hints=True), map(teacher.embed, TEXTS)
    np.testing.assert_allclose(logits[:, 0], (u * v).sum(1), atol=1e-5)
    np.testing.assert_allclose(hints, np.hstack([abs(u - v), u * v]), atol=1e-3)


def test_the_cache_is_used_until_the_teacher_or_the_rows_change(tmp_path):
    cache, folder = ScoreCache(tmp_path / "cache"), save_classifier(tmp_path / "teacher", 1)
    teacher = TeacherLoader().load(folder)
    first = cache.scores(teacher, TEXTS).logits
    assert not np.allclose(cache.scores(teacher, TEXTS[::-1]).logits, first)
    teacher.model = None
    np.testing.assert_array_equal(cache.scores(teacher, TEXTS).logits, first)
    assert not np.allclose(
        cache.scores(TeacherLoader().load(save_classifier(tmp_path / "teacher", 2)), TEXTS).logits, first
    )


def test_code_and_pickles_need_asking_for(tmp_path, monkeypatch):
    folder = tmp_path / "teacher"
    save_classifier(folder, 1)
    pickled = shutil.copytree(folder, tmp_path / "pickled")
    torch.save(AutoModelForSequenceClassification.from_pretrained(folder).state_dict(), pickled / "pytorch_model.bin")
    (pickled / "model.safetensors").unlink()
    with pytest.raises(DAKDError, match="--allow_pickle"):
        TeacherLoader().load(str(pickled))
    assert TeacherLoader(allow_pickle=True).load(str(pickled)).score(TEXTS, False).logits.shape == (3, 3)

    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    auto_map = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Model"}
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "own", "auto_map": auto_map}))
    with pytest.raises(DAKDError, match="custom code"):
        TeacherLoader().load(str(folder))
    assert not (tmp_path / "ran").exists()


def test_lora_adapters_keep_their_heads_and_names_and_share_one_base(base_model, task, tmp_path):
    folders, measured = [], []
    for seed, names in enumerate([("neutral", "entailment"), ("no", "yes")]):
        files = {
            f"{split}_file": write_pairs(
                tmp_path / f"{split}.csv", [(a, b, names[y]) for a, b, y in make_pairs(120, n)]
            )
            for n, split in enumerate(["train", "validation"])
        }
        folders.append(str(tmp_path / f"adapter{seed}"))
        flags = {"lora": True, "seed": seed, "bf16": False, "learning_rate": 5e-3}
        measured.append(hf_dakd.train(**files, **flags, model=base_model, output_dir=folders[-1]).student.metrics)
    first, second = TeacherLoader().load_all(folders)
    assert first.model is second.model
    assert (first.output_names, second.output_names) == (["entailment"], ["yes"])
    assert not (tmp_path / "adapter0" / "model.safetensors").exists()
    texts = sides(task[1])
    for teacher, folder, metrics in zip((first, second), folders, measured, strict=True):
        scorer = load_scorer(folder)
        np.testing.assert_allclose(teacher.score(texts, False).logits, scorer.logits(texts), atol=1e-5)
        assert hf_dakd.evaluation.metrics.measure(
            scorer.score(texts), labels_of(task[1]), BINARY, scorer.threshold
        ) == pytest.approx(metrics, abs=1e-3)
    stock = AutoPeftModelForSequenceClassification.from_pretrained(
        folder, id2label=AutoConfig.from_pretrained(folder).id2label
    )
    logits = stock(**AutoTokenizer.from_pretrained(folder)(*texts, padding=True, return_tensors="pt")).logits.detach()
    np.testing.assert_allclose(logits, scorer.logits(texts), atol=1e-4)


def test_an_adapter_made_elsewhere_keeps_its_head(base_model, tmp_path):
    base = AutoModelForSequenceClassification.from_pretrained(base_model, num_labels=3)
    model = get_peft_model(
        base, LoraConfig(task_type="SEQ_CLS", init_lora_weights=False, modules_to_save=["pooler"])
    ).eval()
    model.save_pretrained(tmp_path)
    expected = model(
        **AutoTokenizer.from_pretrained(base_model)(*TEXTS, padding=True, return_tensors="pt")
    ).logits.detach()
    np.testing.assert_allclose(TeacherLoader().load(str(tmp_path)).score(TEXTS, False).logits, expected, atol=1e-5)


def test_an_adapter_on_a_base_without_a_pooler_reloads_the_same(base_model, files, task, tmp_path):
    bare = shutil.copytree(base_model, tmp_path / "bare")
    AutoModel.from_pretrained(base_model, add_pooling_layer=False).save_pretrained(bare)
    hf_dakd.train(train_file=files["train_file"], model=str(bare), lora=True, max_steps=2, output_dir=tmp_path / "out")
    first, second = (load_scorer(str(tmp_path / "out")).logits(TEXTS) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_scores_do_not_depend_on_which_jobs_ran_earlier(base_model, monkeypatch):
    teacher, cache = TeacherLoader().load(base_model), ScoreCache(None)
    encode = teacher.model.encode
    monkeypatch.setattr(teacher.model, "encode", lambda texts, **options: encode(texts, **options) + len(texts) / 100)
    alone = cache.scores(teacher, TEXTS).logits
    teacher.forget()
    cache.embeddings(teacher, TEXTS[0])
    np.testing.assert_array_equal(cache.scores(teacher, TEXTS).logits, alone)


def test_calibration_recovers_a_known_distortion():
    generator = np.random.default_rng(0)
    true = generator.normal(0, 2, 20_000)
    truth = generator.random(len(true)) < 1 / (1 + np.exp(-true))
    fitted = calibrate((4 * true + 3)[:, None, None], truth, BINARY)
    np.testing.assert_allclose([*fitted.scales, *fitted.bias], [0.25, -0.75], atol=0.04)
    line = calibrate(true[:, None, None], 3 * true - 1, LabelSpace(()))
    np.testing.assert_allclose([*line.scales, *line.bias], [3, -1], atol=1e-3)
    uniform = generator.random(5000)
    assert best_threshold(uniform, 1.0 * (uniform > 0.7)) == pytest.approx(0.7, abs=0.02)


def test_evaluate_modules_give_values_worked_out_by_hand(monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("used the network"))
    binary = load_metric("classification").compute(predictions=[0.95, 0.65, 0.35, 0.15], references=[1, 0, 1, 0])
    assert binary == pytest.approx({"accuracy": 0.5, "auc": 0.75, "f1": 0.5, "ece": (0.05 + 0.65 + 0.65 + 0.15) / 4})
    several = load_metric("classification").compute(predictions=[[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]], references=[0, 1])
    assert several["accuracy"] == 0.5
    line = load_metric("regression").compute(predictions=[1, 2, 3], references=[1, 3, 2])
    assert line == pytest.approx({"pearson": 0.5, "rmse": (2 / 3) ** 0.5})
    ranking = load_metric("ranking").compute(predictions=[["a", "b"]] * 3, references=["a", "b", "c"])
    assert ranking == pytest.approx({"top1": 1 / 3, "mrr": 0.5, "recall_at_30": 2 / 3})


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Where is my order?", "refund", "How do I pay for the café?"], ENGLISH),
        (["Dónde está mi pedido", "no me llega el paquete a casa"], MULTILINGUAL),
        (["Где мой заказ?"], MULTILINGUAL),
        (["我的订单在哪里"], MULTILINGUAL),
        (["Was kostet der Versand in die Schweiz"], MULTILINGUAL),
        (["Where is my order?"] * 9 + ["Где мой заказ?"], MULTILINGUAL),
    ],
)
def test_the_language_picks_the_models(texts, expected):
    assert defaults_for(texts) is expected


def test_mined_pairs_are_new_distinct_and_repeatable(base_model):
    pairs, embed = [(a, b) for a, b, _ in make_pairs(60)], TeacherLoader().load(base_model).embed
    mined = mine_pairs(pairs, [f"logged {topic}" for topic in TOPICS], embed, 500, set(pairs), seed=3)
    assert len(set(mined) - set(pairs)) == 500
    assert any(a.startswith("logged") for a, _ in mined)
    assert mined == mine_pairs(pairs, [f"logged {topic}" for topic in TOPICS], embed, 500, set(pairs), seed=3)


def test_nearest_equals_the_full_product_across_blocks():
    vectors = np.random.default_rng(0).normal(size=(1500, 8)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = (vectors @ vectors.T - 2 * np.eye(1500)).argmax(1)
    np.testing.assert_array_equal(nearest(vectors, 1)[:, 0], expected)
    np.testing.assert_array_equal(nearest(vectors, 1, first=300)[:, 0], expected[300:])


def test_a_saved_student_scores_alike_in_bfloat16_and_in_many_batches(student, task, monkeypatch):
    monkeypatch.setattr("hf_dakd.teachers.kinds.Teacher._batches.__defaults__", (100,))
    monkeypatch.setattr("hf_dakd.teachers.kinds.MOST_STATE_VALUES", 128 * 300)
    texts = sides(task[1])
    expected = hf_dakd.Matcher.from_pretrained(student).predict(list(zip(*texts, strict=True)), raw_scores=True)
    for precision in (torch.float32, torch.bfloat16):
        logits = TeacherLoader(Compute("cpu", precision)).load(str(student)).score(texts, hints=False).logits
        np.testing.assert_allclose(logits[:, 0], expected, atol=0.2)
