"""Every example runs."""

import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import as_words
from starlette.testclient import TestClient

from hf_dakd import Matcher
from hf_dakd.recipes.compare import method_alternatives
from hf_dakd.recipes.flags import parse_flags

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


@pytest.fixture
def common(files, base_model, tmp_path):
    return as_words({"train_file": files["train_file"], "base_model": base_model, "output_dir": tmp_path})


def assert_learned(folder):
    assert (
        Matcher.from_pretrained(folder).rank("my card card", ["price price", "card card help", "refund refund"])[0][
            "corpus_id"
        ]
        == 1
    )


def test_plain_trainer_under_accelerate(common, files, student, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", EXAMPLES / "accelerate.yaml"]
    script = [
        EXAMPLES / "plain_trainer.py",
        *common,
        "--validation_file",
        files["validation_file"],
        "--teacher",
        student,
    ]
    subprocess.run([*launch, "--main_process_port", str(port), *script], check=True)
    assert len(list(tmp_path.glob("_work/checkpoint-*/rng_state_*.pth"))) == 2
    assert_learned(tmp_path)


def test_adversarial_adaptation(run, common, files, tmp_path):
    run(
        "adversarial_adaptation.py",
        *common,
        *as_words({name: files[name] for name in ("validation_file", "source_file")}),
    )
    assert_learned(tmp_path)


def test_lora_teachers(run, common, files):
    table = "\n".join(run("lora_teachers.py", *common, "--source_file", files["source_file"], files["test_file"]))
    assert "teacher-0" in table and "teacher-1" in table


def test_push_and_load(run, common, hub):
    ours, stock = run("push_and_load.py", *common, "--hub_model_id", "team/example")[-2:]
    assert hub["team/example"].private and float(ours) == pytest.approx(float(stock), abs=0.02)


def test_faq_service(run, files, base_model, tmp_path, monkeypatch):
    apps = []
    monkeypatch.setattr("uvicorn.run", lambda app, **_: apps.append(app))
    run("faq_service.py", "--faq_file", files["faq_file"], "--base_model", base_model, "--output_dir", tmp_path)
    reply = TestClient(apps[0]).post("/ask", json={"question": "Holiday opening hours", "threshold": 0})
    assert reply.json()["answers"][0]["id"] == "holidays"


def test_onnx_only(run, student):
    pair = ("my card [SEP]", "card " * 30)
    assert float(run("onnx_only.py", student, *pair)[-1]) == pytest.approx(
        Matcher.from_pretrained(student).predict([pair])[0], abs=1e-5
    )


@pytest.mark.parametrize("file", sorted((EXAMPLES / "experiments").glob("*.yaml")), ids=lambda file: file.stem)
def test_experiments_tune_no_method_more_than_the_base(file):
    counts = [len(method_alternatives(spec)[1]) for spec in parse_flags("compare", "", [str(file)])["methods"]]
    assert max(counts) == counts[0]
