"""Choose the device and the precision."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch


def has_accelerator() -> bool:
    return torch.accelerator.is_available()


def fastest_precision(use_cpu: bool) -> torch.dtype:
    if not use_cpu and torch.cuda.is_available():
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Without these instructions a CPU emulates bfloat16, which is slower than float32.
    return torch.bfloat16 if use_cpu and torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


@dataclass(frozen=True)
class Compute:
    """Where teachers run."""

    device: str = "cpu"
    precision: torch.dtype = torch.float32

    @classmethod
    def of(cls, args: Any) -> "Compute":
        """Those of a `TrainingArguments`."""
        return cls(str(args.device), torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else torch.float32)

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(torch.device(self.device).type, self.precision, enabled=self.precision != torch.float32)
