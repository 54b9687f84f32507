"""How likely a spelling is as a word that no list has: a name, a coinage or a compound."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from nextword.console import log
from nextword.counts.build import estimate
from nextword.models.base import Sequences
from nextword.models.counts import CountModel
from nextword.tasks.proofread.dictionaries import RARE
from nextword.text.tokenizers import EOS, UNK, make_tokenizer
from nextword.text.vocab import Vocab

LETTER_MODEL_WORDS = 30_000
NEW_WORD_RATE = 0.01  # of running text
# Spellings that no list has in full, but that English forms freely.
PREFIX = re.compile(
    "^(?:anti|bio|co|counter|cyber|de|eco|hyper|inter|intra|macro|mega|micro|mid|mini|mis|multi"
    "|non|out|over|post|pre|re|semi|sub|super|ultra|un|under)(?=.{4})"
)
SUFFIX = re.compile("(?<=.{4})(?:s|ers?|able|ish|less|like|ness|wide|i[sz](?:e|ed|ing|ation))$")
DERIVED_LOGPROB = -17.0
COMPOUND_LOGPROB = -18.0
COMPOUND_PARTS = 2e-6, 1e-3  # the frequencies between which a word readily joins another


class NewWordModel:
    """A letter 4-gram of the known words, which tells `Smollett` from `Smolleqt`, and rules."""

    def __init__(
        self, ranked: Sequence[str], dictionary: Mapping[str, float], english: bool
    ) -> None:
        self.dictionary, self.english = dictionary, english
        text = "".join(word + "\n" for word in ranked[:LETTER_MODEL_WORDS]) or "\n"
        codes, ids = np.unique(np.frombuffer(text.encode("utf-32-le"), "<u4"), return_inverse=True)
        letters = [EOS if code == ord("\n") else chr(code) for code in codes]
        vocab = Vocab([*letters, UNK], np.zeros(len(letters) + 1))
        trie, _ = estimate(ids, vocab, 4, report=log.debug)
        self.letters = CountModel(vocab, make_tokenizer("char"), trie)

    def logprobs(self, words: Sequence[str]) -> np.ndarray:
        """The log-probability that a word of text is each of these, which no list has."""
        spelt = Sequences.of([self.letters.vocab.encode([*word, EOS]) for word in words])
        logprobs = np.add.reduceat(self.letters.logprobs(spelt), spelt.starts)
        logprobs += math.log(NEW_WORD_RATE)
        return np.logaddexp(logprobs, [self._formation_logprob(word) for word in words])

    def is_well_formed(self, word: str) -> bool:
        """Whether an unlisted word could be a new derivative or compound."""
        return self._formation_logprob(word) > -math.inf

    def _formation_logprob(self, word: str) -> float:
        """The log-probability of `word` as a derivative or a compound of listed words."""
        low, high = COMPOUND_PARTS
        word = word.removesuffix("'s")
        stems = (PREFIX.sub("", word), SUFFIX.sub("", word)) if self.english else ()
        if any(self.dictionary.get(stem, 0) > RARE for stem in stems):
            return DERIVED_LOGPROB
        for cut in range(3, len(word) - 2):
            if all(low < self.dictionary.get(part, 0) < high for part in (word[:cut], word[cut:])):
                return COMPOUND_LOGPROB
        return -math.inf
