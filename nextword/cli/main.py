"""The entry point of the `nextword` command."""

import argparse
import atexit
import gc

from nextword.cli import check, complete, export, filter, mix, predict, score, serve, speech
from nextword.cli.flags import Commands, Input, Output
from nextword.console import Parser, command, typed
from nextword.store.outputs import check_outputs

GC_THRESHOLD = 100_000  # new objects between collections; Python's own is 700 to 2,000


@command
def main() -> None:
    # Numba and the word tables are a great many objects that live to the end. By default the
    # collector goes through them again and again as they load, and once more at exit.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    flags = parse_arguments()
    values = [value if isinstance(value, list) else [value] for value in vars(flags).values()]
    inputs = [name for names in values for name in names if isinstance(name, Input)]
    outputs = [name for names in values for name in names if isinstance(name, Output)]
    check_outputs(["-", *outputs], inputs, getattr(flags, "overwrite", False))
    flags.run(flags)


def parse_arguments() -> argparse.Namespace:
    parser = Parser(prog="nextword", description="Put a trained language model to work.")
    commands = Commands(parser)
    for module in (predict, complete, score, filter, mix, speech, check, export, serve):
        module.add_commands(commands)
    flags, extra = parser.parse_known_args()
    # argparse loses words that follow a flag, as in `predict MODEL --top 3 some words`.
    words = getattr(flags, "text", getattr(flags, "prompt", None))
    if isinstance(words, list) and not any(w.startswith("--") and w != "--" for w in extra):
        words += [typed(word) for word in extra if word != "--"]
    elif extra:
        hint = " (text comes from a file, or from - for standard input)" if "file" in flags else ""
        parser.prog += f" {flags.run.__name__}"
        parser.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    return flags
