"""Files, folders, wildcards and standard input, read as a stream of text."""

import codecs
import glob
import io
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from xopen import xopen

from nextword.errors import UserError

BLOCK = 1 << 20
MAX_LINE = 10_000_000  # characters, where a line is a unit of output
LINE_ENDS = re.compile(r"(?<=\n)|(?<=\r)(?!\n)")  # splits just after each


def find_files(names: Sequence[str]) -> list[str]:
    """Expand folders (hidden files aside) and wildcards, in an order that never varies."""
    files: list[str] = []
    for name in names:
        if name == "-":
            files.append(name)
            continue
        matches = [name] if Path(name).exists() else sorted(glob.glob(name, recursive=True))
        if not matches:
            raise UserError(f"{name or 'an empty name'}: no such file; check the path")
        for match in matches:
            if not Path(match).is_dir():
                files.append(match)
                continue
            inside = glob.glob(str(Path(glob.escape(match), "**")), recursive=True)
            files += sorted(path for path in inside if Path(path).is_file())
    if not files:
        raise UserError(f"{', '.join(names)} holds no files; give a text file")
    return files


def read_bytes(file: str) -> Iterator[bytes]:
    """The file's content in blocks, decompressed."""
    try:
        with xopen(file, "rb", threads=0) as stream:
            yield from iter(lambda: stream.read(BLOCK), b"")
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise UserError(f"cannot read {file} ({error}); check that it is whole") from None


def decode(blocks: Iterable[bytes], name: str, encoding: str, exact: bool = False) -> Iterator[str]:
    """Decode `blocks`. Unless `exact`, drop a byte-order mark and end each line in a line feed."""
    try:
        "".encode(encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown; try utf-8, gbk or utf-16") from None
    newlines = io.IncrementalNewlineDecoder(decoder, translate=not exact)
    line, last = 1, "\n"

    def refuse(before: str, cause: str = f"not {encoding} text; give") -> UserError:
        at = line + before.count("\n")
        return UserError(
            f"{name}, line {at}: {cause} its encoding, "
            "as in --encoding gbk, --encoding latin-1 or --encoding utf-16"
        )

    def read(block: bytes) -> str:
        try:
            text = newlines.decode(block, final=not block)
        except UnicodeDecodeError as error:
            raise refuse(error.object[: error.start].decode(encoding, "replace")) from None
        except UnicodeError:  # UTF-16 with no byte-order mark
            raise refuse("") from None
        if "\0" in text:
            raise refuse(
                text[: text.index("\0")], "a NUL byte; remove it or, for a text file, give"
            )
        return text

    for number, block in enumerate(blocks):
        if number == 0 and block.startswith((b"%PDF-", b"PK\x03\x04")):
            raise UserError(f"{name} is a PDF, Office or zip file; save its text as a plain file")
        text = read(block).removeprefix("\ufeff" if number == 0 and not exact else "")
        line, last = line + text.count("\n"), text[-1:] or last
        yield text
    yield read(b"") or ("" if last == "\n" or exact else "\n")


def whole_words(blocks: Iterable[str]) -> Iterator[str]:
    """Recut blocks at line ends or, inside an enormous line, between words."""
    rest = ""
    for block in blocks:
        rest += block
        cut = rest.rfind("\n") + 1
        if not cut and len(rest) > BLOCK:
            cut = max(map(rest.rfind, " \t。")) + 1 or len(rest)
        if cut:
            yield rest[:cut]
            rest = rest[cut:]


def read_text(names: Sequence[str], encoding: str = "utf-8") -> Iterator[str]:
    """The text of all that `names` stands for, in blocks of bounded size."""
    for file in find_files(names):
        yield from whole_words(decode(read_bytes(file), file, encoding))


def read_lines(name: str, encoding: str = "utf-8") -> Iterator[str]:
    """Every line, blank ones included, without its line end."""
    rest = ""
    for block in read_text([name], encoding):
        *lines, rest = (rest + block).split("\n")
        _limit_line(name, rest)
        yield from lines


def read_exact_lines(name: str, encoding: str = "utf-8") -> Iterator[str]:
    """Lines that, joined, are the file: each keeps its own line end."""
    for file in find_files([name]):
        rest = ""
        for block in decode(read_bytes(file), file, encoding, exact=True):
            *lines, rest = LINE_ENDS.split(rest + block)
            _limit_line(name, rest)
            yield from lines
        if rest:
            yield rest


def _limit_line(name: str, line: str) -> None:
    if len(line) > MAX_LINE:
        raise UserError(f"{name} has a line of over {MAX_LINE:,} characters; split it")
