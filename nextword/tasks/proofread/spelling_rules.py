"""The default error model for alphabetic text: the kinds of mistake that people make.

A cost is -log P(this edit | the word is misspelt), in nats. `^` and `$` are a word's two ends.
"""

import functools
import itertools
import re
import string
import unicodedata
from collections.abc import Iterator, Sequence

COSTS = {
    "omission": 2.5,
    "insertion": 5.0,
    "substitution": 6.0,
    "transposition": 2.5,
    "undoubled": 0.5,
    "doubled": 1.5,
    "vowel": 3.5,
    "vowel omitted": 2.0,
    "vowel inserted": 4.0,
    "silent e": 1.0,
    "ending omitted": 1.5,
    "same sound": 2.0,
    "near sound": 4.0,
    "next key": 4.5,
    "apostrophe omitted": 0.5,
    "apostrophe inserted": 2.5,
    "accent": 0.25,
    "space omitted": 4.5,
    "space inserted": 1.0,
    # These two are added to the cost of the edits.
    "first letter": 1.5,
    "other sounds": 1.0,
}
LONGEST_PIECE = 3  # characters on each side of a rule; their code points fit in one int64
VOWELS = "aeiouy"
# Each group holds spellings of one sound in English.
SAME_SOUNDS = (
    "e ee ea ie ei i; y$ ey$ ie$ ee$ i$ e$; i y; a ai ay ei ey ea; o oa ow oe ou; oo u ew ue ou o; "
    "i igh ie; or au aw our oar ore; er ir ur ear or ar re our ure; c k ck ch q; s c ss sc z; "
    "f ph ff gh; j g dg; sh ti ci ch si ssi s; ch tch t; x ks cs cc xc; w wh; ^n ^kn ^gn; ^r ^wr; "
    "^h ^wh; m mb mn; t ght; ed$ d$ t$; le$ el$ al$ l$; qu kw cu; u ugh; g gu; "
    "a ar al; er$ a$"
)
NEAR_SOUNDS = "b p; d t; g k c; f v th; v w b; m n; l r; n ng; s x; t th; d th"
KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
LIGATURES = {"œ": "oe", "æ": "ae", "ß": "ss", "ø": "o", "ł": "l", "ı": "i"}
RESPELLINGS = {"ph": "f", "gh": "", "kn": "n", "wr": "r", "tch": "s", "tio": "s"}
DOUBLED = re.compile(r"(.)(?=\1)")
SILENT_R = re.compile(r"(?<=[aeiou])r(?![aeiouyr]|\b)")
SOUND_CLASSES = str.maketrans("ckqgjxzdpvm", "ssssssstbfn", "aeiouyhw' ")


def default_rules() -> dict[tuple[str, str], float]:
    """The cost of writing the second string for the first."""
    rules: dict[tuple[str, str], float] = {}
    for meant, typed, kind in _edits():
        rules[meant, typed] = min(COSTS[kind], rules.get((meant, typed), COSTS[kind]))
    return rules


def _edits() -> Iterator[tuple[str, str, str]]:
    for letter in string.ascii_lowercase:
        yield letter * 2, letter, "undoubled"
        yield letter, letter * 2, "doubled"
    for vowel in VOWELS:
        yield vowel, "", "vowel omitted"
        yield "", vowel, "vowel inserted"
    for ending in ("$", "l", "d", "m"):  # hope, hopely, hoped, hopement
        yield "e" + ending, ending, "silent e"
    yield "$", "e$", "silent e"
    for ending in ("s$", "ed$", "es$", "'s$"):
        yield ending, "$", "ending omitted"
    yield "gh", "", "same sound"
    yield "'", "", "apostrophe omitted"
    yield "", "'", "apostrophe inserted"
    yield " ", "", "space omitted"
    yield "", " ", "space inserted"

    groups = [(list(VOWELS), "vowel")]
    groups += [(group.split(), "same sound") for group in SAME_SOUNDS.split(";")]
    groups += [(group.split(), "near sound") for group in NEAR_SOUNDS.split(";")]
    groups += [(list(keys), "next key") for row in KEYBOARD for keys in itertools.pairwise(row)]
    for plain, letters in itertools.groupby(sorted(_accented(), key=unaccented), unaccented):
        groups.append(([plain, *letters], "accent"))
    for group, kind in groups:
        for meant, typed in itertools.permutations(group, 2):
            yield meant, typed, kind


@functools.cache
def _accented() -> dict[str, str]:
    """The lower-case Latin letters that have accents, each with its plain form."""
    letters = [chr(code) for code in (*range(0xE0, 0x250), *range(0x1E00, 0x1F00))]
    bases = {letter: unicodedata.normalize("NFD", letter)[0] for letter in letters}
    return {a: b for a, b in bases.items() if b in string.ascii_lowercase} | LIGATURES


def unaccented(word: str) -> str:
    if word.isascii():
        return word
    return "".join(_accented().get(letter, letter) for letter in word)


def sound_keys(words: Sequence[str]) -> list[str]:
    """For each word, its consonants by class, as in Soundex: `nessasery` and `necessary` agree."""
    text = "\n".join(map(unaccented, words))
    for spelling, sound in RESPELLINGS.items():
        text = text.replace(spelling, sound)
    text = SILENT_R.sub("", text).translate(SOUND_CLASSES)
    return DOUBLED.sub("", text).split("\n")[: len(words)]
