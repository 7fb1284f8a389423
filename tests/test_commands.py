"""The commands, from files to results."""

import csv
import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from conftest import TOPICS, as_words, make_pairs, question, write_csv, write_pairs
from transformers import AutoModelForSequenceClassification

import hf_dakd
from hf_dakd import Matcher
from hf_dakd.cli import main
from hf_dakd.evaluation.significance import paired_p_value
from hf_dakd.recipes.choosing import Candidate, choose, tolerance
from hf_dakd.recipes.flags import parse_flags
from hf_dakd.recipes.workspace import Workspace


def dakd(capsys, *words):
    code = main(list(map(str, words)))
    output = capsys.readouterr()
    assert code == 0, output.err
    return output.out


def evaluate(capsys, model, file):
    return json.loads(dakd(capsys, "evaluate", model, "--test_file", file, "--json"))


def test_the_student_learns_and_is_calibrated(student, files, capsys):
    measures = evaluate(capsys, student, files["test_file"])
    assert measures["accuracy"] > 0.95 and measures["ece"] < 0.06 and measures["rows"] == 200
    assert (student / "expertise.png").read_bytes().startswith(b"\x89PNG")


def test_distill_with_only_a_file_and_a_folder(files, base_model, tmp_path, capsys):
    table = dakd(
        capsys, "distill", "--train_file", files["train_file"], "--output_dir", tmp_path, "--base_model", base_model
    )
    for part in ("tiny-bert", "fine-tuned on the target", "expertise", "ms/query", "Chose"):
        assert part in table
    assert evaluate(capsys, tmp_path, files["test_file"])["auc"] > 0.9


def test_the_same_seed_gives_the_same_student(flags, student, tmp_path):
    def weights(name, seed):
        given = {"student": "conv", "mined_rows": 300, "text_length": 16, "seed": seed}
        hf_dakd.distill(**flags, **given, output_dir=tmp_path / name)
        return (tmp_path / name / "model.safetensors").read_bytes()

    assert weights("same", 42) == (student / "model.safetensors").read_bytes() != weights("other", 1)


def test_a_finished_run_drops_its_checkpoints_and_keeps_its_tracker_logs(flags, tmp_path):
    hf_dakd.train(**flags, output_dir=tmp_path, max_steps=2, report_to="tensorboard")
    assert list(tmp_path.rglob("events.out*")) and not list(tmp_path.rglob("checkpoint-*"))


def test_teachers_from_sources_and_saved_students(flags, files, student, tmp_path):
    rows = [(*row, ["Letters", "letters", "phone"][n % 3]) for n, row in enumerate(make_pairs(120, 8))]
    genres = write_csv(tmp_path / "genres.csv", ["premise", "hypothesis", "label", "Genre"], rows)
    report = hf_dakd.distill(
        **flags,
        output_dir=tmp_path / "out",
        method="dakd-grl",
        student="conv",
        teacher=student,
        source_file=genres,
        source_column="genre",
        source_model="conv",
        unlabeled_file=files["log"],
        mined_rows=50,
        target_teacher="none",
    )
    assert [teacher.name for teacher in report.teachers] == ["conv", "letters", "phone"]
    assert report.teachers[0].expertise > 0.5 and report.student.metrics["accuracy"] > 0.9


@pytest.mark.parametrize("kind", ["regression", "classes"])
def test_single_texts_through_every_command(base_model, tmp_path, capsys, kind):
    generator = random.Random(0)
    label = {topic: place / 4 if kind == "regression" else topic for place, topic in enumerate(TOPICS[:4])}
    file = write_csv(
        tmp_path / "a.csv", ["text", "label"], [(question(t, generator), label[t]) for t in TOPICS[:4] * 50]
    )
    common = ["--train_file", file, "--base_model", base_model]
    dakd(capsys, "train", *common, "--model", "textcnn", "--output_dir", tmp_path / "teacher")
    dakd(
        capsys,
        "distill",
        *common,
        "--student",
        "textcnn",
        "--teacher",
        tmp_path / "teacher",
        "--mined_rows",
        100,
        "--output_dir",
        tmp_path / "out",
    )
    assert evaluate(capsys, tmp_path / "out", file)["pearson" if kind == "regression" else "accuracy"] > 0.9
    last = json.loads(dakd(capsys, "predict", tmp_path / "out", "--input_file", file).splitlines()[-1])
    assert last["prediction"] == (pytest.approx(0.75, abs=0.15) if kind == "regression" else TOPICS[3])


