"""The proofreading command."""

import codecs
import itertools
import sys
from argparse import Namespace

from nextword.api import load
from nextword.cli.flags import Commands, Input, file_lines, listed
from nextword.console import log, progress, to_json
from nextword.text.reading import read_exact_lines


def add_commands(commands: Commands) -> None:
    parser = commands.add(check)
    add = parser.add_argument
    add("file", type=Input, help="text, or - for standard input")
    add("--fix", action="store_true", help="print the corrected text")
    add("--allow", type=Input, metavar="FILE", help="words never to change")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--threshold", type=float, metavar="X", help="log-odds that a correction must pass")
    source("--tune", type=Input, metavar="PAIRS", help="fit the threshold to written⇥correct lines")


def check(flags: Namespace) -> None:
    """Find likely errors, and rank their corrections."""
    from nextword.tasks.check import fix, read_pairs

    allow = [word for line in listed(flags.allow, flags) for word in line.split()]
    pairs = read_pairs(flags.tune, flags.encoding) if flags.tune else None
    checker, threshold = load(flags.model).checker, flags.threshold
    if pairs is not None:
        threshold = checker.tune(pairs, allow)
        log.info("Tuned; next time give --threshold %g", threshold)
    if flags.fix and not flags.json:  # in the file's own encoding, with its own line ends
        lines = progress(read_exact_lines(flags.file, flags.encoding), "lines")
        fixed = itertools.starmap(fix, checker.check(lines, threshold, allow))
        sys.stdout.buffer.writelines(codecs.iterencode(fixed, flags.encoding, "replace"))
        return
    for number, (line, found) in enumerate(checker.check(file_lines(flags), threshold, allow), 1):
        if flags.json:
            print(
                to_json({"line": number, "text": line, "errors": found, "fixed": fix(line, found)})
            )
            continue
        for start, _, word, corrections in found:
            print(f"{number}:{start + 1}\t{word}\t{', '.join(c.word for c in corrections)}")
