"""One trainer for every method."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from transformers import EarlyStoppingCallback, Trainer

from ..data.collating import TokenisedRows, collate
from ..data.labels import LabelSpace
from ..errors import DAKDError, explained
from ..evaluation.metrics import quick_metrics
from ..methods import method_named
from ..models import DAKDForSequenceClassification
from ..saving.finishing import save_student
from . import losses
from .arguments import DAKDTrainingArguments
from .pushing import open_repository, push_checkpoint
from .sampling import MixedSampler

# An encoder that outruns its discriminator swaps the domains' features back and forth, and never merges them.
# A discriminator that learns fast and forgets fast damps that.
DISCRIMINATOR_SPEEDUP = 10
DISCRIMINATOR_DECAY_PER_STEP = 0.15
TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


class DAKDTrainer(Trainer):
    """Train on the task loss, distillation, hints and the domain losses, as `args.method` says.

    Datasets hold texts, not token ids: `text_a`, `text_b` for pairs, and `label` (NaN or None for an unlabelled row).
    `add_teacher_columns` and `with_sources` add what the other terms need. Any other sequence classifier can be
    trained here too, without the terms that need a student's branches.
    """

    def __init__(self, model: Any = None, args: DAKDTrainingArguments | None = None, **kwargs: Any) -> None:
        args = args or DAKDTrainingArguments()
        if kwargs.get("processing_class") is None:
            raise DAKDError("DAKDTrainer needs the model's tokenizer as processing_class")
        super().__init__(model=model, args=args, **{"data_collator": collate} | kwargs)
        self.method = method_named(args.method)
        self.is_student = isinstance(self.model, DAKDForSequenceClassification)
        if self.is_student:
            self.model.stem.table.requires_grad_(False)  # `from_pretrained` forgets this.
        self.domain_count = 1 + getattr(self.model.config, "num_sources", 0)
        self.regression = self.model.config.problem_type == "regression"
        # Each term is divided by its own row count over the whole update, so the Trainer must not divide again.
        self.loss_is_scaled_for_ga = self.model_accepts_loss_kwargs = True
        self.train_dataset: Any = self._tokenised(self.train_dataset)
        self.eval_dataset: Any = self._tokenised(self.eval_dataset)
        self.compute_metrics: Any = self.compute_metrics or self._default_metrics
        self._logged: dict[str, list[Tensor]] = defaultdict(list)
        if args.load_best_model_at_end and args.early_stopping_patience:
            self.add_callback(EarlyStoppingCallback(args.early_stopping_patience))
        if self.train_dataset is not None:
            self._check_rows(self.train_dataset)

    def _check_rows(self, rows: TokenisedRows) -> None:
        if self.method.kd and not rows.teachers:
            raise DAKDError(f"the method {self.args.method} needs teachers: call add_teacher_columns on the rows")
        if rows.domains.max() >= self.domain_count or (self.method.sources and self.domain_count == 1):
            raise DAKDError("the model, the method and the rows disagree about sources: give new_student the same ones")

    def _tokenised(self, rows: Any) -> Any:
        if isinstance(rows, dict):
            return {name: self._tokenised(part) for name, part in rows.items()}
        return TokenisedRows(rows, self.processing_class, self.regression) if isinstance(rows, Dataset) else rows

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        return super().get_eval_dataloader(self._tokenised(eval_dataset))

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return super().get_test_dataloader(self._tokenised(test_dataset))

    def _get_train_sampler(self, *_: Any, **__: Any) -> MixedSampler:
        args = self.args
        seed = args.seed if args.data_seed is None else args.data_seed
        update_size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        return MixedSampler(self.train_dataset, update_size, seed, bool(self.method.kd or self.method.domain_loss))

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        fresh = self.optimizer is None
        optimizer = super().create_optimizer(*args, **kwargs)
        if fresh and self.is_student:
            critics = {weight for name, weight in self.model.named_parameters() if "discriminator" in name}
            fast = DISCRIMINATOR_SPEEDUP * self.args.learning_rate
            rates = [
                (set(self.model.stem.parameters()), {"lr": self.args.encoder_learning_rate}),
                (critics, {"lr": fast, "weight_decay": DISCRIMINATOR_DECAY_PER_STEP / (fast or 1)}),
            ]
            for group, (special, changes) in product(list(optimizer.param_groups), rates):
                if moved := [weight for weight in group["params"] if weight in special]:
                    group["params"] = [weight for weight in group["params"] if weight not in special]
                    optimizer.add_param_group(group | changes | {"params": moved})
        return optimizer

    def _row_counts(self, batch: dict[str, Tensor]) -> Tensor:
        """Three rows by domain: all rows, labelled rows, and rows with hints."""
        members = torch.nn.functional.one_hot(batch["domains"], self.domain_count).float()
        labelled = ~batch["labels"].isnan()
        return torch.stack([torch.ones_like(labelled), labelled, batch.get("hinted", labelled)]).float() @ members

    def get_batch_samples(self, epoch_iterator: Iterator, *args: Any, **kwargs: Any) -> tuple[list, Tensor | None]:
        batches, _ = super().get_batch_samples(epoch_iterator, *args, **kwargs)
        if not batches:
            return batches, None
        counts = torch.stack([self._row_counts(batch) for batch in batches]).sum(0).to(self.args.device)
        return batches, self.accelerator.reduce(counts, "mean")

    def _get_num_items_in_batch(self, *_: Any, **__: Any) -> None:
        """The stock count knows one loss term; `get_batch_samples` counts for all of them."""

    @property
    def domain_weight(self) -> float:
        progress = self.state.global_step / max(1, self.state.max_steps)
        return self.args.domain_weight * (losses.ramp(progress) if self.args.domain_schedule == "ramp" else 1)

    def compute_loss(
        self,
        model: Any,
        inputs: dict[str, Tensor],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | None = None,
        **kwargs: Any,
    ) -> Any:
        passed: dict[str, Any] = {name: inputs[name] for name in TOKEN_INPUTS if name in inputs}
        if self.is_student:
            passed |= {"domains": inputs["domains"], "entries": inputs.get("entries")}
            passed["domain_weight"] = self.domain_weight
        outputs = model(**passed)
        counts = self._row_counts(inputs) if num_items_in_batch is None else num_items_in_batch
        terms = self.loss_terms(outputs, inputs, counts)
        weights = {"hint": self.args.hint_weight, "kd": self.args.kd_weight}
        loss = sum(weights.get(name, 1) * term for name, term in terms.items())
        if not torch.isfinite(loss):
            raise DAKDError(f"the loss is not finite at step {self.state.global_step}; lower --learning_rate")
        if model.training:
            self._record(terms, outputs, inputs["domains"])
        return (loss, {"logits": outputs.logits}) if return_outputs else loss

    def loss_terms(self, outputs: Any, inputs: dict[str, Tensor], counts: Tensor) -> dict[str, Tensor]:
        """This batch's share of each term, before the weights a and b."""
        labels, domains, method = inputs["labels"], inputs["domains"], self.method
        rows, labelled_rows, hinted_rows = counts.clamp(min=1e-6)
        # The target's mean, plus the mean of the sources' means: Kamath's L5 + L4, and L3 + L2.
        share = torch.where(domains == 0, 1.0, 1 / max(1, self.domain_count - 1))
        task = losses.task_loss(outputs.logits, labels.nan_to_num(), self.regression)
        terms = {"task": (task * ~labels.isnan() * share / labelled_rows[domains]).sum()}
        if method.kd and "teacher_logits" in inputs:
            if method.kd == "hard" and not self.regression:
                kd = losses.hard_kd_loss(outputs.logits, inputs["teacher_logits"])
            else:
                kd = losses.soft_kd_loss(
                    outputs.logits, inputs["teacher_logits"], self.args.temperature, self.regression
                )
            terms["kd"] = (kd * inputs["kd_weights"]).sum() / rows[0]
            if method.hints and outputs.get("hints") is not None:
                hints = losses.hint_loss(outputs.hints, inputs["teacher_hints"], self.model.config.hint_sizes)
                terms["hint"] = (hints * inputs["hint_weights"]).sum() / hinted_rows[0]
        if outputs.get("shared_domain_logits") is not None:
            terms["shared_domain"] = losses.domain_loss(outputs.shared_domain_logits, domains).sum() / rows.sum()
        if outputs.get("confusion_logits") is not None:
            terms["confusion"] = losses.confusion_loss(outputs.confusion_logits).sum() / rows.sum()
        if outputs.get("private_domain_logits") is not None:
            private = losses.domain_loss(outputs.private_domain_logits, domains)
            terms["private_domain"] = (private * share / rows[domains]).sum()
        return terms

    def _record(self, terms: dict[str, Tensor], outputs: Any, domains: Tensor) -> None:
        for name, term in terms.items():
            self._logged[f"{name}_loss"].append(term.detach() * self.args.gradient_accumulation_steps)
        for branch in ("shared", "private"):
            if (logits := outputs.get(f"{branch}_domain_logits")) is not None:
                self._logged[f"{branch}_discriminator_accuracy"].append((logits.argmax(-1) == domains).float().mean())

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if "loss" in logs:
            logs |= {name: torch.stack(values).mean().item() for name, values in self._logged.items()}
            self._logged.clear()
            rows = self.train_dataset
            if rows.teachers:
                weights = rows.kd_weights[rows.domains == 0].mean(0).tolist()
                logs |= {f"expertise/{name}": weight for name, weight in zip(rows.teachers, weights, strict=True)}
            if self.method.domain_loss:
                logs["domain_weight"] = self.domain_weight
        super().log(logs, *args, **kwargs)

    def _default_metrics(self, prediction: Any) -> dict[str, float]:
        labels = LabelSpace(tuple(self.model.config.class_names))
        return quick_metrics(prediction.predictions, prediction.label_ids, labels)

    def _save(self, output_dir: str | None = None, *args: Any, **kwargs: Any) -> None:
        super()._save(output_dir, *args, **kwargs)
        # That pickle holds the Hub token and local paths, and resuming does not read it.
        (Path(output_dir or self.args.output_dir) / "training_args.bin").unlink(missing_ok=True)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        with explained("cannot save a checkpoint (is the disk full?)"):
            super()._save_checkpoint(*args, **kwargs)

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        if self.is_world_process_zero():
            self.repository = open_repository(self.args, token=token, private=private)
            self.hub_model_id, self.push_in_progress = self.repository.name, None

    def push_to_hub(
        self,
        commit_message: str = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        """Push the student as it would be served, and nothing else from `output_dir`. It always blocks."""
        if not self.is_world_process_zero():
            return None
        repository = open_repository(self.args, token=token, revision=revision, private=private)
        # Building the served copy draws random numbers, which must not change the rest of the training.
        with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng(devices=[]):
            save_student(self.model, self.processing_class, folder, name=repository.name)
            return repository.upload(Path(folder), commit_message)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        if self.is_world_process_zero() and self.args.hub_strategy != "end":
            self.push_to_hub(f"Training in progress, step {self.state.global_step}")
            push_checkpoint(self.repository, Path(checkpoint_folder), self.args.hub_strategy)
