"""Masked text as passages of words and marks, each with its place in the text."""

import itertools
import operator
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from nextword.tasks.proofread.markup import HIDDEN
from nextword.text.tokenizers import TITLE, UNSPACED, pattern

LETTER = rf"[[\w\u00ad\u200b]--[{UNSPACED}]]"
WORD = rf"{LETTER}+(?:(?:['’]|(?<=\d)[.,:](?=\d)){LETTER}+)*"
UNIT = rf"(?:{TITLE})(?!\w)|{WORD}|{HIDDEN}+|\.{{2,}}|-{{2,}}|[^\s\ufeff]"
PLAIN = str.maketrans("‘’“”", "''\"\"", "\u00ad\u200b")
SENTENCE_ENDS = frozenset(".!?:…。！？")
LONG_PASSAGE = 300  # words, after which a passage ends with its sentence

NEWLINE = r"(?>\r\n|\r|\n)"
LINE_START = r"[ \t>]*+(?![#|]|[-*+•] |\d+[.)、])"  # with no heading, table or list mark
# A hard line break cuts a sentence: the next line starts in lower case, or this one stops at a
# comma, or it is long and stops in mid-sentence.
UNFINISHED = r"[,，、]|[^\r\n]{50}\w|[^\x00-\x7f]{30}\w"
HARD_BREAK = (
    rf"(?<=\S[ \t]*){NEWLINE}{LINE_START}"
    rf"(?:(?=\p{{Ll}})|(?<=(?:{UNFINISHED})[ \t]*{NEWLINE}[ \t>]*)(?=\S))"
)
PASSAGE_BREAK = rf"(?P<hard>{HARD_BREAK})|{NEWLINE}"


@dataclass(eq=False)
class Passage:
    """A line, or lines that a hard wrap has broken. A Chinese character is a word of its own."""

    text: str  # the whole masked text, which the offsets point into
    words: list[str]  # normalised, and corrected as checking goes on
    starts: list[int]
    ends: list[int]
    spaced: list[bool]  # whether white space, or nothing at all, comes before each word
    checked: list[bool]  # false for each word that must be left alone
    opens_text: bool = False  # whether it is the first of a text, among several texts

    def neighbours(self, at: int) -> list[str]:
        """The words or marks on either side of word `at`."""
        return self.words[max(at - 1, 0) : at] + self.words[at + 1 : at + 2]

    def touching(self, at: int) -> tuple[str, str]:
        """The marks that touch word `at` on its two sides, if any do."""
        before = "" if self.spaced[at] else self.words[at - 1]
        is_last = at + 1 == len(self.words)
        return before, "" if is_last or self.spaced[at + 1] else self.words[at + 1]

    def one_space_before(self, at: int) -> bool:
        """Whether word `at` follows the one before it on the same line, after a single space."""
        return self.text[self.ends[at - 1] : self.starts[at]] == " "

    def opens_sentence(self, at: int) -> bool:
        """Whether word `at` would have a capital even if it were no name."""
        for before in range(at - 1, -1, -1):
            word = self.words[before]
            if word in SENTENCE_ENDS or (word in "\"'" and not self.spaced[before + 1]):
                return True
            if word[0].isalnum() or word[0] in (HIDDEN, ","):
                return False
        return True

    def sentences(self) -> Iterator[slice]:
        """The places of each sentence's words."""
        start = 0
        for at, word in enumerate(self.words):
            if word in SENTENCE_ENDS:
                yield slice(start, at + 1)
                start = at + 1
        if start < len(self.words):
            yield slice(start, len(self.words))


def split_passages(masked: str) -> list[Passage]:
    """The passages of `masked` that have any words."""
    cuts = [cut.end() for cut in pattern(PASSAGE_BREAK).finditer(masked) if not cut["hard"]]
    passages = []
    for start, end in zip([0, *cuts], [*cuts, len(masked)], strict=True):
        all_units = pattern(UNIT).finditer(masked, start, end)
        while units := list(itertools.islice(all_units, LONG_PASSAGE)):
            for unit in itertools.islice(all_units, LONG_PASSAGE):  # on to the sentence's end
                units.append(unit)
                if unit[0] in SENTENCE_ENDS:
                    break
            words = [normalise(unit[0]) for unit in units]
            starts, ends = [unit.start() for unit in units], [unit.end() for unit in units]
            spaced = [True, *map(operator.gt, starts[1:], ends)]
            passages.append(Passage(masked, words, starts, ends, spaced, [True] * len(words)))
    return passages


def normalise(word: str) -> str:
    """Without ligatures, soft hyphens or curly quotes, and with accents composed."""
    if word.isascii():
        return word
    plain = word.translate(PLAIN)
    return unicodedata.normalize("NFKC" if word[0].isalpha() else "NFC", plain) or HIDDEN


def is_chinese(word: str) -> bool:
    return not word.isascii() and bool(pattern(r"\p{Han}+").fullmatch(word))


def is_alphabetic(word: str) -> bool:
    """Whether `word` is letters of a script that has spaces, and perhaps apostrophes."""
    if word.isascii():
        return word.replace("'", "").isalpha()
    return bool(pattern(rf"[[\p{{L}}\p{{M}}']--[{UNSPACED}]]+").fullmatch(word))
