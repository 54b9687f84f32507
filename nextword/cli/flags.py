"""What the commands' flags have in common."""

import argparse
from collections.abc import Callable
from typing import Any

from nextword.console import Parser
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
