"""Parsers of JSON Lines, JSON, CSV, TSV and Parquet. Each yields batches of rows."""

import csv
import itertools
import json
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from nextword.errors import UserError, needs_extra
from nextword.text.documents.fields import USUAL_NAMES, count_words, plain_name

DELIMITERS = ",;\t|"
HEADER_LINES = 30  # a title and notes may stand above the header
MAX_CELL = 100_000_000  # characters
MIN_REGULAR_SHARE = 0.6  # of the rows, that a real delimiter cuts into equally many cells
BATCH_ROWS = 1024
SURROGATES = re.compile("[\ud800-\udfff]")

Record = dict[str, Any]
Row = tuple[Record, int, str | None]
Reject = Callable[[int, str], None]  # is told the line of a bad record, and what is wrong


class Rows(NamedTuple):
    """A batch of records, as columns."""

    records: Sequence[Record]
    lines: Sequence[int]  # where each starts
    json: Sequence[str | None]  # each as it was written, if it was a line of JSON

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Rows":
        columns = list(zip(*rows, strict=True))
        return cls(*columns) if columns else cls((), (), ())


def parse_json(text: str) -> Any:
    """JSON, as Python and JavaScript write it: NaN and half an emoji are let through."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        value = json.loads(text)
        return json.loads(SURROGATES.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


def is_json_object(line: str) -> bool:
    """Whether `line` could be a record of JSON Lines."""
    try:
        return line.lstrip().startswith("{") and bool(parse_json(line))
    except (ValueError, RecursionError):
        return False


def read_jsonl(batches: Iterable[list[str]], reject: Reject) -> Iterator[Rows]:
    """A record on each line. A bare string stands for a record with only a text."""
    end = 1
    for lines in batches:
        numbers, end = range(end, end + len(lines)), end + len(lines)
        try:
            values = list(map(orjson.loads, lines))
        except orjson.JSONDecodeError:
            values = []
        if set(map(type, values)) == {dict}:
            yield Rows(values, numbers, lines)
        else:
            yield Rows.of(_irregular_jsonl(lines, numbers, reject))


def _irregular_jsonl(lines: list[str], numbers: range, reject: Reject) -> Iterator[Row]:
    for number, line in zip(numbers, lines, strict=True):
        line = line.strip().removeprefix("\ufeff")
        if not line:
            continue
        try:
            value = parse_json(line)
        except (ValueError, RecursionError) as error:
            reject(number, _json_fault(error))
            continue
        if type(value) is dict:
            yield value, number, line
        elif type(value) is str:
            yield {"text": value}, number, None
        else:
            reject(number, "not a JSON object")


def _json_fault(error: Exception) -> str:
    return f"not valid JSON ({getattr(error, 'msg', 'too deep or too long')})"


def read_json(batches: Iterable[list[str]], reject: Reject) -> Iterator[Rows]:
    """One JSON value: a list of records, or an object around one. Rows are numbered from 1."""
    try:
        value = parse_json("\n".join(itertools.chain.from_iterable(batches)) or "[]")
    except (ValueError, RecursionError) as error:
        reject(getattr(error, "lineno", 1), _json_fault(error))
        return
    if isinstance(value, dict) and value and all(isinstance(v, dict) for v in value.values()):
        value = _keyed_rows(value)
    if isinstance(value, dict) and not any(isinstance(value.get(n), str) for n in USUAL_NAMES):
        lists = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        value = lists[0] if len(lists) == 1 else value
    items = value if isinstance(value, list) else [value]
    rows = [(v if isinstance(v, dict) else {"text": v}, n, None) for n, v in enumerate(items, 1)]
    for at in range(0, len(rows), BATCH_ROWS):
        yield Rows.of(rows[at : at + BATCH_ROWS])


def _keyed_rows(table: dict[str, dict]) -> list[Record] | dict:
    """The rows of a table that is keyed by row number, or by column and then row, as by pandas."""
    if all(map(str.isdecimal, table)):
        return list(table.values())
    numbers = dict.fromkeys(number for column in table.values() for number in column)
    if not all(map(str.isdecimal, numbers)):
        return table
    return [{name: column.get(number) for name, column in table.items()} for number in numbers]


def read_parquet(path: str, name: str) -> Iterator[Rows]:
    """Rows, numbered from 1."""
    with needs_extra("parquet"):
        import pyarrow
        import pyarrow.parquet

    numbers = itertools.count(1)
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                yield Rows.of((record, next(numbers), None) for record in batch.to_pylist())
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(f"cannot read {name} ({error}); check that it is whole") from None


class Layout(NamedTuple):
    """How a table is laid out."""

    delimiter: str
    names: list[str]
    skip: int  # lines before the first record


def find_layout(lines: list[str], delimiters: str, field: str | None) -> Layout:
    """The delimiter and header of a table that begins with `lines`.

    The header is the first row that names the text field, or else the first full row.
    """
    tables = {d: list(_numbered_rows(lines[: 10 * HEADER_LINES], d)) for d in delimiters}
    widths = {d: Counter(len(cells) for _, _, cells in rows) for d, rows in tables.items()}
    usual_width = {d: max(own, key=own.__getitem__, default=1) for d, own in widths.items()}
    regular = {d: widths[d][width] if width > 1 else 0 for d, width in usual_width.items()}
    by_regularity = sorted(delimiters, key=lambda d: -regular[d])
    wanted = {plain_name(field)} if field else set(USUAL_NAMES)
    headers = [
        (start, -len(cells), rank, Layout(d, _names(cells), end))
        for rank, d in enumerate(by_regularity)
        for start, end, cells in tables[d][:HEADER_LINES]
        if not wanted.isdisjoint(map(plain_name, cells))
        and (len(cells) >= usual_width[d] or start == tables[d][0][0])
        and not any(map(_is_data, cells))
    ]
    if headers:
        return min(headers, key=lambda header: header[:3])[3]

    delimiter = by_regularity[0]
    rows, columns = tables[delimiter], usual_width[delimiter]
    if regular[delimiter] < MIN_REGULAR_SHARE * len(rows):  # commas in a single column of prose
        delimiter, columns = delimiters[0], 1
        rows = [(start, end, [delimiter.join(cells)]) for start, end, cells in tables[delimiter]]
    filled = [(row, sum(map(bool, row[2]))) for row in rows if len(row[2]) >= columns]
    for (start, end, cells), count in filled[:HEADER_LINES]:
        if count > 1 or all(other == 1 for _, other in filled):  # else a title, padded with commas
            if any(map(_is_data, cells)):
                return Layout(delimiter, _names([""] * columns), start)
            return Layout(delimiter, _names(cells), end)
    return Layout(delimiter, _names([""] * columns), 0)


def _numbered_rows(lines: list[str], delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, the end line and the cells of each row that is not empty."""
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    for cells in reader:
        if any(map(str.strip, cells)) and not lines[start].startswith(("sep=", "# ")):
            yield start, reader.line_num, cells
        start = reader.line_num


