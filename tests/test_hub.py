"""Pushing and loading with the real `huggingface_hub` client, against a stand-in Hub."""

import re
import shutil

import numpy as np
import pytest
import stand_in_hub
from huggingface_hub import ModelCard, snapshot_download

import hf_dakd
from hf_dakd import FAQ, DAKDError, Matcher
from hf_dakd.cli import main
from hf_dakd.hub import MODEL_FILES
from hf_dakd.teachers.loading import TeacherLoader

PAIRS = [("my card", "card please"), ("my card", "price")]


def run_snippets(card):
    for snippet in re.findall(r"```python\n(.*?)```", card.text, re.DOTALL):
        exec(snippet, {})


def assert_nothing_private(repository, tmp_path, rows):
    secrets = [stand_in_hub.TOKEN, str(tmp_path.parent), *[text for text in rows["text_a"] if len(text) > 20]]
    for files in repository.commits.values():
        for name, data in files.items():
            assert not [secret for secret in secrets if secret.encode() in data], name
            assert "_work" not in name and "training_args" not in name


def test_a_student_round_trips_and_carries_nothing_private(hub, flags, student, task, tmp_path):
    push = {"push_to_hub": True, "hub_token": stand_in_hub.TOKEN, "hub_model_id": "team/pairs", "hub_revision": "next"}
    (tmp_path / "notes.json").write_text(str(tmp_path))
    hf_dakd.distill(**flags, **push, output_dir=tmp_path, teacher=str(student), mined_rows=50)
    repository = hub["team/pairs"]
    assert list(hub) == ["team/pairs"] and len(repository.commits) == 2
    assert not repository.private and not repository.files("main")
    assert set(repository.files("next")) == set(MODEL_FILES) - {
        "faq.npz",
        "adapter_config.json",
        "adapter_model.safetensors",
    }
    assert_nothing_private(repository, tmp_path, task[0])
    expected = Matcher.from_pretrained(tmp_path).predict(PAIRS, raw_scores=True)
    np.testing.assert_array_equal(
        Matcher.from_pretrained("team/pairs", revision="next").predict(PAIRS, raw_scores=True), expected
    )
    teacher = TeacherLoader().load("team/pairs@next")
    np.testing.assert_allclose(teacher.score(list(zip(*PAIRS, strict=True)), False).logits[:, 0], expected, atol=0.1)


@pytest.mark.parametrize(
    ("strategy", "commits", "folders"),
    [
        ("end", 1, set()),
        ("every_save", 3, set()),
        ("checkpoint", 5, {"last-checkpoint"}),
        ("all_checkpoints", 5, {"checkpoint-8", "checkpoint-16"}),
    ],
)
def test_hub_strategy(hub, flags, task, tmp_path, strategy, commits, folders):
    push = {"push_to_hub": True, "hub_token": stand_in_hub.TOKEN, "hub_strategy": strategy, "hub_private_repo": True}
    hf_dakd.train(**flags, **push, output_dir=tmp_path / "named", num_train_epochs=2, per_device_train_batch_size=32)
    repository = hub["team/named"]
    assert repository.private and len(repository.commits) == 1 + commits
    assert {name.split("/")[0] for name in repository.files() if "checkpoint" in name} == folders
    assert_nothing_private(repository, tmp_path, task[0])
    if strategy == "all_checkpoints":
        checkpoint = f"{snapshot_download('team/named')}/checkpoint-8"
        again = {"resume_from_checkpoint": checkpoint, "num_train_epochs": 2, "per_device_train_batch_size": 32}
        hf_dakd.train(**flags, **again, output_dir=tmp_path / "again", seed=42)
        assert (tmp_path / "again" / "model.safetensors").read_bytes() == repository.files()["model.safetensors"]


def test_an_faq_is_private_unless_the_user_says_otherwise(hub, files, base_model, faq_student, tmp_path, capsys):
    hf_dakd.distill(faq_file=files["faq_file"], base_model=base_model, output_dir=tmp_path / "faq", push_to_hub=True)
    assert hub["team/faq"].private
    faq = FAQ.from_pretrained("team/faq")
    assert faq.entries == FAQ.from_pretrained(tmp_path / "faq").entries
    with pytest.raises(DAKDError, match="came from the Hub"):
        faq.save()
    hub["team/open"] = stand_in_hub.Repository(private=False)
    assert main(["push", str(faq_student), "team/open"]) == 1
    assert "is public" in capsys.readouterr().err and not hub["team/open"].files()
    assert main(["push", str(faq_student), "team/open", "--hub_private_repo", "false"]) == 0
    assert "faq.npz" in hub["team/open"].files()


def test_an_adapter_is_a_teacher_by_hub_id(hub, flags, base_model, task, tmp_path):
    assert main(["push", base_model, "team/base"]) == 0
    hf_dakd.train(**flags, model="team/base", lora=True, max_steps=2, output_dir=tmp_path / "adapter", push_to_hub=True)
    assert_nothing_private(hub["team/adapter"], tmp_path, task[0])
    texts = list(zip(*PAIRS, strict=True))
    remote, local = (
        TeacherLoader().load(name).score(texts, False).logits for name in ("team/adapter", str(tmp_path / "adapter"))
    )
    np.testing.assert_array_equal(remote, local)
    run_snippets(ModelCard.load("team/adapter"))


@pytest.mark.parametrize("fixture", ["student", "faq_student"])
def test_the_card_is_valid_and_its_snippets_run(request, fixture, tmp_path, monkeypatch, capsys):
    folder = request.getfixturevalue(fixture)
    shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("_work"))
    card = ModelCard.load(folder / "README.md")
    assert (card.data.library_name, card.data.pipeline_tag) == ("transformers", "text-classification")
    assert {"accuracy", "top1"} & {result.metric_type for result in card.data.eval_results}
    assert "expertise.png" in card.text and "ms/query" in card.text
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    run_snippets(card)
    first, second = capsys.readouterr().out.splitlines()
    assert first.startswith("[") and "'score'" in second
