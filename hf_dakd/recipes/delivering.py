"""The end of a run on labelled rows: save, time, report and push."""

import logging

from ..data.rows import sides
from ..evaluation.report import Report, Standing
from ..inference.matcher import Matcher
from ..publishing import publishing
from ..saving.finishing import write_model, write_report
from ..teachers.kinds import SavedStudent, Teacher
from .task import Task
from .timing import describe_query, time_matcher, time_teacher
from .workspace import Workspace

logger = logging.getLogger(__name__)


def deliver(workspace: Workspace, task: Task, trained: Teacher, report: Report, checkpoints_pushed: bool) -> None:
    if not workspace.state.is_main_process:
        return
    texts = sides(task.validation)
    report.query = describe_query(texts)
    report.rows = {"labelled": task.labelled_count, "validation": len(task.validation)} | report.rows
    with publishing(workspace.output_dir, workspace.options.overwrite) as folder:
        metrics = write_model(trained.model, trained.tokenizer, folder, task.validation)
        if isinstance(trained, SavedStudent):
            matcher = Matcher.from_pretrained(folder)
            matcher.report_cut([text for side in sides(task.train) for text in side], "training texts")
            milliseconds = time_matcher(matcher, texts)
        else:
            milliseconds = time_teacher(trained, texts)
        report.student = Standing(trained.name, metrics, None, milliseconds)
        write_report(folder, workspace.model_name, report)
    workspace.push(trained, checkpoints_pushed)
    logger.info(f"Saved to {workspace.output_dir}")
