"""The `Trainer`'s Hub arguments, applied to allow-listed pushes."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ..errors import DAKDError
from ..hub import MODEL_FILES, Repository

STATE_FILE = "trainer_state.json"
CHECKPOINT_FILES = (*MODEL_FILES, STATE_FILE, "optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state*.pth")


def open_repository(
    args: Any,
    token: str | None = None,
    revision: str | None = None,
    private: bool | None = None,
    holds_faq: bool = False,
) -> Repository:
    return Repository(
        args.hub_model_id or Path(args.output_dir).resolve().name,
        args.hub_private_repo if private is None else private,
        token or args.hub_token,
        revision or args.hub_revision,
        holds_faq,
    )


def push_checkpoint(repository: Repository, checkpoint: Path, strategy: str) -> None:
    """Upload a checkpoint where `hub_strategy` asks for it, without the local path in its state."""
    if strategy not in ("checkpoint", "all_checkpoints"):
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(checkpoint, Path(scratch, checkpoint.name)))
        state = json.loads((copy / STATE_FILE).read_text(encoding="utf-8")) | {"best_model_checkpoint": None}
        (copy / STATE_FILE).write_text(json.dumps(state), encoding="utf-8")
        place = "last-checkpoint" if strategy == "checkpoint" else checkpoint.name
        repository.upload(copy, f"Training in progress, {checkpoint.name}", CHECKPOINT_FILES, place)


def require_public_base(base_model: str) -> None:
    if Path(base_model).exists():
        raise DAKDError("an adapter names its base model, so to push one, give that model as a Hub id")
