"""One run's arguments, work folder and models. Whatever it finishes is kept there, and found again by a rerun."""

import json
import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash
from accelerate import PartialState
from accelerate.utils import gather_object
from datasets import Dataset
from filelock import FileLock, Timeout
from transformers import PrinterCallback, ProgressCallback, TrainerCallback, set_seed

from .. import __version__
from ..errors import DAKDError, explained
from ..hardware import Compute
from ..hub import Repository
from ..publishing import WORK, require_free
from ..saving.finishing import save_weights
from ..storage import digest, staged
from ..teachers.cache import ScoreCache
from ..teachers.kinds import Teacher
from ..teachers.loading import TeacherLoader
from ..training.arguments import DAKDTrainingArguments
from ..training.pushing import STATE_FILE, open_repository, push_checkpoint
from ..training.trainer import DAKDTrainer
from .options import RunOptions

logger = logging.getLogger(__name__)
Build = Callable[[], tuple[Any, Any]]

# Flags about the machine, which teachers obey too. The others are for the student.
MACHINE_FLAGS = ("use_cpu", "bf16", "fp16", "tf32", "ddp_backend", "disable_tqdm", "per_device_eval_batch_size")
HUB_FLAGS = ("push_to_hub", "hub_token", "hub_private_repo", "hub_model_id", "hub_strategy", "hub_revision")
# A change in these does not change the weights.
INCIDENTAL_FLAGS = (*HUB_FLAGS, "resume_from_checkpoint", "disable_tqdm", "report_to", "run_name", "logging_steps")


