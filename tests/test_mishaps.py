"""Crashes, full disks and old saves."""

import errno
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import as_words, contents
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import hf_dakd
from hf_dakd import FAQ, DAKDError, Matcher
from hf_dakd.cli import main
from hf_dakd.publishing import publishing, require_free

STORED = Path(__file__).parent / "stored" / "format-1"


def test_nothing_is_overwritten_unasked(flags, earlier, tmp_path):
    before = contents(earlier)
    with pytest.raises(DAKDError, match="--overwrite"):
        hf_dakd.train(**flags, output_dir=earlier)
    assert contents(earlier) == before
    (earlier / "notes.txt").write_text("mine")
    hf_dakd.train(**flags, output_dir=earlier, overwrite=True, max_steps=1)
    assert (earlier / "notes.txt").exists() and not (earlier / "expertise.png").exists()
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(DAKDError, match=r"already holds README\.md"):
        hf_dakd.train(**flags, output_dir=tmp_path)


@pytest.mark.parametrize("step", ["onnx.save", "os.fsync", "huggingface_hub.ModelCard.save"])
def test_a_full_disk_leaves_the_earlier_student_whole(flags, earlier, monkeypatch, capsys, step):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(earlier)
    monkeypatch.setattr(step, full)
    assert main(["train", *as_words(flags | {"output_dir": earlier, "max_steps": 1}), "--overwrite"]) == 1
    assert "No space left" in capsys.readouterr().err.splitlines()[-1]
    assert contents(earlier) == before and not list(earlier.rglob(".partial-*"))


@pytest.mark.parametrize("renames", [1, 2, 3])
def test_an_interrupted_move_never_loads_as_a_mix_and_is_finished_later(earlier, monkeypatch, renames):
    replace, done = Path.replace, []

    def dying(path, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(replace(path, target))

    new = dict.fromkeys(("config.json", "model.safetensors", "tokenizer.json"), b"new")
    with (
        monkeypatch.context() as patch,
        pytest.raises(KeyboardInterrupt),
        publishing(earlier, overwrite=True) as folder,
    ):
        patch.setattr(Path, "replace", dying)
        for name, data in new.items():
            (folder / name).write_bytes(data)
    with pytest.raises(DAKDError, match="not a finished model"):
        Matcher.from_pretrained(earlier)
    require_free(earlier, overwrite=True)
    assert contents(earlier) == new


def heed_ctrl_c():
    """A shell's background jobs, such as a CI run, inherit an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_killed_and_interrupted_runs_continue_to_the_same_student(flags, earlier, tmp_path, capsys):
    given = flags | {"student": "conv", "mined_rows": 2000, "early_stopping_patience": 0, "overwrite": True}
    command, before = (
        [sys.executable, "-m", "hf_dakd", "distill", *as_words(given | {"output_dir": earlier})],
        contents(earlier),
    )
    for cue, how in (("Training conv", signal.SIGKILL), ("Judging", signal.SIGINT)):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
            next(line for line in process.stderr if cue in line)
            if how == signal.SIGKILL:
                [next(line for line in process.stderr if "epoch" in line) for _ in range(2)]
            time.sleep(0.01)
            process.send_signal(how)
            said = process.stderr.read()
        assert contents(earlier) == before
    assert process.returncode == 130 and "Traceback" not in said
    assert main(command[3:]) == 0
    said = capsys.readouterr().err
    assert "Reusing transformer" in said and "Continuing from checkpoint" in said
    hf_dakd.distill(**given, output_dir=tmp_path / "whole")
    assert (earlier / "model.safetensors").read_bytes() == (tmp_path / "whole" / "model.safetensors").read_bytes()


def test_a_second_run_in_the_same_folder_is_refused(flags, tmp_path):
    from filelock import FileLock

    with FileLock(tmp_path / "_work" / ".lock"), pytest.raises(DAKDError, match="another run"):
        hf_dakd.train(**flags, output_dir=tmp_path)


@pytest.mark.parametrize("name", ["conv", "transformer", "dam", "bimpm", "textcnn", "faq", "checkpoint"])
def test_stored_models_of_format_1_give_their_scores(name):
    stored = json.loads((STORED / "scores.json").read_text())
    inputs = AutoTokenizer.from_pretrained(STORED / name)(
        *zip(*stored["pairs"], strict=True), padding=True, return_tensors="pt"
    )
    logits = AutoModelForSequenceClassification.from_pretrained(STORED / name)(**inputs).logits.detach()
    np.testing.assert_allclose(logits[:, 0].sigmoid(), stored["scores"][name], atol=1e-4)
    if name != "checkpoint":
        served = Matcher.from_pretrained(STORED / name).predict(stored["pairs"])
        np.testing.assert_allclose(
            served, stored["scores"][name], atol=0.02 if name in ("transformer", "faq") else 1e-4
        )


def test_the_stored_faq_of_format_1_gives_its_answers():
    faq = FAQ.from_pretrained(STORED / "faq")
    for question, (entry, score) in json.loads((STORED / "scores.json").read_text())["answers"].items():
        answer = faq.ask(question, threshold=0)[0]
        assert (answer.id, answer.answer, answer.score) == (
            entry,
            f"All about {entry}.",
            pytest.approx(score, abs=1e-3),
        )


def test_the_stored_checkpoint_of_format_1_resumes(tmp_path):
    from test_trainer import taught_rows

    model = AutoModelForSequenceClassification.from_pretrained(STORED / "checkpoint")
    args = hf_dakd.DAKDTrainingArguments(str(tmp_path), method="dakd-grl", max_steps=4, bf16=False, save_strategy="no")
    tokenizer = AutoTokenizer.from_pretrained(STORED / "checkpoint")
    trainer = hf_dakd.DAKDTrainer(model, args, train_dataset=taught_rows(), processing_class=tokenizer)
    trainer.train(resume_from_checkpoint=str(STORED / "checkpoint"))
    assert {state["step"].item() for state in trainer.optimizer.state.values()} == {4}
