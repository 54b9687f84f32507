"""Find text in a language or script that the model lacks. Every word of it would look wrong."""

import functools
import heapq
import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from nextword.tasks.proofread.findings import Finding
from nextword.tasks.proofread.known_words import FAMILIAR, FUNCTION_WORD, KnownWords
from nextword.tasks.proofread.options import OptionTable
from nextword.tasks.proofread.passages import SENTENCE_ENDS, Passage, is_chinese
from nextword.tasks.proofread.roles import is_checkable

SAMPLE = 5000  # common words by which the model's scripts are told
MIN_SCRIPT_SHARE = 0.02
KANA = {"HIRAGANA", "KATAKANA"}
CHARSETS = ("gb2312", "big5")  # simplified and traditional Chinese
MAX_VARIANT_SHARE = 0.1  # of characters that belong only to the other of the two
# A sentence of another language in the same script has, as shares of its words:
MIN_UNKNOWN, MIN_UNFAMILIAR, MAX_FUNCTION_WORDS = 0.3, 0.5, 0.25
SHORT_SENTENCE = 4  # words
MAX_TYPOS = 2  # so few unknown words may all be typos
EASY_TYPO = 3.5  # the highest cost at which such a word is taken for one


class Scripts(NamedTuple):
    """What a model's training text is written in."""

    names: set[str]  # such as LATIN or CJK; the empty name stands for all that is not a letter
    charset: str

    @classmethod
    def of(cls, known: KnownWords) -> "Scripts":
        scripts: Counter[str] = Counter()
        charsets: Counter[str] = Counter()
        for word in heapq.nlargest(SAMPLE, known.counts, known.counts.__getitem__):
            scripts[_script(word[0])] += int(known.counts[word])
            charsets.update(_charsets(word[0]))
        least = MIN_SCRIPT_SHARE * (scripts.total() - scripts[""])
        names = {script for script, count in scripts.items() if count >= least}
        return cls(names | {""}, max(CHARSETS, key=charsets.__getitem__))


class LanguageGuard:
    """Tells the model's own language from others, in passages given in the order of their text."""

    def __init__(self, scripts: Scripts, table: OptionTable) -> None:
        self.scripts, self.charset = scripts
        self.table, self.known = table, table.known
        self.after_foreign = False  # then a short or doubtful sentence is foreign too

    def exclude(self, text: str, passage: Passage) -> Iterator[Finding]:
        """Mark the foreign words of `passage` as unchecked, and report each stretch of them."""
        words = passage.words
        native = [_script(word[0]) in self.scripts for word in words]
        reported: set[int] = set()
        self.after_foreign &= not passage.opens_text
        for part in passage.sentences():
            own = list(itertools.compress(words[part], native[part]))
            if self._other_script(words[part], native[part]) or self._other_language(own):
                native[part] = [False] * len(words[part])
                reported.add(part.start)
        if all(native):
            return
        passage.checked = native
        for checked, group in itertools.groupby(range(len(words)), native.__getitem__):
            run = list(group)
            # A lone acronym in Chinese text is not worth a report, nor is a symbol such as µm.
            first = words[run[0]]
            lone_symbol = len(run) == 1 and (first.isascii() or _script(first[0]) == "GREEK")
            if not checked and (run[0] in reported or not lone_symbol):
                start, end = passage.starts[run[0]], passage.ends[run[-1]]
                yield Finding(start, end, text[start:end], [], "foreign")

    def _other_script(self, words: list[str], native: list[bool]) -> bool:
        if not all(native):
            letters = [_script(word[0]) for word in words if word[0].isalpha()]
            strange = [script for script in letters if script not in self.scripts]
            if 2 * len(strange) > len(letters) or KANA.intersection(strange):
                return True
        if "CJK" not in self.scripts:
            return False
        characters = list(filter(is_chinese, words))
        variants = sum(self.charset not in (_charsets(c) or CHARSETS) for c in characters)
        return variants > MAX_VARIANT_SHARE * len(characters)

    def _other_language(self, words: list[str]) -> bool:
        known = self.known
        if all(word == word.upper() for word in words):
            words = [word.lower() for word in words]
        # A capital inside a sentence may mark a name, in any language.
        keys = [word.lower() for at, word in enumerate(words) if at == 0 or word.islower()]
        keys = [key for key in keys if is_checkable(key) and key not in self.table.own_words]
        unknown = [key for key in keys if not known.is_common(key)]
        if len(unknown) < 2 and not self.after_foreign:
            return False
        frequencies = {key: max(known.listed(key), known.frequency(key)) for key in keys}
        function_words = sum(len(key) > 1 and frequencies[key] > FUNCTION_WORD for key in keys)
        if function_words >= MAX_FUNCTION_WORDS * len(keys):
            self.after_foreign &= len(keys) <= SHORT_SENTENCE
            return False
        if self.after_foreign:
            return bool(unknown)
        unfamiliar = sum(len(key) < 3 or frequencies[key] < FAMILIAR for key in keys)
        if len(unknown) < MIN_UNKNOWN * len(keys) or unfamiliar < MIN_UNFAMILIAR * len(keys):
            return False
        if len(unknown) > MAX_TYPOS and len(keys) > SHORT_SENTENCE:
            self.after_foreign = True
            return True
        options = self.table.for_non_words(set(unknown)).values()
        untypical = sum(all(own.costs[1:] > EASY_TYPO) for own in options)
        hard = untypical >= (1 if len(keys) <= SHORT_SENTENCE else MAX_TYPOS)
        return hard and words[-1] in SENTENCE_ENDS  # and not a heading or a list of terms


@functools.cache
def _script(character: str) -> str:
    """Such as LATIN, CYRILLIC or CJK, for a letter."""
    if not character.isalpha():
        return ""
    plain = unicodedata.normalize("NFKD", character)[0]
    return unicodedata.name(plain, "").replace("-", " ").partition(" ")[0]


@functools.cache
def _charsets(character: str) -> list[str]:
    if not is_chinese(character):
        return []
    return [charset for charset in CHARSETS if character.encode(charset, "ignore")]
