"""The rules of CONTRIBUTING.md's map."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "hf_dakd"
# Besides the plain files at the top of the package.
MAY_IMPORT = {
    "data": set(),
    "models": set(),
    "evaluation": {"data"},
    "teachers": {"data", "models", "evaluation"},
    "inference": {"data", "evaluation"},
    "saving": {"data", "models", "evaluation", "teachers", "inference"},
    "training": {"data", "models", "evaluation", "teachers", "saving"},
    "serving": {"data", "inference"},
    "recipes": {"data", "models", "evaluation", "teachers", "inference", "saving", "training"},
}


def imports_from_above(folder):
    trees = [ast.parse(file.read_bytes()) for file in (PACKAGE / folder).glob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.level == 2]
    return {(node.module or "").partition(".")[0] for node in nodes}


@pytest.mark.parametrize("folder", sorted(file.parent.name for file in PACKAGE.glob("*/__init__.py")))
def test_data_flows_one_way(folder):
    assert imports_from_above(folder) & MAY_IMPORT.keys() <= MAY_IMPORT[folder]


def test_the_model_files_stand_alone():
    assert not imports_from_above("models")
