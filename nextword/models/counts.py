"""A back-off n-gram model, whether counted here, compressed or read from an ARPA file."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nextword import resources
from nextword.counts.queries import kernels, weights_of
from nextword.counts.trie import Trie
from nextword.models.base import Ids, Model, Sequences, State
from nextword.text.tokenizers import EOS, Tokenizer
from nextword.text.vocab import Vocab

MAX_THREADS = 4
WORDS_PER_TOKEN = 1000  # of a whole distribution, that cost about as much as scoring one token
MANY_LINES = 50  # Python splits fewer lines in less time than Numba takes to start


@dataclass(eq=False)
class CountModel(Model):
    """A state is a tuple of the sentence's last order - 1 ids, padded on the left with -1."""

    vocab: Vocab
    tokenizer: Tokenizer
    trie: Trie

    def __post_init__(self) -> None:
        self.order, self.bos = len(self.trie.sizes), len(self.vocab)
        self.threads = min(resources.cores(), MAX_THREADS)
        self.no_context = (-1,) * (self.order - 1)
        self._start = (*self.no_context, self.bos)[1:]

    def start(self) -> State:
        return self._start

    def advance(self, states: Sequence[State], tokens: Sequence[Ids]) -> list[State]:
        result, eos = [], self.vocab.eos
        for state, run in zip(states, tokens, strict=True):
            last = run[-self.order :]
            for id in last.tolist() if isinstance(last, np.ndarray) else last:
                state = self._start if id == eos else (*state, id)[1:]
            result.append(state)
        return result

    def next_logprobs(self, states: Sequence[State]) -> np.ndarray:
        distributions = kernels(len(states) * len(self.vocab) // WORDS_PER_TOKEN).distributions
        return distributions(*self.trie.columns, self._contexts(states), self._unigrams)

    def logprobs(self, sequences: Sequences, states: Sequence[State] | None = None) -> np.ndarray:
        return self.look_up(sequences, [self._start] if states is None else states)[0]

    def candidate_logprobs(self, states: Sequence[State], candidates: Sequences) -> np.ndarray:
        return self.look_up(candidates, states, alternatives=True)[0]

    def look_up(
        self,
        sequences: Sequences,
        states: Sequence[State],
        alternatives: bool = False,
        like_kenlm: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each id's log-probability, and the length of the n-gram that gave it.

        In KenLM, <s> may be scored too, and </s> does not begin a new sentence.
        """
        ids = np.ascontiguousarray(sequences.ids, np.int32)
        last_id, eos = (self.bos, -1) if like_kenlm else (self.bos - 1, self.vocab.eos)
        if len(ids) and ids.view(np.uint32).max() > last_id:  # unsigned, a negative id is huge
            raise IndexError("an id lies outside the vocabulary")
        if len(states) not in (1, len(sequences.ends)):
            raise ValueError("there must be one state, or one for each sequence")
        contexts, score = self._contexts(states), kernels(len(ids)).score
        return score(*self.trie.columns, contexts, ids, sequences.ends, alternatives, eos, self.bos)

    def needed_context(self, state: State) -> tuple[int, ...]:
        """The end of `state` that can still change a score. Equal ones have equal futures."""
        words, _, backoffs, first = self.trie.columns
        length = kernels(1).needed_length(words, backoffs, first, self._contexts([state]))
        return state[len(state) - length :]

    def _contexts(self, states: Sequence[State]) -> np.ndarray:
        shape = len(states), self.order - 1
        ids = itertools.chain.from_iterable(states)
        return np.fromiter(ids, np.int32, shape[0] * shape[1]).reshape(shape)

    @functools.cached_property
    def _unigrams(self) -> np.ndarray:
        return weights_of(self.trie, self.trie.logprobs, 1)[: self.bos].copy()

    def encode_lines(self, lines: Sequence[str]) -> Sequences:
        """Where tokens are what lies between spaces, compiled code reads nearly every line."""
        if len(lines) < MANY_LINES or not self.tokenizer.plain:
            return super().encode_lines(lines)
        from nextword.counts.scanning import combining_classes, split_lines

        data = "\n".join([*lines, ""]).encode(errors="surrogatepass")
        ids, ends, doubtful = split_lines(
            self.word_table, combining_classes(), data, len(lines), self.vocab.unk, self.vocab.eos
        )
        quick = Sequences(ids, ends)
        if not doubtful.any():
            return quick
        slow = super().encode_lines(list(itertools.compress(lines, doubtful.tolist())))
        lengths = quick.lengths
        lengths[doubtful] = slow.lengths
        redone = np.repeat(doubtful, lengths)
        merged = np.empty(len(redone), np.int32)
        merged[redone], merged[~redone] = slow.ids, ids[np.repeat(~doubtful, quick.lengths)]
        return Sequences(merged, np.cumsum(lengths))

    @functools.cached_property
    def word_table(self) -> np.ndarray:
        """The vocabulary, as `counts.scanning` takes it."""
        from nextword.text.word_table import word_table

        words = enumerate(self.vocab.words)
        ids = np.array([id for id, word in words if word.isprintable() and word != EOS], np.int64)
        return word_table(self.vocab.decode(ids.tolist()), ids)
