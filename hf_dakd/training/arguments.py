"""`TrainingArguments`, with the settings of distillation and defaults that suit small students."""

from dataclasses import dataclass

import torch
from transformers import TrainingArguments

from ..errors import DAKDError
from ..fields import flag
from ..hardware import fastest_precision, has_accelerator
from ..methods import METHODS, method_named


@dataclass
class DAKDTrainingArguments(TrainingArguments):
    """The loss is `task + hint_weight * hints + kd_weight * kd + domain`."""

    method: str = flag("dakd", "Which loss terms and branches to use.", choices=list(METHODS))
    hint_weight: float = flag(0.1, "Chen's a: the weight of the hint loss.")
    kd_weight: float = flag(1.0, "Chen's b: the weight of the distillation loss.")
    temperature: float = flag(1.0, "Softens both distributions in soft distillation.")
    domain_weight: float = flag(0.1, "Kamath's λ: scales the gradient that the discriminators send to the encoders.")
    domain_schedule: str = flag("ramp", "Whether λ rises from zero or is constant.", choices=["ramp", "constant"])
    encoder_learning_rate: float = flag(1e-4, "Learning rate of a student's pretrained transformer layers.")
    early_stopping_patience: int = flag(3, "Stop after this many evaluations without a new best; 0 never stops.")

    learning_rate: float = flag(2e-3, "Peak learning rate. The recipes choose it for each backbone.")
    per_device_train_batch_size: int = flag(32, "Rows in a training batch, on each device.")
    per_device_eval_batch_size: int = flag(128, "Rows in an evaluation batch, on each device.")
    warmup_steps: float = flag(0.08, "Warm-up steps, or their share of all steps if under 1.")
    weight_decay: float = flag(0.01, "AdamW's weight decay.")
    logging_steps: float = flag(50, "Steps between logs, or their share of all steps if under 1.")
    bf16: bool | None = flag(None, "Train in bfloat16. By default, wherever the hardware is faster in it.")
    restore_callback_states_from_checkpoint: bool = flag(True, "Resume early stopping where it was.")

    def __post_init__(self) -> None:
        method_named(self.method)
        if not self.temperature > 0 or not min(self.hint_weight, self.kd_weight, self.domain_weight) >= 0:
            raise DAKDError("the temperature must be positive, and the loss weights must not be negative")
        if self.domain_schedule not in ("ramp", "constant"):
            raise DAKDError("domain_schedule must be ramp or constant")
        # Without this, several CPU processes would each believe that they are the main one.
        self.use_cpu: bool = self.use_cpu or not has_accelerator()
        if self.bf16 is None:
            precision = fastest_precision(self.use_cpu)
            self.fp16: bool = self.fp16 or precision == torch.float16
            self.bf16 = precision == torch.bfloat16 and not self.fp16
        # A batch may lack a domain, which leaves that domain's branch unused.
        if self.ddp_find_unused_parameters is None:  # type: ignore[has-type]
            self.ddp_find_unused_parameters = True
        self.label_names = ["labels"]
        super().__post_init__()
