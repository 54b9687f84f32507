"""The words that a token might have been meant as, and the cost of each slip, in nats."""

import functools
import math
import re
from collections import Counter, defaultdict

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from nextword.console import log
from nextword.counts.build import estimate
from nextword.models.counts import CountModel
from nextword.tasks.prompts import by_lower_case
from nextword.text.tokenizers import EOS, UNK, make_tokenizer, pattern
from nextword.text.vocab import Vocab

MISTYPED = -math.log(0.03)  # that a word is mistyped at all
ENDINGS, CONTRACTIONS = {"s", "es", "d", "ed", "ly"}, {"s", "d", "ll", "m", "re", "t", "ve"}
INFLECTED = 4.0  # added where a word differs from a known one only by such an ending
LONGEST = 40  # characters in a word worth checking
# That a character is written for one with the same syllable and tone, syllable, or nearly so.
SOUND_COSTS = (4.5, 5.5, 8.0)
NEAR_SOUNDS = re.compile(r"(?<=^[zcs])h|(?<=n)g$")

Slips = tuple[np.ndarray, np.ndarray]  # ids, costs
NONE: Slips = np.empty(0, np.int64), np.empty(0)


def is_chinese(token: str) -> bool:
    return not token.isascii() and bool(pattern(r"\p{Han}+").fullmatch(token))


def is_alphabetic(token: str) -> bool:
    return bool(
        pattern(r"[[\p{L}\p{M}]--\p{Han}]+(?:['\-][[\p{L}\p{M}]--\p{Han}]+)*").fullmatch(token)
    )


class Typos:
    def __init__(self, vocab: Vocab) -> None:
        self.vocab = vocab
        self._known: dict[str, Slips] = {}  # for the vocabulary's own words

    def slips(self, tokens: set[str]) -> dict[str, Slips]:
        found = {token: self._known[token] for token in tokens & self._known.keys()}
        new = [token for token in tokens - found.keys() if len(token) <= LONGEST]
        found |= {token: self._like_sounding(token) for token in filter(is_chinese, new)}
        by_length = defaultdict(list)
        for token in filter(is_alphabetic, new):
            by_length[len(token), token in self.vocab.ids].append(token)
        for (length, real), group in by_length.items():
            found |= zip(group, self._like_spelt(group, length, real), strict=True)
        self._known |= {
            token: found[token] for token in new if token in self.vocab.ids and token in found
        }
        return found

    def _like_spelt(self, tokens: list[str], length: int, real: bool) -> list[Slips]:
        """One edit away, or two if the token is no word or only its vowels differ."""
        edits = 1 if real or length < 3 else 2
        choices = [w for n in range(length - edits, length + edits + 1) for w in self._lengths[n]]
        typed, ids = [token.lower() for token in tokens], by_lower_case(self.vocab)
        distances = process.cdist(
            typed, choices, scorer=OSA.distance, score_cutoff=edits, dtype=np.uint8, workers=-1
        )
        slips = []
        for word, row in zip(typed, distances, strict=True):
            near = {choices[at]: int(row[at]) for at in np.flatnonzero(row <= edits)}
            costs = {meant: _slip_cost(meant, word, n) for meant, n in near.items() if n}
            for meant in self._skeletons.get(_skeleton(word), ()) if length > 3 else ():
                if meant != word and OSA.distance(meant, word) <= 2:
                    costs[meant] = min(costs.get(meant, math.inf), _slip_cost(meant, meant, 1) + 3)
            if not real:
                costs = self._unless_inflected(word, costs)
            pairs = [(id, cost) for meant, cost in costs.items() for id in ids[meant]]
            slips.append(_as_arrays(dict(pairs)))
        return slips

    def _unless_inflected(self, word: str, costs: dict[str, float]) -> dict[str, float]:
        """An unknown word is often just another form of a known one, above all to a small model."""
        stem, _, ending = word.partition("'")
        if (
            ending in CONTRACTIONS
            and {stem, stem.removesuffix("n")} & by_lower_case(self.vocab).keys()
        ):
            return {}
        forms = (
            word.removeprefix(meant) in ENDINGS or meant.removeprefix(word) in ENDINGS
            for meant in costs
            if meant[0] == word[0] and len(meant) > 3
        )
        return {meant: cost + INFLECTED for meant, cost in costs.items()} if any(forms) else costs

    def _like_sounding(self, token: str) -> Slips:
        costs: dict[int, float] = {}
        for key in sorted(_sounds(token), reverse=True):
            costs |= dict.fromkeys(self._by_sound.get(key, ()), SOUND_COSTS[key[0]])
        costs.pop(self.vocab.lookup(token), None)
        return _as_arrays(costs)

    def spelling(self, words: list[str]) -> np.ndarray:
        """The log-probability that a new word is spelt as each of `words` is."""
        lines = self._speller.encode_lines([word.lower() for word in words])
        return np.add.reduceat(self._speller.logprobs(lines), lines.starts)

    @functools.cached_property
    def _speller(self) -> CountModel:
        """A letter model of the vocabulary: it tells `Smollett` from `Smolleqt`."""
        text = "".join(word + "\n" for word in by_lower_case(self.vocab) if word not in (UNK, EOS))
        codes, ids = np.unique(
            np.frombuffer(text.encode("utf-32-le", "replace"), "<u4"), return_inverse=True
        )
        letters = [EOS if code == ord("\n") else chr(code) for code in codes]
        vocab = Vocab([*letters, UNK], np.zeros(len(letters) + 1))
        return CountModel(vocab, make_tokenizer("char"), estimate(ids, vocab, 4, say=log.debug)[0])

    @functools.cached_property
    def _lengths(self) -> dict[int, list[str]]:
        words = defaultdict(list)
        for word in filter(is_alphabetic, by_lower_case(self.vocab)):
            words[len(word)].append(word)
        return words

    @functools.cached_property
    def _skeletons(self) -> dict[str, list[str]]:
        words = defaultdict(list)
        for word in (word for group in list(self._lengths.values()) for word in group):
            words[_skeleton(word)].append(word)
        return words

    @functools.cached_property
    def _by_sound(self) -> dict[tuple[int, str], list[int]]:
        ids = defaultdict(list)
        for id, word in enumerate(self.vocab.words):
            for key in _sounds(word) if is_chinese(word) else ():
                ids[key].append(id)
        return ids


