"""The character tokeniser."""

from collections.abc import Iterable, Iterator, Sequence

from nextword.text.tokenizers.patterns import (
    CJK,
    EOS,
    GRAPHEME,
    SPACE,
    UNSPACED,
    WHITESPACE,
    pattern,
)
from nextword.text.tokenizers.spelling import SpellingTokenizer


class CharTokenizer(SpellingTokenizer):
    """A token is a grapheme cluster, or `▁` for white space that is not beside Chinese."""

    kind = "char"
    character_level = True

    def last_break(self, text: str) -> int:
        line_start = text.rfind("\n") + 1
        if self.split_sentences or self.mask:
            return line_start
        # A space depends on both its neighbours, so break where two letters meet, or before Han.
        found = pattern(r"(?r)\p{Han}|(?<=[a-z]{5})[a-z]").search(text, line_start)
        return found.start() if found else line_start

    def spell(self, words: Sequence[str], after_space: bool) -> list[Sequence[str]]:
        spellings: list[Sequence[str]] = []
        for word in words:
            tokens = list(word) if word.isascii() and word.isalnum() else self.tokens(word)
            has_gap = after_space and not pattern(f"[{self._without_gaps}]").match(word)
            spellings.append([SPACE, *tokens] if has_gap else tokens)
        return spellings

    def surface(self, token: str) -> str:
        return {SPACE: " ", EOS: "\n"}.get(token, token)

    @property
    def _without_gaps(self) -> str:
        return UNSPACED if self.revision == 1 else CJK

    def _piece_pattern(self) -> str:
        edge = rf"[{WHITESPACE}{self._without_gaps}]|</?s>|<eos>"
        return rf"{GRAPHEME}|(?<!^|{edge})[[{WHITESPACE}]--\n]+(?!$|{edge})"

    def _write(self, tokens: Iterable[str], after: str) -> Iterator[str]:
        return map(self.surface, tokens)
