"""The tokeniser that segments Chinese into words."""

from collections.abc import Iterator

from nextword.text.tokenizers.base import Span, Tokenizer
from nextword.text.tokenizers.patterns import GRAPHEME, WORD, pattern


class ChineseWordTokenizer(Tokenizer):
    """Runs of Han characters are cut into words by jieba."""

    kind = "zh-words"

    def _piece_pattern(self) -> str:
        return rf"\p{{Han}}+|{WORD}|{GRAPHEME}"

    def _split(self, text: str) -> list[str]:
        return [word for piece in super()._split(text) for word in _segment(piece)]

    def _sentence_spans(self, text: str, offset: int) -> Iterator[Span]:
        for piece, start, _ in super()._sentence_spans(text, offset):
            for word in _segment(piece):
                yield Span(word, start, start + len(word))
                start += len(word)


def _segment(piece: str) -> list[str]:
    import rjieba  # loads its dictionary, which takes a tenth of a second

    return rjieba.cut(piece) if pattern(r"\p{Han}").match(piece) else [piece]
