"""The proofreading command."""

import itertools
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from nextword.api import load
from nextword.cli.flags import Commands, Input, Output, add_field_flag, listed, number
from nextword.console import log, to_json
from nextword.errors import UserError
from nextword.files import open_output
from nextword.store.outputs import check_outputs
from nextword.text.documents import Reader, Source
from nextword.text.finding import suffix
from nextword.text.reading import files_to_read, is_pipe, read_bytes

if TYPE_CHECKING:  # the other commands should not wait for proofreading's libraries
    from nextword.tasks.proofread.proofreader import TextChecker


def add_commands(commands: Commands) -> None:
    parser = add_field_flag(commands.add(check))
    add = parser.add_argument
    add("file", type=Input, help="text or records, or - for standard input")
    fix = parser.add_mutually_exclusive_group().add_argument
    fix("--fix", action="store_true", help="print the text with the certain corrections made")
    fix("--fix-all", action="store_true", help="print the text with every suggestion taken")
    add("--in-place", action="store_true", help="with --fix or --fix-all: rewrite the file")
    add(
        "--dictionary",
        "--allow",
        type=Input,
        action="append",
        default=[],
        metavar="FILE",
        help="your own words: never changed, and offered as corrections",
    )
    add("--threshold", type=number, metavar="X", help="log-odds that a suggestion must pass")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--tune", type=Input, metavar="PAIRS", help="learn from written⇥correct lines")
    source("--error-model", type=Input, metavar="FILE", help="what --save-error-model kept")
    add("--save-error-model", type=Output, metavar="FILE", help="keep what --tune learns")
    add("--overwrite", action="store_true", help="replace the file of --save-error-model")


def check(flags: Namespace) -> None:
    """Spell-check: find likely errors, and rank or make their corrections."""
    fixing = flags.fix or flags.fix_all
    if flags.in_place and (not fixing or flags.json):
        raise UserError("--in-place needs --fix or --fix-all, and no --json")
    if flags.save_error_model and not flags.tune:
        raise UserError("--save-error-model needs --tune; give the pairs to learn from")
    names = files_to_read([flags.file])
    if flags.in_place and any(map(is_pipe, names)):
        raise UserError("--in-place needs a regular file; leave it out to print the result")
    for name in names if flags.in_place else ():
        other_inputs = [flags.model, *flags.dictionary, flags.tune, flags.error_model]
        check_outputs([name], other_inputs, overwrite=True)
    make_checker = _checker_factory(flags)
    reader = Reader(flags.encoding, flags.field)
    for name in names:
        if fixing and not flags.json:
            _fix(reader, name, make_checker, flags)
        else:
            source = reader.open(name)
            _report(source, make_checker(source), flags, named=len(names) > 1)
    reader.log_notes()


def _checker_factory(flags: Namespace) -> "Callable[[Source], TextChecker]":
    """Load the model and what goes with it, and tune if asked to."""
    from nextword.tasks.proofread import ErrorModel, Proofreader
    from nextword.tasks.proofread.proofreader import TextChecker
    from nextword.tasks.proofread.tuning import read_pairs

    words = [entry for name in flags.dictionary for entry in listed(name, flags)]
    pairs = read_pairs(flags.tune, flags.encoding) if flags.tune else None
    errors = ErrorModel.load(flags.error_model) if flags.error_model else None
    proofreader = Proofreader(load(flags.model).core)
    if pairs is not None:
        errors = proofreader.tune(pairs, words)
        if flags.save_error_model:
            errors.save(flags.save_error_model)
        hint = "" if flags.save_error_model else "; --save-error-model FILE keeps what was learnt"
        log.info("Tuned; the threshold is %g%s", errors.threshold, hint)
    return lambda source: TextChecker(
        proofreader, flags.threshold, words, errors, markdown=_is_markdown(source)
    )


def _is_markdown(source: Source) -> bool | None:
    if source.format == "text" and suffix(source.name) != ".txt":
        return None  # a pipe, or a name such as README
    return None if source.has_records else source.format == "markdown"


def _report(source: Source, checker: "TextChecker", flags: Namespace, named: bool) -> None:
    """Print a row for each finding or, with --json, an object for each line or record."""
    from nextword.tasks.proofread import apply_fixes
    from nextword.tasks.proofread.sources import check_source

    file_key, file_prefix = ({"file": source.name}, f"{source.name}:") if named else ({}, "")
    for answers in check_source(source, checker):
        for answer in answers:
            if flags.json:
                fixed = apply_fixes(answer.text, answer.errors, flags.fix_all)
                print(to_json(file_key | answer._asdict() | {"fixed": fixed}))
                continue
            for start, _, word, corrections, kind, _ in answer.errors:
                place = f"{file_prefix}{answer.line}:{start + 1}"
                offered = ", ".join(correction.word for correction in corrections)
                print(place, " ".join(word.split()), offered, kind, sep="\t")
        sys.stdout.flush()


def _fix(
    reader: Reader, name: str, make_checker: "Callable[[Source], TextChecker]", flags: Namespace
) -> None:
    """Write the corrected file to standard output, or in its place."""
    from nextword.tasks.proofread.rewriting import ExactFile
    from nextword.tasks.proofread.sources import fix_jsonl, fix_table, fix_text

    content, same_content = itertools.tee(read_bytes(name))  # one to parse, and one to rewrite
    source = Source(reader, name, content=content)
    checker = make_checker(source)
    if source.format == "json":
        raise UserError(f"--fix cannot keep the layout of {name}; use JSON Lines, or add --json")
    if source.has_records and source.format != "jsonl":
        if flags.in_place:
            raise UserError(
                f"--in-place cannot keep the layout of the table {name}; "
                "send the output of --fix to a new file"
            )
        fix_table(source, checker, flags.fix_all, sys.stdout.buffer)
        return
    file = ExactFile(same_content, name, flags.encoding)
    with open_output(Path(name)) if flags.in_place else nullcontext(sys.stdout.buffer) as output:
        if source.has_records:
            fix_jsonl(file, source, checker, flags.fix_all, output)
        else:
            del source, content  # or the tee would keep the whole file for them
            fix_text(file, checker, flags.fix_all, output)
    if flags.in_place:
        log.info("Corrections made in %s: %d", name, file.fixes_made)
