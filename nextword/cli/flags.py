"""What the commands' flags have in common."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from nextword.console import Parser, typed
from nextword.text.documents import Reader
from nextword.text.reading import read_lines


class Input(str):
    """The type of an argument that names something to read. No output may replace it."""


class Output(str):
    """The type of an argument that names something to write. Its command has --overwrite."""


class Commands:
    """The subcommands of a parser."""

    def __init__(self, parser: Parser) -> None:
        self.subparsers: Any = parser.add_subparsers(required=True, metavar="VERB")

    def add(self, run: Callable[[argparse.Namespace], None], models: str | None = None) -> Parser:
        """A command named and described by the function `run`. `models` is its model's nargs."""
        parser = self.subparsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        parser.set_defaults(run=run)
        add = parser.add_argument
        add("model", nargs=models, type=Input, help="a saved model's folder, or an ARPA file")
        add("--json", action="store_true", help="print one JSON object a line")
        add("--encoding", default="utf-8", help="of text files (default: utf-8)")
        return parser


def typed_text(words: list[str], flags: argparse.Namespace) -> str:
    """Words from the command line as one text, or standard input for `-`."""
    return "\n".join(read_lines("-", flags.encoding)) if words == ["-"] else " ".join(words)


def listed(name: str | None, flags: argparse.Namespace) -> list[str]:
    """The entries of a file that has one on each line, if a file is named."""
    lines = read_lines(name, flags.encoding) if name else ()
    return [line.strip() for line in lines if line.strip()]


def add_field_flag(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    """For a command that reads records."""
    add = parser.add_argument
    add("--field", type=typed, metavar="NAME", help="the field or column that holds the text")
    return parser


def add_document_flags(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    """The flags that `reader_of` reads."""
    add = add_field_flag(parser).add_argument
    add("--unwrap", choices=["auto", "yes", "no"], default="auto", help="rejoin hard-wrapped lines")
    return parser


def reader_of(flags: argparse.Namespace, skip_bad: bool = False) -> Reader:
    return Reader(flags.encoding, flags.field, flags.unwrap, skip_bad)


def number(text: str) -> float:
    if math.isnan(float(text)):
        raise ValueError(text)
    return float(text)
