"""The default models, downloaded by name."""

import re

import pytest
from conftest import write_csv

import hf_dakd
from hf_dakd import FAQ
from hf_dakd.cli import main


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--output_dir", str(folder)]) == 0
    return folder


def test_the_demo_ranks_answers_and_declines(demo, capsys):
    assert main(["demo", "--output_dir", str(demo)]) == 0
    output = capsys.readouterr().out
    assert re.search(r"slipped my mind\n  0\.\d\d  How do I reset my password\?", output)
    assert "id reset-password" in output and "world cup?\n  No entry fits" in output
    assert f"serve {demo / 'faq'}" in output


def test_spanish_and_russian(tmp_path):
    rows = [
        ("¿Cómo cambio mi contraseña?", "contraseña"),
        ("¿Cuánto cuesta el envío?", "envío"),
        ("Как вернуть товар?", "возврат"),
        ("Какие способы оплаты вы принимаете?", "оплата"),
    ]
    report = hf_dakd.distill(
        faq_file=write_csv(tmp_path / "faq.csv", ["question", "answer"], rows), output_dir=tmp_path
    )
    assert "multilingual" in report.base_model
    faq = FAQ.from_pretrained(tmp_path)
    asked = [
        "quiero una contraseña nueva",
        "precio de los gastos de envío",
        "хочу сделать возврат товара",
        "как можно оплатить",
    ]
    assert [faq.ask(question)[0].answer for question in asked] == [answer for _, answer in rows]
    assert faq.ask("Кто выиграл вчерашний матч?") == []
    from transformers import AutoTokenizer

    odd = "  ¿Qué   tal?\nПривет, <s> мир 🙂 é"
    assert faq.matcher.count_tokens([odd]) == len(AutoTokenizer.from_pretrained(tmp_path)(odd)["input_ids"])
