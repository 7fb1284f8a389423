"""Plain supervised training, for teachers and baselines."""

from typing import Any

from ..errors import DAKDError
from ..evaluation.report import Report
from ..hub import public_name
from ..training.pushing import require_public_base
from ..training.students import is_student_name
from .delivering import deliver
from .fitting import fit_supervised
from .options import TrainOptions
from .task import load_task
from .workspace import Workspace


def train(**flags: Any) -> Report:
    """Takes the flags of `dakd train`."""
    options, trainer_flags = TrainOptions.split(flags)
    workspace = Workspace(options, trainer_flags)
    if trainer_flags.get("method", "base") != "base":
        raise DAKDError("train uses labels alone; --method is for distill")
    if options.lora and is_student_name(options.model):
        raise DAKDError("--lora needs a pretrained model as --model, not a backbone")
    if options.lora and workspace.args.push_to_hub:
        require_public_base(options.model)
    task = load_task(options, workspace.args.seed)
    base_model = task.defaults.base_model if is_student_name(options.model) else options.model
    report = Report(method="base", base_model=public_name(base_model))
    with workspace.opened():
        trained = fit_supervised(
            workspace, task, options.model, public_name(options.model), pushes=True, lora=options.lora
        )
        deliver(workspace, task, trained, report, checkpoints_pushed=True)
    return report
