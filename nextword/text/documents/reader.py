"""One reader for every format. The file's suffix picks the parser."""

import dataclasses
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from nextword.console import log
from nextword.errors import UserError
from nextword.text import reading
from nextword.text.documents import records
from nextword.text.documents.fields import NoTextField, choose_field, plain_name, text_of
from nextword.text.documents.records import Record, Rows
from nextword.text.documents.wrapping import Unwrap, Unwrapper
from nextword.text.finding import some, suffix

T = TypeVar("T")

FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".jsonlines"], "jsonl"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".md", ".markdown"], "markdown"),
    **dict.fromkeys([".html", ".htm", ".xhtml"], "html"),
    **{f".{name}": name for name in ("json", "csv", "parquet", "srt", "vtt", "ass", "ssa")},
}
RECORD_FORMATS = ("jsonl", "json", "csv", "tsv", "parquet")
MAX_RECORD = 200_000_000  # characters
BAD_RECORDS_SHOWN = 5
MAX_DAMAGED_LINES = 20  # that may be junk even if they are most of a file
PARAGRAPH_END = re.compile(r".*\n[ \t]*\n|.*[.!?。][\"'’”]?\n", re.DOTALL)
PARAGRAPH_REACH = 10_000  # characters that a block may give up so as to end with a paragraph


class Document(NamedTuple):
    """A text, and where it came from."""

    text: str
    record: Record | None = None  # None for a line of plain text
    line: int = 0  # where the record starts
    json: str | None = None  # the record as it was written, if it was a line of JSON


