"""The model's words as the acoustic model would write them, whatever the case of either."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from nextword.decoding.ctc.kernels import PUNCTUATION, UNSPACED
from nextword.decoding.ctc.labels import Alphabet
from nextword.decoding.ctc.search import lookahead_table, script_of
from nextword.models.base import Model

Tokens = tuple[int, ...]

CHAINS, CHAIN_LENGTH = 8, 8  # of the text that is sampled to estimate unigram probabilities
MAX_FORMS = 3  # ways to capitalise a word that are tried
FULL_STOPS = ".?!。？！"
# The look-ahead's guess at a word outside the lexicon: a log-probability, and one for each letter.
# Where the model has only <unk> for such a word, its letters are really charged at this rate.
UNKNOWN_LETTER_LOGPROB = -2.0
SPELLED_LOGPROB, SPELLED_LETTER_LOGPROB = -2.0, -1.2  # a model of characters or subwords
UNKNOWN_RATE = 0.01  # of running words. A model's own rate may be anything, down to zero
LOWEST_LOGPROB = -100.0  # an unsmoothed model gives probabilities of zero


def unigram_probs(model: Model) -> np.ndarray:
    """The mean next-token distribution over some sampled text. Counts would not do: an ARPA file
    has none, and those of a mixture or a fine-tuned model do not show what it now favours."""
    rng, total = np.random.default_rng(0), np.zeros(len(model.vocab))
    states = [model.start()] * CHAINS
    for _ in range(CHAIN_LENGTH):
        probs = np.exp(model.next_logprobs(states), dtype=float)
        total += probs.sum(0)
        sampled = [row.searchsorted(rng.random() * row[-1]) for row in probs.cumsum(1)]
        states = model.advance(states, [[id] for id in sampled])
    return total / total.sum()


class Lexicon:
    """Maps a word in the labels' case to the model's tokens."""

    def __init__(self, model: Model, alphabet: Alphabet) -> None:
        self.model, self.alphabet = model, alphabet
        vocab, probs = model.vocab, unigram_probs(model)
        self.probs: dict[str, float] = defaultdict(float)  # by word, in the labels' case
        self.forms: dict[str, list[str]] = defaultdict(list)  # the model's own, likeliest first
        words = [word.lstrip("▁") for word in vocab.words]
        for id, prob in sorted(enumerate(probs.tolist()), key=lambda row: -row[1]):
            if words[id] and id not in (vocab.unk, vocab.eos):
                for written in self.as_written(words[id]):
                    self.probs[written] += prob
                    self.forms[written].append(words[id])
        letters = "".join(w for id, w in enumerate(words) if id not in (vocab.unk, vocab.eos))
        self.has_upper, self.has_lower = letters != letters.lower(), letters != letters.upper()
        self.spells = any(vocab.unk not in self._encode("", w) for w in ("etnoaet", "ETNOAET"))
        if self.spells:
            self.unknown_logprob, self.letter_logprob = SPELLED_LOGPROB, SPELLED_LETTER_LOGPROB
        else:
            self.unknown_logprob = math.log(UNKNOWN_RATE)
            self.letter_logprob = UNKNOWN_LETTER_LOGPROB
        self.unknown_offset = math.log(
            UNKNOWN_RATE / max(probs[vocab.unk], math.exp(LOWEST_LOGPROB))
        )
        # Labels with no full stop leave it out, where a model of written text expects one.
        unheard = [mark for mark in FULL_STOPS if mark not in "".join(alphabet.texts)]
        self.sentence_ends = [vocab.eos, *(vocab.ids[m] for m in unheard if m in vocab.ids)]
        self._tokens: dict[tuple[str, str], list[Tokens]] = {}

    def spell(self, word: str) -> float:
        """The log-probability that an unknown word is this one."""
        return UNKNOWN_LETTER_LOGPROB * len(word)

    def as_written(self, word: str) -> Iterable[str]:
        """The ways in which the labels may write a word."""
        if self.alphabet.has_upper and self.alphabet.has_lower:
            return dict.fromkeys([word, word.lower(), word.capitalize()])
        return [word.upper() if self.alphabet.has_upper else word.lower()]

    def tokens(self, lead: str, word: str) -> list[Tokens]:
        """The tokens of each form that the model may know `word` in. `lead` is `lead_after` the
        word before. A mark that the model lacks has no tokens."""
        if (found := self._tokens.get((lead, word))) is None:
            unk = self.model.vocab.unk
            encoded = list(dict.fromkeys(self._encode(lead, form) for form in self._forms(word)))
            fewest = min(tokens.count(unk) for tokens in encoded)
            found = [tokens for tokens in encoded if tokens.count(unk) == fewest][:MAX_FORMS]
            if fewest and script_of(word) == PUNCTUATION:
                found = [()]
            self._tokens[lead, word] = found
        return found

    def lookahead(self, hotwords: Iterable[str], boost: float) -> np.ndarray:
        """The search's table. A hotword is at least as likely as `<unk>`."""
        hot = dict.fromkeys(written for word in hotwords for written in self.as_written(word))
        probs = np.array([*self.probs.values(), *[math.exp(self.unknown_logprob)] * len(hot)])
        boosts = np.repeat([0.0, boost], [len(self.probs), len(hot)])
        return lookahead_table([*self.probs, *hot], probs, boosts)

    def _forms(self, word: str) -> list[str]:
        known = self.forms.get(word, [])
        if not (self.has_upper and self.has_lower):
            return known or [word.upper() if self.has_upper else word.lower()]
        if self.alphabet.has_upper and self.alphabet.has_lower:
            return [word] if word in known or not known else known
        return [*known, word.lower(), word.capitalize()]

    def _encode(self, lead: str, word: str) -> Tokens:
        tokenizer = self.model.tokenizer
        if lead and script_of(word) != PUNCTUATION:
            word = " " + word
        tokens = tokenizer.tokens(lead + word)[len(tokenizer.tokens(lead)) :]
        return tuple(map(self.model.vocab.lookup, tokens))


def lead_after(word: str) -> str:
    return "中" if script_of(word) == UNSPACED else "a"
