"""Word error rate, which for Chinese is character error rate."""

from collections.abc import Mapping
from unicodedata import normalize

from rapidfuzz.distance import Levenshtein

from nextword.text.tokenizers import pattern


def words_of(text: str) -> list[str]:
    """What errors are counted in: words, or characters where the text is Chinese."""
    if text.isascii():
        return text.split()
    return pattern(r"\p{Han}|[^\s\p{Han}]+").findall(normalize("NFC", text))


def word_errors(text: str, reference: str) -> int:
    """Substitutions, insertions and deletions, without regard to case, as in sclite."""
    return Levenshtein.distance(words_of(text.casefold()), words_of(reference.casefold()))


def error_rate(texts: Mapping[str, str], references: Mapping[str, str]) -> float:
    """Errors for each word of the references of `texts`, both by id."""
    errors = sum(word_errors(text, references[id]) for id, text in texts.items())
    return errors / max(1, sum(len(words_of(references[id])) for id in texts))
