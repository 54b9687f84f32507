"""The `nextword` command: its verbs and their flags. What each does is in verbs.py."""

import argparse
from collections.abc import Callable

from nextword import verbs
from nextword.console import Parser, command, typed
from nextword.options import add_flags
from nextword.tasks.generate import Writing


def build_parser() -> Parser:
    parser = Parser(prog="nextword", description="Put a trained language model to work.")
    commands = parser.add_subparsers(required=True, metavar="VERB")

    def verb(run: Callable[[argparse.Namespace], None], models: str | None = None) -> Parser:
        own = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        own.set_defaults(run=run)
        own.add_argument("model", nargs=models, help="a saved model's folder, or an ARPA file")
        own.add_argument("--json", action="store_true", help="print one JSON object a line")
        own.add_argument("--encoding", default="utf-8", help="of text files (default: utf-8)")
        return own

    add = verb(verbs.predict).add_argument
    add("text", nargs="*", type=typed, help="the words so far")
    add("--top", type=int, default=5, metavar="K", help="how many words (default: 5)")
    add("--prefix", type=typed, default="", metavar="LETTERS", help="a half-typed word")
    add("--ban", type=typed, nargs="+", action="extend", default=[], help="words never to offer")
    add("--ban-file", metavar="FILE", help="more such words, one a line")

    add = verb(verbs.score).add_argument
    add("file", help="text, or - for standard input")
    add("--context", type=typed, default="", metavar="TEXT", help="score lines as following this")
    add("--tokens", action="store_true", help="also show each token")

    add = verb(verbs.eval).add_argument
    add("file", help="text, or - for standard input")
    add("--stream", action="store_true", help="carry the state across lines")

    add = (generate := verb(verbs.generate)).add_argument
    add("prompt", nargs="*", type=typed, help="the words to go on from")
    add("--count", type=int, default=1, metavar="N", help="how many texts (default: 1)")
    add("--ban-file", metavar="FILE", help="words never to write, one a line")
    add_flags(generate, Writing)

    add = verb(verbs.mix, "+").add_argument
    add("--tune", required=True, metavar="FILE", help="held-out text, to fit the weights to")
    add("--out", required=True, metavar="DIR")
    add("--cache", action="store_true", help="add a cache of recent words")
    add("--stream", action="store_true", help="fit with the state carried, as --cache does")
    add("--overwrite", action="store_true")

    add = (rescore := verb(verbs.rescore)).add_argument
    add("nbest", help="id⇥rank⇥score⇥text lines, or Moses's |||")
    source = rescore.add_mutually_exclusive_group(required=True).add_argument
    source("--tune", nargs=2, metavar=("NBEST", "REF"), help="fit the weights to this list")
    source("--weights", metavar="FILE", help="weights that --save-weights kept")
    add("--save-weights", metavar="FILE")
    add("--ref", help="transcripts, to report word error rate before and after")
    add("--overwrite", action="store_true")

    add = (check := verb(verbs.check)).add_argument
    add("file", help="text, or - for standard input")
    add("--fix", action="store_true", help="print the corrected text")
    add("--allow", metavar="FILE", help="words never to change")
    source = check.add_mutually_exclusive_group().add_argument
    source("--threshold", type=float, metavar="X", help="log-odds that a correction must pass")
    source("--tune", metavar="PAIRS", help="fit the threshold to written⇥correct lines")

    add = verb(verbs.similar).add_argument
    add("word", type=typed)
    add("--top", type=int, default=10, metavar="K", help="how many words (default: 10)")

    add = verb(verbs.export).add_argument
    add("--format", required=True, choices=["arpa", "onnx", "vectors"])
    add("--out", required=True, metavar="PATH")
    add("--int8", action="store_true", help="for onnx: smaller and quicker, in 8-bit weights")
    add("--overwrite", action="store_true")

    verb(verbs.info)

    add = verb(verbs.serve, "+").add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8000, help="default: 8000")
    add("--allow-host", nargs="+", default=[], metavar="NAME", help="more names to answer to")
    return parser


@command
def main() -> None:
    parser = build_parser()
    flags, extra = parser.parse_known_args()
    # argparse loses words that follow a flag, as in `predict MODEL --top 3 some words`.
    words = getattr(flags, "text", getattr(flags, "prompt", None))
    if extra and (words is None or any(word.startswith("--") and word != "--" for word in extra)):
        hint = " (text comes from a file, or from - for standard input)" * hasattr(flags, "file")
        parser.prog += f" {flags.run.__name__}"
        parser.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    if words is not None:
        words += [typed(word) for word in extra if word != "--"]
    flags.run(flags)
