"""Cache models, which give a share of the probability to the words just read.

Each gives its shares before its `weight`. What it does not hand out stays with the models.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nextword.models.base import Sequences

WINDOW, KEYED_WINDOW = 1000, 2000  # tokens remembered
BLOCK = 125  # keys in each of the blocks that states share
CACHE_SMOOTHING = 3.0  # a neural cache uses half its weight when its scores sum to this squared


class Recent(NamedTuple):
    """The tokens that a cache holds, oldest first."""

    ids: np.ndarray = np.empty(0, np.int32)
    keys: tuple[np.ndarray, ...] = ()  # in blocks, which later states share

    def extended(self, ids: np.ndarray, keys: np.ndarray | None) -> "Recent":
        """The cache after reading more tokens."""
        if keys is None:
            return Recent(np.append(self.ids, ids)[-WINDOW:])
        blocks = list(self.keys[-(KEYED_WINDOW // BLOCK + 1) :])
        if blocks and len(blocks[-1]) < BLOCK:
            keys = np.concatenate([blocks.pop(), keys])
        blocks.append(keys[-KEYED_WINDOW:].copy())
        return Recent(np.append(self.ids, ids)[-KEYED_WINDOW:], tuple(blocks))

    def along(self, ids: np.ndarray, keys: np.ndarray | None) -> Callable[[int], "Recent"]:
        """A function that gives the cache after the first so many of `ids`, and copies nothing."""
        held, window, all_ids = len(self.ids), WINDOW, np.append(self.ids, ids)
        blocks = []
        if keys is not None:
            window, joined = KEYED_WINDOW, np.concatenate([*self.keys, keys])
            blocks = [joined[len(joined) - len(all_ids) :]]

        def after(count: int) -> Recent:
            part = slice(max(held + count - window, 0), held + count)
            return Recent(all_ids[part], tuple(block[part] for block in blocks))

        return after


class Cache(NamedTuple):
    """An exponentially decaying cache: a token `age` steps old gets (1 - decay) × decay^age."""

    weight: float = 0.0
    decay: float = 0.99

    def shares(self, recent: Recent, key: np.ndarray | None = None) -> np.ndarray:
        """For each of `recent.ids`."""
        return (1 - self.decay) * self.decay ** np.arange(len(recent.ids))[::-1]

    def recall(self, text: Sequences, keys: object, before: Sequence[Recent]) -> np.ndarray:
        """[2, tokens]: each token's share of its own cache, and the share of all words."""
        whole = text
        if any(len(recent.ids) for recent in before):
            pairs = zip(before, text.split(), strict=True)
            whole = Sequences.of([np.append(recent.ids, run) for recent, run in pairs])
        ids, at = whole.ids, np.arange(len(whole.ids))
        is_new = at >= np.repeat(whole.ends - text.lengths, whole.lengths)
        held = np.minimum(at - np.repeat(whole.starts, whole.lengths), WINDOW)  # before each token
        order = np.argsort(ids, kind="stable")
        repeat = ids[order[1:]] == ids[order[:-1]]
        previous = np.full(len(ids), -WINDOW - 1)  # the last place with the same word
        previous[order[1:][repeat]] = order[:-1][repeat]
        # Follow each token's chain of earlier occurrences back, until it leaves the cache.
        own, earlier, shares = np.zeros(len(ids)), previous, self.shares(Recent(np.empty(WINDOW)))
        while (in_cache := at - earlier <= held[at]).any():
            at, earlier = at[in_cache], earlier[in_cache]
            own[at] += shares[earlier - at]
            earlier = previous[earlier]
        return np.array([own[is_new], 1 - self.decay ** held[is_new]])


class NeuralCache(NamedTuple):
    """A neural cache (Grave et al., 2017), in which each token's score also fades with its age.

    A key is the unit-length hidden state that predicted a token. The token scores by the cosine
    between its key and the present one.
    """

    weight: float
    decay: float
    sharpness: float

    def shares(self, recent: Recent, key: np.ndarray) -> np.ndarray:
        cosines = np.concatenate([block @ key for block in recent.keys])[-len(recent.ids) :]
        return self._shares(cosines, _fading(self.decay)[-len(cosines) :])

    def recall(self, text: Sequences, keys: np.ndarray, before: Sequence[Recent]) -> np.ndarray:
        result = np.zeros((2, len(text.ids)))
        for recent, start, end in zip(before, text.starts, text.ends, strict=True):
            for at in range(start, end, 2 * BLOCK):
                part = slice(at, min(at + 2 * BLOCK, end))
                ids, own = np.append(recent.ids, text.ids[part]), keys[part]
                cosines = own @ np.concatenate([*recent.keys, own])[-len(ids) :].T
                rows, held = len(own), len(ids) - 1
                # Each row's tokens are a step older than in the row above; later ones weigh 0.
                fading = np.pad(_fading(self.decay), rows)[-(held + rows) :]
                fading = np.lib.stride_tricks.sliding_window_view(fading, held)[rows - 1 :: -1]
                shares = self._shares(cosines[:, :-1], fading)
                result[0, part] = shares.sum(1, where=ids[:-1] == text.ids[part, None])
                result[1, part] = shares.sum(1)
                if part.stop < end:
                    recent = recent.extended(text.ids[part], own)
        return result

    def _shares(self, cosines: np.ndarray, fading: np.ndarray) -> np.ndarray:
        """The last axis runs over the tokens in the cache."""
        scores = np.exp(self.sharpness * (cosines - 1))
        scores *= fading
        root = np.sqrt(scores.sum(-1, keepdims=True)) + 1e-20
        scores /= root * (root + CACHE_SMOOTHING)
        return scores


@functools.cache
def _fading(decay: float) -> np.ndarray:
    """The weight of each age in a neural cache, oldest first."""
    return 1 / (1 + (1 - decay) * np.arange(KEYED_WINDOW, 0, -1, dtype=np.float32))
