"""Wrong characters in Chinese text.

Any string of characters could be a name or a new word, so the model's gain alone misleads on
text unlike its own. The score adds what jieba's dictionary says of each change.
"""

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import rjieba

from nextword.tasks.proofread.error_model import ErrorModel
from nextword.tasks.proofread.error_rate import ErrorRate
from nextword.tasks.proofread.findings import Correction
from nextword.tasks.proofread.homophones import UNRELATED, Homophones, as_options, word_logprob
from nextword.tasks.proofread.judge import Judge, Surprisal, best_first
from nextword.tasks.proofread.known_words import KnownWords
from nextword.tasks.proofread.passages import Passage, is_chinese
from nextword.tasks.proofread.proposals import Proposal
from nextword.tasks.proofread.scoring import AFTER, Slot

NUMERALS = frozenset("零〇一二两兩三四五六七八九十百千万萬亿億壹贰叁肆伍陆柒捌玖拾佰仟")
NAME_TAGS = ("nr", "nrt", "nrfg", "ns", "nt")  # jieba's people, places and organisations
SHORTEST_NAME = 3  # it gives those tags to most pairs of characters that it does not know
# How surprising a character and the next two must be, for each kind of candidate to be tried.
HOMOPHONE_SURPRISE, PAIR_SURPRISE, UNRELATED_SURPRISE = 10.0, 17.0, 20.0
MIN_GAIN = -2.0  # the least that a candidate must gain by the model, after its cost
FINALISTS, FINALIST_GAP = 4, 5.0
REACH = 5  # characters on each side that the dictionary reads
NEARBY = 1000  # characters
LEARNT_BONUS = 3.0  # of a confusion that was learnt from pairs
TYPICAL_SURPRISE, TYPICAL_CHARACTERS = 4.0, 3  # a prior for the mean surprise of a short passage
LIKELY = 1.0  # the score at which a place counts towards the writer's error rate
CARELESS_RATE = 0.004
# The score at which --fix makes a correction, by whether the writer errs less often than that,
# and whether the character is part of a word of the dictionary.
CERTAIN = {(False, False): 2.3, (False, True): 3.3, (True, False): 8.0, (True, True): math.inf}


class Evidence(NamedTuple):
    """What speaks for one correction, besides the model's gain and the cost of the error."""

    dictionary_gain: float  # in the log-probability of the likeliest segmentation into words
    words_saved: float  # from that segmentation
    old_word_logprob: float  # of the word that the written character lies in
    breaks_word: float  # whether that word has several characters
    two_characters: float
    share_of_candidates: float  # a log: one clear candidate is likelier right than one of many
    share_of_sound: float  # see Homophones.share
    surprise_elsewhere: float  # per character: the model is not to be trusted on unfamiliar text


# From a logistic regression on real errors, scaled to give the model's gain a weight of 1.
WEIGHTS = Evidence(0.2, 3.0, 0.25, 3.5, -6.5, 0.85, 0.5, -0.7)
BIAS = 1.85
WORD_MODEL_PENALTY = 2.0


