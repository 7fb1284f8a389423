"""Real kills, failed writes and caps on memory. Children that train fork with the libraries already imported."""

import gzip
import multiprocessing
import random
import resource
import shutil
import subprocess
import sys
import time

import pytest
from conftest import as_words, contents

from hf_dakd import DAKDError, Matcher
from hf_dakd.cli import main

CHILDREN = multiprocessing.get_context("forkserver")
CHILDREN.set_forkserver_preload(
    ["hf_dakd.recipes.distill", "sentence_transformers", "transformers.models.bert.modeling_bert", "matplotlib.figure"]
)
KILLS = 20


def command(words, limits, sender):
    class Pipe:
        write, flush, isatty = sender.send, bool, bool

    for kind, limit in limits.items():
        resource.setrlimit(kind, (limit, limit))
    sys.stderr = Pipe()
    sys.exit(main(words))


def run(words, limits=None, seconds=120):
    """The exit code, which is negative if it was killed after `seconds`, and what it said."""
    receiver, sender = CHILDREN.Pipe(duplex=False)
    child = CHILDREN.Process(target=command, args=(list(map(str, words)), limits or {}, sender))
    child.start()
    child.join(seconds)
    child.kill()
    child.join()
    said = ""
    while receiver.poll():
        said += receiver.recv()
    return child.exitcode, said


@pytest.fixture
def distill(flags):
    given = flags | {"student": "conv", "mined_rows": 500, "overwrite": True}
    return lambda folder: ["distill", *as_words(given | {"output_dir": folder})]


def test_kills_at_random_moments_lose_nothing(distill, earlier, tmp_path):
    assert run(["--help"])[0] == 0  # Starts the server that the children fork from.
    start = time.perf_counter()
    assert run(distill(tmp_path / "whole"))[0] == 0
    duration, generator, kills = time.perf_counter() - start, random.Random(0), 0
    old, new = contents(earlier), contents(tmp_path / "whole")["model.safetensors"]
    while kills < KILLS:
        folder, code = shutil.copytree(earlier, tmp_path / f"killed {kills} {generator.random()}"), -1
        while code:
            code, said = run(distill(folder), seconds=generator.uniform(0, duration) if kills < KILLS else 120)
            assert code <= 0, said
            kills += code < 0
            if not (folder / "config.json").exists():
                with pytest.raises(DAKDError, match="not a finished model"):
                    Matcher.from_pretrained(folder)
            elif contents(folder) != old:
                assert contents(folder)["model.safetensors"] == new
                assert Matcher.from_pretrained(folder).predict([("card", "card")]).shape == (1,)
        assert contents(folder)["model.safetensors"] == new and not list(folder.rglob(".partial-*"))


def test_failed_writes_give_one_line_and_lose_nothing(distill, earlier):
    """A limit on the size of files makes the system refuse each library's write in turn, as a full disk does."""
    old, size, failures = contents(earlier), 100, set()
    while (result := run(distill(earlier), {resource.RLIMIT_FSIZE: size}))[0]:
        code, said = result
        assert code == 1 and "Traceback" not in said and said.splitlines()[-1].startswith("dakd: error: "), said
        assert contents(earlier) == old
        failures.add(said.splitlines()[-1])
        size *= 4
    assert len(failures) > 1 and contents(earlier) != old


def cap_memory_and_time():
    resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize(
    ("name", "head", "body"),
    [
        ("one-line.csv", "question,answer\n", "a" * 100),
        ("open-quote.csv", 'question,answer\n"', "a" * 99 + "\n"),
        ("rows.csv", "question,answer\n", "how do i pay,by card\n"),
        ("rows.jsonl", "", '{"question": "how do i pay", "answer": "by card"}\n'),
        ("one-line.json", '[{"question": "', "a" * 100),
        ("lines.json", "[\n", '{"question": "' + "a" * 1000 + '", "answer": "b"},\n'),
    ],
    ids=lambda value: value[:16],
)
def test_ten_gigabytes_are_refused_within_a_cap_on_memory_and_time(student, tmp_path, name, head, body):
    file = tmp_path / f"{name}.gz"
    file.write_bytes(gzip.compress(head.encode()) + gzip.compress(body.encode() * (10**7 // len(body))) * 1000)
    words = [sys.executable, "-m", "hf_dakd", "ask", student, "pay", "--faq_file", file]
    done = subprocess.run(words, capture_output=True, text=True, preexec_fn=cap_memory_and_time, check=False)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "limit" in done.stderr, done.stderr
