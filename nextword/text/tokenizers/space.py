"""The tokeniser for text that already has white space between its tokens."""

from collections.abc import Iterable, Iterator

from nextword.text.tokenizers.base import Tokenizer
from nextword.text.tokenizers.patterns import CJK, EOS, WHITESPACE, pattern

# What other marks mean in text that was tokenised elsewhere is not known.
ATTACHED_MARKS = (",", ".", ";", ":", "!", "?")


class WhitespaceTokenizer(Tokenizer):
    """The base of the kinds whose pieces are what lies between white space."""

    def _piece_pattern(self) -> str:
        return f"[^{WHITESPACE}]"  # one character of a piece

    def _splitter_source(self, kept_whole: list[str]) -> str:
        return rf"\n|(?:{'|'.join([*kept_whole, self._piece_pattern()])})+"

    def _split(self, text: str) -> list[str]:
        if self.mask and self.revision == 1:
            return super()._split(text)
        return text.replace("\n", f" {EOS} ").split()


class SpaceTokenizer(WhitespaceTokenizer):
    """Each piece is a token."""

    kind = "space"
    pretokenized = True

    def _write(self, tokens: Iterable[str], after: str) -> Iterator[str]:
        attach_next = after[-1:] in ("", "\n") or _is_cjk(after[-1])
        for token in tokens:
            attach = attach_next or token in ATTACHED_MARKS
            attach_next = token == EOS or _is_cjk(token)
            if token == EOS:
                yield "\n"
            else:
                yield token if attach or attach_next else " " + token


def _is_cjk(token: str) -> bool:
    return not token.isascii() and bool(pattern(f"[{CJK}]").search(token))
