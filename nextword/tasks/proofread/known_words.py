"""Which spellings are words, and how common: the dictionary, beside the model's own words."""

import functools
import heapq
import itertools
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from nextword.console import log
from nextword.counts.build import estimate
from nextword.models.base import Model, Sequences
from nextword.models.counts import CountModel
from nextword.tasks.proofread.dictionaries import (
    RARE,
    RAREST_BIGRAM,
    dictionary_for,
    english_bigrams,
)
from nextword.tasks.proofread.passages import is_alphabetic
from nextword.tasks.proofread.spelling_rules import unaccented
from nextword.tasks.words import lexicon
from nextword.text.tokenizers import EOS, UNK, make_tokenizer
from nextword.text.vocab import Vocab

FUNCTION_WORD = 1e-3  # the frequency of `the`, `and`, `we` and their like
FAMILIAR = 1e-5
COMMON = 1e-7  # a listed word that is rarer than this may well be a typo
WELL_ATTESTED = 20  # uses in the training text
NAME_SHARE = 0.8  # of a word's uses have a capital, if it is a name
LANGUAGE_SAMPLE = 200  # common words by which a model's language is told
SHORTEST_TELLING = 4  # letters; every dictionary has most shorter strings
LETTER_MODEL_WORDS = 30_000
MIN_LOGPROB = -20.0
NEW_WORD_RATE = 0.01  # of running text, were there no dictionary
ENGLISH_CLITIC = re.compile(r"'(?:s|d|ll|re|ve)$")
IZE, ISE = (re.compile(rf"(?<=.{{4}})i{letter}(?=ation|e[sdr]?$|ing$)") for letter in "zs")
ELISION = re.compile(r"^(?:\w|\w*(?:qu|ll))'(?=[aeiouhyà-ü])")  # l'école, jusqu'à, dell'arte
# Spellings that no list has in full, but that English forms freely.
PREFIX = re.compile(
    "^(?:anti|bio|co|counter|cyber|de|eco|hyper|inter|intra|macro|mega|micro|mid|mini|mis|multi"
    "|non|out|over|post|pre|re|semi|sub|super|ultra|un|under)(?=.{4})"
)
SUFFIX = re.compile("(?<=.{4})(?:s|ers?|able|ish|less|like|ness|wide|i[sz](?:e|ed|ing|ation))$")
DERIVED_LOGPROB = -17.0
COMPOUND_LOGPROB = -18.0
COMPOUND_PARTS = 2e-6, 1e-3  # the frequencies between which a word readily joins another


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
        telling = [word for word in self.counts if len(word) >= SHORTEST_TELLING]
        common = heapq.nlargest(LANGUAGE_SAMPLE, telling, self.counts.__getitem__)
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
        bigrams, frequencies, total = english_bigrams(), self.dictionary, 0.0
        for first, second in itertools.pairwise(text.lower().split()):
            by_chance = frequencies.get(first, 0) * frequencies.get(second, 0)
            seen = bigrams.get(f"{first} {second}", 0)
            total += math.log((seen + RAREST_BIGRAM) / (by_chance + RAREST_BIGRAM))
        return total

    def capital_share(self, word: str) -> float:
        """How much of the time the training text gives the word a capital."""
        if not self.cased or word not in self.forms:
            return 0.0
        return 1 - (self._counts_by_case.get(word, 0) + 1) / (self.counts[word] + 2)

    def new_word_logprobs(self, words: Sequence[str]) -> np.ndarray:
        """The log-probability that a word of text is each of these, which no list has."""
        letters = self._letter_model
        spelt = Sequences.of([letters.vocab.encode([*word, EOS]) for word in words])
        logprobs = np.add.reduceat(letters.logprobs(spelt), spelt.starts) + math.log(NEW_WORD_RATE)
        return np.logaddexp(logprobs, [self._formation_logprob(word) for word in words])

    def is_well_formed(self, word: str) -> bool:
        """Whether an unlisted word could be a new derivative or compound."""
        return self._formation_logprob(word) > -math.inf

    def _formation_logprob(self, word: str) -> float:
        """The log-probability of `word` as a derivative or a compound of listed words."""
        low, high = COMPOUND_PARTS
        word = word.removesuffix("'s")
        stems = (PREFIX.sub("", word), SUFFIX.sub("", word)) if self.language == "en" else ()
        if any(self.dictionary.get(stem, 0) > RARE for stem in stems):
            return DERIVED_LOGPROB
        for cut in range(3, len(word) - 2):
            if all(low < self.dictionary.get(part, 0) < high for part in (word[:cut], word[cut:])):
                return COMPOUND_LOGPROB
        return -math.inf

    @functools.cached_property
    def ranked(self) -> list[str]:
        """The words that may be offered as corrections, commonest first."""
        listed, total = self.dictionary, self.total
        frequencies = {word: share for word, share in listed.items() if share > RARE}
        for word, count in self.counts.items():
            if count > 2 or word in listed or not listed or total < 1e6:
                frequencies[word] = frequencies.get(word, 0) + count / total
        return sorted(filter(is_alphabetic, frequencies), key=frequencies.__getitem__, reverse=True)

    @functools.cached_property
    def _letter_model(self) -> CountModel:
        """A letter 4-gram of the known words: it tells `Smollett` from `Smolleqt`."""
        text = "".join(word + "\n" for word in self.ranked[:LETTER_MODEL_WORDS])
        codes, ids = np.unique(np.frombuffer(text.encode("utf-32-le"), "<u4"), return_inverse=True)
        letters = [EOS if code == ord("\n") else chr(code) for code in codes]
        vocab = Vocab([*letters, UNK], np.zeros(len(letters) + 1))
        return CountModel(vocab, make_tokenizer("char"), estimate(ids, vocab, 4, say=log.debug)[0])


def _training_counts(model: Model) -> Mapping[str, float]:
    """An ARPA file has no counts, so they are inferred from its unigram probabilities."""
    counts = lexicon(model).counts
    if any(counts.values()):
        return counts
    vocab = model.vocab
    [logprobs] = model.next_logprobs(model.advance([model.start()], [[vocab.unk]]))
    words = logprobs[vocab.encode(counts)].astype(float).clip(MIN_LOGPROB)
    return dict(zip(counts, np.exp(words - words.min()).round().tolist(), strict=True))
