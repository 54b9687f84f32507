"""What generated text may hold, whether it is searched for or sampled."""

from collections.abc import Iterable, Sequence

import numpy as np

from nextword.models.base import Model
from nextword.tasks.prompts import Bans
from nextword.text.tokenizers import SPACE

RECALL = 1000  # tokens, within which nothing may repeat


class Rules:
    """No `<unk>`, no banned word, lines of a bounded length, and no loops."""

    def __init__(
        self,
        model: Model,
        *,
        min_length: int = 1,
        max_length: int = 100,
        ban: Iterable[str] = (),
        no_repeat: int | None = None,
        prompt: Sequence[int] = (),
    ) -> None:
        self.eos, self.min_length, self.max_length = model.vocab.eos, min_length, max_length
        self.unk, self.bans, self.prompt = model.vocab.unk, Bans(model, ban), prompt[-RECALL:]
        # Letter by letter, short repeats are only words. Chinese has a few gaps, but not so many.
        counts, gap = model.vocab.counts, model.vocab.ids.get(SPACE)
        spelling = gap is not None and counts[gap] > counts.sum() / 20
        self.no_repeat = (20 if spelling else 4) if no_repeat is None else no_repeat

    def apply(self, scores: np.ndarray, written: Sequence[int], length: int) -> None:
        """Rule out, in `scores`, what may not follow `written`, `length` tokens into a line."""
        ending = scores[self.eos]
        if length >= self.max_length:
            scores[:] = -np.inf
        written = written[-RECALL:]
        scores[[self.unk, *self.bans.after([*self.prompt, *written])]] = -np.inf
        if 0 < self.no_repeat <= len(written):  # no run of this many tokens comes twice
            runs = np.lib.stride_tricks.sliding_window_view(np.array(written), self.no_repeat)
            scores[runs[(runs[:, :-1] == runs[-1, 1:]).all(1), -1]] = -np.inf
        scores[self.eos] = ending if length >= min(self.min_length, self.max_length) else -np.inf
