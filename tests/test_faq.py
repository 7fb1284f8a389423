"""Asking, editing, saving and measuring an FAQ."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import TOPICS, write_csv
from safetensors.numpy import load_file, save_file
from sentence_transformers import SentenceTransformer

import hf_dakd
from hf_dakd import FAQ, DAKDError
from hf_dakd.cli import main
from hf_dakd.data.entries import Entry
from hf_dakd.inference.faq_tuning import hold_out_wordings
from hf_dakd.teachers.entry_teachers import label_texts


@pytest.fixture
def folder(faq_student, tmp_path):
    return shutil.copytree(faq_student, tmp_path / "faq", ignore=shutil.ignore_patterns("_work"))


def best(faq, question):
    return faq.ask(question, threshold=0)[0].id


def test_it_answers_and_says_when_no_entry_fits(faq_student):
    faq = FAQ.from_pretrained(faq_student)
    answers = faq.ask("refund refund please", top_k=3, threshold=0)
    assert (answers[0].id, answers[0].answer) == ("refund", "All about refund.")
    assert 1 > answers[0].score > faq.threshold > answers[1].score >= answers[2].score > 0
    assert faq.ask("refund refund please", top_k=3) == answers[:1]
    assert faq.ask("xyzzy quux") == faq.ask(" ") == []
    assert len(faq.ask("", top_k=99, threshold=0)) == len(TOPICS)
    wording = faq.entries[2].questions[3]
    assert faq.ask(wording, threshold=0)[0].question == wording


def test_a_slim_student_serves_an_faq(files, base_model, tmp_path):
    given = {"faq_file": files["faq_file"], "unlabeled_file": files["log"], "base_model": base_model}
    hf_dakd.distill(**given, output_dir=tmp_path, student="slim-1", bf16=False)
    assert json.loads((tmp_path / "config.json").read_bytes())["encoder_inner_size"] == 16
    assert best(FAQ.from_pretrained(tmp_path), "refund refund please") == "refund"


def test_product_codes_decide_between_like_entries(faq_student):
    faq = FAQ.from_pretrained(faq_student)
    for code in ("XR-200", "XR-020", "XR-002"):
        faq.add(f"warranty {code}", f"See {code}.", code)
    assert [best(faq, f"my {code} warranty") for code in ("xr200", "XR-020", "xr_002")] == [
        "XR-200",
        "XR-020",
        "XR-002",
    ]


def test_edits_from_python(folder):
    faq = FAQ.from_pretrained(folder)
    added = faq.add(["zebra stripes", "zebra herd"], "Zebras.")
    faq.edit("card", answer="New answer.")
    faq.edit("price", questions="quokka")
    faq.remove("refund")
    assert best(FAQ.from_pretrained(folder), "refund refund") == "refund"
    faq.save()
    again = FAQ.from_pretrained(folder)
    assert again.entries == faq.entries
    assert [best(again, question) for question in ("zebra herd", "quokka")] == [added, "price"]
    assert again.ask("card card", threshold=0)[0].answer == "New answer." and best(again, "refund refund") != "refund"
    for bad in (lambda: faq.remove("refund"), lambda: faq.add("q", "a", "card"), lambda: faq.edit("card", [" "])):
        with pytest.raises(DAKDError):
            bad()
    assert again.entries == faq.entries


def test_edits_from_the_command_line(folder, tmp_path, capsys):
    def dakd(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out

    dakd("faq", "add", folder, "--id", "z", "--question", "zebra", "--question", "stripes", "--answer", "One.")
    dakd("faq", "edit", folder, "--id", "z", "--answer", "Two.")
    assert json.loads(dakd("ask", folder, "zebra", "--json", "--threshold", 0))["answers"][0]["answer"] == "Two."
    (listed := tmp_path / "listed.jsonl").write_text(dakd("faq", "list", folder))
    dakd("faq", "remove", folder, "--id", "z")
    assert dakd("ask", folder, "xyzzy quux") == "No entry fits that question.\n"
    assert "13 entries" in dakd("faq", "sync", folder, "--faq_file", listed)
    assert dakd("ask", folder, "zebra", "--threshold", 0).startswith("Two.")


def test_a_crash_during_a_save_leaves_the_old_faq_whole(folder, monkeypatch):
    def crash(file, **_):
        file.write_bytes(b"half")
        raise OSError("No space left on device")

    before, faq = (folder / "faq.npz").read_bytes(), FAQ.from_pretrained(folder)
    faq.remove("card")
    monkeypatch.setattr(np, "savez", crash)
    with pytest.raises(OSError, match="No space"):
        faq.save()
    assert (folder / "faq.npz").read_bytes() == before


def test_two_editors_do_not_lose_each_others_work(folder):
    first, second = FAQ.from_pretrained(folder), FAQ.from_pretrained(folder)
    first.remove("card"), first.save(), second.remove("price")
    with pytest.raises(DAKDError, match="changed after it was loaded"):
        second.save()


def test_asking_while_another_thread_edits(faq_student):
    faq = FAQ.from_pretrained(faq_student)
    with ThreadPoolExecutor(6) as pool:
        jobs = [
            pool.submit(faq.add, f"zebra {n}", f"z{n}") if n % 10 == 0 else pool.submit(best, faq, "card card")
            for n in range(300)
        ]
    assert {job.result() for n, job in enumerate(jobs) if n % 10} == {"card"}
    assert len(faq.entries) == len(TOPICS) + 30


def test_changed_weights_get_new_vectors(folder):
    weights = load_file(folder / "model.safetensors")
    weights["stem.table.weight"] = weights["stem.table.weight"][:, ::-1].copy()
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    faq = FAQ.from_pretrained(folder)
    assert [best(faq, f"{topic} {topic}") for topic in TOPICS] == TOPICS


def test_a_pair_student_serves_an_faq_file(student, files, tmp_path):
    with pytest.raises(DAKDError, match="--faq_file"):
        FAQ.from_pretrained(student)
    FAQ.from_pretrained(student, faq_file=files["faq_file"]).save(tmp_path / "copy")
    faq = FAQ.from_pretrained(tmp_path / "copy")
    for rerank_weight in (0, 1):
        faq.settings = type(faq.settings)(rerank_weight=rerank_weight, slope=1, offset=0)
        assert [best(faq, f"my {topic} {topic}") for topic in TOPICS] == TOPICS
    answer = faq.ask("my card card", threshold=0)[0]
    assert np.log(answer.score / (1 - answer.score)) == pytest.approx(
        faq.matcher.predict([("my card card", answer.question)])[0], abs=1e-4
    )


def test_evaluate(faq_student, tmp_path, capsys):
    rows = [("card card", "card"), ("price price", "price"), ("card card", "refund"), ("xyzzy quux", "")]
    file = write_csv(tmp_path / "queries.csv", ["query", "id"], rows)
    assert main(["evaluate", str(faq_student), "--test_file", file, "--json"]) == 0
    measures = json.loads(capsys.readouterr().out)
    rank = 1 + [answer.id for answer in FAQ.from_pretrained(faq_student).ask("card card", 30, 0)].index("refund")
    assert [measures[name] for name in ("top1", "mrr", "recall_at_30")] == pytest.approx([2 / 3, (2 + 1 / rank) / 3, 1])
    assert measures["out_of_scope_declined"] == 1 and measures["answered_against_precision"][-1]["precision"] == 0.5
    assert [(row["entry"], row["taken_for"], row["count"]) for row in measures["most_confused"]] == [
        ("refund", "card", 1)
    ]


def test_one_wording_an_entry_keeps_the_embedder(base_model, tmp_path):
    file = write_csv(tmp_path / "faq.csv", ["question", "answer"], [(f"my {topic}", topic) for topic in TOPICS])
    assert "untrained" in hf_dakd.distill(faq_file=file, base_model=base_model, output_dir=tmp_path).reason
    ours = FAQ.from_pretrained(tmp_path).matcher.runtime.embed(TOPICS)
    assert (ours * SentenceTransformer(base_model).encode(TOPICS, normalize_embeddings=True)).sum(1).min() > 0.999


def test_the_default_never_ends_below_the_embedder(files, base_model, tmp_path):
    given = {"faq_file": files["faq_file"], "validation_file": files["queries"], "base_model": base_model}
    wrecked = hf_dakd.distill(**given, output_dir=tmp_path, encoder_learning_rate=1.0, bf16=False)
    assert wrecked.student.name == "the base model, untrained"


def test_held_out_wordings_come_back(base_model, tmp_path):
    entries = [Entry(str(n), tuple(f"{TOPICS[n % 12]} {n} {word}" for word in "abc"), str(n)) for n in range(30)]
    kept, queries, ids = hold_out_wordings(entries, seed=0)
    assert all(
        {query, *kept[int(id)].questions} == set(entries[int(id)].questions)
        for query, id in zip(queries, ids, strict=True)
    )
    file = write_csv(
        tmp_path / "faq.csv", ["id", "question", "answer"], [(e.id, q, e.answer) for e in entries for q in e.questions]
    )
    assert hf_dakd.distill(faq_file=file, base_model=base_model, output_dir=tmp_path).rows["validation"] == 30
    assert list(FAQ.from_pretrained(tmp_path).entries) == entries


def test_neighbours_correct_a_logged_question_at_the_edge_of_its_cluster():
    angles = np.radians([0, 90, *np.linspace(44, 70, 14)])
    vectors = np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32)
    listed, logits = label_texts([vectors], np.array([25.0]), [Entry("a", ("a",), ""), Entry("b", ("b",), "")])
    assert listed[2, 0] == 0 and listed[2, logits[2].argmax()] == 1
