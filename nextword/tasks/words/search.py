"""The next word, for a model that spells words from subwords or characters.

A word's probability is that of its tokens, times that of the word ending there, given that the
word before it has ended (Pimentel and Meister, 2024). It is summed over the word's spellings
with and without a space before it. The likeliest words are found by best-first search through a
trie of the known words' spellings.
"""

import functools
import heapq
import itertools
import math
import weakref
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nextword.decoding.topk import largest
from nextword.models.base import Model, State
from nextword.tasks.words.lexicon import SpelledLexicon, Spelling, is_word
from nextword.tasks.words.next_word import NextWord

NEGLIGIBLE = math.log(1e-3)  # a term this small, relative to its sum, is left out
TINY = 1e-30  # stands for a probability of zero
SECOND_SPELLING = math.log(2)  # the most that it can add to a word's log-probability
MIN_BRANCHES = 64  # children of a trie node that the search considers
CACHED_TRIES = 4096
JOINERS = {"letter": "'’-", "digit": "'’-.,:"}  # marks that may stand inside a word, as in don't


class Trie:
    """The spellings that begin with `path`. Children are built when first visited."""

    def __init__(self, path: Spelling, entries: list[tuple[Spelling, str]]) -> None:
        self.path, self.entries = path, entries

    @functools.cached_property
    def word(self) -> str | None:
        """The word that `path` itself spells."""
        return next((word for ids, word in self.entries if len(ids) == len(self.path)), None)

    @functools.cached_property
    def branches(self) -> tuple[np.ndarray, list["Trie"]]:
        """The ids that can come next, and the child for each."""
        depth = len(self.path)
        groups: dict[int, list[tuple[Spelling, str]]] = {}
        for entry in self.entries:
            if len(entry[0]) > depth:
                groups.setdefault(entry[0][depth], []).append(entry)
        ids = sorted(groups)
        return np.array(ids, np.intp), [Trie((*self.path, id), groups[id]) for id in ids]


class Tables:
    """What the search needs of a lexicon, whatever the context."""

    def __init__(self, lexicon: SpelledLexicon) -> None:
        self.lexicon = weakref.proxy(lexicon)
        self.ends_word = (~lexicon.continues_word).astype(np.float32)
        surfaces = lexicon.surfaces
        digits = np.array([surface[:1].isdigit() for surface in surfaces])
        # For each kind of last character: each joiner's id, and the tokens that it would join.
        self.joins = {
            kind: [
                (id, digits if surface in ".,:" else lexicon.continues_word)
                for id, surface in enumerate(surfaces)
                if len(surface) == 1 and surface in joiners
            ]
            for kind, joiners in JOINERS.items()
        }
        self.trie = functools.lru_cache(CACHED_TRIES)(self._trie)

    def _trie(self, prefix: str, words_only: bool, after_word: bool) -> Trie:
        words = self.lexicon.beginning(prefix)
        if words_only:
            words = filter(is_word, words)
        spellings = self.lexicon.spellings
        return Trie((), [(ids, word) for word in words for ids in spellings(word, after_word)])


_TABLES: weakref.WeakKeyDictionary[SpelledLexicon, Tables] = weakref.WeakKeyDictionary()


class Visit(NamedTuple):
    """The model's state and distribution after a path of tokens."""

    state: State
    row: np.ndarray


