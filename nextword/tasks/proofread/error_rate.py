"""How often a writer errs. In text with few errors, an oddity is more likely to be meant."""

import math
from dataclasses import dataclass

from nextword.tasks.proofread.passages import Passage


@dataclass
class ErrorRate:
    """A running share of words in error, which forgets exponentially and starts from a prior."""

    prior_errors: float
    prior_words: int
    memory: int  # words
    errors: float = 0.0
    words: float = 0.0

    def after(self, passage: Passage, errors: int, words: int) -> float:
        """The rate once `passage`, the next of its text, has shown `errors` in `words`."""
        kept = 0.0 if passage.opens_text else math.exp(-words / self.memory)
        self.errors, self.words = self.errors * kept + errors, self.words * kept + words
        return (self.errors + self.prior_errors) / (self.words + self.prior_words)
