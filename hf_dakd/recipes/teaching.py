"""Choose a run's teachers, and make extra rows for them to label."""

import logging
from functools import partial

from datasets import Dataset, concatenate_datasets

from ..data.labels import NLI, key
from ..data.mining import mine_pairs, perturbed_copies
from ..data.rows import is_pairs, sides, unlabelled_rows
from ..data.splitting import hold_out
from ..hub import public_name
from ..teachers.kinds import Teacher
from ..teachers.panel import Panel
from .fitting import fit_supervised
from .options import DistillOptions
from .task import Task
from .workspace import Workspace

logger = logging.getLogger(__name__)
TARGET_TEACHER = "fine-tuned on the target"
FEW_LABELS = 2_000
# Not `--seed`, so that runs on the same rows share what the teachers said about the mined ones.
MINING_SEED = 42
MINED_PER_ROW = 24
MOST_MINED = 160_000
# Where each new row costs a pass through a transformer, the teacher's or the student's.
MOST_COSTLY_MINED = 12_000


def default_teachers(task: Task) -> list[str]:
    """Cross-encoders from other domains are slow, so they are asked only where they are known to add something."""
    if not task.pairs:
        return []
    names = [task.defaults.base_model]
    if any(key(name) in NLI for name in task.labels.names):
        names += task.defaults.entailment_teachers
    if task.labelled_count <= FEW_LABELS:
        names += task.defaults.few_label_teachers
    return names


def gather_teachers(
    workspace: Workspace, options: DistillOptions, task: Task, sources: dict[str, Dataset]
) -> list[Teacher]:
    """Load the finished teachers first, so that a bad name costs no training. Then train the others.

    Their training ignores `--seed`, so that runs on the same rows share them.
    """
    chosen_by_user = options.teacher or sources or options.target_teacher not in ("auto", "none")
    teachers = workspace.loader.load_all(options.teacher if chosen_by_user else default_teachers(task))
    for teacher in teachers:
        teacher.score([side[:1] for side in sides(task.validation)], hints=False)
    for name, rows in sources.items():
        source = Task(*hold_out(rows, task.labels, seed=0), task.labels, task.defaults)
        epochs = {"num_train_epochs": options.source_epochs}
        teachers.append(fit_supervised(workspace, source, options.source_model, name, epochs, as_student=False))
    if options.target_teacher != "none":
        model = "transformer" if options.target_teacher == "auto" else options.target_teacher
        name = f"{public_name(model)} {TARGET_TEACHER}"
        teachers.append(fit_supervised(workspace, task, model, name, as_student=False))
    return teachers


def extra_rows(workspace: Workspace, options: DistillOptions, task: Task, log: Dataset | None, panel: Panel) -> Dataset:
    """The user's unlabelled rows, and then mined ones, in random order."""
    own = sides(task.train)
    logged = sides(log) if log else []
    count = options.mined_rows
    if count is None:
        cheap = task.pairs and not panel.costs_a_pass_per_pair and options.student in ("auto", "conv")
        count = min(MINED_PER_ROW * (len(task.train) + len(log or ())), MOST_MINED if cheap else MOST_COSTLY_MINED)
    count *= bool(panel.heard)
    if not count:
        new = unlabelled_rows(*([] for _ in own))
    elif task.pairs:
        embed = partial(workspace.cache.embeddings, workspace.loader.embedder(task.defaults.base_model))
        pairs = list(zip(*own, strict=True)) + (list(zip(*logged, strict=True)) if len(logged) == 2 else [])
        known = {*pairs, *zip(*sides(task.validation), strict=True)}
        mined = mine_pairs(pairs, logged[0] if len(logged) == 1 else [], embed, count, known, MINING_SEED)
        new = unlabelled_rows([a for a, _ in mined], [b for _, b in mined])
    else:
        new = unlabelled_rows(perturbed_copies(own[0] + (logged[0] if logged else []), count, MINING_SEED))
    if len(new):
        logger.info(f"Made {len(new):,} rows for the teachers to label")
    parts = [rows for rows in (log if log and is_pairs(log) == task.pairs else None, new) if rows]
    return concatenate_datasets(parts) if parts else new
