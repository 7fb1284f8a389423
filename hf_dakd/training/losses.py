"""The loss terms. Each is a pure function of tensors that gives one float32 value for each row."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ..models.modeling_dakd import task_loss

__all__ = ["confusion_loss", "domain_loss", "hard_kd_loss", "hint_loss", "ramp", "soft_kd_loss", "task_loss"]


def _log_probabilities(logits: Tensor, temperature: float = 1.0) -> Tensor:
    """One logit z stands for [0, z]."""
    logits = logits.float() / temperature
    return (functional.pad(logits, (1, 0)) if logits.shape[-1] == 1 else logits).log_softmax(-1)


def soft_kd_loss(student: Tensor, teachers: Tensor, temperature: float, regression: bool = False) -> Tensor:
    """Chen et al., eq. 1. Logits (rows, classes) and (rows, teachers, classes) give (rows, teachers)."""
    if regression:
        return (student.float() - teachers[..., 0]) ** 2
    targets = _log_probabilities(teachers, temperature).exp()
    return -(targets * _log_probabilities(student, temperature)[:, None]).sum(-1) * temperature**2


def hard_kd_loss(student: Tensor, teachers: Tensor) -> Tensor:
    """Chen et al., eq. 2: the squared gap to the teacher's 0/1 label, halved because each error shows twice."""
    probabilities = _log_probabilities(student).exp()
    labels = functional.one_hot(_log_probabilities(teachers).argmax(-1), probabilities.shape[-1])
    return ((probabilities[:, None] - labels) ** 2).sum(-1) / 2


def hint_loss(projected: Tensor, hints: Tensor, sizes: list[int]) -> Tensor:
    """Chen et al., eq. 7: KL over the feature axis. Both inputs hold the teachers' features side by side."""
    losses = []
    for student, teacher in zip(projected.float().split(sizes, -1), hints.float().split(sizes, -1), strict=True):
        target = teacher.log_softmax(-1)
        losses.append((target.exp() * (target - student.log_softmax(-1))).sum(-1))
    return torch.stack(losses, 1)


def domain_loss(logits: Tensor, domains: Tensor) -> Tensor:
    """A discriminator's cross-entropy: Kamath et al.'s L1, L2 and L3."""
    return functional.cross_entropy(logits.float(), domains, reduction="none")


def confusion_loss(logits: Tensor) -> Tensor:
    """How far a discriminator's entropy is below its maximum: a bounded form of Kamath et al.'s T1."""
    log_probabilities = logits.float().log_softmax(-1)
    return math.log(logits.shape[-1]) + (log_probabilities.exp() * log_probabilities).sum(-1)


def ramp(progress: float) -> float:
    """Ganin and Lempitsky's (2015) schedule for λ, from 0 to almost 1."""
    return 2 / (1 + math.exp(-10 * progress)) - 1