class ChineseChecker:
    """Checks the Chinese characters of passages."""

    def __init__(self, judge: Judge, known: KnownWords) -> None:
        counts: dict[str, float] = defaultdict(float)
        for word in filter(is_chinese, known.counts):
            for character in word:
                counts[character] += known.counts[word]
        self.judge, self.homophones = judge, Homophones(dict(counts))

    def check(
        self, passages: Sequence[Passage], errors: ErrorModel, threshold: float, rate: ErrorRate
    ) -> Iterator[Proposal]:
        """Proposals, which may overlap. `rate` is that of the text before, and is kept up."""
        found = defaultdict(list)
        for slot, candidates in self._candidates(passages, errors):
            scored = [Correction(word, self._score(gain, own)) for (word, gain), own in candidates]
            found[slot.passage].append((slot, scored, bool(candidates[0][1].breaks_word)))
        for passage in passages:
            likely = sum(max(c.score for c in scored) > LIKELY for _, scored, _ in found[passage])
            careful = rate.after(passage, likely, len(passage.words)) < CARELESS_RATE
            for (_, start, stop, *_), scored, in_word in found[passage]:
                verdict = best_first(scored, threshold)
                if verdict and _in_name(*_around(passage, start, stop)):
                    yield Proposal(passage, start, stop, verdict, "name")
                elif verdict:
                    certain = verdict[0].score > CERTAIN[careful, in_word]
                    certain &= not (careful and _recurs(passage, start, stop))
                    yield Proposal(passage, start, stop, verdict, "character", certain)

    def _score(self, gain: float, evidence: Evidence) -> float:
        if self.judge.final.has_chinese_words:
            # A word that such a model lacks looks far worse than it is, so any change seems a gain.
            gain = min(gain, evidence.dictionary_gain - WORD_MODEL_PENALTY)
        return gain + BIAS + sum(map(operator.mul, WEIGHTS, evidence))

    def _candidates(
        self, passages: Sequence[Passage], errors: ErrorModel
    ) -> Iterator[tuple[Slot, list[tuple[Correction, Evidence]]]]:
        """Each place where the model would accept other characters, with the evidence for each."""
        surprises = self.judge.surprise(passages)
        slots = [slot for p in passages for slot in self._slots(p, surprises[p], errors)]
        for slot, verdict in zip(slots, self.judge.rank(slots, MIN_GAIN), strict=True):
            if verdict:
                total = float(np.logaddexp.reduce([correction.score for correction in verdict]))
                finalists = [c for c in verdict[:FINALISTS] if c.score > total - FINALIST_GAP]
                surprise = surprises[slot.passage]
                evidence = [
                    self._evidence(slot, c.word, c.score - total, surprise) for c in finalists
                ]
                yield slot, list(zip(finalists, evidence, strict=True))

    def _slots(self, passage: Passage, surprise: Surprisal, errors: ErrorModel) -> Iterator[Slot]:
        words, homophones = [*passage.words, ""], self.homophones
        chinese = list(map(is_chinese, words))
        changeable = [
            han and checked and word not in NUMERALS
            for word, han, checked in zip(words, chinese, [*passage.checked, False], strict=True)
        ]
        for at in itertools.compress(itertools.count(), changeable):
            word, local_surprise = words[at], surprise.of(at, at + 3)
            if local_surprise < HOMOPHONE_SURPRISE:
                continue
            costs = homophones.alike(word)
            if learnt := errors.confusions.get(word):
                costs = {c: min(cost - LEARNT_BONUS, 0) for c, cost in learnt.items()} | {
                    c: cost for c, cost in costs.items() if c not in learnt
                }
            if local_surprise > UNRELATED_SURPRISE:
                before = homophones.completing(words[at - 1], "") if chinese[at - 1] else []
                after = homophones.completing("", words[at + 1]) if chinese[at + 1] else []
                costs = costs | {
                    c: UNRELATED for c in before + after if c != word and c not in costs
                }
            yield Slot(passage, at, at + 1, as_options(word, costs))
            if local_surprise > PAIR_SURPRISE and changeable[at + 1] and not passage.spaced[at + 1]:
                pair = word + words[at + 1]
                if costs := homophones.words_like(pair):
                    yield Slot(passage, at, at + 2, as_options(pair, costs))

    def _evidence(self, slot: Slot, meant: str, share: float, surprise: Surprisal) -> Evidence:
        passage, start, stop, *_ = slot
        before, written, after = _around(passage, start, stop)
        old, new = _segment(before, written, after), _segment(before, meant, after)
        length, end = len(passage.words), min(stop + AFTER, len(passage.words))
        elsewhere = surprise.of(0, length) - surprise.of(start, end)
        elsewhere += TYPICAL_SURPRISE * TYPICAL_CHARACTERS
        return Evidence(
            dictionary_gain=new.logprob - old.logprob,
            words_saved=old.words - new.words,
            old_word_logprob=word_logprob(old.middle_word),
            breaks_word=len(old.middle_word) > 1,
            two_characters=len(meant) > 1,
            share_of_candidates=share,
            share_of_sound=self.homophones.share(written[0]),
            surprise_elsewhere=elsewhere / (length - (end - start) + TYPICAL_CHARACTERS),
        )


class Segmentation(NamedTuple):
    """A text, divided into the dictionary's words."""

    logprob: float
    words: int
    middle_word: str


@functools.lru_cache(64)
def _segment(before: str, middle: str, after: str) -> Segmentation:
    words = rjieba.cut(before + middle + after, False)  # no HMM, so only the dictionary's words
    middle_word = words[_place(words, len(before))]
    return Segmentation(sum(map(word_logprob, words)), len(words), middle_word)


def _in_name(before: str, middle: str, after: str) -> bool:
    if "·" in before[-SHORTEST_NAME:] + after[:SHORTEST_NAME]:  # it divides a foreign name
        return True
    words, tags = zip(*rjieba.tag(before + middle + after), strict=True)
    at = _place(words, len(before))
    return len(words[at]) >= SHORTEST_NAME and tags[at] in NAME_TAGS


def _recurs(passage: Passage, start: int, stop: int) -> bool:
    """Whether the characters come again nearby with one of the same neighbours, as a term does."""
    begin, end = passage.starts[start], passage.ends[stop - 1]
    nearby = passage.text[max(0, begin - NEARBY) : end + NEARBY]
    pairs = passage.text[max(0, begin - 1) : end], passage.text[begin : end + 1]
    return any(nearby.count(pair) > 1 for pair in pairs)


def _around(passage: Passage, start: int, stop: int) -> tuple[str, str, str]:
    """Some words of a passage, between those that come just before and after."""
    words = passage.words
    before, after = words[max(0, start - REACH) : start], words[stop : stop + REACH]
    return "".join(before), "".join(words[start:stop]), "".join(after)


def _place(words: Sequence[str], offset: int) -> int:
    """Which of `words` holds the character at `offset`."""
    return sum(end <= offset for end in itertools.accumulate(map(len, words)))
