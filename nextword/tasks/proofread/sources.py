"""Check a file of lines or of records as it arrives, and write it back corrected."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from nextword.console import log, progress
from nextword.errors import UserError
from nextword.tasks.proofread.findings import Finding, applicable, apply_fixes, by_part
from nextword.tasks.proofread.proofreader import Reading
from nextword.tasks.proofread.rewriting import ExactFile
from nextword.text.documents import Document, Source
from nextword.text.documents.writing import with_field, write_documents
from nextword.text.reading import LINE_ENDS, is_pipe

LINES = 2000  # checked at once
ENDS_SENTENCE = re.compile(r"""[.!?。！？]["'’”)]*\s*$|^\s*$""")


class Answer(NamedTuple):
    """The findings in one line, or in the text of the record that starts at that line."""

    line: int
    text: str
    errors: list[Finding]


def check_source(source: Source, reading: Reading) -> Iterator[Iterable[Answer]]:
    """An answer for each line or record, in batches that never wait for more input."""
    if source.has_records:
        for documents in progress(source.records(), "batches"):
            texts = [document.text for document in documents]
            yield map(
                Answer, (document.line for document in documents), texts, reading.check_each(texts)
            )
        return
    first = 1
    for lines in _pieces(source.lines(), source.name):
        findings = reading.check("".join(line + "\n" for line in lines))
        yield map(
            Answer,
            itertools.count(first),
            lines,
            by_part(findings, [len(line) + 1 for line in lines]),
        )
        first += len(lines)


def fix_text(file: ExactFile, reading: Reading, all: bool, output: BinaryIO) -> int:
    """Write `file` with its corrections made, and return their number."""
    lines_before = count = 0
    for lines in _pieces(file.lines(), file.name):
        text, fixes = "".join(lines), []
        for fix in applicable(reading.check(text), all):
            word = fix.corrections[0].word
            if file.can_write(word):
                fixes.append(fix)
                continue
            line = lines_before + len(LINE_ENDS.split(text[: fix.start]))
            log.warning(
                "%s",
                f"{file.name}, line {line}: {fix.word!r} was not changed to {word!r}, "
                f"which {file.encoding} cannot encode",
            )
        output.write(file.rewrite(text, fixes))
        output.flush()
        lines_before, count = lines_before + len(lines), count + len(fixes)
    return count


def fix_records(source: Source, reading: Reading, all: bool, output: BinaryIO) -> None:
    """Write the records in their own format, with the text field corrected."""
    batches = (_fixed(batch, source.field or "", reading, all) for batch in source.records())
    if source.format == "jsonl":
        write_documents(output, source.format, lambda: _flushing(batches, output))
    else:  # a table is written in two passes
        kept = list(batches)
        parquet_files = [source.path] if source.format == "parquet" else []
        write_documents(output, source.format, lambda: kept, parquet_files)


def _fixed(documents: list[Document], field: str, reading: Reading, all: bool) -> list[Document]:
    texts = []
    for document in documents:
        value = (document.record or {}).get(field)  # as written, where `text` has been cleaned
        if document.text and not isinstance(value, str):
            raise UserError(
                f"--fix needs a field of plain strings, which {field!r} is not; use --json"
            )
        texts.append(value if isinstance(value, str) else "")
    return [
        with_field(document, field, apply_fixes(text, findings, all))
        if applicable(findings, all)
        else document
        for document, text, findings in zip(
            documents, texts, reading.check_each(texts), strict=True
        )
    ]


def _flushing(batches: Iterable[list[Document]], output: BinaryIO) -> Iterator[list[Document]]:
    for batch in batches:
        yield batch
        output.flush()


def _pieces(batches: Iterable[list[str]], name: str) -> Iterator[list[str]]:
    """Lines to check together: all that a pipe has delivered or, from a file, whole sentences."""
    held: list[str] = []
    for batch in progress(batches, "batches"):
        for at in range(0, len(batch), LINES):
            lines = held + batch[at : at + LINES]
            cut = len(lines)
            if not is_pipe(name) or at + LINES < len(batch):
                cut = next(
                    (n for n in range(cut, 0, -1) if ENDS_SENTENCE.search(lines[n - 1][-20:])), cut
                )
            held = lines[cut:]
            yield lines[:cut]
    if held:
        yield held
