"""Make corrections in a file's own bytes, so that every other byte stays as it was."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from nextword.console import log
from nextword.errors import UserError
from nextword.tasks.proofread.findings import Finding, apply_fixes
from nextword.text.reading import LINE_ENDS, decode, split_lines

JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[][{}:]')
JSON_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.|.")


class ExactFile:
    """A text file read as lines that join to make the very file, while its bytes are kept."""

    def __init__(self, blocks: Iterable[bytes], name: str, encoding: str) -> None:
        self.blocks, self.name = iter(blocks), name
        self.encoding = encoding
        self.unwritten = bytearray()
        self.lines_written = self.fixes_made = 0

    def lines(self) -> Iterator[list[str]]:
        """Batches of lines as they arrive, each line with its own end, and any byte-order mark."""
        self.unwritten += next(self.blocks, b"")
        self.encoding = _plain_codec(self.encoding, bytes(self.unwritten[:4]))
        text = decode(self._recorded(), self.name, self.encoding, exact=True)
        return split_lines(text, self.name, exact=True)

    def _recorded(self) -> Iterator[bytes]:
        yield bytes(self.unwritten)
        for block in self.blocks:
            self.unwritten += block
            yield block

    def rewrite(self, text: str, fixes: Sequence[Finding]) -> bytes:
        """The bytes of `text`, which is what comes next in the file, with `fixes` made.
        One that the encoding cannot hold is reported instead."""
        fixes = [fix for fix in fixes if self._can_make(text, fix)]
        self.fixes_made += len(fixes)
        self.lines_written += len(LINE_ENDS.findall(text))
        parts, done, offset = [], 0, 0
        for fix in fixes:
            start = offset + self._size(text[done : fix.start])
            parts += [
                bytes(self.unwritten[offset:start]),
                fix.corrections[0].word.encode(self.encoding),
            ]
            done, offset = fix.end, start + self._size(fix.word)
        end = offset + self._size(text[done:])
        result = b"".join([*parts, self.unwritten[offset:end]])
        del self.unwritten[:end]
        if result.decode(self.encoding, "replace") != apply_fixes(text, fixes, all=True):
            raise UserError(
                f"{self.name} cannot be rewritten byte for byte in {self.encoding}; "
                "convert it to UTF-8 first"
            )
        return result

    def _can_make(self, text: str, fix: Finding) -> bool:
        word = fix.corrections[0].word
        if word.encode(self.encoding, "ignore").decode(self.encoding) == word:
            return True
        line = self.lines_written + len(LINE_ENDS.split(text[: fix.start]))
        message = "%s, line %d: %r was not changed to %r, which %s cannot encode"
        log.warning(message, self.name, line, fix.word, word, self.encoding)
        return False

    def _size(self, text: str) -> int:
        return len(text.encode(self.encoding, "replace"))


def in_json_line(line: str, field: str, fixes: Sequence[Finding]) -> list[Finding]:
    """Fixes to the string `field` of a JSON object, as fixes to the line that spells the object."""
    tokens = list(JSON_TOKEN.finditer(line)) if fixes else []
    depth, starts = 0, []
    for key, colon, value in zip(tokens, tokens[1:], tokens[2:], strict=False):
        depth += (key[0] in "[{") - (key[0] in "]}")
        if depth == 1 and colon[0] == ":" and json.loads(key[0]) == field:  # the last one counts
            characters = JSON_CHARACTER.finditer(line, value.start() + 1, value.end())
            starts = [character.start() for character in characters]
    moved = []
    for fix in fixes:
        start, end, best = starts[fix.start], starts[fix.end], fix.corrections[0]
        spelt = best._replace(word=json.dumps(best.word, ensure_ascii=line.isascii())[1:-1])
        moved.append(fix._replace(start=start, end=end, word=line[start:end], corrections=[spelt]))
    return moved


def _plain_codec(encoding: str, head: bytes) -> str:
    """The codec that reads a file which begins with `head`, and neither adds nor drops a mark."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        return encoding  # for `decode` to refuse
    if name == "utf-8-sig":
        return "utf-8"
    if name in ("utf-16", "utf-32"):
        for order in ("-le", "-be"):
            if head.startswith("\ufeff".encode(name + order)):
                return name + order
    return encoding
