"""The real pipeline on a small support FAQ. A language model wrote its questions and grouped them."""

import random
import shlex
import shutil
import sys
from itertools import combinations
from pathlib import Path

from ..data.faq_files import load_faq
from ..data.writing import write_table
from ..inference.faq import FAQ
from ..inference.matcher import Matcher
from .distill import distill

FAQ_SOURCE = Path(__file__).with_name("demo_faq.csv")
QUESTIONS = ("my login details slipped my mind", "the mug turned up in pieces", "who won the world cup?")


def demo_pairs() -> list[tuple[str, str, int]]:
    """Two wordings of one entry match. Each also meets a wording of an entry nearby in the file, which does not."""
    entries, generator = load_faq(FAQ_SOURCE), random.Random(0)
    pairs = []
    for place, entry in enumerate(entries):
        for first, second in combinations(entry.questions, 2):
            other = entries[(place + generator.choice((-2, -1, 1, 2, 7))) % len(entries)]
            pairs += [(first, second, 1), (second, generator.choice(other.questions), 0)]
    return list(dict.fromkeys(pairs))


def demo(output_dir: str) -> None:
    pairs_dir, faq_dir = Path(output_dir, "pairs"), Path(output_dir, "faq")
    print("The demo's questions are model-written and model-labelled, so its figures say nothing about real data.")

    print("\n1. Distilling a student from labelled pairs", flush=True)
    if not _finished(pairs_dir):
        write_table(train_file := Path(output_dir, "demo_pairs.csv"), ["text_a", "text_b", "label"], demo_pairs())
        distill(train_file=train_file, output_dir=pairs_dir, mined_rows=2000).show()
    matcher, stored = Matcher.from_pretrained(pairs_dir), [entry.questions[0] for entry in load_faq(FAQ_SOURCE)]
    for question in QUESTIONS[:2]:
        print(f"\n> {question}")
        for hit in matcher.rank(question, stored, top_k=3):
            print(f"  {hit['score']:.2f}  {stored[hit['corpus_id']]}")

    print("\n2. Making a question-answering service from an FAQ", flush=True)
    if not _finished(faq_dir):
        distill(faq_file=FAQ_SOURCE, output_dir=faq_dir).show()
    faq = FAQ.from_pretrained(faq_dir)
    for question in QUESTIONS:
        print(f"\n> {question}\n  {next(iter(faq.ask(question)), 'No entry fits that question.')}")
    print(f"\nServe it, with a page to try it on:\n  {shlex.join([_command(), 'serve', str(faq_dir)])}")


def _finished(folder: Path) -> bool:
    if done := (folder / "config.json").exists():
        print(f"Using the student that is already in {folder}")
    return done


def _command() -> str:
    """`dakd` as the user typed it, since its environment may not be activated."""
    return sys.argv[0] if Path(sys.argv[0]).stem == "dakd" and not shutil.which("dakd") else "dakd"
