"""Misspellings in alphabetic text. Non-words are corrected first. They show how often this writer
errs, and real words are then judged in that light and in the corrected context."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from nextword.tasks.proofread.error_rate import ErrorRate
from nextword.tasks.proofread.judge import best_first
from nextword.tasks.proofread.non_words import NonWord, check_non_words
from nextword.tasks.proofread.passages import Passage
from nextword.tasks.proofread.proposals import Proposal
from nextword.tasks.proofread.real_words import check_capitals, check_real_words, check_split_words
from nextword.tasks.proofread.roles import CAPITALISED, Role, Word, checkable_words
from nextword.tasks.proofread.word_judge import WordJudge

LOWEST_RATE = 0.001
CARELESS_RATE = 0.02
# The costliest edits that --fix undoes for a writer who errs less often than that.
CAREFUL_EDIT_COST, CAREFUL_EDIT_COST_IN_NAME = 3.5, 2.5
CAREFUL_CERTAIN_SCORE = 5.0
CAREFUL_MIN_SCORE = -3.0  # of a correction that is offered to such a writer
REAL_WORD_COST = -1.5  # a real-word error costs this, less the log of the error rate
MAX_NAMES = 100_000


class SpellingChecker:
    """Checks the alphabetic words of passages, which it is given in the order of their text."""

    def __init__(self, judge: WordJudge) -> None:
        self.judge = judge
        self.rate = ErrorRate(prior_errors=0.1, prior_words=20, memory=300)  # of non-words
        self.names: set[str] = set()  # words that have had a capital inside a sentence

    def check(self, passages: Sequence[Passage]) -> list[Proposal]:
        """Proposals, which may overlap. The passages' non-words are corrected in place."""
        judge = self.judge
        by_passage = {passage: checkable_words(passage, judge.known) for passage in passages}
        words = [word for own in by_passage.values() for word in own]
        non_words = list(check_non_words(judge, list(self._uncommon(by_passage))))
        errors = Counter(word.passage for word, proposal, _ in non_words if proposal.is_likely)
        rates = {p: self.rate.after(p, errors[p], len(own)) for p, own in by_passage.items()}
        proposals = [
            found.proposal
            if rates[found.word.passage] > CARELESS_RATE
            else _by_careful_writer(found)
            for found in non_words
        ]
        costs = {
            passage: REAL_WORD_COST - math.log(max(rate, LOWEST_RATE))
            for passage, rate in rates.items()
        }
        split_words = list(check_split_words(judge, words, costs))
        for proposal in proposals:
            if proposal.is_likely:
                proposal.passage.words[proposal.start] = proposal.verdict[0].word
        real_words = check_real_words(judge, words, costs)
        return [*proposals, *split_words, *real_words, *check_capitals(judge, words)]

    def _uncommon(self, by_passage: dict[Passage, list[Word]]) -> Iterator[Word]:
        """The words that may be non-words. A name stays a name when it opens a sentence."""
        for passage, words in by_passage.items():
            if passage.opens_text or len(self.names) > MAX_NAMES:
                self.names.clear()
            uncommon = [(word, word.key.removesuffix("'s")) for word in words if not word.common]
            self.names.update(
                stem for word, stem in uncommon if word.role in (Role.NAME, Role.FULL_NAME)
            )
            for word, stem in uncommon:
                if word.role in CAPITALISED and stem in self.names:
                    yield word._replace(role=Role.NAME)
                elif word.role not in (Role.FULL_NAME, Role.MIXED):
                    yield word


def _by_careful_writer(found: NonWord) -> Proposal:
    """An unknown word among few errors is likelier to be a name or a term of art."""
    word, proposal, edit_cost = found
    limit = CAREFUL_EDIT_COST_IN_NAME if word.role in CAPITALISED else CAREFUL_EDIT_COST
    convincing = proposal.certain and proposal.score > CAREFUL_CERTAIN_SCORE
    if convincing and (edit_cost <= limit or " " in proposal.verdict[0].word):
        return proposal
    if word.role in CAPITALISED and proposal.verdict:
        return proposal._replace(kind="name", certain=False)
    return proposal._replace(verdict=best_first(proposal.verdict, CAREFUL_MIN_SCORE), certain=False)