class Source:
    """An open file, as batches of documents. It is read from `content`, `path` or `name`."""

    def __init__(
        self,
        reader: "Reader",
        name: str,
        path: str | None = None,
        content: Iterable[bytes] | None = None,
    ) -> None:
        self.reader, self.name, self.path = reader, name, path or name
        self.format = FORMATS.get(suffix(name), "text")
        self.field: str | None = None  # known once a record has been read
        content = reading.read_bytes(self.path) if content is None else content
        if reader.skip_bad:
            self.blocks = self._decode_leniently(content)
        else:
            self.blocks = reading.decode(content, name, reader.encoding)
        if self.format in ("json", "jsonl", "text"):
            self._recognise()

    def _decode_leniently(self, content: Iterable[bytes]) -> Iterator[str]:
        """Junk may be in any encoding, but where most lines are, --encoding is wrong."""
        encoding, is_prose = self.reader.encoding, not self.has_records
        blocks = reading.decode(
            content, self.name, encoding, errors="replace", refuse_binary=is_prose
        )
        for number, block in enumerate(blocks):
            if "\ufffd" in block:
                lines = [line for line in block.split("\n") if line]
                damaged = sum("\ufffd" in line for line in lines)
                if number == 0 and damaged > max(len(lines) / 2, MAX_DAMAGED_LINES):
                    raise UserError(f"{self.name} is not {encoding} text; give its --encoding")
                self.reader.damaged_lines += damaged
            yield block

    def _recognise(self) -> None:
        """Pipes have no suffix, and JSON and JSON Lines often have each other's. Line 1 tells."""
        head = []
        for block in self.blocks:
            head.append(block)
            if "\n" in block or len(head) * reading.BLOCK > reading.MAX_LINE:
                break
        self.blocks = itertools.chain(head, self.blocks)
        first, _, rest = "".join(head).lstrip().partition("\n")
        field = self.reader.field
        if suffix(self.name) == ".txt":
            if records.is_json_object(first):
                self.reader.misnamed.append(self.name)
        elif records.is_json_object(first):
            if self.format == "text" or rest.strip():
                self.format = "jsonl"
        elif self.format == "jsonl" and re.match(r"\[\s*(\{|$)", first):
            self.format = "json"
        elif field and self.format == "text":
            cells = re.split(f'[{records.DELIMITERS}"]', plain_name(first))
            self.format = "csv" if plain_name(field) in cells else "text"

    @property
    def has_records(self) -> bool:
        """Whether to read it by `records`, and not by `prose` or `lines`."""
        return self.format in RECORD_FORMATS

    def lines(self) -> Iterator[list[str]]:
        """The file's lines as they arrive, markup and all."""
        limit: float = MAX_RECORD if self.has_records else reading.MAX_LINE
        if self.reader.skip_bad:
            limit = math.inf
        return reading.split_lines(self.blocks, self.name, limit=limit)

    def records(self) -> Iterator[list[Document]]:
        """A document for each record, not unwrapped, in batches that never wait for more input."""
        for rows, texts in self.texts():
            yield list(map(Document, texts, rows.records, rows.lines, rows.json))

    def texts(self) -> Iterator[tuple[Rows, list[str]]]:
        """The same as columns, which costs less for each record."""
        for rows in self._rows():
            if not rows.records:
                continue
            if self.field is None:
                self.field = choose_field(rows.records, self.reader.field, self.name)
                self.reader.fields.setdefault(self.field, self.name)
            field = self.field
            texts: list[Any] = [record.get(field) for record in rows.records]
            for at in [at for at, text in enumerate(texts) if type(text) is not str]:
                texts[at] = text_of(rows.records[at], field)
                if texts[at] is None:
                    texts[at] = ""
                    self.reader.textless += 1
                    if not self.reader.first_textless:
                        self.reader.first_textless = f"{self.name}, line {rows.lines[at]}"
            joined = "".join(texts)
            yield rows, list(map(_clean, texts)) if "\r" in joined or "\0" in joined else texts

    def prose(self) -> Iterator[str]:
        """The text of a file that has no records, without markup, in blocks of bounded size."""
        if self.format == "text":
            unwrapper = Unwrapper(self.reader.unwrap)
            for block in _whole_paragraphs(reading.whole_words(self.blocks)):
                yield from self.reader.rejoin(unwrapper, [block], self.name)
            return
        from nextword.text.documents import markup

        if self.format == "html":
            yield from markup.html_prose(self.blocks, self.name)
        elif self.format == "markdown":
            yield from markup.markdown_prose(itertools.chain.from_iterable(self.lines()), self.name)
        else:
            yield markup.subtitle_prose("".join(self.blocks), self.format, self.name)

    def _rows(self) -> Iterator[Rows]:
        if self.format == "parquet":
            return records.read_parquet(self.path, self.name)
        if self.format == "jsonl":
            return records.read_jsonl(self.lines(), self._reject)
        if self.format == "json":
            return records.read_json(self.lines(), self._reject)
        delimiters = "\t,;" if self.format == "tsv" else records.DELIMITERS
        return records.read_table(self.lines(), self._reject, delimiters, self.reader.field)

    def _reject(self, line: int, fault: str) -> None:
        message = f"{self.name}, line {line}: {fault}"
        if not self.reader.skip_bad:
            raise UserError(f"{message}; mend or remove that record")
        self.reader.bad_records += 1
        if len(self.reader.faults) < BAD_RECORDS_SHOWN:
            self.reader.faults.append(message)


class Passages(NamedTuple):
    """A batch of prose: several whole documents, or one block of a file that is a document."""

    texts: list[str]
    continues: bool  # the document of the batch before


