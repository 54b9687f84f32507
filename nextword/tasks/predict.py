"""The likeliest next words."""

import functools
import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from nextword.errors import UserError
from nextword.models.base import Model, State
from nextword.tasks.prompts import Bans, Prompt, read_prompt
from nextword.text.vocab import Vocab

Mark: TypeAlias = tuple[list[int], State]  # some ids, and the state after them


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` largest finite values, best first; ties go to the earlier place."""
    if count < 1:
        raise UserError(f"--top cannot be {count}; it must be 1 or more")
    # The best of any part set a floor for the best of all; and words are ranked by frequency,
    # so the first part's floor is a high one.
    part = values[: max(256, 8 * count, len(values) // 32)].copy()
    part.sort()
    floor = part[-count] if count <= len(part) else -np.inf
    places = (values >= floor if floor > -np.inf else values > floor).nonzero()[0]
    if len(places) > 500 + count:
        places = places[values[places] >= np.partition(values[places], -count)[-count]]
    return places[(-values[places]).argsort(kind="stable")[:count]]


def top_words(model: Model, logprobs: np.ndarray, count: int) -> list[list[tuple[str, float]]]:
    """For each row of `logprobs`, which this overwrites: words, never `<unk>` or `<eos>`."""
    vocab = model.vocab
    logprobs[:, vocab.unk] = logprobs[:, vocab.eos] = -np.inf
    return [[(vocab.words[id], float(row[id])) for id in largest(row, count)] for row in logprobs]


class Candidate(NamedTuple):
    word: str
    prob: float


class Context(NamedTuple):
    """Text that a model has read. It never changes, so it can be kept and branched from."""

    model: Model
    text: str
    prompt: Prompt
    state: State
    # More typing may change the last tokens. So these are kept too: how much of the text it
    # cannot change, with that part's tokens; and an earlier state.
    settled: tuple[int, Prompt]
    before: Mark

    @classmethod
    def empty(cls, model: Model) -> "Context":
        nothing = Prompt([], [])
        return cls(model, "", nothing, model.start(), (0, nothing), ([], model.start()))

    def extend(self, more: str) -> "Context":
        """This context with more characters typed. The model reads only what is new."""
        model, text, (at, known) = self.model, self.text + more, self.settled
        cut = at + model.tokenizer.last_break(text[at:])
        if text[at:cut].rstrip(" ") == self.text[at:]:  # the last word typed has just been ended
            known = self.prompt
        else:
            known = known.then(read_prompt(model, text[at:cut]))
        prompt = known.then(read_prompt(model, text[cut:]))
        ids, state, before = prompt.ids, self.state, self.before
        if ids != self.prompt.ids:
            marks: list[Mark] = [(self.prompt.ids, state), before, ([], model.start())]
            read, state = before = next(mark for mark in marks if ids[: len(mark[0])] == mark[0])
            if self.text and len(read) < len(known.ids):
                [state] = model.advance([state], [known.ids[len(read) :]])
                read, state = before = known.ids, state
            [state] = model.advance([state], [ids[len(read) :]])
        return Context(model, text, prompt, state, (cut, known), before)


def predict(
    context: Context, top: int = 5, prefix: str = "", ban: Iterable[str] = ()
) -> list[Candidate]:
    """The likeliest next words. With a `prefix`, those that begin so in either case, and each
    probability is given that the word begins so."""
    model = context.model
    logprobs = model.next_logprobs([context.state])
    if prefix := prefix and "".join(model.tokenizer.tokens(prefix)):
        fitting = words_beginning(model.vocab, prefix)
        own = logprobs[0, fitting]
        logprobs[:] = -np.inf
        if (total := np.logaddexp.reduce(own, initial=-np.inf)) > -np.inf:
            logprobs[0, fitting] = own - total
    if ban:
        logprobs[0, Bans(model, ban).after(context.prompt.ids)] = -np.inf
    return [
        Candidate(word, math.exp(logprob)) for word, logprob in top_words(model, logprobs, top)[0]
    ]


def words_beginning(vocab: Vocab, prefix: str) -> np.ndarray:
    spellings, ids = _alphabetical(vocab)
    low, high = (bisect_left(spellings, prefix.lower() + end) for end in ("", "\U0010ffff"))
    return ids[low:high]


@functools.lru_cache(8)
def _alphabetical(vocab: Vocab) -> tuple[list[str], np.ndarray]:
    pairs = sorted((word.lower(), id) for id, word in enumerate(vocab.words))
    return [word for word, _ in pairs], np.array([id for _, id in pairs])