def test_three_way_entailment(base_model, student, tmp_path, capsys):
    names = ["neutral", "entailment"]
    rows = [
        (a, f"z z {b}", "contradiction") if n % 3 == 0 else (a, b, names[y])
        for n, (a, b, y) in enumerate(make_pairs(400))
    ]
    file = write_pairs(tmp_path / "nli.csv", rows)
    hf_dakd.distill(
        train_file=file, base_model=base_model, teacher=student, student="conv", mined_rows=0, output_dir=tmp_path
    )
    assert evaluate(capsys, tmp_path, file)["accuracy"] > 0.9
    matcher = Matcher.from_pretrained(tmp_path)
    best = matcher.rank("my card card", ["z z card card", "price price", "card card help"])[0]
    assert best == {
        "corpus_id": 2,
        "score": pytest.approx(matcher.predict([("my card card", "card card help")])[0, 1], abs=1e-5),
    }


def test_a_cross_encoder_trains_and_reloads_calibrated(flags, files, base_model, tmp_path, capsys):
    report = hf_dakd.train(**flags, model=base_model, output_dir=tmp_path, learning_rate=1e-3)
    assert (
        type(AutoModelForSequenceClassification.from_pretrained(tmp_path)).__name__ == "BertForSequenceClassification"
    )
    assert evaluate(capsys, tmp_path, files["validation_file"])["ece"] == pytest.approx(
        report.student.metrics["ece"], abs=0.01
    )


def test_predict_keeps_every_row_and_column_in_order(student, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("hf_dakd.recipes.predict.BLOCK", 7)
    rows = [[f"{n:03}", a, b, "mine"] for n, (a, b, _) in enumerate(make_pairs(50))] + [
        ["x", "", "card", ""],
        ["y", "card " * 30, "a", ""],
    ]
    file = write_csv(tmp_path / "in.csv", ["ID", "Question 1", "Question 2", "score"], rows)
    assert main(["predict", str(student), "--input_file", file, "--output_file", str(tmp_path / "out.csv")]) == 0
    header, *written = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header == ["ID", "Question 1", "Question 2", "score", "model_score", "model_prediction"]
    assert [row[:4] for row in written] == rows and written[50][4:] == ["", ""]
    matcher = Matcher.from_pretrained(student)
    expected = matcher.predict([row[1:3] for row in rows[:50]])
    np.testing.assert_allclose([float(row[4]) for row in written[:50]], expected, atol=1e-5)
    assert [row[5] for row in written[:50]] == [str(int(score >= matcher.threshold)) for score in expected]
    said = capsys.readouterr().err
    assert "1 rows have an empty text" in said and "1 texts are longer" in said


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_file": "missing.csv"}, "missing.csv: no such file"),
        ({"label_column": "verdict"}, "expected the columns"),
        ({"validation_file": "unknown.csv"}, "unknown.csv, row 2: unknown label 'perhaps'"),
        ({"train_file": "one.csv"}, "every row has the same class"),
        ({"teacher": "./nowhere"}, "no such folder"),
        ({"teacher": "."}, "no safetensors weights"),
        ({"method": "grl"}, "needs --source_file"),
        ({"student": "huge"}, "unknown student"),
        ({"temperature": 0}, "temperature must be positive"),
        ({"faq_file": "one.csv"}, "either --train_file or --faq_file"),
    ],
)
def test_bad_input_gives_one_line_before_any_training(flags, tmp_path, capsys, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Workspace, "fit", lambda *_, **__: pytest.fail("trained"))
    write_pairs(tmp_path / "unknown.csv", [("a", "b", "perhaps")])
    write_pairs(tmp_path / "one.csv", [("a", "b", 1), ("c", "d", 1)])
    assert main(["distill", *as_words(flags | {"output_dir": "out"} | changes)]) == 1
    error = capsys.readouterr().err.splitlines()[-1]
    assert error.startswith("dakd: error: ") and message in error


