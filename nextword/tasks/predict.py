"""The likeliest next words."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextword.models.base import Model
from nextword.tasks.bans import make_bans
from nextword.tasks.context import Context, read_contexts
from nextword.tasks.words import Lexicon, NextWord, lexicon, next_words, token_lexicon

__all__ = ["Candidate", "Context", "predict", "predict_batch", "read_contexts"]


class Candidate(NamedTuple):
    """A word that could come next."""

    word: str
    prob: float


def offered(model: Model) -> Lexicon:
    """What `predict` offers and bans apply to: whole words, or a character model's characters."""
    return lexicon(model) if model.tokenizer.open_vocabulary else token_lexicon(model)


def predict(
    context: Context, top: int = 5, prefix: str = "", ban: Iterable[str] = ()
) -> list[Candidate]:
    """The likeliest next words. With a `prefix`, those that begin so in either case, and each
    probability is given that the word begins so."""
    model, words = context.model, offered(context.model)
    context, stem = context.split_unfinished()
    [following] = next_words(model, [context.state], [context.prompt.ids], words)
    if prefix:
        prefix = model.tokenizer.normalise("".join(prefix.split()))
    banned = make_bans(words, ban).after(context.prompt.ids) if ban else set()
    return _candidates(following, top, stem, prefix, banned)


def predict_batch(contexts: Sequence[Context], top: int = 5) -> list[list[Candidate]]:
    """`predict` for several contexts of one model, with its calls batched."""
    if not contexts:
        return []
    model = contexts[0].model
    healed = [context.split_unfinished() for context in contexts]
    states, histories = [c.state for c, _ in healed], [c.prompt.ids for c, _ in healed]
    following = next_words(model, states, histories, offered(model))
    return [
        _candidates(word, top, stem, "", set())
        for word, (_, stem) in zip(following, healed, strict=True)
    ]


def _candidates(
    following: NextWord, top: int, stem: str, prefix: str, banned: set[str]
) -> list[Candidate]:
    """`stem` is the start of the word that the context already holds, so it is not repeated."""
    best = following.top(top, stem + prefix, banned=banned)
    given = following.prefix_logprob(stem + prefix) if best and (stem or prefix) else 0.0
    probs: dict[str, float] = defaultdict(float)  # `Don't` and `don't` leave the same rest
    for word, logprob in best:
        probs[word[len(stem) :]] += math.exp(logprob - given)
    candidates = list(itertools.starmap(Candidate, probs.items()))
    return sorted(candidates, key=lambda candidate: -candidate.prob) if stem else candidates
