"""Choosing a tokeniser to suit a text."""

from nextword.text.tokenizers.base import Tokenizer
from nextword.text.tokenizers.patterns import UNSPACED, pattern

AUTO_SAMPLE = 100_000  # characters
# A full stop counts only at the end of a line, since tokenised text has abbreviations.
ATTACHED_MARK = r"[\w'’\"”][\p{Term}--.](?=['’\"”)]*\s)|\w\.['’\"”)]*\s*\n"
DETACHED_MARK = r"\s\p{Term}(?=\s)"


class AutoTokenizer(Tokenizer):
    """Holds the options until `train_tokenizer` has seen the text and picked a kind."""

    kind = "auto"

    def _piece_pattern(self) -> str:
        raise TypeError("train_tokenizer must settle `auto` before it is used")


def guess_kind(sample: str) -> tuple[str, str]:
    """The tokeniser that suits `sample`, and why."""
    words = len(sample.split())
    if not sample.isascii():
        runs = pattern(rf"[[{UNSPACED}]&&\w]+").findall(sample)
        unspaced = sum(map(len, runs))
        if unspaced > words / 2:
            gaps = len(pattern(rf"[{UNSPACED}][^\S\n]+(?=[{UNSPACED}])").findall(sample))
            if gaps > unspaced / 4:
                return "space", "words are already separated"
            return "char", "the text has no spaces between words"
    attached = len(pattern(ATTACHED_MARK).findall(sample))
    detached = len(pattern(DETACHED_MARK).findall(sample))
    if attached > max(detached, words / 100):
        return "words", "punctuation is attached to words"
    return "space", "words are already separated"
