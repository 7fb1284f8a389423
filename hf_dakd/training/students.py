"""Start a student from a pretrained model."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedTokenizerFast

from ..data.labels import LabelSpace
from ..data.rows import is_pairs, sides
from ..data.teacher_columns import hint_sizes
from ..errors import DAKDError, explained
from ..methods import method_named
from ..models import DAKDConfig, DAKDForSequenceClassification, DAMConfig, DAMForSequenceClassification
from ..teachers.defaults import ENGLISH
from ..teachers.loading import TeacherLoader
from .pruning import prune

Student = DAKDForSequenceClassification


@dataclass(frozen=True)
class Shape:
    """A backbone's default size and schedule. With `split_width`, two branches share the width between them."""

    width: int
    learning_rate: float
    epochs: int
    many_rows: int = 20_000
    split_width: bool = False


SHAPES = {
    "conv": Shape(128, 3e-3, 6, split_width=True),
    "transformer": Shape(128, 1e-3, 3, 10_000, split_width=True),
    "dam": Shape(200, 1e-3, 6),
    "bimpm": Shape(100, 2e-3, 6),
    "textcnn": Shape(100, 1e-3, 6),
}
CUT_TRANSFORMER = re.compile(r"(transformer|slim)-(?P<layers>0*[1-9][0-9]*)")
# The share of its feed-forward neurons that a slim student keeps.
SLIM_SHARE = 0.25


def parse_student(name: str) -> tuple[str, int | None]:
    """The backbone, and the N of `transformer-N` or `slim-N`: pretrained layers, of which `transformer` takes all."""
    if cut := CUT_TRANSFORMER.fullmatch(name):
        return "transformer", int(cut["layers"])
    if name not in SHAPES:
        raise DAKDError(f"unknown student {name!r}; choose from {', '.join(SHAPES)}, transformer-N or slim-N")
    return name, None


def is_student_name(name: str) -> bool:
    return name in SHAPES or bool(CUT_TRANSFORMER.fullmatch(name))


def is_slim(name: str) -> bool:
    return name.startswith("slim-")


def layer_count(base_folder: Path) -> int:
    return getattr(AutoConfig.from_pretrained(base_folder, trust_remote_code=False), "num_hidden_layers", 0)


def new_student(
    name: str,
    rows: Dataset,
    labels: LabelSpace,
    method: str = "dakd",
    base_model: str = ENGLISH.base_model,
    **settings: Any,
) -> tuple[Student, PreTrainedTokenizerFast]:
    """An untrained student and its tokenizer, shaped for the training `rows`. `settings` go to `DAKDConfig`."""
    (backbone, layers), row, shape = parse_student(name), method_named(method), SHAPES[parse_student(name)[0]]
    folder = TeacherLoader().folder(base_model)
    with explained(f"cannot load the base model {base_model}"):
        base = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32)
        base_tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    table = base.get_input_embeddings().weight.detach()
    sources = max(rows.unique("domain")) if row.sources and "domain" in rows.column_names else 0
    if row.sources and not sources:
        raise DAKDError(f"the method {method} needs source rows; pass --source_file")
    pairs = settings.get("cosine_only") or is_pairs(rows)
    defaults = {
        "backbone": backbone,
        "shared": row.shared,
        "private": row.private,
        "vocab_size": table.shape[0],
        "embedding_size": table.shape[1],
        "width": shape.width // (row.shared + row.private) if shape.split_width else shape.width,
        "pairs": pairs,
        "text_length": 128 if pairs else 256,
        "class_names": labels.names,
        "num_sources": sources,
        "hint_sizes": hint_sizes(rows) if row.hints else [],
        "domain_loss": row.domain_loss,
    }
    settings = defaults | settings
    if backbone == "transformer":
        settings |= _encoder_settings(base.config, layers, settings["text_length"], base_model)
    model = (
        DAMForSequenceClassification(DAMConfig(**settings)) if backbone == "dam" else Student(DAKDConfig(**settings))
    )
    with torch.no_grad():
        if backbone == "transformer":
            _copy_bert(base, model)
        else:
            centred = table - table.mean(0)
            model.stem.table.weight.copy_(centred / centred.std())
        if model.uses_cosine:
            # A binary student starts out as the embedder that it is cut from.
            model.cosine.weight.fill_(8.0 * labels.binary)
            model.cosine.bias.fill_(-5.0 * labels.binary)
    tokenizer = _tokenizer(base_tokenizer, model.config)
    if is_slim(name):
        texts = [text for side in sides(rows) for text in side]
        prune(model, tokenizer, texts, round(SLIM_SHARE * model.config.encoder_inner_size))
    return model, tokenizer


def _encoder_settings(base: Any, layers: int | None, text_length: int, name: str) -> dict[str, int]:
    if base.model_type != "bert" or base.hidden_act != "gelu":
        raise DAKDError(f"the transformer student needs a BERT base model, and {name} is {base.model_type}")
    if (layers or 0) > base.num_hidden_layers:
        raise DAKDError(f"{name} has only {base.num_hidden_layers} layers")
    return {
        "encoder_layers": layers or base.num_hidden_layers,
        "encoder_heads": base.num_attention_heads,
        "encoder_inner_size": base.intermediate_size,
        "text_length": min(text_length, base.max_position_embeddings - 2),
    }


def _copy_bert(bert: Any, model: Student) -> None:
    stem, source = model.stem, bert.embeddings
    stem.table.weight.copy_(source.word_embeddings.weight)
    positions = source.position_embeddings.weight[: stem.positions.num_embeddings]
    stem.positions.weight.copy_(positions + source.token_type_embeddings.weight[0])
    stem.norm.load_state_dict(source.LayerNorm.state_dict())
    for ours, theirs in zip(stem.layers, bert.encoder.layer, strict=False):
        attention = [theirs.attention.self.query, theirs.attention.self.key, theirs.attention.self.value]
        ours.query_key_value.weight.copy_(torch.cat([part.weight for part in attention]))
        ours.query_key_value.bias.copy_(torch.cat([part.bias for part in attention]))
        ours.attention_output.load_state_dict(theirs.attention.output.dense.state_dict())
        ours.attention_norm.load_state_dict(theirs.attention.output.LayerNorm.state_dict())
        ours.expand.load_state_dict(theirs.intermediate.dense.state_dict())
        ours.contract.load_state_dict(theirs.output.dense.state_dict())
        ours.output_norm.load_state_dict(theirs.output.LayerNorm.state_dict())


def _tokenizer(base: Any, config: DAKDConfig) -> PreTrainedTokenizerFast:
    """The base model's vocabulary, framing both sides of a pair alike, so that each can be encoded alone."""
    backend = Tokenizer.from_str(base.backend_tokenizer.to_str())
    opening, closing = base.cls_token or base.bos_token, base.sep_token or base.eos_token
    frame = ([opening] if config.encoder_layers else []) + ["${text}", closing]
    first, second = ([f"{part.replace('{text}', text)}:{side}" for part in frame] for side, text in enumerate("AB"))
    marks = [(mark, backend.token_to_id(mark)) for mark in dict.fromkeys((opening, closing))]
    backend.post_processor = TemplateProcessing(single=first, pair=first + second, special_tokens=marks)
    backend.no_padding()
    backend.no_truncation()
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        unk_token=base.unk_token,
        pad_token=base.pad_token or closing,
        sep_token=closing,
        model_max_length=(config.text_length + len(frame) - 1) * (2 if config.pairs else 1),
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        split_special_tokens=True,
    )
