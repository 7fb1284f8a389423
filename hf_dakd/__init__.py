"""Domain-aware distillation for question matching."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that serving never loads torch.
_HOMES = {
    "Answer": "inference.faq",
    "DAKDError": "errors",
    "DAKDTrainer": "training.trainer",
    "DAKDTrainingArguments": "training.arguments",
    "FAQ": "inference.faq",
    "Matcher": "inference.matcher",
    "add_teacher_columns": "teachers.panel",
    "compare": "recipes.compare",
    "distill": "recipes.distill",
    "load_labelled": "data.rows",
    "new_student": "training.students",
    "save_student": "saving.finishing",
    "train": "recipes.train",
    "with_sources": "data.rows",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
