"""The model's words as the acoustic model would write them, whatever the case of either."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from nextword.decoding.ctc.kernels import LETTERS, PUNCTUATION
from nextword.decoding.ctc.labels import Alphabet
from nextword.decoding.ctc.search import lookahead_table, script_of
from nextword.errors import UserError
from nextword.models.base import Model
from nextword.tasks.unigrams import sampled_unigrams
from nextword.tasks.weights import LOWEST_LOGPROB
from nextword.tasks.words import lexicon

Tokens = tuple[int, ...]

MAX_FORMS = 3  # ways to capitalise a word that are tried
MAX_CACHED = 100_000  # words whose tokens are remembered
MIN_WRITABLE = 0.01  # the share of the model's running words that must be in the labels' script
FULL_STOPS = ".?!。？！"
UNKNOWN_LOGPROB = math.log(0.01)  # the share of running words taken to be outside the lexicon
LETTER_LOGPROB = -2.0  # of each character of such a word
HOTWORD_LOGPROB = math.log(1e-4)  # of a hotword that the model has never seen, before its boost


class SpokenLexicon:
    """Maps a word in the labels' case to the model's tokens."""

    def __init__(self, model: Model, alphabet: Alphabet) -> None:
        self.model, self.alphabet, self.words = model, alphabet, lexicon(model)
        vocab, counts = model.vocab, self.words.counts
        if self.words.closed:
            unigrams = sampled_unigrams(model)
            probs = unigrams[vocab.encode(counts)]
            unk_logprob = math.log(unigrams[vocab.unk] + math.exp(LOWEST_LOGPROB))
        else:
            probs = np.fromiter(counts.values(), float) / max(1, sum(counts.values()))
            unk_logprob = UNKNOWN_LOGPROB
        # A model's own rate of <unk> may be anything, down to zero, so it is rescaled.
        self.unknown_offset = UNKNOWN_LOGPROB - unk_logprob
        self.probs: dict[str, float] = defaultdict(float)  # by word, in the labels' case
        self.forms: dict[str, list[str]] = defaultdict(list)  # the model's own, likeliest first
        for prob, word in sorted(zip(probs.tolist(), counts, strict=True), reverse=True):
            for written in self._as_written(word):
                self.probs[written] += prob
                self.forms[written].append(word)
        self._check_script()
        letters = "".join(word for word in vocab.words if not word.startswith("<"))
        self.has_upper, self.has_lower = letters != letters.lower(), letters != letters.upper()
        # Labels with no full stop leave it out, where a model of written text expects one.
        unheard = [mark for mark in FULL_STOPS if mark not in "".join(alphabet.texts)]
        self.sentence_ends = [vocab.eos, *(vocab.ids[m] for m in unheard if m in vocab.ids)]
        self._tokens: dict[tuple[str, str], list[Tokens]] = {}

    def tokens(self, previous: str, word: str) -> list[Tokens]:
        """The tokens of each form that the model may know `word` in, after the word `previous`.
        A mark that the model lacks has no tokens."""
        key = "" if self.words.closed else previous[-1:], word
        if (found := self._tokens.get(key)) is None:
            if len(self._tokens) > MAX_CACHED:
                self._tokens = {}
            found = self._tokens[key] = self._encode(*key)
        return found

    def unknown_logprob(self, word: str, unk_logprob: float) -> float:
        """The log-probability of one unknown word, where `<unk>` has `unk_logprob`."""
        return min(unk_logprob + self.unknown_offset, 0) + LETTER_LOGPROB * len(word)

    def lookahead(self, hotwords: Iterable[str], boost: float) -> np.ndarray:
        """The search's table of the starts of words."""
        hot = dict.fromkeys(written for word in hotwords for written in self._as_written(word))
        probs = np.array([*self.probs.values(), *[math.exp(HOTWORD_LOGPROB)] * len(hot)])
        boosts = np.repeat([0.0, boost], [len(self.probs), len(hot)])
        return lookahead_table([*self.probs, *hot], probs, boosts)

    def _check_script(self) -> None:
        letters = set("".join(self.alphabet.texts))
        words = [(word, prob) for word, prob in self.probs.items() if word.isalpha()]
        writable = sum(prob for word, prob in words if not letters.isdisjoint(word))
        if writable < MIN_WRITABLE * sum(prob for _, prob in words):
            raise UserError(
                "the labels can write almost none of the model's words; use a model of the "
                "language that is spoken"
            )

    def _as_written(self, word: str) -> Iterable[str]:
        if self.alphabet.has_upper and self.alphabet.has_lower:
            return dict.fromkeys([word, word.lower(), word.capitalize()])
        return [word.upper() if self.alphabet.has_upper else self.model.tokenizer.fold(word)]

    def _encode(self, previous: str, word: str) -> list[Tokens]:
        vocab, forms = self.model.vocab, self.forms.get(word, [])[:MAX_FORMS]
        if self.alphabet.has_upper and self.alphabet.has_lower and word in forms:
            forms = [word]
        if self.words.closed and (forms or (word.isalpha() and script_of(word) == LETTERS)):
            return [(vocab.ids[form],) for form in forms] or [(vocab.unk,)]
        forms = forms or self._likely_forms(word)
        encoded = dict.fromkeys(tuple(self.words.ids_after(previous, form)) for form in forms)
        fewest = min(tokens.count(vocab.unk) for tokens in encoded)
        if fewest and script_of(word) == PUNCTUATION:
            return [()]
        return [tokens for tokens in encoded if tokens.count(vocab.unk) == fewest]

    def _likely_forms(self, word: str) -> list[str]:
        """For a word that the model has not seen."""
        if not self.has_lower:
            return [word.upper()]
        return [word.lower(), word.capitalize()] if self.has_upper else [word.lower()]
