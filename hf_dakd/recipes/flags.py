"""Command-line flags and YAML files for the training recipes, made from the dataclasses that document them."""

import argparse
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
import transformers
import yaml

from ..errors import DAKDError, explained
from ..training.arguments import DAKDTrainingArguments
from .options import CompareOptions, DistillOptions, TrainOptions

OPTIONS = {"distill": DistillOptions, "train": TrainOptions, "compare": CompareOptions}


class _Append(argparse.Action):
    """Both `--teacher a b` and `--teacher a --teacher b` give two teachers."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, []), *values])


def _parser(command: str, summary: str) -> argparse.ArgumentParser:
    parser = transformers.HfArgumentParser(
        [OPTIONS[command], DAKDTrainingArguments],
        prog=f"dakd {command}",
        usage=f"dakd {command} [FLAGS.yaml] --output_dir FOLDER [flags]",
        description=summary,
        conflict_handler="resolve",
        formatter_class=argparse.HelpFormatter,
        allow_abbrev=False,
    )
    # Only what the user typed may override the recipe's own choices.
    for action in parser._actions:
        action.default = argparse.SUPPRESS
        if action.nargs == "+":
            action.__class__ = _Append
    return parser


def parse_flags(command: str, summary: str, words: Sequence[str]) -> dict[str, Any]:
    """The flags that were given. Those on the command line override those in a leading YAML file."""
    parser, words = _parser(command, summary), list(words)
    stored: dict[str, Any] = {}
    if words and words[0].lower().endswith((".yaml", ".yml")):
        file = Path(words.pop(0))
        with explained(f"cannot read {file}"):
            # As strings, values mean what they would on the command line: `no` stays a word and 1e-3 is a number.
            settings = yaml.load(file.read_bytes(), yaml.BaseLoader) or {}
        if not isinstance(settings, dict):
            raise DAKDError(f"{file} must hold lines of the form `flag: value`")
        for name, value in settings.items():
            values = value if isinstance(value, list) else [json.dumps(value) if isinstance(value, dict) else value]
            if values not in ([], [""], ["null"], ["~"]):
                stored |= vars(parser.parse_args([f"--{name}", *values]))
    return stored | vars(parser.parse_args(words))


def quieten_libraries() -> None:
    """The recipes report their own progress."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    datasets.disable_progress_bars()
    warnings.filterwarnings("ignore", module=r"(torch|transformers|peft|sklearn|matplotlib)\b")