def _as_arrays(costs: dict[int, float]) -> Slips:
    return np.fromiter(costs, np.int64), np.fromiter(costs.values(), float)


def _skeleton(word: str) -> str:
    """Without its later vowels: the same for `peace` and `piece`, or `their` and `there`."""
    return word[0] + word[1:].translate(dict.fromkeys(b"aeiouy"))


def _slip_cost(meant: str, typed: str, edits: int) -> float:
    """An edit is one of four kinds, at one of the word's places. A wrong or extra letter must
    also be that very letter, which is half as hard if the word already has it."""
    letters: float = (Counter(typed) - Counter(meant)).total()
    if edits == 1 and set(typed) == set(meant):
        letters /= 2
    return MISTYPED + edits * math.log(4 * len(meant)) + letters * math.log(20) + (edits - 1)


def _sounds(word: str) -> set[tuple[int, str]]:
    """Keys that like-sounding words share, each with its place in SOUND_COSTS."""
    from pypinyin import Style, pinyin  # loads large tables

    syllables = pinyin(word, Style.TONE3, heteronym=len(word) == 1, neutral_tone_with_five=True)
    readings = [[s] for s in syllables[0][:3]] if len(word) == 1 else [[s[0] for s in syllables]]
    keys = set()
    for number, reading in enumerate(readings):
        plain = [syllable.rstrip("12345") for syllable in reading]
        near = [NEAR_SOUNDS.sub("", syllable) for syllable in plain]
        keys |= {(0, " ".join(reading)), (1, " ".join(plain))} if number == 0 else set()
        keys.add((2, " ".join(near)))
    return keys
