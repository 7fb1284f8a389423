"""The `dakd` command: arguments in, one call, result out. Each command imports only what it needs."""

import argparse
import io
import json
import logging
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from typing import Any

from . import __version__
from .data.columns import FileOptions
from .errors import DAKDError, first_line

Arguments = argparse.Namespace
TRAINING_COMMANDS = {
    "distill": "make a fast student from labelled pairs, single texts or an FAQ",
    "train": "train one model on labels alone, as a teacher or a baseline",
    "compare": "compare methods over several seeds on your own files",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dakd", description="Small, fast question matchers, distilled from large ones.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in TRAINING_COMMANDS.items():
        commands.add_parser(name, help=summary)

    def command(run: Callable[[Arguments], None], summary: str, reads: bool = False, under: Any = commands) -> Any:
        sub = under.add_parser(run.__name__.rpartition("_")[2], help=summary, description=summary)
        sub.set_defaults(run=run)
        if run is not _demo:
            sub.add_argument("model", help="a folder, or a Hub id with an optional @revision")
        for item in fields(FileOptions) if reads else ():
            sub.add_argument(f"--{item.name}", default=item.default, help=item.metadata["help"])
        return sub

    def faq_file(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--faq_file", help="use this FAQ in place of the model's own")

    command(_demo, "run the whole pipeline on a small built-in set").add_argument("--output_dir", default="dakd-demo")
    sub = command(_evaluate, "measure a model on a test file", reads=True)
    sub.add_argument("--test_file", required=True)
    sub.add_argument("--json", action="store_true")
    faq_file(sub)
    sub = command(_predict, "add a score and a prediction to each row of a file", reads=True)
    sub.add_argument("--input_file", required=True)
    sub.add_argument("--output_file", help="by default, JSON Lines on standard output")
    sub.add_argument("--threads", type=_positive, default=min(4, os.cpu_count() or 1))
    sub = command(_ask, "answer a question from the FAQ", reads=True)
    sub.add_argument("question")
    sub.add_argument("--top_k", type=_positive, default=1)
    sub.add_argument("--threshold", type=float, help="0 always answers")
    sub.add_argument("--json", action="store_true")
    faq_file(sub)
    sub = command(_serve, "serve a student over HTTP", reads=True)
    sub.add_argument("--host", default="127.0.0.1")
    sub.add_argument("--port", type=int, default=8080)
    sub.add_argument("--workers", type=_positive, default=1, help="processes, each on one core")
    sub.add_argument("--max_queue", type=_positive, default=128, help="requests that may wait, in each worker")
    sub.add_argument("--api_key", default=os.environ.get("DAKD_API_KEY"), help="by default, $DAKD_API_KEY")
    faq_file(sub)
    edits = commands.add_parser("faq", help="list or change a model's FAQ entries").add_subparsers(required=True)
    command(_faq_list, "print the entries as JSON Lines", under=edits)
    command(_faq_sync, "replace the entries with a file's", True, edits).add_argument("--faq_file", required=True)
    for run, summary in ((_faq_add, "add an entry"), (_faq_edit, "replace an entry's wordings, answer or both")):
        sub = command(run, summary, under=edits)
        sub.add_argument("--id", required=run is _faq_edit)
        sub.add_argument("--question", action="append", required=run is _faq_add, help="repeat it for each wording")
        sub.add_argument("--answer", required=run is _faq_add)
    command(_faq_remove, "remove an entry", under=edits).add_argument("--id", required=True)
    command(_export, "write a student's ONNX files").add_argument("--output_dir", help="by default, MODEL/onnx")
    sub = command(_push, "upload a finished model to the Hub")
    sub.add_argument("repository")
    sub.add_argument("--hub_private_repo", choices=["true", "false"], help="by default, true if it holds an FAQ")
    return parser


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _files(args: Arguments) -> FileOptions:
    return FileOptions(**{item.name: getattr(args, item.name) for item in fields(FileOptions)})


def _open_faq(args: Arguments) -> Any:
    from .inference.faq import FAQ

    if getattr(args, "faq_file", None):
        return FAQ.from_pretrained(args.model, faq_file=args.faq_file, options=_files(args))
    return FAQ.from_pretrained(args.model)


def _train(command: str, words: Sequence[str]) -> None:
    import hf_dakd

    from .recipes.flags import parse_flags, quieten_libraries

    flags = parse_flags(command, TRAINING_COMMANDS[command], words)
    quieten_libraries()
    result = getattr(hf_dakd, command)(**flags)
    if os.environ.get("RANK", "0") == "0":
        result.show()


def _demo(args: Arguments) -> None:
    from .recipes.demo import demo
    from .recipes.flags import quieten_libraries

    quieten_libraries()
    demo(args.output_dir)


def _evaluate(args: Arguments) -> None:
    from .evaluation.report import print_measures
    from .recipes.evaluate import evaluate

    measures = evaluate(args.model, args.test_file, _files(args), args.faq_file)
    print(json.dumps(measures)) if args.json else print_measures(measures)


def _predict(args: Arguments) -> None:
    from .recipes.predict import predict

    predict(args.model, args.input_file, args.output_file, _files(args), args.threads)


def _ask(args: Arguments) -> None:
    answers = _open_faq(args).ask(args.question, args.top_k, args.threshold)
    if args.json:
        print(json.dumps({"answers": [asdict(answer) for answer in answers]}, ensure_ascii=False))
    else:
        print("\n\n".join(map(str, answers)) or "No entry fits that question.")


def _serve(args: Arguments) -> None:
    from .serving.server import Settings, serve

    settings = Settings(args.model, args.faq_file, asdict(_files(args)), args.api_key, args.max_queue)
    serve(settings, args.host, args.port, args.workers)


def _faq_list(args: Arguments) -> None:
    for entry in _open_faq(args).entries:
        for question in entry.questions:
            print(json.dumps({"id": entry.id, "question": question, "answer": entry.answer}, ensure_ascii=False))


def _faq_sync(args: Arguments) -> None:
    faq = _open_faq(args)
    faq.save()
    print(f"The FAQ has {len(faq.entries):,} entries.")


def _faq_add(args: Arguments) -> None:
    faq = _open_faq(args)
    added = faq.add(args.question, args.answer, args.id)
    faq.save()
    print(added)


def _faq_edit(args: Arguments) -> None:
    faq = _open_faq(args)
    faq.edit(args.id, args.question, args.answer)
    faq.save()


def _faq_remove(args: Arguments) -> None:
    faq = _open_faq(args)
    faq.remove(args.id)
    faq.save()


def _export(args: Arguments) -> None:
    from .recipes.flags import quieten_libraries
    from .saving.export import export

    quieten_libraries()
    print(export(args.model, args.output_dir))


def _push(args: Arguments) -> None:
    from .hub import push_folder

    print(push_folder(args.model, args.repository, {"true": True, "false": False}.get(args.hub_private_repo)))


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    log, handler = logging.getLogger("hf_dakd"), logging.StreamHandler()
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    log.addHandler(handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Piped output would otherwise take the locale's encoding.
    try:
        if words and words[0] in TRAINING_COMMANDS:
            _train(words[0], words[1:])
        else:
            args = _parser().parse_args(words)
            args.run(args)
    except KeyboardInterrupt:
        print("\ndakd: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (DAKDError, OSError) as error:
        print(f"dakd: error: {first_line(error)}", file=sys.stderr)
        return 1
    finally:
        log.removeHandler(handler)
    return 0
