"""The proofreading command."""

import itertools
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from nextword.api import load
from nextword.cli.flags import Commands, Input, Output, listed
from nextword.cli.score import number
from nextword.console import log, progress, to_json
from nextword.errors import UserError
from nextword.files import open_output
from nextword.text.documents import Document, Reader, Source
from nextword.text.documents.writing import with_field, write_documents
from nextword.text.reading import LINE_ENDS, files_to_read, is_pipe, read_bytes

if TYPE_CHECKING:  # the other commands should not wait for proofreading's libraries
    from nextword.tasks.proofread import Finding
    from nextword.tasks.proofread.proofreader import Reading

    Answer = tuple[int, str, list[Finding]]  # for one line or record

LINES = 2000  # checked at once
ENDS_SENTENCE = re.compile(r"""(?:^|[.!?。！？]["'’”)]*)\s*$""")


def add_commands(commands: Commands) -> None:
    parser = commands.add(check)
    add = parser.add_argument
    add("file", type=Input, help="text or records, or - for standard input")
    add("--field", metavar="NAME", help="the records' text field (default: guessed)")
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
    start_reading = _reading_maker(flags)
    reader = Reader(flags.encoding, flags.field)
    for name in names:
        if fixing and not flags.json:
            _fix(reader, name, start_reading, flags)
        else:
            source = reader.open(name)
            _report(source, start_reading(source), flags, named=len(names) > 1)
    reader.log_notes()


def _reading_maker(flags: Namespace) -> "Callable[[Source], Reading]":
    """Load the model and what goes with it, and tune if asked to."""
    from nextword.tasks.proofread import ErrorModel, Proofreader
    from nextword.tasks.proofread.proofreader import Reading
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
    return lambda source: Reading(
        proofreader, flags.threshold, words, errors, markdown=source.format == "markdown"
    )


def _report(source: Source, reading: "Reading", flags: Namespace, named: bool) -> None:
    """Print a row for each finding or, with --json, an object for each line or record."""
    from nextword.tasks.proofread import apply_fixes

    answers = _check_records if source.has_records else _check_lines
    for batch in answers(source, reading):
        for line, text, findings in batch:
            if flags.json:
                fixed = apply_fixes(text, findings, flags.fix_all)
                answer = {"line": line, "text": text, "errors": findings, "fixed": fixed}
                print(to_json({"file": source.name} | answer if named else answer))
                continue
            for finding in findings:
                place = f"{source.name}:" if named else ""
                word = " ".join(finding.word.split())
                corrections = ", ".join(correction.word for correction in finding.corrections)
                print(
                    f"{place}{line}:{finding.start + 1}",
                    word,
                    corrections,
                    finding.kind,
                    sep="\t",
                )
        sys.stdout.flush()


def _check_lines(source: Source, reading: "Reading") -> "Iterator[Iterable[Answer]]":
    from nextword.tasks.proofread.findings import by_part

    first = 1
    for lines in _pieces(source.lines(), source.name):
        findings = reading.check("".join(line + "\n" for line in lines))
        yield zip(
            itertools.count(first), lines, by_part(findings, [len(line) + 1 for line in lines])
        )
        first += len(lines)


def _check_records(source: Source, reading: "Reading") -> "Iterator[Iterable[Answer]]":
    for documents in progress(source.records(), "batches"):
        texts = [document.text for document in documents]
        yield zip(
            [document.line for document in documents], texts, reading.check_each(texts), strict=True
        )


def _pieces(batches: Iterable[list[str]], name: str) -> Iterator[list[str]]:
    """Lines to check together. From a file, a piece ends with a sentence if it can; from a pipe,
    it is what has arrived."""
    held: list[str] = []
    for batch in progress(batches, "batches"):
        for at in range(0, len(batch), LINES):
            lines, held = held + batch[at : at + LINES], []
            if not (is_pipe(name) and at + LINES >= len(batch)):
                ends = (
                    n for n in range(len(lines), 0, -1) if ENDS_SENTENCE.search(lines[n - 1][-20:])
                )
                cut = next(ends, len(lines))
                lines, held = lines[:cut], lines[cut:]
            yield lines
    if held:
        yield held


def _fix(
    reader: Reader, name: str, start_reading: "Callable[[Source], Reading]", flags: Namespace
) -> None:
    """Write the corrected file to standard output, or in its place."""
    content, same_content = itertools.tee(read_bytes(name))
    source = Source(reader, name, content=content)
    reading = start_reading(source)
    if source.has_records:
        del same_content  # or the tee would keep the whole file for it
        _fix_records(source, reading, flags)
        return
    del source, content
    if not flags.in_place:
        _fix_text(name, same_content, reading, flags, sys.stdout.buffer)
        return
    with open_output(Path(name)) as output:
        count = _fix_text(name, same_content, reading, flags, output)
    log.info("%s: %s corrected", name, f"{count:,}")


def _fix_text(
    name: str, content: Iterable[bytes], reading: "Reading", flags: Namespace, output: BinaryIO
) -> int:
    """Returns the number of corrections made."""
    from nextword.tasks.proofread.findings import applicable
    from nextword.tasks.proofread.rewriting import ExactFile

    file, lines_before, count = ExactFile(content, name, flags.encoding), 0, 0
    for lines in _pieces(file.lines(), name):
        text, fixes = "".join(lines), []
        for fix in applicable(reading.check(text), flags.fix_all):
            if file.can_write(word := fix.corrections[0].word):
                fixes.append(fix)
                continue
            line = lines_before + len(LINE_ENDS.split(text[: fix.start]))
            log.warning(
                "%s, line %d: %r was not changed to %r, which %s cannot encode",
                *(name, line, fix.word, word, flags.encoding),
            )
        output.write(file.rewrite(text, fixes))
        output.flush()
        lines_before, count = lines_before + len(lines), count + len(fixes)
    return count


def _fix_records(source: Source, reading: "Reading", flags: Namespace) -> None:
    """Print the records in their own format, with the text field corrected."""
    from nextword.tasks.proofread import apply_fixes

    if flags.in_place:
        raise UserError(
            f"--in-place is for text, and {source.name} holds records, whose layout would change; "
            "send the output of --fix to a new file"
        )

    def fixed_batches() -> Iterator[list[Document]]:
        for documents in source.records():
            field = source.field or ""
            values = [(document.record or {}).get(field) for document in documents]
            texts = [value if isinstance(value, str) else "" for value in values]
            if any(
                document.text and not text for document, text in zip(documents, texts, strict=True)
            ):
                raise UserError(
                    f"--fix needs a field that is a plain string, and {field!r} is not; use --json"
                )
            fixed = [
                apply_fixes(*pair, flags.fix_all)
                for pair in zip(texts, reading.check_each(texts), strict=True)
            ]
            yield [
                document if new == old else with_field(document, field, new)
                for document, old, new in zip(documents, texts, fixed, strict=True)
            ]

    if source.format == "jsonl":
        for batch in fixed_batches():
            write_documents(sys.stdout.buffer, "jsonl", lambda batch=batch: [batch])  # type: ignore[misc]
            sys.stdout.flush()
    else:  # a table is written in two passes
        batches = list(fixed_batches())
        parquet_files = [source.path] if source.format == "parquet" else []
        write_documents(sys.stdout.buffer, source.format, lambda: batches, parquet_files)
