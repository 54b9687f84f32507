"""The tokeniser for ordinary punctuated prose."""

from nextword.text.tokenizers.base import Tokenizer
from nextword.text.tokenizers.patterns import GRAPHEME, TITLE, WORD


class WordTokenizer(Tokenizer):
    """A token is a word, a number or a punctuation mark."""

    kind = "words"
    straightens_quotes = True

    def _piece_pattern(self) -> str:
        return rf"\b(?:{TITLE})|{WORD}|\.{{2,}}|-{{2,}}|{GRAPHEME}"
