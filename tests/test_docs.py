"""Every `dakd` command and Python snippet of the README and the manual runs, in order, on tiny models."""

import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from hf_dakd.cli import TRAINING_COMMANDS, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {page: re.findall(r"```(\w*)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL) for page in PAGES}
OURS = re.compile(r"^(?:dakd|accelerate) .*", re.MULTILINE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def run(command, base_model):
    program, *words = shlex.split(command, comments=True)
    if TRAINING_COMMANDS.keys() & words:
        words += ["--base_model", base_model, "--overwrite", "--max_steps", "2", "--mined_rows", "50"]
    if program == "accelerate":
        launch = [sys.executable, "-m", "accelerate.commands.launch", "--main_process_port", free_port()]
        subprocess.run([*launch, *words[1:]], check=True)
    else:
        assert main(words + ["--port", free_port()] * (words[0] == "serve")) == 0


@pytest.mark.parametrize(
    "page",
    [page for page, blocks in BLOCKS.items() if any(kind or OURS.search(text) for kind, text in blocks)],
    ids=lambda page: page.stem,
)
def test_the_page_runs(page, files, base_model, student, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: None)
    shutil.copytree(student, "out", ignore=shutil.ignore_patterns("_work"))
    shutil.copytree(ROOT / "examples", "examples")
    names = {"train": "pairs", "source": "other", "validation": "validation", "test": "test", "faq": "faq"}
    for role, name in names.items():
        shutil.copy(files[f"{role}_file"], f"{name}.csv")
    for kind, text in BLOCKS[page]:
        if kind == "python":
            exec(text, {})
        for command in OURS.findall(text.replace("\\\n", "")):
            run(command, base_model)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            assert f"# {heading.replace('-', ' ')}\n" in target.read_text(encoding="utf-8").lower()
