"""Check a file of lines or of records as it arrives, and write it back corrected."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from nextword.console import progress
from nextword.errors import UserError
from nextword.tasks.proofread.findings import Finding, applicable, apply_fixes, by_part
from nextword.tasks.proofread.proofreader import TextChecker
from nextword.tasks.proofread.rewriting import ExactFile, in_json_line
from nextword.text.documents import Document, Source
from nextword.text.documents.writing import with_field, write_documents
from nextword.text.reading import is_pipe

LINES = 2000  # checked at once
ENDS_SENTENCE = re.compile(r"""[.!?。！？]["'’”)]*\s*$|^\s*$""")


class Answer(NamedTuple):
    """The findings in one line, or in the text of the record that starts at that line."""

    line: int
    text: str
    errors: list[Finding]


def check_source(source: Source, checker: TextChecker) -> Iterator[Iterable[Answer]]:
    """An answer for each line or record, in batches that never wait for more input."""
    if source.has_records:
        for documents in progress(source.records(), "batches"):
            numbers, texts = [own.line for own in documents], [own.text for own in documents]
            yield map(Answer, numbers, texts, checker.check_each(texts))
        return
    first = 1
    for lines in _pieces(source.lines(), source.name):
        findings = checker.check("".join(line + "\n" for line in lines))
        by_line = by_part(findings, [len(line) + 1 for line in lines])
        yield map(Answer, itertools.count(first), lines, by_line)
        first += len(lines)


def fix_text(file: ExactFile, checker: TextChecker, all: bool, output: BinaryIO) -> None:
    """Write `file` with its corrections made."""
    for lines in _pieces(file.lines(), file.name):
        text = "".join(lines)
        output.write(file.rewrite(text, applicable(checker.check(text), all)))
        output.flush()


def fix_jsonl(
    file: ExactFile, source: Source, checker: TextChecker, all: bool, output: BinaryIO
) -> None:
    """Write `file`, which holds the records of `source`, with their text field corrected."""
    lines, done = itertools.chain.from_iterable(file.lines()), 0
    for documents in source.records():
        checked = checker.check_each(_field_values(documents, source))
        for document, findings in zip(documents, checked, strict=True):
            *blank, line = itertools.islice(lines, document.line - done)
            fixes = in_json_line(line, source.field or "", applicable(findings, all))
            output.write(file.rewrite("".join(blank), []) + file.rewrite(line, fixes))
            done = document.line
        output.flush()
    output.write(file.rewrite("".join(lines), []))


def fix_table(source: Source, checker: TextChecker, all: bool, output: BinaryIO) -> None:
    """Write the rows of a CSV or Parquet file in its own format, with the text field corrected."""
    rows = []
    for documents in source.records():
        texts = _field_values(documents, source)
        for row, text, findings in zip(documents, texts, checker.check_each(texts), strict=True):
            fixed = apply_fixes(text, findings, all)
            rows.append(row if fixed == text else with_field(row, source.field or "", fixed))
    parquet_files = [source.path] if source.format == "parquet" else []
    write_documents(output, source.format, lambda: [rows], parquet_files)


def _field_values(documents: list[Document], source: Source) -> list[str]:
    """Each text as it is written, since `Document.text` has had its line ends changed."""
    texts = []
    for document in documents:
        value = (document.record or {}).get(source.field or "")
        if document.text and not isinstance(value, str):
            raise UserError(
                f"--fix needs a top-level field of strings, not {source.field!r}; use --json"
            )
        texts.append(value if isinstance(value, str) else "")
    return texts


def _pieces(batches: Iterable[list[str]], name: str) -> Iterator[list[str]]:
    """Lines to check together: all that a pipe has delivered or, from a file, whole sentences."""
    held: list[str] = []
    for batch in progress(batches, "batches"):
        for at in range(0, len(batch), LINES):
            lines = held + batch[at : at + LINES]
            cut = len(lines)
            if not is_pipe(name) or at + LINES < len(batch):
                ends = (n for n in range(cut, 0, -1) if ENDS_SENTENCE.search(lines[n - 1][-20:]))
                cut = next(ends, cut)
            held = lines[cut:]
            yield lines[:cut]
    if held:
        yield held
