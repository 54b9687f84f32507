"""How well each of several words fits one place in a passage, by any kind of model."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextword.models.base import Model, Sequences
from nextword.models.counts import CountModel
from nextword.tasks.prompts import read_spans
from nextword.tasks.proofread.passages import Passage, is_chinese
from nextword.tasks.words import lexicon

BEFORE, AFTER = 6, 3  # words of context on each side
DICTIONARY_WEIGHT = 0.1  # of the dictionary's frequencies, where interpolated with the model
MIN_LOGPROB = -25.0  # an ARPA file may give `<unk>` no probability at all
UNKNOWN_LOGPROB = -18.0  # of a Chinese word that the model lacks
BATCH_TOKENS = 1 << 19
CACHED_WORDS = 1 << 17


class Options(NamedTuple):
    """What is written in a place, followed by what may have been meant, likeliest first."""

    words: tuple[str, ...]
    costs: np.ndarray  # of the error that each would imply
    background: np.ndarray  # each one's log-probability with no model and no context
    ceiling: float = 0.0  # on the log-probability of what is written

    def cost_of(self, meant: str) -> float:
        return float(self.costs[self.words.index(meant, 1)])

    def first(self, count: int) -> "Options":
        """Only what is written and the likeliest `count` options."""
        return self.take(range(1, len(self.words))[:count])

    def take(self, rows: Sequence[int]) -> "Options":
        """Only what is written and the options numbered in `rows`."""
        rows = [0, *rows]
        words = tuple(self.words[row] for row in rows)
        return Options(words, self.costs[rows], self.background[rows], self.ceiling)


class Slot(NamedTuple):
    """Options for `passage.words[start:stop]`."""

    passage: Passage
    start: int
    stop: int
    options: Options
    cost: float = 0.0  # of there being any error here


class WindowScorer:
    """Scores short windows of text, so the work for one place does not grow with its passage."""

    def __init__(self, model: Model, before: int = BEFORE, after: int = AFTER) -> None:
        self.model, self.lexicon = model, lexicon(model)
        self.before, self.after = before, after
        if isinstance(model, CountModel):  # it cannot see further
            self.before, self.after = min(before, model.order - 1), min(after, model.order - 1)
        # Where a token may hold several Chinese characters, changing one changes the tokens.
        common = (word for word in model.vocab.words[:1000] if len(word) > 1)
        self.has_chinese_words = any(map(is_chinese, common))
        self.encode = functools.lru_cache(CACHED_WORDS)(self._encode)

    def word_logprobs(self, passages: Sequence[Passage]) -> list[np.ndarray]:
        """For each passage, the log-probability of each word as it stands."""
        words = [ids for passage in passages for ids in self._passage_ids(passage)]
        ends = np.cumsum([len(ids) for ids in words], dtype=np.int64)
        ids = np.fromiter(itertools.chain.from_iterable(words), np.int32)
        last_words = np.cumsum([len(passage.words) for passage in passages])
        totals = _running_total(self.model.logprobs(Sequences(ids, ends[last_words - 1])))
        return np.split(np.diff(totals[ends], prepend=0), last_words[:-1])

    def fit(self, slots: Sequence[Slot]) -> np.ndarray:
        """The log-probability of each option of each slot, with the words after it."""
        fits, done = [], 0
        ids: list[int] = []
        bounds: list[int] = []  # three for each option: where it starts, stops, and its window ends
        for number, slot in enumerate(slots, 1):
            before, options, after = self._window(slot)
            for option in options:
                at = len(ids) + len(before)
                ids += before + option + after
                bounds += (at, at + len(option), len(ids))
            if len(ids) > BATCH_TOKENS or number == len(slots):
                fits.append(self._fit_windows(slots[done:number], ids, bounds))
                ids, bounds, done = [], [], number
        return np.concatenate(fits)

    def _window(self, slot: Slot) -> tuple[list[int], list[list[int]], list[int]]:
        """The ids before the slot, those of each option, and those after."""
        passage, start, stop, options, _ = slot
        if self._retokenises(slot):
            left = "".join(passage.words[max(0, start - BEFORE) : start])
            right = "".join(passage.words[stop : stop + BEFORE])
            return [], [self._encode(left + word + right, True, True) for word in options.words], []
        before = [id for word in self._ids(passage, start - self.before, start) for id in word]
        after = [id for word in self._ids(passage, stop, stop + self.after) for id in word]
        spaced, first = passage.spaced[start], start == 0
        return before, [self.encode(word, spaced, first) for word in options.words], after

    def _retokenises(self, slot: Slot) -> bool:
        return self.has_chinese_words and is_chinese(slot.options.words[0])

    def _fit_windows(self, slots: Sequence[Slot], ids: list[int], bounds: list[int]) -> np.ndarray:
        starts, stops, ends = np.array(bounds).reshape(-1, 3).T
        windows = Sequences(np.array(ids, np.int32), ends.copy())
        logprobs = self.model.shared_logprobs(windows)
        unknown = windows.ids == self.model.vocab.unk
        totals, unknowns = _running_total(logprobs), np.append(0, np.cumsum(unknown))
        sizes = [len(slot.options.words) for slot in slots]
        firsts = np.cumsum([0, *sizes])

        # An option that the model lacks has only its share of the dictionary's probability.
        known = (unknowns[stops] == unknowns[starts]) & (stops > starts)
        by_model = np.where(known, totals[stops] - totals[starts], -np.inf)
        background = np.concatenate([slot.options.background for slot in slots])
        own = np.logaddexp(
            by_model + math.log(1 - DICTIONARY_WEIGHT), background + math.log(DICTIONARY_WEIGHT)
        )
        own[firsts[:-1]] = np.minimum(own[firsts[:-1]], [slot.options.ceiling for slot in slots])
        fit = own + totals[ends] - totals[stops]
        if self.has_chinese_words:  # such a window is one option from end to end
            whole = np.repeat(list(map(self._retokenises, slots)), sizes)
            totals = _running_total(np.where(unknown, UNKNOWN_LOGPROB, logprobs))
            fit = np.where(whole, totals[ends] - totals[starts], fit)
        return fit

    def _passage_ids(self, passage: Passage) -> list[list[int]]:
        """The ids of each word. A token of several characters goes to the last of them."""
        ids = self._ids(passage, 0, len(passage.words))
        if self.has_chinese_words:
            places = range(len(passage.words))
            for chinese, group in itertools.groupby(
                places, lambda at: is_chinese(passage.words[at])
            ):
                if chinese:
                    run = list(group)
                    ids[run[0] : run[-1] + 1] = [[] for _ in run]
                    text = "".join(passage.words[at] for at in run)
                    for token, _, end in read_spans(self.model, text):
                        ids[run[min(max(end, 1), len(run)) - 1]].append(
                            self.model.vocab.lookup(token)
                        )
        return ids

    def _ids(self, passage: Passage, start: int, stop: int) -> list[list[int]]:
        words, spaced, encode = passage.words, passage.spaced, self.encode
        places = range(max(start, 0), min(stop, len(words)))
        return [encode(words[at], spaced[at], at == 0) for at in places]

    def _encode(self, text: str, after_space: bool, line_start: bool) -> list[int]:
        first, *others = text.split(" ")
        ids = self.lexicon.ids(first, after_space, line_start)
        return ids + [id for word in others for id in self.lexicon.ids(word)]


def _running_total(logprobs: np.ndarray) -> np.ndarray:
    return np.append(0.0, np.cumsum(np.maximum(logprobs, MIN_LOGPROB), dtype=float))