def _is_data(cell: str) -> bool:
    """A sentence is no column's name. A question may be, in a survey."""
    words = count_words(cell)
    return (words > 6 and not cell.endswith("?")) or (words > 1 and cell.endswith(tuple(".!。！")))


def _names(cells: list[str]) -> list[str]:
    """Distinct names for the columns. One that has none goes by its number."""
    names: list[str] = []
    for number, cell in enumerate(map(str.strip, cells), 1):
        names.append(f"{cell}_{number}" if cell in names else cell or str(number))
    return names


def read_table(
    batches: Iterable[list[str]], reject: Reject, delimiters: str, field: str | None
) -> Iterator[Rows]:
    """CSV or TSV. After a bad record, reading goes on from its second line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    source = iter(batches)
    lines = deque(next(source, []))
    delimiter, names, number = find_layout(list(lines), delimiters, field)
    for _ in range(number):
        lines.popleft()
    taken: list[str] = []
    refilled = False

    def take() -> str | None:
        nonlocal refilled
        if not lines:
            lines.extend(next(source, []))
            refilled = True
        if not lines:
            return None
        taken.append(lines.popleft())
        return taken[-1] + "\n"

    rows: list[Row] = []
    while True:
        taken.clear()
        reader = csv.reader(
            iter(take, None), delimiter=delimiter, strict=True, skipinitialspace=True
        )
        try:
            cells, fault = next(reader), ""
        except StopIteration:
            break
        except csv.Error as error:
            cells, fault = [], f"misplaced quotation mark ({error})"
        if len(names) == 1 and len(cells) > 1 and any(cells[1:]):  # one column needs no quotes
            cells = ["\n".join(taken)]
        if not fault and any(map(str.strip, cells[len(names) :])):
            fault = f"{len(cells)} cells, where the header has {len(names)}"
        if fault or (len(taken) > 1 and len(cells) < len(names)):
            lines.extendleft(reversed(taken[1:]))
            del taken[1:]
            # Many programs write TSV with no quoting, so that a quotation mark is only text.
            cells = taken[0].split(delimiter, -1 if len(names) > 1 else 0)
            if len(cells) != len(names) or (delimiter != "\t" and len(names) > 1):
                reject(number + 1, fault or "a quotation mark is left open")
                cells = []
        if any(map(str.strip, cells)) and cells != names:
            rows.append((dict(zip(names, cells, strict=False)), number + 1, None))
        number += len(taken)
        if refilled or not lines:
            yield Rows.of(rows)
            rows, refilled = [], False
    yield Rows.of(rows)
