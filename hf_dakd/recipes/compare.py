"""Compare methods over several seeds. Each result is saved as it comes, so an interrupted comparison continues."""

import json
import logging
import shutil
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from ..data.rows import labelled_only, labels_of, load_labelled, sides
from ..errors import DAKDError
from ..evaluation.calibration import best_threshold, calibrate
from ..evaluation.measures import measure
from ..evaluation.plots import save_expertise_chart
from ..evaluation.report import TITLES, print_table
from ..evaluation.scores import to_scores
from ..evaluation.significance import mean_and_spread, paired_p_value
from ..methods import method_named
from ..storage import digest, digest_files, files_under, staged
from ..training.students import parse_student
from .distill import check_sources, prepare
from .flags import parse_flags
from .options import CompareOptions
from .task import load_log, load_sources, load_task
from .workspace import INCIDENTAL_FLAGS, Workspace

logger = logging.getLogger(__name__)
Result = dict[str, Any]


@dataclass
class Comparison:
    """For each method: the settings that validation chose, and each seed's result."""

    methods: dict[str, tuple[dict[str, Any], list[Result]]]

    def table(self) -> list[list[str]]:
        base = next(iter(self.methods.values()))[1]
        names = [name for name in ("accuracy", "auc", "pearson") if name in base[0]["test"]]
        rows = [["method", *(TITLES.get(name, name) for name in names), "gain", "p", "settings"]]
        for method, (settings, results) in self.methods.items():
            figures = {name: [result["test"][name] for result in results] for name in names}
            headline, baseline = figures[names[0]], [result["test"][names[0]] for result in base]
            gain, p = mean_and_spread(headline)[0] - mean_and_spread(baseline)[0], paired_p_value(headline, baseline)
            rows.append(
                [
                    method,
                    *("{:.3f} ± {:.3f}".format(*mean_and_spread(values)) for values in figures.values()),
                    "" if results is base else f"{gain:+.3f}",
                    "" if p is None else f"{p:.3f}",
                    ", ".join(f"{name}={value}" for name, value in settings.items() if name != "method"),
                ]
            )
        return rows

    def show(self) -> None:
        print_table(self.table())


def method_alternatives(spec: str) -> tuple[str, list[dict[str, Any]]]:
    """`[title=]method[:flag=a|b,flag=c]` as its title and every combination of its settings."""
    head, _, tail = spec.partition(":")
    method_named(method := head.rpartition("=")[2])
    settings = [setting.partition("=")[::2] for setting in tail.split(",") if setting]
    choices = product(*([f"--{name}={value}" for value in values.split("|")] for name, values in settings))
    title = head.rpartition("=")[0] or method
    return title, [{"method": method} | parse_flags("compare", "", words) for words in choices]


def compare(**flags: Any) -> Comparison:
    """Takes the flags of `dakd compare`. Where a method lists alternatives, the first seed's validation picks one."""
    options, _ = CompareOptions.split(flags)
    if not options.test_file or not options.methods:
        raise DAKDError("--test_file and --methods are required")
    if options.faq_file or flags.get("push_to_hub"):
        raise DAKDError("compare takes neither --faq_file nor --push_to_hub")
    parse_student(options.student)
    methods = {"base": [{"method": "base"}]}
    for place, spec in enumerate(options.methods):
        title, alternatives = method_alternatives(spec)
        repeated = any(method_alternatives(other)[0] == title for other in options.methods[:place])
        methods[spec if repeated else title] = alternatives
        for settings in alternatives:
            check_sources(settings["method"], CompareOptions.split(flags | settings)[0])
    seeds = list(dict.fromkeys(options.seeds or [1, 2, 3]))
    shared = {name: value for name, value in flags.items() if name not in ("methods", "seeds")}
    comparison = Comparison({})
    for title, alternatives in methods.items():
        best = max(
            alternatives, key=lambda settings: _result(shared | settings | {"seed": seeds[0]})["validation"]["quality"]
        )
        comparison.methods[title] = best, [_result(shared | best | {"seed": seed}) for seed in seeds]
    with staged(Path(options.output_dir, "comparison.json")) as file:
        summary = {
            title: {"settings": settings, "runs": runs} for title, (settings, runs) in comparison.methods.items()
        }
        file.write_text(json.dumps(summary, indent=2), encoding="utf-8")
    return comparison


def _result(flags: dict[str, Any]) -> Result:
    options, trainer_flags = CompareOptions.split(flags)
    inputs = [options.train_file, options.validation_file, options.test_file, options.unlabeled_file]
    paths = [Path(name) for name in (*inputs, *options.source_file, *options.teacher) if name and Path(name).exists()]
    files = [file for path in paths for file in files_under(path) if "_work" not in file.relative_to(path).parts]
    key = digest({name: value for name, value in flags.items() if name not in INCIDENTAL_FLAGS}, digest_files(files))
    file = Path(options.output_dir, "results", f"{key}.json")
    if not file.exists():
        logger.info(f"== {flags['method']}, seed {flags['seed']}")
        _run(Workspace(options, trainer_flags), options, file)
    return json.loads(file.read_bytes())


def _run(workspace: Workspace, options: CompareOptions, file: Path) -> None:
    if workspace.args.world_size > 1:
        raise DAKDError("compare runs in one process")
    task = load_task(options, workspace.args.seed)
    test = labelled_only(load_labelled(options.test_file, task.labels, options, pairs=task.pairs)[0])
    method = method_named(workspace.args.method)
    sources = load_sources(options, task) if method.kd or method.sources else {}
    with workspace.opened(publishes=False):
        lessons = prepare(workspace, options, task, sources, load_log(options, task.pairs))
        student = lessons.train(options.student)
        held_out, truth = (
            workspace.cache.scores(student.model, sides(task.validation)).logits[:, None],
            labels_of(task.validation),
        )
        calibration = calibrate(held_out, truth, task.labels)
        threshold = best_threshold(to_scores(calibration(held_out), task.labels), truth) if task.labels.binary else 0.5
        scores = to_scores(calibration(student.model.score(sides(test), hints=False).logits[:, None]), task.labels)
        teachers = lessons.panel.standings if lessons.panel else []
        result = {
            "method": workspace.args.method,
            "seed": workspace.args.seed,
            "validation": student.metrics,
            "test": measure(scores, labels_of(test), task.labels, threshold),
            "teachers": {teacher.name: teacher.metrics | {"expertise": teacher.expertise} for teacher in teachers},
        }
        with staged(file) as scratch:
            scratch.write_text(json.dumps(result), encoding="utf-8")
        if teachers:
            save_expertise_chart(teachers, file.with_suffix(".png"))
        if student.model.folder not in [
            teacher.folder for teacher in (lessons.panel.teachers if lessons.panel else [])
        ]:
            shutil.rmtree(str(student.model.folder))
