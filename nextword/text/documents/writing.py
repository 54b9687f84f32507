"""Write documents as JSON Lines, JSON, CSV, TSV, Parquet or plain text, in UTF-8."""

import base64
import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO

from nextword.errors import needs_extra
from nextword.text.documents.reader import Document
from nextword.text.documents.records import Record

Batches = Callable[[], Iterable[list[Document]]]
ROW_GROUP = 1 << 25  # characters of text in one row group of a Parquet file
# What a spreadsheet would compute or run. Negative numbers, "- item" and "=====" it would not.
FORMULA = re.compile(r"""\s*(?:=\s*[-+@]*[\w"'($]|[-+@][-+=@*/.\d\s]*[^\W\d][\w.]*[(|])""")


def record_of(document: Document) -> Record:
    """The document's fields. A line of plain text has only `text`."""
    return {"text": document.text} if document.record is None else document.record


def with_field(document: Document, name: str, value: Any) -> Document:
    """The document with one field set. A new field leaves the rest of a JSON line as it was."""
    record, line = record_of(document), None
    if document.json and record and name not in record:
        line = f"{document.json.rstrip()[:-1]}, {_json(name)}: {_json(value)}}}"
    return Document(document.text, record | {name: value}, document.line, line)


def write_documents(
    stream: BinaryIO,
    format: str,
    batches: Batches,
    parquet_files: Sequence[str] = (),
    escape: bool = False,
) -> None:
    """Write what `batches()` yields. For a table it is called twice: first to learn the columns.

    Parquet columns keep the types that they have in `parquet_files`. With `escape`, a cell that a
    spreadsheet would run as a formula is marked as text.
    """
    if format == "parquet":
        _write_parquet(stream, batches, parquet_files)
    elif format in ("csv", "tsv"):
        _write_table(stream, batches, "\t" if format == "tsv" else ",", escape)
    elif format == "json":
        stream.write(b"[")
        lines = (_json_line(document) for batch in batches() for document in batch)
        for number, line in enumerate(lines):
            stream.write((",\n" + line if number else "\n" + line).encode())
        stream.write(b"\n]\n")
    else:
        as_line = _json_line if format == "jsonl" else _plain_text
        for batch in batches():
            stream.write("".join(as_line(document) + "\n" for document in batch).encode())


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_cell)


def _json_line(document: Document) -> str:
    return document.json or _json(record_of(document))


def _plain_text(document: Document) -> str:
    """A blank line follows a document of several lines."""
    text = document.text.strip("\n")
    return text + "\n" if "\n" in text else text


def _cell(value: Any) -> str:
    """Any value as a string."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dict | list | bool):
        return _json(value)
    return "" if value is None else str(value)


def _write_table(stream: BinaryIO, batches: Batches, delimiter: str, escape: bool) -> None:
    records = (record_of(document) for batch in batches() for document in batch)
    names = list(dict.fromkeys(name for record in records for name in record))

    def write(rows: Iterable[list[str]]) -> None:
        text = io.StringIO()
        if escape:
            rows = (["'" + cell if FORMULA.match(cell) else cell for cell in row] for row in rows)
        csv.writer(text, delimiter=delimiter).writerows(rows)
        stream.write(text.getvalue().encode())

    write([names] if names else [])
    for batch in batches():
        write([_cell(record.get(name)) for name in names] for record in map(record_of, batch))


def _write_parquet(stream: BinaryIO, batches: Batches, parquet_files: Sequence[str]) -> None:
    with needs_extra("parquet"):
        import pyarrow
        import pyarrow.parquet

    fields: dict[str, Any] = {}
    mixed: set[str] = set()  # columns whose values have no one type, and so are written as strings

    def widen(name: str, find_type: Callable[[Any], Any], values: Any) -> None:
        try:
            schemas = [pyarrow.schema([(name, find_type(values))])]
            schemas += [pyarrow.schema([fields[name]])] if name in fields else []
            fields[name] = pyarrow.unify_schemas(schemas, promote_options="permissive")[0]
            pyarrow.parquet.ParquetWriter(io.BytesIO(), pyarrow.schema([fields[name]])).close()
        except (pyarrow.ArrowException, OverflowError):
            fields[name] = pyarrow.field(name, pyarrow.string())
            mixed.add(name)

    for file in parquet_files:
        for field in pyarrow.parquet.read_schema(file):
            widen(field.name, lambda field: field.type, field)
    settled = set(fields)
    for batch in batches():
        records = list(map(record_of, batch))
        for name in dict.fromkeys(name for record in records for name in record):
            if name not in settled and name not in mixed:
                values = [record.get(name) for record in records]
                widen(name, lambda values: pyarrow.array(values).type, values)

    schema = pyarrow.schema(fields.values())
    with pyarrow.parquet.ParquetWriter(stream, schema) as writer:
        tables, size = [], 0
        for batch in filter(None, batches()):
            records = [
                record | {name: _cell(record[name]) for name in mixed if name in record}
                for record in map(record_of, batch)
            ]
            tables.append(pyarrow.Table.from_pylist(records, schema))
            size += sum(len(document.text) for document in batch)
            if size > ROW_GROUP:
                writer.write_table(pyarrow.concat_tables(tables))
                tables, size = [], 0
        if tables:
            writer.write_table(pyarrow.concat_tables(tables))