class NextSpelledWord(NextWord):
    """It runs the model once for each path of tokens that a question needs, and remembers it."""

    def __init__(
        self,
        lexicon: SpelledLexicon,
        row: np.ndarray,
        model: Model,
        state: State,
        history: Sequence[int],
    ) -> None:
        if lexicon not in _TABLES:
            _TABLES[lexicon] = Tables(lexicon)
        self.lexicon, self.tables, self.model = lexicon, _TABLES[lexicon], model
        last = lexicon.surfaces[history[-1]] if len(history) else ""
        self.after_word = lexicon.tokenizer.is_open_ended(last)
        self.visits: dict[Spelling, Visit] = {(): Visit(state, row)}
        if self.after_word:  # condition on that word having ended
            [endings] = self._endings([((), last)])
            row[:] = np.log(np.maximum(endings, TINY) / max(endings.sum(), TINY))
        self.line_end = row.item(lexicon.vocab.eos)

    def top(
        self, count: int, prefix: str = "", words_only: bool = False, banned: Collection[str] = ()
    ) -> list[tuple[str, float]]:
        fold = self.lexicon.tokenizer.fold
        found: dict[str, float] = {}
        order = itertools.count()  # breaks ties
        frontier: list[tuple[float, int, Trie]] = []
        nodes = [self.tables.trie(fold(prefix), words_only, self.after_word)]
        floor = -math.inf  # a spelling must beat this to matter
        while nodes:
            ending = [(n.path, n.word) for n in nodes if n.word and fold(n.word) not in banned]
            self._visit([n.path for n in nodes if len(n.branches[0])] + self._open(ending))
            for (_, word), logprob in zip(ending, self._spelling_logprobs(ending), strict=True):
                found[word] = max(logprob, found.get(word, -math.inf))
            if len(found) >= count > 0:
                floor = heapq.nlargest(count, found.values())[-1] - SECOND_SPELLING
            for node in nodes:
                for bound, child in self._children(node, max(MIN_BRANCHES, 4 * count), floor):
                    heapq.heappush(frontier, (-bound, next(order), child))
            nodes = []
            while frontier and len(nodes) <= count and -frontier[0][0] > floor:
                nodes.append(heapq.heappop(frontier)[2])
        words = [word for word, logprob in found.items() if logprob >= floor]
        logprobs = self.logprobs(words, [found[word] for word in words])
        return [(words[at], logprobs.item(at)) for at in largest(logprobs, count).tolist()]

    def logprobs(self, words: Sequence[str], at_least: Sequence[float] | None = None) -> np.ndarray:
        """`at_least` gives lower bounds, which let negligible spellings be skipped."""
        floors = [-math.inf] * len(words) if at_least is None else at_least
        pending = [
            (at, ids)
            for at, word in enumerate(words)
            for ids in self.lexicon.spellings(word, self.after_word)
        ]
        for depth in range(1, max((len(ids) for _, ids in pending), default=0) + 1):
            pending = [
                (at, ids)
                for at, ids in pending
                if self._path_logprob(ids[:depth]) > floors[at] + NEGLIGIBLE
            ]
            last = [(ids, words[at]) for at, ids in pending if len(ids) == depth]
            self._visit([ids[:depth] for _, ids in pending if len(ids) > depth] + self._open(last))
        result = np.full(len(words), -np.inf)
        logprobs = self._spelling_logprobs([(ids, words[at]) for at, ids in pending])
        np.logaddexp.at(result, [at for at, _ in pending], logprobs)
        return result

    def prefix_logprob(self, prefix: str) -> float:
        prefix, total = self.lexicon.tokenizer.fold(prefix), -math.inf
        nodes = [self.tables.trie(prefix, False, self.after_word)]
        while nodes:
            self._visit(node.path for node in nodes)
            short = []  # nodes that have yet to spell the whole prefix
            for node in nodes:
                for bound, child in self._children(node, len(self.lexicon.vocab), -math.inf):
                    if len(self.lexicon.text(child.path).lstrip()) >= len(prefix):
                        total = np.logaddexp(total, bound)
                    else:
                        short.append((bound, child))
            nodes = [child for bound, child in short if bound > total + NEGLIGIBLE]
        return float(total)

    def _children(self, node: Trie, count: int, floor: float) -> list[tuple[float, Trie]]:
        """The likeliest children, each with the log-probability of its path."""
        ids, children = node.branches
        if not children:
            return []
        bounds = self.visits[node.path].row[ids] + self._path_logprob(node.path)
        bounds[bounds <= floor] = -np.inf
        return [(bounds.item(at), children[at]) for at in largest(bounds, count).tolist()]

    def _open(self, spelled: Iterable[tuple[Spelling, str]]) -> list[Spelling]:
        """The spellings of those words that a further token could lengthen."""
        return [ids for ids, word in spelled if self.lexicon.tokenizer.is_open_ended(word)]

    def _visit(self, paths: Iterable[Spelling]) -> None:
        """Run the model on these paths, each one token past a path already visited."""
        new = [path for path in dict.fromkeys(paths) if path not in self.visits]
        if new:
            parents = [self.visits[path[:-1]].state for path in new]
            states = self.model.advance(parents, [path[-1:] for path in new])
            visits = map(Visit, states, self.model.next_logprobs(states))
            self.visits.update(zip(new, visits, strict=True))

    def _path_logprob(self, path: Spelling) -> float:
        return sum(self.visits[path[:at]].row.item(id) for at, id in enumerate(path))

    def _spelling_logprobs(self, spelled: list[tuple[Spelling, str]]) -> list[float]:
        """For each spelling of a word: the log-probability of its tokens, and of its end."""
        paths = self._open(spelled)
        endings = self._endings([(ids, self.lexicon.surfaces[ids[-1]]) for ids in paths])
        ends = {ids: _log(row.sum()) for ids, row in zip(paths, endings, strict=True)}
        return [self._path_logprob(ids) + ends.get(ids, 0.0) for ids, _ in spelled]

    def _endings(self, words: list[tuple[Spelling, str]]) -> list[np.ndarray]:
        """For each path and the text it ends in: the probability that each token comes next and
        ends the word. A hyphen or an apostrophe does so only if no letter follows it."""
        endings, joined = [], []
        for path, text in words:
            probs = np.exp(self.visits[path].row)
            probs *= self.tables.ends_word
            endings.append(probs)
            least = probs.sum() * math.exp(NEGLIGIBLE)
            for id, joins in self.tables.joins["digit" if text[-1].isdigit() else "letter"]:
                if probs[id] > least:
                    joined.append(((*path, id), joins, probs))
        self._visit(path for path, _, _ in joined)
        for path, joins, probs in joined:
            probs[path[-1]] *= np.exp(self.visits[path].row) @ ~joins
        return endings


def _log(probability: float) -> float:
    return math.log(max(probability, TINY))
