"""Open any teacher from a folder or the Hub, without running its code or unpickling its weights unless asked."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from ..errors import DAKDError, explained
from ..hardware import Compute
from ..hub import local_folder, public_name
from ..models import DAKDForSequenceClassification
from ..storage import digest, digest_files
from .kinds import CrossEncoder, Embedder, SavedStudent, Teacher

SAFE_FILES = ("*.json", "*model.safetensors", "model-*.safetensors", "*.txt", "*.model")
PICKLES = ("*pytorch_model*.bin", "adapter_model.bin")


def _json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _parts(folder: Path) -> list[Path]:
    """A sentence embedder keeps its later modules in numbered folders."""
    return [folder, *(part for part in folder.glob("[0-9]*") if part.is_dir())]


@dataclass
class TeacherLoader:
    """Loads each model once. Adapters on the same base model share it."""

    compute: Compute = field(default_factory=Compute)
    trust_remote_code: bool = False
    allow_pickle: bool = False
    _teachers: dict[str, Teacher] = field(default_factory=dict)
    _folders: dict[str, Path] = field(default_factory=dict)
    _adapted: dict[str, Any] = field(default_factory=dict)

    def load_all(self, names: Sequence[str]) -> list[Teacher]:
        return [self.load(name) for name in dict.fromkeys(map(str, names))]

    def load(self, name: str) -> Teacher:
        if name not in self._teachers:
            with explained(f"cannot load {name}"):
                self._teachers[name] = self._open(name)
        return self._teachers[name]

    def embedder(self, name: str) -> Embedder | SavedStudent:
        teacher = self.load(name)
        if isinstance(teacher, Embedder) or (isinstance(teacher, SavedStudent) and teacher.model.uses_cosine):
            return teacher
        raise DAKDError(f"{name} is not a sentence embedder, which this job needs")

    @property
    def _patterns(self) -> list[str]:
        return [*SAFE_FILES, *(PICKLES if self.allow_pickle else ()), *(["*.py"] if self.trust_remote_code else ())]

    def folder(self, name: str) -> Path:
        if name not in self._folders:
            folder = local_folder(name, self._patterns)
            pickled = any(
                any(part.glob("*model*.bin")) and not any(part.glob("*.safetensors")) for part in _parts(folder)
            )
            if not self.allow_pickle and (pickled or not any(folder.rglob("*.safetensors"))):
                raise DAKDError(
                    f"{name} has no safetensors weights; if it has pickled ones that you trust, pass --allow_pickle"
                )
            self._folders[name] = folder
        return self._folders[name]

    def fingerprint(self, name: str) -> str:
        """A digest of the model's files."""
        parts = _parts(self.folder(name))
        return digest_files(sorted({file for part in parts for kind in self._patterns for file in part.glob(kind)}))

    @property
    def options(self) -> dict[str, Any]:
        """For `from_pretrained`."""
        safetensors = None if self.allow_pickle else True
        return {"trust_remote_code": self.trust_remote_code, "use_safetensors": safetensors, "dtype": torch.float32}

    def tokenizer(self, folder: Path, config: Any) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=self.trust_remote_code)
        tokenizer.model_max_length = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512))
        return tokenizer

    def _open(self, name: str) -> Teacher:
        folder, fingerprint = self.folder(name), self.fingerprint(name)
        shown = public_name(name)
        if (folder / "adapter_config.json").exists():
            return self._adapter(shown, folder, fingerprint)
        if not (folder / "config.json").exists() and not (folder / "modules.json").exists():
            raise DAKDError(f"{name} has no config.json, so it is not a finished model")
        architectures = _json(folder / "config.json").get("architectures") if (folder / "config.json").exists() else []
        if not any(kind.endswith("ForSequenceClassification") for kind in architectures or []):
            return Embedder(shown, fingerprint, self._sentence_transformer(folder), self.compute)
        model, report = AutoModelForSequenceClassification.from_pretrained(
            folder, output_loading_info=True, **self.options
        )
        if report["missing_keys"]:
            raise DAKDError(f"{name} lacks the weights {sorted(report['missing_keys'])[0]}")
        model = model.to(self.compute.device).eval().requires_grad_(False)
        if isinstance(model, DAKDForSequenceClassification):
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            return SavedStudent(shown, fingerprint, model, self.compute, tokenizer)
        return CrossEncoder(shown, fingerprint, model, self.compute, self.tokenizer(folder, model.config))

    def _sentence_transformer(self, folder: Path) -> Any:
        from sentence_transformers import SentenceTransformer

        modules = _json(folder / "modules.json") if (folder / "modules.json").exists() else []
        if not self.trust_remote_code and any(
            not part["type"].startswith("sentence_transformers.") for part in modules
        ):
            raise DAKDError(f"{folder.name} runs code of its own; pass --trust_remote_code if you trust it")
        options = self.options
        trusted = options.pop("trust_remote_code")
        return SentenceTransformer(
            str(folder), device=self.compute.device, trust_remote_code=trusted, model_kwargs=options
        )

    def _adapter(self, name: str, folder: Path, fingerprint: str) -> Teacher:
        from peft import PeftModel

        base_name = _json(folder / "adapter_config.json")["base_model_name_or_path"]
        base_folder, base_fingerprint = self.folder(base_name), self.fingerprint(base_name)
        # An adapter trained here keeps its label names in a config.json beside it.
        own_config = (folder / "config.json").exists()
        config = AutoConfig.from_pretrained(
            folder if own_config else base_folder, trust_remote_code=self.trust_remote_code
        )
        if not own_config:
            config.num_labels = _head_size(folder) or config.num_labels
        adapter, shared = f"adapter_{fingerprint}", digest(base_fingerprint, config.num_labels)
        if shared not in self._adapted:
            base = AutoModelForSequenceClassification.from_pretrained(
                base_folder, config=config, ignore_mismatched_sizes=True, **self.options
            )
            adapter = "default"  # PEFT saves an adapter of any other name in a subfolder.
            self._adapted[shared] = PeftModel.from_pretrained(base, folder)
        elif adapter not in self._adapted[shared].peft_config:
            self._adapted[shared].load_adapter(folder, adapter_name=adapter)
        model = self._adapted[shared].to(self.compute.device).eval()
        tokenizer = self.tokenizer(folder if (folder / "tokenizer_config.json").exists() else base_folder, config)
        outputs = [label for _, label in sorted(config.id2label.items())]
        return CrossEncoder(
            name, digest(fingerprint, base_fingerprint), model, self.compute, tokenizer, None, adapter, outputs
        )


def _head_size(adapter: Path) -> int | None:
    """The number of classes, which PEFT itself records only in the shape of the head."""
    from peft.utils import load_peft_weights

    endings = ("classifier.weight", "classifier.out_proj.weight", "score.weight")
    weights = load_peft_weights(str(adapter), device="cpu")
    return next(
        (len(weight) for key, weight in weights.items() if key.endswith(tuple(f".{end}" for end in endings))), None
    )
