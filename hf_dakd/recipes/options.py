"""What users can ask of the recipes. Each field is also a flag, and so is each of `DAKDTrainingArguments`."""

from dataclasses import dataclass, fields
from typing import Any, Self

from ..data.columns import FileOptions
from ..errors import DAKDError
from ..fields import flag, list_flag


@dataclass
class RunOptions(FileOptions):
    output_dir: str = flag("", "Folder for the finished model.")
    train_file: str | None = flag(None, "Labelled pairs or single texts.")
    validation_file: str | None = flag(None, "Rows for choosing and calibrating. By default, some are held out.")
    classes: list[str] = list_flag("The class names, negative first, where the labels alone are ambiguous.")
    regression: bool = flag(False, "The labels are numbers to predict, even if they are whole.")
    base_model: str | None = flag(
        None, "The sentence embedder that students start from. By default, chosen by language."
    )
    text_length: int | None = flag(None, "Tokens read of each text: 128 for pairs and 256 for single texts by default.")
    overwrite: bool = flag(False, "Replace a finished model in the output folder.")
    work_dir: str | None = flag(None, "Folder for teachers, scores and checkpoints; OUTPUT_DIR/_work by default.")
    trust_remote_code: bool = flag(False, "Run code that comes with a teacher.")
    allow_pickle: bool = flag(False, "Load a teacher whose weights are pickled.")

    @classmethod
    def split(cls, flags: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """These options, and the remaining flags, which are for the trainer."""
        lists = {item.name for item in fields(cls) if item.default_factory is list}
        own = {item.name: flags[item.name] for item in fields(cls) if flags.get(item.name) is not None}
        own |= {name: [own[name]] for name in lists & own.keys() if not isinstance(own[name], list | tuple)}
        options = cls(**own)
        if not options.output_dir:
            raise DAKDError("--output_dir is required")
        if options.text_length is not None and not 1 <= options.text_length <= 2048:
            raise DAKDError("--text_length must be from 1 to 2048")
        names = {item.name for item in fields(cls)}
        return options, {name: value for name, value in flags.items() if name not in names}


@dataclass
class TrainOptions(RunOptions):
    model: str = flag("conv", "A backbone, or a pretrained model to fine-tune as a cross-encoder.")
    lora: bool = flag(False, "Train the pretrained model as a LoRA adapter.")


@dataclass
class DistillOptions(RunOptions):
    faq_file: str | None = flag(None, "Questions and answers, in place of --train_file.")
    unlabeled_file: str | None = flag(None, "Texts or pairs for the teachers to label, such as a log of questions.")
    teacher: list[str] = list_flag("A finished model, as a folder or a Hub id. By default, they are chosen.")
    source_file: list[str] = list_flag("Labelled rows from another domain: source rows, a teacher's training, or both.")
    source_column: str | None = flag(None, "Make each value of this column of the source files a domain of its own.")
    source_model: str = flag("transformer", "The backbone or pretrained model of teachers trained on source files.")
    source_epochs: float = flag(2.0, "Epochs for teachers trained on source files.")
    max_source_rows: int | None = flag(None, "Use a sample of at most this many rows of each source domain.")
    target_teacher: str = flag(
        "auto", "A backbone or pretrained model to fine-tune on the target as a teacher, or none."
    )
    student: str = flag("auto", "conv, slim-N, transformer[-N], dam, bimpm or textcnn; auto tries the fast ones.")
    expertise: str = flag("calibrated", "How teachers are weighed: calibrated, or published for Chen's formulas.")
    mined_rows: int | None = flag(None, "How many new rows to make for the teachers to label. By default, chosen.")


@dataclass
class CompareOptions(DistillOptions):
    test_file: str | None = flag(None, "The rows that the methods are compared on.")
    methods: list[str] = list_flag(
        "Methods to compare with base, as in dakd or dakd:hint_weight=0. Validation picks among a|b."
    )
    seeds: list[int] = list_flag("Seeds for each method; 1 to 3 by default.")
    student: str = flag("conv", "The backbone that every method uses.")
