"""Readers for n-best lists and reference transcripts. docs/speech.md describes the formats."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from nextword.errors import UserError
from nextword.text.reading import read_lines

FORMATS = (
    "`id<tab>rank<tab>score<tab>text`, Moses's or Marian's `id ||| text ||| features ||| score`, "
    "or fairseq's `H-id<tab>score<tab>text`"
)
MOSES_SEGMENT = re.compile(r"(?<!\S)\|\d+-\d+(?:,[^|]*)?\|(?!\S)")  # |2-4|, or |2-4,wa=0-0|
FAIRSEQ_TAG = re.compile(r"([HD])-(\d+)\s")
QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Hypothesis(NamedTuple):
    """One entry of an n-best list."""

    text: str
    score: float  # the first system's: higher is better


NBest = Mapping[str, Sequence[tuple[str, float]]]
Row = tuple[str, Hypothesis]  # with the id of its list
Lines = list[tuple[int, str]]  # each with its number


def read_nbest(name: str, encoding: str = "utf-8") -> dict[str, list[Hypothesis]]:
    """The hypotheses for each id, from a TSV, Moses, Marian or fairseq file."""
    lines = [(n, line) for n, line in enumerate(read_lines(name, encoding), 1) if line.strip()]
    if not lines:
        raise UserError(f"{name} is empty; give an n-best list")
    if _parse_moses(lines[0][1]):
        parse = _parse_moses
    elif rows := _tsv_rows(lines):
        parse, lines = _parse_tsv, rows
    elif rows := _fairseq_rows(lines):
        parse, lines = _parse_fairseq, rows
    else:
        raise UserError(f"{name}, line {lines[0][0]}: in no known format; expected {FORMATS}")

    lists: dict[str, list[Hypothesis]] = {}
    for number, line in lines:
        if (row := parse(line)) is None:
            raise UserError(
                f"{name}, line {number}: not a hypothesis with a finite score, in the format of "
                f"the other lines; expected {FORMATS}"
            )
        lists.setdefault(row[0], []).append(row[1])
    return lists


def read_references(name: str, ids: Iterable[str], encoding: str = "utf-8") -> dict[str, str]:
    """Read `id text` lines or, for the ids 0, 1, 2 and so on, a plain line for each."""
    lines, ids = list(read_lines(name, encoding)), list(ids)
    named = {words[0]: " ".join(words[1:]) for words in map(str.split, lines) if words}
    missing = [id for id in ids if id not in named]
    if not missing:
        return named
    numbered = {str(number): line for number, line in enumerate(lines)}
    if len(missing) > len(ids) / 2 and all(id in numbered for id in ids):
        return {id: numbered[id] for id in ids}
    raise UserError(f"{name} has no line for {missing[0]}; each should be `id text`")


def unquoted(cell: str) -> str:
    """Spreadsheets quote whole cells. One that merely holds quotation marks is left as it is."""
    quoted = QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _tsv_rows(lines: Lines) -> Lines:
    """The lines below any header, or none if this is not a TSV list."""
    first = lines[0][1]
    is_header = len(first.split()) >= 4 and not any(map(str.isdecimal, first))
    rows = lines[1:] if is_header else lines
    return rows if any(_parse_tsv(line) for _, line in rows) else []


def _fairseq_rows(lines: Lines) -> Lines:
    """The detokenised hypotheses if there are any, else the tokenised ones. The other lines of
    fairseq-generate are sources, references, token scores and its log."""
    for tag in "DH":
        rows = [row for row in lines if (m := FAIRSEQ_TAG.match(row[1])) and m[1] == tag]
        if any(_parse_fairseq(line) for _, line in rows):
            return rows
    return []


def _parse_tsv(line: str) -> Row | None:
    if "\t" in line:
        fields = [field.strip() for field in line.rstrip().split("\t")]
    else:
        fields = line.split(None, 3)
        if len(fields) > 2 and fields[2].isdecimal():
            return None  # a row of word ids, such as Kaldi writes, would read as rank and score
    if len(fields) not in (3, 4):
        return None
    # Text may be a quotation. Its marks are CSV's only if the id has them too, or some are doubled.
    if line.startswith('"') or '""' in line:
        fields = list(map(unquoted, fields))
    id, rank, score, *text = fields
    return _row(id, "".join(text), score) if rank.isdecimal() else None


def _parse_moses(line: str) -> Row | None:
    """Marian puts alignments and word scores before the features; Moses, after the total."""
    fields = line.split("|||")
    for total in fields[3:]:
        if _number(total) is not None:
            return _row(fields[0], MOSES_SEGMENT.sub("", fields[1]), total)
    return None


def _parse_fairseq(line: str) -> Row | None:
    tag, *fields = line.split(None, 2)
    return _row(tag[2:], "".join(fields[1:]), fields[0]) if fields else None


def _row(id: str, text: str, score: str) -> Row | None:
    value = _number(score)
    if value is None or not math.isfinite(value) or not id.strip():
        return None
    return id.strip(), Hypothesis(" ".join(text.split()), value)


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
