"""Files and standard input, read as a stream of bytes, text or lines."""

import codecs
import contextlib
import io
import itertools
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from xopen import xopen

from nextword.console import log
from nextword.errors import UserError
from nextword.text.finding import MODEL, is_binary, survey, why_not_text

BLOCK = 1 << 20
BATCH = 1024  # lines
MAX_LINE = 10_000_000  # characters, where a line is a unit of output
MAX_NULS = 0.3  # a text with a larger share of NUL characters is UTF-16 or UTF-32, misread
LINE_ENDS = re.compile(r"(?<=\n)|(?<=\r)(?!\n)")  # splits just after each


def files_to_read(names: Sequence[str], reserved: Sequence[str] = ()) -> list[str]:
    """As `find_files`, but says what it passes over."""
    found = survey(names, reserved)
    for note in found.notes():
        log.warning("%s", note)
    return found.files


def training_files(names: Sequence[str], others: Iterable[str | None]) -> list[str]:
    """The files to train on. The command's `others`, such as its test text, are passed over where
    they lie in a folder of training text, and a model is refused even if it is named."""
    files = files_to_read(names, [name for name in others if name and os.path.exists(name)])
    for file in set(files) & set(names):
        if why_not_text(file) == MODEL:
            raise UserError(f"{file} is {MODEL}, not text to train on; leave it out")
    return files


def is_pipe(file: str) -> bool:
    """Whether `file` can be read only once."""
    return file == "-" or not os.path.isfile(file)


def read_bytes(file: str) -> Iterator[bytes]:
    """The file's content in blocks, decompressed. From a pipe, a block is what has arrived."""
    if file == "-" and (sys.stdin is None or sys.stdin.closed):
        raise UserError("standard input is closed; give a file in place of -")
    try:
        with xopen(file, "rb", threads=0) as stream:
            read = stream.read1 if is_pipe(file) else stream.read  # type: ignore[attr-defined]
            yield from iter(lambda: read(BLOCK), b"")
    except Exception as error:  # each decompressor has a class of its own
        raise UserError(f"cannot read {file} ({error}); check that it is whole") from None


@contextlib.contextmanager
def rereadable(files: Sequence[str]) -> Iterator[dict[str, str]]:
    """A path for each file that can be read many times. A pipe is copied to a private folder."""
    with contextlib.ExitStack() as stack:
        paths = dict(zip(files, files, strict=True))
        for file in filter(is_pipe, paths):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="nextword-"))
            paths[file] = str(Path(folder, "input"))
            with open(paths[file], "wb") as copy:
                copy.writelines(read_bytes(file))
        yield paths


def decode(
    blocks: Iterable[bytes],
    name: str,
    encoding: str,
    exact: bool = False,
    errors: str = "strict",
    refuse_binary: bool = True,
) -> Iterator[str]:
    """Decode `blocks`. Unless `exact`, drop a byte-order mark, make each NUL a space, and end each
    line in a line feed."""
    try:
        wide = len(" ".encode(encoding).removeprefix(codecs.BOM_UTF8)) > 1
        decoder = codecs.getincrementaldecoder(encoding)(errors)
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown; try utf-8, gbk or utf-16") from None
    newlines = io.IncrementalNewlineDecoder(decoder, translate=not exact)
    line, last = 1, "\n"

    def wrong_encoding(before: str = "") -> UserError:
        at = line + before.count("\n")
        return UserError(
            f"{name}, line {at}: not {encoding} text; give its encoding, "
            "as in --encoding gbk, --encoding latin-1 or --encoding utf-16"
        )

    def read(block: bytes) -> str:
        try:
            return newlines.decode(block, final=not block)
        except UnicodeDecodeError as error:
            raise wrong_encoding(error.object[: error.start].decode(encoding, "replace")) from None
        except UnicodeError:  # UTF-16 with no byte-order mark
            raise wrong_encoding() from None

    for number, block in enumerate(blocks):
        is_checked = number == 0 and refuse_binary
        if is_checked and not wide and is_binary(block):
            raise UserError(
                f"{name} is not text, but binary data such as a PDF, a picture or an archive; "
                "save its text as a plain file"
            )
        text = read(block)
        if is_checked and text.count("\0") > MAX_NULS * len(text):
            raise wrong_encoding()
        if not exact:
            text = text.removeprefix("\ufeff" if number == 0 else "").replace("\0", " ")
        line, last = line + text.count("\n"), text[-1:] or last
        yield text
    text = read(b"")
    yield text if exact or (text or last).endswith("\n") else text + "\n"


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
    """The plain text of all that `names` stands for, in blocks of bounded size."""
    for file in files_to_read(names):
        yield from whole_words(decode(read_bytes(file), file, encoding))


def split_lines(
    blocks: Iterable[str], name: str, exact: bool = False, limit: float = MAX_LINE
) -> Iterator[list[str]]:
    """The lines that each block completes. With `exact`, each keeps its own line end."""
    pending: list[str] = []
    for block in blocks:
        *lines, rest = LINE_ENDS.split(block) if exact else block.split("\n")
        if lines:
            lines[0], pending = "".join([*pending, lines[0]]), []
        pending.append(rest)
        if sum(map(len, pending)) > limit:
            raise UserError(f"{name} has a line of over {limit:,} characters; split it")
        if lines:
            yield lines
    if any(pending):
        yield ["".join(pending)]


def line_batches(name: str, encoding: str = "utf-8") -> Iterator[list[str]]:
    """Every line, blank or not, without its end, in batches that never wait for more input."""
    for file in files_to_read([name]):
        for lines in split_lines(decode(read_bytes(file), file, encoding), file):
            for at in range(0, len(lines), BATCH):
                yield lines[at : at + BATCH]


def read_lines(name: str, encoding: str = "utf-8") -> Iterator[str]:
    """Every line, blank ones included, without its line end."""
    return itertools.chain.from_iterable(line_batches(name, encoding))
