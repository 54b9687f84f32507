"""Which spellings are words, and how common: the dictionary, beside the model's own words."""

import functools
import heapq
import itertools
import math
import re
from collections.abc import Mapping

import numpy as np

from nextword.models.base import Model
from nextword.tasks.proofread.dictionaries import (
    RARE,
    RAREST_BIGRAM,
    dictionary_for,
    english_bigram,
)
from nextword.tasks.proofread.new_words import NewWordModel
from nextword.tasks.proofread.passages import is_alphabetic
from nextword.tasks.proofread.spelling_rules import unaccented
from nextword.tasks.words import lexicon

FUNCTION_WORD = 1e-3  # the frequency of `the`, `and`, `we` and their like
FAMILIAR = 1e-5  # that of the commonest several thousand words
COMMON = 1e-7  # a listed word that is rarer than this may well be a typo
WELL_ATTESTED = 20  # uses in the training text
NAME_SHARE = 0.8  # of a word's uses have a capital, if it is a name
LANGUAGE_SAMPLE = 200  # common words by which a model's language is told
MIN_SAMPLE_LETTERS = 4  # letters; every dictionary has most shorter strings
MIN_LOGPROB = -20.0  # of a word of an ARPA file
LARGE_TEXT = 1e6  # words; in so many, one or two uses are more often typos than words
ENGLISH_CLITIC = re.compile(r"'(?:s|d|ll|re|ve)$")
IZE, ISE = (re.compile(rf"(?<=.{{4}})i{letter}(?=ation|e[sdr]?$|ing$)") for letter in "zs")
ELISION = re.compile(r"^(?:\w|\w*(?:qu|ll))'(?=[aeiouhyà-ü])")  # l'école, jusqu'à, dell'arte


class KnownWords:
    """Methods take words in lower case."""

    def __init__(self, model: Model) -> None:
        self.counts: dict[str, float] = {}  # in the training text, in any case
        self.forms: dict[str, str] = {}  # the commonest spelling, where that has a capital
        counts = _training_counts(model)
        for word, count in counts.items():
            key = word.lower()
            self.counts[key] = self.counts.get(key, 0) + count
            if word != key and count > counts.get(self.forms.get(key, key), 0):
                self.forms[key] = word
        self.total = sum(self.counts.values())
        self.cased = 0 < sum(counts[form] for form in self.forms.values()) < self.total / 2
        self._counts_by_case = counts
        long_words = [word for word in self.counts if len(word) >= MIN_SAMPLE_LETTERS]
        common = heapq.nlargest(LANGUAGE_SAMPLE, long_words, self.counts.__getitem__)
        self.language, self.dictionary = dictionary_for(list(filter(is_alphabetic, common)))

    def listed(self, word: str) -> float:
        """The word's frequency by the dictionary, or 0 if that does not allow it."""
        frequency = self.dictionary.get(word, 0.0)
        if frequency:
            return frequency
        if self.language != "en":
            stem = ELISION.sub("", word)
            return self.dictionary.get(stem, 0.0) / 10
        stem = ENGLISH_CLITIC.sub("", unaccented(word))  # English takes or leaves accents
        variants = (stem, IZE.sub("is", stem), ISE.sub("iz", stem))
        return max(self.dictionary.get(variant, 0.0) for variant in variants) / 10

    def count(self, word: str) -> float:
        """How often the training text has the word, or its stem before an apostrophe."""
        count = self.counts.get(word, 0)
        if count or "'" not in word:
            return count
        return self.counts.get(ELISION.sub("", ENGLISH_CLITIC.sub("", word)), 0)

    def frequency(self, word: str) -> float:
        """The word's share of running text, by the dictionary and the training text together."""
        return (self.listed(word) + self.counts.get(word, 0) / self.total) / 2

    def usual_form(self, word: str) -> str:
        """The word as it is written inside a sentence: `monday` gives `Monday`."""
        if self.language == "en" and word.partition("'")[0] == "i":
            return word.capitalize()
        return self.forms[word] if self.is_name(word) else word

    def is_name(self, word: str) -> bool:
        """Whether the training text nearly always gives the word a capital."""
        return self.capital_share(word) > NAME_SHARE and word.partition("'")[0] != "i"

    def is_common(self, word: str) -> bool:
        """Whether the word is beyond suspicion as a spelling."""
        if not self.dictionary:
            return self.count(word) > 1
        frequency = self.listed(word)
        return frequency > COMMON or (frequency > 0 and self.count(word) > WELL_ATTESTED)

    def association(self, text: str) -> float:
        """The pointwise mutual information of each word and the next, summed, by the dictionary."""
        if self.language != "en":
            return 0.0
        frequencies, total = self.dictionary, 0.0
        for first, second in itertools.pairwise(text.lower().split()):
            by_chance = frequencies.get(first, 0) * frequencies.get(second, 0)
            seen = english_bigram(first, second)
            total += math.log((seen + RAREST_BIGRAM) / (by_chance + RAREST_BIGRAM))
        return total

    def capital_share(self, word: str) -> float:
        """How much of the time the training text gives the word a capital."""
        if not self.cased or word not in self.forms:
            return 0.0
        return 1 - (self._counts_by_case.get(word, 0) + 1) / (self.counts[word] + 2)

    @functools.cached_property
    def new_words(self) -> NewWordModel:
        return NewWordModel(self.ranked, self.dictionary, english=self.language == "en")

    @functools.cached_property
    def ranked(self) -> list[str]:
        """The words that may be offered as corrections, commonest first."""
        listed, total = self.dictionary, self.total
        frequencies = {word: share for word, share in listed.items() if share > RARE}
        for word, count in self.counts.items():
            if count > 2 or word in listed or not listed or total < LARGE_TEXT:
                frequencies[word] = frequencies.get(word, 0) + count / total
        return sorted(filter(is_alphabetic, frequencies), key=frequencies.__getitem__, reverse=True)


def _training_counts(model: Model) -> Mapping[str, float]:
    """An ARPA file has no counts, so they are inferred from its unigram probabilities."""
    counts = lexicon(model).counts
    if any(counts.values()):
        return counts
    vocab = model.vocab
    [logprobs] = model.next_logprobs(model.advance([model.start()], [[vocab.unk]]))
    words = logprobs[vocab.encode(counts)].astype(float).clip(MIN_LOGPROB)
    return dict(zip(counts, np.exp(words - words.min()).round().tolist(), strict=True))