def test_no_network_gives_one_line(flags, tmp_path):
    command = [sys.executable, "-m", "hf_dakd", "ask", "nobody/nothing", "hello"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "cannot be downloaded" in done.stderr


def test_yaml_stands_for_flags_and_flags_override_it(tmp_path):
    (tmp_path / "run.yaml").write_text(
        "learning_rate: 1e-3\nclasses: [no, yes]\nseed: 1\nbf16: false\nteacher: a\nhub_token:\n"
    )
    flags = parse_flags("distill", "", [str(tmp_path / "run.yaml"), "--seed", "2", "--teacher", "b", "--teacher", "c"])
    assert flags == {"learning_rate": 0.001, "classes": ["no", "yes"], "seed": 2, "bf16": False, "teacher": ["b", "c"]}


def test_compare_reuses_teachers_and_continues(flags, files, tmp_path, capsys, monkeypatch):
    words = ["compare", *as_words(flags), "--test_file", files["test_file"], "--source_file", files["source_file"]]
    words += ["--source_model", "conv", "--target_teacher", "none", "--mined_rows", 0, "--max_steps", 6]
    words += ["--methods", "dakd:kd_weight=1|2", "fs", "--seeds", 1, 2, "--output_dir", tmp_path]
    train, trained = Workspace._train, []

    def counted(*args):
        trained.append(args[-1]["method"])
        if len(trained) == 5:
            raise KeyboardInterrupt
        return train(*args)

    monkeypatch.setattr(Workspace, "_train", counted)
    assert main(list(map(str, words))) == 130
    table = dakd(capsys, *words).splitlines()
    assert trained == ["base", "base", "base", "dakd", "dakd", "dakd", "dakd", "fs", "fs"]
    runs = json.loads((tmp_path / "comparison.json").read_text())["fs"]["runs"]
    accuracies = [run["test"]["accuracy"] for run in runs]
    assert f"{np.mean(accuracies):.3f} ± {np.std(accuracies, ddof=1):.3f}" in table[-1]


def test_paired_t_test():
    # Differences 1, 2, 3 give t = 2√3 on two degrees of freedom, where p = 1 - t / √(2 + t²).
    assert paired_p_value([11, 7, 3], [10, 5, 0]) == pytest.approx(1 - 12**0.5 / 14**0.5)
    assert paired_p_value([1], [0]) is None


@pytest.mark.parametrize(
    ("qualities", "floor", "expected"),
    [
        ((0.895, 0.9, 0.9), 0, 0),
        ((0.85, 0.895, 0.9), 0, 2),
        ((0.85, 0.86, 0.9), 0, 6),
        ((0.895, 0.896, 0.9), 0.899, 6),
        ((0.8, 0.845, 0.85), 0, 2),
    ],
)
def test_the_fastest_student_near_the_best_is_chosen(qualities, floor, expected):
    from types import SimpleNamespace as Stub

    def candidate(layers, quality):
        return Candidate(Stub(name=layers, model=Stub(config=Stub(encoder_layers=layers))), {"quality": quality}, "")

    *fast, full = map(candidate, (0, 2, 6), qualities)
    assert choose([lambda c=c: c for c in fast], [full], 0.9, floor, 0.01)[0].model.name == expected


def test_the_tolerance_shrinks_with_few_rows_and_with_few_errors():
    assert [tolerance(*case) for case in ((2500, 0.9), (100, 0.9), (2500, 0.98))] == pytest.approx(
        [0.012, -0.02, 0.003]
    )


@pytest.mark.parametrize(("rows", "expected"), [(900, ["conv", "slim-1", "transformer-1"]), (120, [])])
def test_fast_students_are_tried_where_validation_can_tell(flags, tmp_path, monkeypatch, rows, expected):
    monkeypatch.setattr("hf_dakd.recipes.distill.FAST_LAYERS", 1)
    given = flags | {"validation_file": write_pairs(tmp_path / "a.csv", make_pairs(rows, seed=7))}
    report = hf_dakd.distill(**given, output_dir=tmp_path / "out", mined_rows=20, max_steps=1, learning_rate=0.0)
    tried = [standing.name for standing in (*report.candidates, report.student)]
    assert [name for name in tried if name in ("conv", "slim-1", "transformer-1")] == expected


def test_plenty_of_rows_teach_two_convolutions_unless_a_checkpoint_has_one(flags, tmp_path, monkeypatch):
    def depth_of(name, **more):
        hf_dakd.train(**flags, **more, model="conv", output_dir=tmp_path / name, max_steps=4, save_steps=2)
        return json.loads((tmp_path / name / "config.json").read_bytes())["depth"]

    assert depth_of("few", save_total_limit=2) == 1
    monkeypatch.setattr("hf_dakd.recipes.fitting.PLENTY_OF_ROWS", 100)
    assert depth_of("plenty") == 2
    (checkpoint,) = (tmp_path / "few").rglob("checkpoint-2")
    assert depth_of("resumed", resume_from_checkpoint=str(checkpoint)) == 1


def test_two_processes_distil_one_student(flags, files, tmp_path, capsys):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--rdzv_backend=c10d"]
    launch += ["--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1", "-m", "hf_dakd", "distill"]
    given = {
        "method": "dakd-grl",
        "student": "conv",
        "source_file": files["source_file"],
        "source_model": "conv",
        "mined_rows": 101,
    }
    done = subprocess.run(
        [*launch, *as_words(flags | given | {"output_dir": tmp_path})], stdout=subprocess.PIPE, text=True, check=True
    )
    assert done.stdout.count("expertise") == 1
    assert evaluate(capsys, tmp_path, files["test_file"])["auc"] > 0.95
