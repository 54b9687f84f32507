"""Make corrections in a file's own bytes, so that every other byte stays as it was."""

import codecs
from collections.abc import Iterable, Iterator, Sequence

from nextword.errors import UserError
from nextword.tasks.proofread.findings import Finding, apply_fixes
from nextword.text.reading import decode, split_lines


class ExactFile:
    """A text file read as lines that join to make the very file, while its bytes are kept."""

    def __init__(self, blocks: Iterable[bytes], name: str, encoding: str) -> None:
        self.blocks, self.name = iter(blocks), name
        self.encoding = encoding
        self.unwritten = bytearray()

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

    def can_write(self, word: str) -> bool:
        """Whether the file's encoding has every character of `word`."""
        return word.encode(self.encoding, "ignore").decode(self.encoding) == word

    def rewrite(self, text: str, fixes: Sequence[Finding]) -> bytes:
        """The bytes of `text`, which is what comes next in the file, with `fixes` made."""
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

    def _size(self, text: str) -> int:
        return len(text.encode(self.encoding, "replace"))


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
