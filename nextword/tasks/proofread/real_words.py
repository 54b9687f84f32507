"""Errors that only context shows: the wrong word, one word written as two, and capitals."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from nextword.tasks.proofread.findings import Correction, Kind
from nextword.tasks.proofread.passages import Passage
from nextword.tasks.proofread.proposals import Proposal, capitalised
from nextword.tasks.proofread.roles import ORDINARY, Role, Word
from nextword.tasks.proofread.scoring import Slot
from nextword.tasks.proofread.word_judge import BIGRAM_MARGIN, MODEL_WEIGHT, WordJudge, slot_for

MIN_SURPRISE = 5.0  # what even the right word and the two after it can be expected to cost
CAPITAL_SHARE = 0.97  # of a word's uses, for it to need its capital

Costs = Mapping[Passage, float]  # of there being an error at a word of each passage


def check_real_words(judge: WordJudge, words: Sequence[Word], costs: Costs) -> Iterator[Proposal]:
    """Common words in whose place another fits far better."""
    words = [word for word in words if word.common and word.role in ORDINARY]
    surprises = judge.judge.surprise(list(dict.fromkeys(word.passage for word in words)))
    least = judge.threshold + MIN_SURPRISE
    suspects = [
        word
        for word in words
        if MODEL_WEIGHT * surprises[word.passage].of(word.at, word.at + 3)
        > costs[word.passage] + least
    ]
    options = judge.table.for_real_words({word.key for word in suspects})
    slots = [
        slot_for(word, options[word.key], costs[word.passage])
        for word in suspects
        if len(options[word.key].words) > 1
    ]
    slots = judge.judge.shortlist(slots, surprises, judge.threshold - BIGRAM_MARGIN, MODEL_WEIGHT)
    for slot, verdict in zip(slots, judge.rank(slots, judge.threshold), strict=True):
        if verdict:
            yield Proposal(slot.passage, slot.start, slot.stop, verdict, "real-word")


def check_split_words(judge: WordJudge, words: Sequence[Word], costs: Costs) -> Iterator[Proposal]:
    """Pairs of words that were meant as one."""
    slots, kinds = [], list[Kind]()
    vocabulary = judge.known.dictionary or judge.known.counts
    for first, second in itertools.pairwise(words):
        passage, at = first.passage, first.at
        if (
            first.key + second.key in vocabulary
            and (second.passage, second.at) == (passage, at + 1)
            and passage.one_space_before(at + 1)
            and {first.role, second.role}.issubset(ORDINARY)
        ):
            options = judge.table.for_merge(*passage.words[at : at + 2])
            slots.append(Slot(passage, at, at + 2, options, costs[passage]))
            kinds.append("real-word" if first.common and second.common else "non-word")
    for slot, kind, verdict in zip(slots, kinds, judge.rank(slots, judge.threshold), strict=True):
        if verdict:
            yield Proposal(slot.passage, slot.start, slot.stop, verdict, kind)


def check_capitals(judge: WordJudge, words: Sequence[Word]) -> Iterator[Proposal]:
    """Words that lack their capital, as `i` and `london` do, or have too many, as `THe`."""
    known = judge.known
    for passage, at, key, role, common in words:
        if role is Role.MIXED:
            form, share = capitalised(key), CAPITAL_SHARE
        elif role is Role.PLAIN and common and known.capital_share(key) > CAPITAL_SHARE:
            form, share = known.usual_form(key), known.capital_share(key)
        else:
            continue
        if (odds := math.log(share / (1 - share))) > judge.threshold:
            yield Proposal(passage, at, at + 1, [Correction(form, odds)], "capital")
