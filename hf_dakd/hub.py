"""Model folders by path or Hub id, and pushes that carry an allow-list of files."""

import re
from collections.abc import Sequence
from pathlib import Path

from .errors import DAKDError, explained

FAQ_FILE = "faq.npz"
MODEL_FILES = (
    "config.json",
    "model.safetensors",
    "adapter_config.json",
    "adapter_model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "onnx/encoder.onnx",
    "onnx/scorer.onnx",
    "onnx/export.json",
    "README.md",
    "report.json",
    "expertise.png",
    FAQ_FILE,
    *(file.name for file in sorted((Path(__file__).parent / "models").glob("[!_]*.py"))),
)


def local_folder(
    model: str | Path, files: Sequence[str] = MODEL_FILES, revision: str | None = None, token: str | None = None
) -> Path:
    """The folder itself, or a download of `files` from the Hub id `owner/name[@revision]`."""
    if Path(model).is_dir():
        return Path(model)
    hub_id = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)(?:@(.+))?", str(model))
    if isinstance(model, Path) or not hub_id:
        raise DAKDError(f"{model}: no such folder, and not a Hub id of the form owner/name")
    from huggingface_hub import snapshot_download

    with explained(f"{model} is not a folder, and cannot be downloaded (check the name, login and network)"):
        return Path(
            snapshot_download(hub_id[1], revision=revision or hub_id[2], allow_patterns=list(files), token=token)
        )


def public_name(model: str) -> str:
    """A model's name without the path that leads to it."""
    return Path(model).resolve().name if Path(model).exists() else model


class Repository:
    """A Hub repository whose privacy is settled before anything is sent."""

    def __init__(
        self,
        name: str,
        private: bool | None = None,
        token: str | None = None,
        revision: str | None = None,
        holds_faq: bool = False,
    ) -> None:
        from huggingface_hub import HfApi

        self.api, self.revision = HfApi(token=token), revision
        private = True if private is None and holds_faq else private
        with explained(f"cannot push to {name}"):
            self.name = self.api.create_repo(name, private=private, exist_ok=True).repo_id
            if private and not self.api.model_info(self.name).private:
                raise DAKDError(f"{self.name} is public; make it private, or pass --hub_private_repo false")
            if revision:
                self.api.create_branch(self.name, branch=revision, exist_ok=True)

    def upload(self, folder: Path, message: str, files: Sequence[str] = MODEL_FILES, place: str = "") -> object:
        """One commit, which also removes those of `files` that the folder no longer has."""
        with explained(f"cannot push to {self.name}"):
            return self.api.upload_folder(
                repo_id=self.name,
                folder_path=folder,
                path_in_repo=place,
                allow_patterns=list(files),
                delete_patterns=list(files),
                commit_message=message,
                revision=self.revision,
            )


def push_folder(model: str | Path, name: str, private: bool | None = None) -> str:
    """Upload a finished model. One that holds an FAQ is private unless `private` is False."""
    folder = local_folder(model)
    if not (folder / "config.json").exists():
        raise DAKDError(f"{folder} is not a finished model")
    repository = Repository(name, private, holds_faq=(folder / FAQ_FILE).exists())
    repository.upload(folder, "Upload with hf-dakd")
    return repository.name
