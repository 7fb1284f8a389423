"""Tiny random models and a made-up matching task, so that nearly every test runs in seconds and offline."""

import csv
import os
import random
import shutil
import string

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

import pytest
import torch
from hypothesis import settings
from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors
from tokenizers.models import WordPiece
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

import hf_dakd
from hf_dakd.recipes.flags import quieten_libraries

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
quieten_libraries()

TOPICS = ("password parcel refund invoice coupon address account card delivery return price warranty").split()
FILLERS = ("how do i my the where is can you help with please about need a question").split()


def question(topic, generator):
    words = [*generator.sample(FILLERS, generator.randint(1, 4)), topic, topic]
    generator.shuffle(words)
    return " ".join(words)


def make_pairs(count, seed=0):
    """Two questions match when they name the same topic."""
    generator = random.Random(seed)
    rows = []
    for row in range(count):
        first, other = generator.sample(TOPICS, 2)
        rows.append((question(first, generator), question(first if row % 2 else other, generator), row % 2))
    return rows


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as handle:
        csv.writer(handle).writerows([header, *rows])
    return str(path)


def write_pairs(path, rows):
    return write_csv(path, ["text_a", "text_b", "label"], rows)


def make_base_model(folder, seed=0):
    """A BERT with random weights. The seed also shuffles its vocabulary."""
    letters = string.ascii_lowercase + string.digits + "[]?-"
    pieces = sorted({*TOPICS, *FILLERS, *letters, *(f"##{letter}" for letter in letters)})
    random.Random(seed).shuffle(pieces)
    vocabulary = {piece: place for place, piece in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *pieces])}
    backend = Tokenizer(WordPiece(vocabulary, unk_token="[UNK]"))
    backend.normalizer, backend.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    marks = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep")}
    names = ["input_ids", "token_type_ids", "attention_mask"]
    PreTrainedTokenizerFast(tokenizer_object=backend, model_input_names=names, **marks).save_pretrained(folder)
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = BertModel(BertConfig(vocab_size=len(vocabulary), **sizes))
    model.embeddings.word_embeddings.weight.data *= 10
    model.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session", autouse=True)
def private_export_cache(tmp_path_factory):
    from huggingface_hub import constants

    constants.HF_ASSETS_CACHE = os.environ["HF_ASSETS_CACHE"] = str(tmp_path_factory.mktemp("assets"))
    yield


@pytest.fixture(scope="session")
def base_model(tmp_path_factory):
    return make_base_model(tmp_path_factory.mktemp("models") / "tiny-bert")


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    sizes = {"train": 240, "validation": 120, "test": 200}
    paths = {
        f"{name}_file": write_pairs(folder / f"{name}.csv", make_pairs(count, seed))
        for seed, (name, count) in enumerate(sizes.items())
    }
    shouted = [(f"{a} z z", f"q {b}", label) for a, b, label in make_pairs(160, seed=9)]
    generator = random.Random(5)
    faq = [(topic, question(topic, generator), f"All about {topic}.") for topic in TOPICS for _ in range(6)]
    queries = [(f"{question(topic, generator)} ?", topic) for topic in TOPICS for _ in range(5)]
    log = [[question(generator.choice(TOPICS), generator)] for _ in range(300)]
    return paths | {
        "source_file": write_pairs(folder / "source.csv", shouted),
        "faq_file": write_csv(folder / "faq.csv", ["id", "question", "answer"], faq),
        "queries": write_csv(folder / "queries.csv", ["query", "id"], queries),
        "log": write_csv(folder / "log.csv", ["text"], log),
    }


@pytest.fixture(scope="session")
def flags(files, base_model):
    """Enough for a quick `distill` or `train`."""
    given = {name: files[name] for name in ("train_file", "validation_file")}
    return given | {"base_model": base_model, "bf16": False}


@pytest.fixture(scope="session")
def student(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("students") / "conv"
    hf_dakd.distill(**flags, output_dir=folder, student="conv", mined_rows=300, text_length=16)
    return folder


@pytest.fixture(scope="session")
def faq_student(files, base_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("students") / "faq"
    given = {"faq_file": files["faq_file"], "validation_file": files["queries"], "unlabeled_file": files["log"]}
    hf_dakd.distill(**given, base_model=base_model, output_dir=folder, student="conv", bf16=False)
    return folder


@pytest.fixture(scope="session")
def task(files):
    """Training rows, validation rows and their labels."""
    train, labels = hf_dakd.load_labelled(files["train_file"])
    return train, hf_dakd.load_labelled(files["validation_file"], labels)[0], labels


@pytest.fixture
def earlier(student, tmp_path):
    return shutil.copytree(student, tmp_path / "out", ignore=shutil.ignore_patterns("_work"))


def contents(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in folder.rglob("*")
        if file.is_file() and "_work" not in file.parts
    }


def as_words(flags):
    return [word for name, value in flags.items() for word in (f"--{name}", str(value))]


@pytest.fixture
def hub(monkeypatch, tmp_path_factory):
    """The repositories of a stand-in Hub, which this process and its children talk to."""
    import huggingface_hub
    import stand_in_hub
    from huggingface_hub import constants

    with stand_in_hub.running() as (address, repositories):
        cache = str(tmp_path_factory.mktemp("hub"))
        for name, value in {"ENDPOINT": address, "TOKEN": stand_in_hub.TOKEN, "HUB_CACHE": cache}.items():
            monkeypatch.setenv(f"HF_{name}", value)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("HF_HUB_DISABLE_XET", "1")
        url = address + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": address, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_XET": True}
        for name, value in (settings | {"HUGGINGFACE_CO_URL_TEMPLATE": url}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        yield repositories
