"""Which alphabetic words may be checked, and what their capitals say about them."""

import enum
import functools
import re
from typing import NamedTuple

from nextword.tasks.proofread.known_words import FAMILIAR, FUNCTION_WORD, KnownWords
from nextword.tasks.proofread.passages import Passage, is_alphabetic

LONGEST_WORD = 40  # letters
NUMBER_WORD = re.compile(
    "(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six"
    "|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)t(?:y|ie)|hundred|thousand"
    "|(?:m|b|tr|quadr)illion|dozen|half|quarter|twice|first|second|third|fifth|eighth|ninth"
    "|twelfth)(?:th)?s?"
    "|(?=..)(?:xl|l?x{0,3})(?:i[xv]|v?i{0,3})"  # Roman numerals
)
TITLES = frozenset("mr mrs ms dr prof Mr Mrs Ms Dr Mr. Mrs. Ms. Dr. Prof.".split())
EXTRA_CAPITALS = re.compile(r"[A-Z]{2,}(?!'?s$)[a-z']+")
# A run of words in capitals is a shout, and not acronyms or a name, if it has:
SHOUT_WORDS, SHOUT_FUNCTION_SHARE = 3, 0.2


class Role(enum.Enum):
    """How a word is written, given its place."""

    PLAIN = "in lower case"
    PART = "in lower case, and joined to its neighbour by a hyphen"
    OPENING = "with a capital, at the start of a sentence"
    NAME = "with a capital, elsewhere"
    FULL_NAME = "beside a title, or with a capital beside another"
    SHOUTED = "in capitals, among others"
    MIXED = "a familiar word that begins with too many capitals"


ORDINARY = (Role.PLAIN, Role.OPENING, Role.SHOUTED)
CAPITALISED = (Role.OPENING, Role.NAME, Role.SHOUTED)


class Word(NamedTuple):
    """`passage.words[at]`, whose lower case is `key`. It is `common` by the dictionary."""

    passage: Passage
    at: int
    key: str
    role: Role
    common: bool


def checkable_words(passage: Passage, known: KnownWords) -> list[Word]:
    """The words that are no number, acronym, identifier or fragment. Shouted words are lowered in
    place, for the model to read."""
    shouted = _shouted(passage, known)
    for at in shouted:
        passage.words[at] = known.usual_form(passage.words[at].lower())
    found = []
    for at, key in enumerate(map(str.lower, passage.words)):
        if not (passage.checked[at] and is_checkable(key)):
            continue
        if not key.isascii() and known.language == "en" and known.listed(key):
            continue  # nobody types an accent by mistake
        role = _role(passage, at, known, at in shouted)
        marks = passage.touching(at)
        if role is None or (any(marks) and _is_fragment(passage, at, known)):
            continue
        if "-" in marks:
            in_name = marks[0] == "-" and passage.words[max(at - 2, 0)].istitle()  # Ju-yung
            role = Role.PART if role is Role.PLAIN and not in_name else Role.FULL_NAME
        found.append(Word(passage, at, key, role, known.is_common(key)))
    return found


def _role(passage: Passage, at: int, known: KnownWords, shouted: bool) -> Role | None:
    word = passage.words[at]
    key = word.lower()
    if shouted:
        is_name = not known.is_common(key) and _beside_name(passage, at, known)
        return Role.FULL_NAME if is_name else Role.SHOUTED
    if word == key:
        recent = passage.words[max(at - 2, 0) : at + 1]  # a title's full stop may be a word apart
        titled = not TITLES.isdisjoint(recent if recent[-2:-1] == ["."] else recent[-2:])
        return Role.FULL_NAME if titled else Role.PLAIN
    if word[1:] != key[1:]:
        is_typo = EXTRA_CAPITALS.fullmatch(word) and known.frequency(key) > FAMILIAR
        return Role.MIXED if is_typo else None
    if _in_full_name(passage, at, known):
        return Role.FULL_NAME
    return Role.OPENING if passage.opens_sentence(at) and not known.is_name(key) else Role.NAME


@functools.lru_cache(1 << 16)
def is_checkable(key: str) -> bool:
    """Whether a word in lower case is alphabetic, and no number."""
    return is_alphabetic(key) and len(key) <= LONGEST_WORD and not NUMBER_WORD.fullmatch(key)


def _is_fragment(passage: Passage, at: int, known: KnownWords) -> bool:
    """Whether the word is part of a known one that a hyphen divides, or is cut short: `goin'`."""
    words, (before, after) = passage.words, passage.touching(at)
    if after == "'" and known.listed(words[at].lower() + "g"):
        return True
    starts = [at - 2] if before == "-" and at > 1 else []
    for start in starts + ([at] if after == "-" else []):
        whole = "".join(words[start : start + 3]).lower()
        if known.count(whole) > 2 or known.listed(whole.replace("-", "")):
            return True
    return False


def _in_full_name(passage: Passage, at: int, known: KnownWords) -> bool:
    """Whether a neighbour of word `at` is a title, or has a capital and is no function word."""
    return any(
        word[0].isupper() and known.frequency(word.lower()) < FUNCTION_WORD and word[:2] != "I'"
        for word in passage.neighbours(at)
    )


def _beside_name(passage: Passage, at: int, known: KnownWords) -> bool:
    """Whether a neighbour of word `at` is a title, a name or another unknown word."""
    return any(
        known.is_name(key) or (key.isalpha() and not known.is_common(key))
        for key in map(str.lower, passage.neighbours(at))
    )


def _shouted(passage: Passage, known: KnownWords) -> set[int]:
    """The places of the words of sentences, or parts of them, that are written in capitals."""
    words, shouted = passage.words, set[int]()
    if sum(map(str.isupper, words)) < SHOUT_WORDS:
        return shouted
    least = 2 * SHOUT_WORDS if any(map(str.islower, words)) else SHOUT_WORDS  # acronyms cluster
    run: list[int] = []
    for at, word in enumerate([*words, "end"]):
        if word.isupper():
            run.append(at)
        elif word.lower() != word.upper():
            function_words = sum(known.frequency(words[n].lower()) > FUNCTION_WORD for n in run)
            if len(run) >= least and function_words >= SHOUT_FUNCTION_SHARE * len(run):
                shouted.update(run)
            run = []
    return shouted