@dataclass
class Reader:
    """Reads documents, and keeps notes of what it chose, changed and left out."""

    encoding: str = "utf-8"
    field: str | None = None
    unwrap: Unwrap = "auto"
    skip_bad: bool = False  # note a bad record or byte and go on, where the default is to stop

    def __post_init__(self) -> None:
        self.fields: dict[str, str] = {}  # each text field, and the first file that has it
        self.rejoined: Counter[str] = Counter()
        self.textless = 0
        self.first_textless = ""  # its file and line
        self.tables_of_data: list[str] = []
        self.misnamed: list[str] = []
        self.bad_records = self.damaged_lines = 0
        self.faults: list[str] = []

    def without_notes(self) -> "Reader":
        """A reader with the same settings and no notes."""
        return dataclasses.replace(self)

    def open(self, name: str, path: str | None = None) -> Source:
        """The file `name`, read from `path` if that is a copy of it."""
        return Source(self, name, path)

    def passages(self, paths: dict[str, str]) -> Iterator[Passages]:
        """The prose of some files, given by name and path, with hard-wrapped lines rejoined."""
        for name, path in paths.items():
            source = self.open(name, path)
            if not source.has_records:
                for number, block in enumerate(source.prose()):
                    yield Passages([block], continues=number > 0)
                continue
            unwrapper = Unwrapper(self.unwrap)
            for _, texts in self.if_prose(source.texts(), name, alone=len(paths) == 1):
                texts = self.rejoin(unwrapper, texts, name)
                yield Passages([text + "\n" for text in texts], continues=False)

    def if_prose(self, batches: Iterator[T], name: str, alone: bool) -> Iterator[T]:
        """A file's records. If they hold no prose it is passed over, unless it is `alone`."""
        try:
            yield from batches
        except NoTextField:
            if alone:
                raise
            self.tables_of_data.append(name)

    def rejoin(
        self, unwrapper: Unwrapper, texts: list[str], name: str, separately: bool = False
    ) -> list[str]:
        """Unwrap `texts`, and note it against the file `name`."""
        before = unwrapper.joined
        texts = unwrapper.unwrap(texts, separately)
        if unwrapper.joined > before:
            self.rejoined[name] += unwrapper.joined - before
        return texts

    def notes(self) -> list[str]:
        """What the user should know of the reading so far."""
        notes = []
        if self.fields and not self.field:
            chosen = some([f"{field} in {name}" for field, name in self.fields.items()])
            notes.append(f"Text field: {chosen}; --field names another")
        if self.tables_of_data:
            notes.append(f"Passed over, as having no text field: {some(self.tables_of_data)}")
        if self.misnamed:
            notes.append(
                f"Read as plain text; rename it .jsonl for its records: {some(self.misnamed)}"
            )
        if self.textless:
            notes.append(
                f"Records with no text: {self.textless:,}, the first at {self.first_textless}"
            )
        if self.damaged_lines:
            notes.append(
                f"Lines with U+FFFD, which stands for bytes that are not {self.encoding}: "
                f"{self.damaged_lines:,}; check --encoding"
            )
        if self.bad_records:
            notes += [f"Bad records passed over: {self.bad_records:,}", *self.faults]
        if self.rejoined:
            notes.append(
                f"Rejoined {self.rejoined.total():,} hard-wrapped lines into paragraphs, in "
                f"{some(list(self.rejoined))}; --unwrap no keeps the lines as they are"
            )
        return notes

    def log_notes(self) -> None:
        """Say the notes."""
        for note in self.notes():
            log.info("%s", note)


def read_prose(names: Sequence[str], reader: Reader) -> Iterator[str]:
    """The prose of all that `names` stands for, in blocks that end at a line's or a word's end."""
    files = reading.files_to_read(names)
    for texts, _ in reader.passages(dict(zip(files, files, strict=True))):
        yield "".join(texts)
    reader.log_notes()


def _clean(text: str) -> str:
    """A record's text, with the line ends and NULs that `decode` gives a file."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\0", " ")


def _whole_paragraphs(blocks: Iterable[str]) -> Iterator[str]:
    """Recut blocks at the end of a paragraph, or else of a sentence, and make small ones larger."""
    parts: list[str] = []
    for block in blocks:
        parts.append(block)
        if sum(map(len, parts)) >= reading.BLOCK // 4:
            text = "".join(parts)
            end = PARAGRAPH_END.match(text, max(len(text) - PARAGRAPH_REACH, 0))
            cut = end.end() if end else len(text)
            yield text[:cut]
            parts = [text[cut:]]
    yield "".join(parts)