class _QuietProgress(ProgressCallback):
    """The bar alone: each log would otherwise print a long line."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if self.training_bar is not None and "loss" in logs:
            self.training_bar.set_postfix(loss=f"{logs['loss']:.3f}")

    def on_prediction_step(self, *args: Any, **kwargs: Any) -> None:
        pass


class _EpochLines(TrainerCallback):
    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **kwargs: Any) -> None:
        shown = [name for name in ("accuracy", "auc", "pearson") if f"eval_{name}" in metrics]
        figures = ", ".join(f"{name} {metrics[f'eval_{name}']:.3f}" for name in shown)
        logger.info(f"  epoch {state.epoch:.3g}: {figures}")


class Workspace:
    def __init__(self, options: RunOptions, flags: dict[str, Any]) -> None:
        known = {item.name for item in fields(DAKDTrainingArguments)}
        if unknown := sorted(flags.keys() - known):
            raise DAKDError(f"unknown setting {unknown[0]!r}")
        self.options, self.flags = options, flags
        self.output_dir = Path(options.output_dir)
        self.folder = Path(options.work_dir or self.output_dir / WORK)
        with explained("invalid training arguments"):
            self.args = DAKDTrainingArguments(output_dir=str(self.output_dir), **flags)
        self.state = PartialState(cpu=self.args.use_cpu)
        self.loader = TeacherLoader(Compute.of(self.args), options.trust_remote_code, options.allow_pickle)
        self.cache = ScoreCache(self.folder / "scores")
        self.repository: Repository | None = None
        self._runs: list[Path] = []

    @contextmanager
    def opened(self, holds_faq: bool = False, publishes: bool = True) -> Iterator["Workspace"]:
        """Claim the folders, and settle the Hub repository, before any training."""
        lock = FileLock(self.folder / ".lock", timeout=0) if self.state.is_main_process else nullcontext()
        try:
            if publishes and self.state.is_main_process:
                require_free(self.output_dir, self.options.overwrite)
            self.folder.mkdir(parents=True, exist_ok=True)
            with lock:
                if self.state.is_main_process:
                    for leftover in list(self.folder.rglob(".partial-*")):
                        shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink(missing_ok=True)
                    if self.args.push_to_hub:
                        self.repository = open_repository(self.args, holds_faq=holds_faq)
                self.state.wait_for_everyone()
                yield self
                self.discard_checkpoints()
                self.state.wait_for_everyone()
        except Timeout as error:
            raise DAKDError(f"another run is working in {self.folder}") from error

    def discard_checkpoints(self) -> None:
        """They only serve to resume a run, unless the user asked for them."""
        if self.state.is_main_process and not self.flags.keys() & {"save_strategy", "save_steps", "save_total_limit"}:
            for checkpoint in [path for run in self._runs for path in run.glob("checkpoint-*")]:
                shutil.rmtree(checkpoint, ignore_errors=True)

    @property
    def model_name(self) -> str:
        return self.repository.name if self.repository else self.output_dir.resolve().name

    def fit(
        self,
        name: str,
        build: Build,
        rows: Dataset,
        validation: Dataset | None,
        schedule: dict[str, Any],
        *,
        identity: object,
        as_student: bool = True,
        pushes: bool = False,
    ) -> Teacher:
        """Train a model, or find it already trained. `identity` is whatever else `build` depends on."""
        flags = {key: value for key, value in self.flags.items() if as_student or key in MACHINE_FLAGS}
        flags = {key: value for key, value in flags.items() if key not in (*HUB_FLAGS, "method")}
        flags = {"bf16": self.args.bf16, "fp16": self.args.fp16} | schedule | flags
        settings = {key: value for key, value in flags.items() if key not in INCIDENTAL_FLAGS}
        key = digest(
            __version__, identity, settings, self.args.world_size, _digest_rows(rows), _digest_rows(validation)
        )
        finished, run = self.folder / "models" / key, self.folder / "runs" / key
        self._runs.append(run)
        if all(gather_object([finished.exists()])):
            logger.info(f"Reusing {name} from an earlier run")
        else:
            logger.info(f"Training {name} on {len(rows):,} rows")
            if pushes and self.args.push_to_hub:
                flags |= {flag: getattr(self.args, flag) for flag in HUB_FLAGS} | {"hub_model_id": self.model_name}
            trainer = self._train(build, rows, validation, run, flags)
            if self.state.is_main_process:
                with staged(finished) as scratch:
                    save_weights(trainer.model, trainer.processing_class, scratch)
                    trainer.state.save_to_json(scratch / STATE_FILE)
            self.state.wait_for_everyone()
        return replace(self.loader.load(str(finished)), name=name, folder=finished)

    def _train(
        self, build: Build, rows: Dataset, validation: Dataset | None, run: Path, flags: dict[str, Any]
    ) -> DAKDTrainer:
        defaults: dict[str, Any] = {"save_total_limit": 1, "save_strategy": "epoch", "disable_tqdm": None}
        if validation is not None and flags.get("eval_strategy") != "no":
            by_steps = flags.keys() & {"eval_steps", "save_steps"}
            every = flags.get("save_strategy") or flags.get("eval_strategy") or ("steps" if by_steps else "epoch")
            defaults |= {"eval_strategy": "epoch" if every in ("no", "best") else every, "save_strategy": every}
            defaults |= {"load_best_model_at_end": every != "no", "metric_for_best_model": "quality"}
            defaults |= dict.fromkeys(("eval_steps", "save_steps"), flags[min(by_steps)]) if by_steps else {}
        with explained("invalid training arguments"):
            args = DAKDTrainingArguments(output_dir=str(run), **defaults | flags)
        set_seed(args.seed)
        model, tokenizer = build()
        if args.resume_from_checkpoint not in (None, True, False, "true", "True"):
            model = self._adopt(Path(args.resume_from_checkpoint), run, model)
        trainer = DAKDTrainer(model, args, train_dataset=rows, eval_dataset=validation, processing_class=tokenizer)
        trainer.remove_callback(PrinterCallback)
        trainer.remove_callback(ProgressCallback)
        trainer.add_callback(_QuietProgress() if _shows_bars(flags) else _EpochLines())
        self.state.wait_for_everyone()
        trainer.train(resume_from_checkpoint=_last_whole_checkpoint(run))
        return trainer

    def _adopt(self, checkpoint: Path, run: Path, model: Any) -> Any:
        """Copy a named checkpoint into the run of the student that it belongs to, where it can also count as the best.

        Returns the model to train, with the checkpoint's own number of convolutions.
        """
        with explained(f"{checkpoint} is not a checkpoint"):
            step = json.loads((checkpoint / STATE_FILE).read_bytes())["global_step"]
            config = checkpoint / "config.json"
            saved = json.loads(config.read_bytes()) if config.exists() else {}
        kind = ("backbone", "encoder_layers", "encoder_inner_size", "shared", "private")
        if any(saved.get(key) != getattr(model.config, key, None) for key in kind):
            logger.info(f"{checkpoint} is of another kind of model, so it is not used for this one")
            return model
        if self.state.is_main_process and not (run / f"checkpoint-{step}").exists():
            with staged(run / f"checkpoint-{step}") as copy:
                shutil.copytree(checkpoint, copy, copy_function=shutil.copyfile)
        if saved.get("backbone") == "conv" and saved["depth"] != model.config.depth:
            return type(model).from_pretrained(checkpoint)
        return model

    def push(self, student: Teacher | None, checkpoints_pushed: bool = False) -> None:
        """Upload the finished model, and those of its checkpoints that `hub_strategy` asks for."""
        if self.repository is None:
            return
        if student and student.folder and not checkpoints_pushed:
            for checkpoint in _checkpoints(self.folder / "runs" / student.folder.name):
                push_checkpoint(self.repository, checkpoint, self.args.hub_strategy)
        self.repository.upload(self.output_dir, "End of training")
        logger.info(f"Pushed to {self.repository.name}")


def _shows_bars(flags: dict[str, Any]) -> bool:
    return sys.stderr.isatty() and not flags.get("disable_tqdm")


def _digest_rows(rows: Dataset | None) -> str | None:
    if rows is None:
        return None
    table, state = rows.with_format("arrow")[:], xxhash.xxh3_128()
    for column in table.columns:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, pa.schema([("values", column.type)])) as writer:
            writer.write_table(pa.table({"values": column}).combine_chunks())
        state.update(sink.getvalue())
    return state.hexdigest()


def _checkpoints(run: Path) -> list[Path]:
    """Oldest first. The trainer writes its state last, so a checkpoint with a readable one is whole."""
    whole = []
    for checkpoint in sorted(run.glob("checkpoint-*"), key=lambda path: int(path.name.rpartition("-")[2])):
        with suppress(OSError, ValueError):
            json.loads((checkpoint / STATE_FILE).read_bytes())
            whole.append(checkpoint)
    return whole


def _last_whole_checkpoint(run: Path) -> str | None:
    if whole := _checkpoints(run):
        logger.info(f"Continuing from {whole[-1].name}")
        return str(whole[-1])
    return None
