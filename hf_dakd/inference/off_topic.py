"""Model-written small talk and trivia, in three languages."""

from pathlib import Path


def off_topic_questions() -> list[str]:
    return Path(__file__).with_name("off_topic.txt").read_text(encoding="utf-8").splitlines()
