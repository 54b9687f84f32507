"""The likeliest next words."""

import functools
import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from nextword.errors import UserError
from nextword.models.base import Model, State
from nextword.tasks.prompts import Prompt, banned_ids, read_prompt
from nextword.text.vocab import Vocab

Mark: TypeAlias = tuple[list[int], State]  # some ids, and the state after them


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` largest finite values, best first; ties go to the earlier place."""
    if count < 1:
        raise UserError(f"--top cannot be {count}; it must be 1 or more")
    floor = np.partition(values, -count)[-count] if count < len(values) else -np.inf
    places = np.flatnonzero(values >= floor if floor > -np.inf else values > floor)
    return places[np.argsort(-values[places], kind="stable")[:count]]


def top_words(model: Model, logprobs: np.ndarray, count: int) -> list[list[tuple[str, float]]]:
    """For each row of `logprobs`, which this overwrites: words, never `<unk>` or `<eos>`."""
    vocab = model.vocab
    logprobs[:, [vocab.unk, vocab.eos]] = -np.inf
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
    before: Mark  # more typing may change the last token, so an earlier state is kept too

    @classmethod
    def empty(cls, model: Model) -> "Context":
        return cls(model, "", Prompt([], []), model.start(), ([], model.start()))

    def extend(self, text: str) -> "Context":
        """This context with more characters typed. The model reads only what is new."""
        model, (old, unknown) = self.model, self.prompt
        if model.tokenizer.splits_between(self.text[-1:], text[:1]):
            more = read_prompt(model, text)
            prompt = Prompt(old + more.ids, unknown + more.unknown)
        else:
            prompt = read_prompt(model, self.text + text)
        if prompt.ids == old:
            return self._replace(text=self.text + text, prompt=prompt)
        marks: list[Mark] = [(old, self.state), self.before, ([], model.start())]
        read, state = next(mark for mark in marks if prompt.ids[: len(mark[0])] == mark[0])
        [after] = model.advance([state], [prompt.ids[len(read) :]])
        return Context(model, self.text + text, prompt, after, (read, state))


def predict(
    context: Context, top: int = 5, prefix: str = "", ban: Iterable[str] = ()
) -> list[Candidate]:
    """The likeliest next words. With a `prefix`, those that begin so in either case, and each
    probability is given that the word begins so."""
    model = context.model
    logprobs = model.next_logprobs([context.state])
    if prefix := "".join(model.tokenizer.tokens(prefix)):
        fitting = words_beginning(model.vocab, prefix)
        own = logprobs[0, fitting]
        logprobs[:] = -np.inf
        if (total := np.logaddexp.reduce(own, initial=-np.inf)) > -np.inf:
            logprobs[0, fitting] = own - total
    if ban:
        single, phrases = banned_ids(model, ban)
        said = context.prompt.ids
        single += [last for *lead, last in phrases if said[-len(lead) :] == lead]
        logprobs[0, single] = -np.inf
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
