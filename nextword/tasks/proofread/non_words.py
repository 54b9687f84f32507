"""Words that the dictionary lacks or finds rare: which to report, and which are safe to fix."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nextword.tasks.proofread.findings import MAX_CORRECTIONS, Kind
from nextword.tasks.proofread.judge import Verdict, best_first
from nextword.tasks.proofread.known_words import FAMILIAR, FUNCTION_WORD, WELL_ATTESTED
from nextword.tasks.proofread.markup import HIDDEN
from nextword.tasks.proofread.options import NAME_COST, SLIGHT_EDIT_COST
from nextword.tasks.proofread.proposals import Proposal
from nextword.tasks.proofread.roles import CAPITALISED, Role, Word
from nextword.tasks.proofread.scoring import Options
from nextword.tasks.proofread.spelling_rules import unaccented
from nextword.tasks.proofread.word_judge import WordJudge, slot_for

# The cost of its being a typo at all. A capital or a hyphen makes a new word likelier.
TYPO_COST = {Role.PLAIN: 2.0, Role.PART: 4.0, Role.SHOUTED: 3.0, Role.OPENING: 4.0, Role.NAME: 4.0}
MAX_EDIT_COST = {Role.SHOUTED: 8.0, Role.OPENING: 7.0, Role.NAME: 4.0}  # in what may be a name
MIN_OFFERED_SCORE = -6.0  # no correction is offered below this score
MAX_CERTAIN_COST = 6.0  # of the edits
EASY_EDIT_COST = 2.5  # the most for a correction that is uncommon, or among other unknown words
SCORE_AMONG_UNKNOWN = 8.0  # the score that a correction needs among other unknown words
UNCOMMON = 2e-6  # a frequency
# Words that were run together are surely two if the first or the second is this frequent.
OPENS_PAIR, CLOSES_PAIR = 2e-3, 1e-2
CERTAIN = 0.9  # the posterior probability at which --fix makes a correction
CALENDAR = frozenset(  # capitalised, but nobody's name
    "monday tuesday wednesday thursday friday saturday sunday january february "
    "august september october november december".split()
)


class NonWord(NamedTuple):
    """A word to report, with the cost of the edits that its best correction implies."""

    word: Word
    proposal: Proposal
    edit_cost: float


def check_non_words(judge: WordJudge, words: Sequence[Word]) -> Iterator[NonWord]:
    """Each of `words` that is worth reporting, with its corrections, if it has any."""
    known, table = judge.known, judge.table
    options = table.for_non_words({word.key for word in words})
    slots = [
        slot_for(word, _permitted(judge, word, options[word.key]), TYPO_COST[word.role])
        for word in words
    ]
    verdicts = [verdict[: MAX_CORRECTIONS + 1] for verdict in judge.rank(slots, MIN_OFFERED_SCORE)]
    offered = [correction.word.lower() for verdict in verdicts for correction in verdict]
    typos = table.corpus_typos([*options, *offered])
    for word, slot, verdict in zip(words, slots, verdicts, strict=True):
        verdict = [correction for correction in verdict if correction.word.lower() not in typos]
        listed = known.listed(word.key) > 0
        attested = known.count(word.key) > 0 and word.key not in typos
        # A rare word, a word of the training text or a name is reported only with good cause.
        plausible = listed or attested or word.role in (Role.NAME, Role.PART)
        if plausible or word.role in CAPITALISED:
            verdict = best_first(verdict, judge.threshold)
        if verdict or not plausible:
            cost = slot.options.cost_of(verdict[0].word) if verdict else math.inf
            kind: Kind = "real-word" if listed else "non-word"
            if verdict and _may_be_name(judge, word, verdict[0].word.lower(), cost):
                kind = "name"
            certain = kind == "non-word" and _is_certain(judge, word, verdict, cost)
            proposal = Proposal(word.passage, slot.start, slot.stop, verdict, kind, certain)
            yield NonWord(word, proposal, cost)


def _permitted(judge: WordJudge, word: Word, options: Options) -> Options:
    """What may be a name or a borrowed word can only be a slight misspelling of a familiar one."""
    if judge.known.language == "en" and not word.key.isascii():
        max_cost = SLIGHT_EDIT_COST
    elif word.role in CAPITALISED:
        max_cost = MAX_EDIT_COST[word.role]
    else:
        return options
    if word.role in CAPITALISED:  # it has its capital already
        names = np.array([judge.known.is_name(meant.lower()) for meant in options.words])
        options = options._replace(costs=(options.costs - NAME_COST * names).clip(0))
    rows = np.flatnonzero(options.costs <= max_cost)[1:].tolist()
    return options.take([row for row in rows if _is_familiar(judge, options.words[row].lower())])


def _is_familiar(judge: WordJudge, word: str) -> bool:
    known = judge.known
    if " " in word:
        return all(len(part) > 1 and known.frequency(part) > FUNCTION_WORD for part in word.split())
    return (
        word in judge.table.own_words or known.frequency(word) > FAMILIAR or known.count(word) > 5
    )


def _may_be_name(judge: WordJudge, word: Word, meant: str, cost: float) -> bool:
    if meant in CALENDAR or meant in judge.table.own_words:
        return False
    doubtful = word.role in CAPITALISED or cost > NAME_COST + SLIGHT_EDIT_COST / 2
    return word.role is Role.NAME or (doubtful and judge.known.is_name(meant))


def _is_certain(judge: WordJudge, word: Word, verdict: Verdict, cost: float) -> bool:
    if cost > MAX_CERTAIN_COST or verdict[0].score <= judge.threshold:
        return False
    known, meant = judge.known, verdict[0].word.lower()
    is_abbreviation = len(word.key) <= 2 and "'" not in meant
    if is_abbreviation or len(meant.split()[-1]) == 1:  # `arabica` is not `Arabic a`
        return False
    plain = unaccented(word.key)
    only_accents = unaccented(meant) == plain
    if only_accents:  # people leave accents out on purpose, so no typo is a rival
        verdict = [c for c in verdict if unaccented(c.word.lower()) == plain]
    scores = [correction.score for correction in verdict]
    if math.exp(scores[0] - np.logaddexp.reduce([0.0, *scores])) < CERTAIN:
        return False
    if " " in meant:  # `inthe` is two words, but `rollout` and `homebuyer` may be one
        first, second = map(known.frequency, meant.split())
        return bool(known.dictionary) and (first > OPENS_PAIR or second > CLOSES_PAIR)
    if meant not in CALENDAR and meant not in judge.table.own_words:
        if not known.dictionary:  # any unseen word may be right, so only accents are restored
            return only_accents
        if known.is_name(meant) or not (known.listed(meant) or known.count(meant) > WELL_ATTESTED):
            return False
        if cost > EASY_EDIT_COST and known.frequency(meant) < UNCOMMON:
            return False
        if _among_unknown(judge, word) and (
            cost > EASY_EDIT_COST or scores[0] < SCORE_AMONG_UNKNOWN
        ):
            return False
    # The other languages' lists lack too many inflections and compounds to go further.
    plainly_wrong = known.language == "en" and not known.new_words.is_well_formed(word.key)
    return cost <= SLIGHT_EDIT_COST or (word.role is Role.PLAIN and plainly_wrong)


def _among_unknown(judge: WordJudge, word: Word) -> bool:
    """Whether code or another unknown word is near, as in a quotation from another language."""
    words, at = word.passage.words, word.at
    return any(
        other[0] == HIDDEN
        or (len(other) > 1 and other.islower() and judge.known.frequency(other) < UNCOMMON)
        for other in words[max(at - 2, 0) : at] + words[at + 1 : at + 3]
    )
