"""The special tokens, and the regular expressions that the tokenisers share."""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

UNK, EOS = "<unk>", "<eos>"
SPACE = "▁"  # a space, as a character token or at the start of a subword
MARKERS = {"<unk>": UNK, "<UNK>": UNK, "<s>": EOS, "</s>": EOS, "<eos>": EOS}

# Chinese and Japanese, with their punctuation. A space beside these means nothing.
CJK = r"\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303fー\uff00-\uffef"
# All scripts without spaces between words. Thai, Lao and Khmer have them between phrases.
UNSPACED = rf"{CJK}\p{{Thai}}\p{{Lao}}\p{{Khmer}}"

WHITESPACE = r"\s\x1c-\x1f"  # what str.split splits at
LETTER = rf"[[\w\u00ad\ufeff\u200b]--[{UNSPACED}]]"
WORD = rf"{LETTER}+(?:(?:['’\-]|(?<=\d)[.,:](?=\d)){LETTER}+)*"
TITLE = r"(?:Mrs?|Ms|Dr|St|Prof|Jr|Sr|vs|etc)\.|(?:\p{L}\p{M}*\.){2,}"
GRAPHEME = rf"(?![{WHITESPACE}])\X"
SENTENCE_END = (
    rf"(?<=[.!?]['\"’”)]{{0,4}})(?<!\b(?:{TITLE}|\p{{Lu}}\p{{M}}*\.))[^\S\n]+(?=['\"‘“(]*\p{{Lu}})"
    r"|(?<=[。！？][”’」』）]{0,4})(?=[^。！？”’」』）\n])"
)


@functools.cache
def pattern(source: str) -> "regex.Pattern[str]":
    """Compile a pattern with Unicode properties and set operations."""
    import regex  # only on demand: a model of already tokenised text starts sooner without it

    return regex.compile(source, regex.VERSION1)
