"""The model card, written from the run."""

import json
from pathlib import Path

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..evaluation.report import Report
from ..hub import FAQ_FILE
from ..inference.folder import is_student

TEMPLATE = Path(__file__).with_name("card_template.md")


def _cell(text: str) -> str:
    """Names come from users, and must stay text in Markdown."""
    return "".join(f"&#{ord(letter)};" if letter in "|<>[]`*&\\\n\r" else letter for letter in text)


def write_card(folder: Path, name: str, report: Report) -> None:
    config, student = json.loads((folder / "config.json").read_bytes()), is_student(folder)
    results = [
        EvalResult("text-classification", "validation", "Held-out rows of the owner's data", metric, round(value, 4))
        for metric, value in (report.student.metrics if report.student else {}).items()
    ]
    data = ModelCardData(
        library_name="peft" if (folder / "adapter_config.json").exists() else "transformers",
        pipeline_tag="text-classification",
        base_model=report.base_model if "/" in report.base_model else None,
        tags=["hf-dakd", *(["onnx", "knowledge-distillation"] if student else [])],
        model_name=name,
        eval_results=results or None,
    )
    ModelCard.from_template(
        data,
        template_path=str(TEMPLATE),
        name=name,
        title=_cell(name),
        config=config,
        classes=[_cell(label) for label in config["class_names"]],
        student=student,
        faq=(folder / FAQ_FILE).exists(),
        report=report,
        table=[[_cell(cell) for cell in row] for row in report.table()],
    ).save(folder / "README.md")
