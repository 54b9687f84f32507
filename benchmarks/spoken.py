"""Written text as a recogniser would transcribe it: capitals, no marks, numbers in words."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from num2words import num2words

NOVEL_WORDS = 15_000  # taken from each novel


def sentences(text: str) -> Iterator[str]:
    for sentence in re.split(r"(?<!Mr\.)(?<!Mrs\.)(?<=[.!?])[\"'”’]?\s+|\n\s*\n", text):
        sentence = re.sub(r"\S*(@|://|www\.)\S*", "", sentence.replace("’", "'"))
        sentence = re.sub(r"\b(\d\d?)(st|nd|rd|th)\b", _ordinal, sentence)
        sentence = re.sub(r"\d+", _number, sentence)
        if words := re.findall(r"[A-Z]+(?:'[A-Z]+)*", sentence.upper()):
            yield " ".join(words)


def _ordinal(match: re.Match) -> str:
    return num2words(match[1], to="ordinal")


def _number(match: re.Match) -> str:
    parts = [match[0]] if len(match[0]) <= 2 else match[0]  # long ones digit by digit
    return f" {' '.join(map(num2words, parts))} "


def mail(path: Path) -> Iterator[str]:
    for line in path.read_text("utf-8").splitlines():
        for paragraph in json.loads(line)["text"].splitlines():
            yield from sentences(paragraph)


def general_text(corpora: Path) -> Iterator[str]:
    """The training e-mails, and the opening of every novel."""
    yield from mail(corpora / "mail.train.jsonl")
    for novel in sorted((corpora / "novels").iterdir()):
        yield from sentences(" ".join(novel.read_text("utf-8").split()[:NOVEL_WORDS]))
