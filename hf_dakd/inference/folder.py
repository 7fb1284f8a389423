"""Read a saved student's folder, and find ONNX files that match its weights."""

import json
import logging
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import DAKDError, explained
from ..storage import digest_files

logger = logging.getLogger(__name__)
ENCODER, SCORER, MANIFEST = "encoder.onnx", "scorer.onnx", "export.json"
# `models.configuration_dakd.FORMAT_VERSION`, which cannot be imported without torch.
FORMAT_VERSION = 1


def is_student(folder: Path) -> bool:
    return str(_config(folder).get("model_type")).startswith("dakd")


def _config(folder: Path) -> dict[str, Any]:
    with explained(f"{folder} is not a finished model (config.json)"):
        return dict(json.loads((folder / "config.json").read_bytes()))


def read_config(folder: Path) -> dict[str, Any]:
    if not is_student(folder):
        raise DAKDError(f"{folder} is not an hf-dakd student; make one from it with `dakd distill --teacher`")
    config = _config(folder)
    if config["format_version"] > FORMAT_VERSION:
        raise DAKDError(f"{folder} has format version {config['format_version']}; upgrade hf-dakd to open it")
    return config


def weights_digest(folder: Path) -> str:
    with explained(f"cannot read the weights in {folder}"):
        return digest_files([folder / "model.safetensors"])


def current_export(folder: Path) -> tuple[Path, dict[str, Any]]:
    """The folder of graphs for these very weights, and its manifest. Changed weights are exported anew."""
    weights = weights_digest(folder)
    if manifest := _manifest(folder / "onnx", weights):
        return folder / "onnx", manifest
    from huggingface_hub import cached_assets_path

    # The model's own folder may be read-only or shared, and another process keeps torch out of this one.
    cached = cached_assets_path("hf_dakd", "onnx", weights)
    if not _manifest(cached, weights):
        logger.info(f"Exporting the weights in {folder} to ONNX; `dakd export` saves this step")
        command = [sys.executable, "-P", "-m", "hf_dakd", "export", str(folder.resolve()), "--output_dir", str(cached)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            reason = (done.stderr.strip().splitlines() or ["the export was killed"])[-1]
            raise DAKDError(reason.removeprefix("dakd: error: "))
    return cached, _manifest(cached, weights)


def _manifest(graphs: Path, weights: str) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        manifest = json.loads((graphs / MANIFEST).read_bytes())
        if manifest.get("weights") == weights:
            return manifest
    return {}
