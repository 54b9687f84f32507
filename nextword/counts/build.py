"""Estimate an n-gram model: survey → distribute → count and adjust → interpolate.

Interpolated modified Kneser-Ney follows Chen and Goodman (1998), with the conventions of KenLM's
lmplz (Heafield et al., 2013). docs/count-models.md has the formulas. This module runs the stages
in order and handles the unigrams; `stages` has the work that is done for each partition.
"""

import contextlib
import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nextword.cluster import Workers
from nextword.console import log
from nextword.counts import stages
from nextword.counts.budget import UNEVENNESS, Budget
from nextword.counts.stages import ContextSums, Job, Partition
from nextword.counts.trie import COLUMNS, Trie, node_type
from nextword.counts.workspace import Stored, Workspace, memory_map
from nextword.errors import UserError
from nextword.text.vocab import Vocab

FALLBACK = (0.5, 1.0, 1.5)  # lmplz's discounts, for text that cannot give its own
SAMPLES = 256  # bigrams drawn for each partition, which evens their sizes to about 6%


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a model is estimated."""

    order: int
    kneser_ney: bool = True
    prune: Sequence[int] = ()  # an n-gram goes if it occurs at most prune[n - 1] times
    fallback: Sequence[float] = FALLBACK
    interpolate_unigrams: bool = True  # with the uniform distribution; else <unk> has what is freed
    vocab_pad: int = 0  # the least number of words that the uniform distribution is over

    def __post_init__(self) -> None:
        if len(self.prune) > self.order or list(self.prune) != sorted(self.prune):
            raise UserError("--prune takes at most one count for each order, and they may not fall")

    @property
    def thresholds(self) -> list[int]:
        """For each order. The last that is given serves the higher ones."""
        given = list(self.prune) or [0]
        return given + [given[-1]] * (self.order - len(given))


class Estimate(NamedTuple):
    """A model whose trie lies in pieces in a workspace."""

    pieces: dict[str, list[Stored]]  # for each column
    sizes: tuple[int, ...]
    vocab: Vocab  # what pruning leaves of it

    def trie(self, workspace: Workspace) -> Trie:
        """Join the pieces, which are then discarded."""
        columns = {}
        for name in COLUMNS:
            columns[name] = memory_map(workspace.join(f"all-{name}", self.pieces.pop(name)))
            workspace.discard(name)
        return Trie(**columns, sizes=self.sizes)


def estimate(
    ids: np.ndarray,
    vocab: Vocab,
    order: int,
    report: Callable[[str], None] = log.info,
    **recipe: Any,
) -> tuple[Trie, Vocab]:
    """The model of a text that fits in memory, and what pruning leaves of its vocabulary.

    `ids` has `<eos>` after each sentence. The keywords are the fields of `Recipe`.
    """
    estimator = Estimator(Recipe(order, **recipe), Workspace(), Workers(), report=report)
    model = estimator.run(ids, vocab)
    return model.trie(estimator.workspace), model.vocab


@dataclasses.dataclass
class Estimator:
    """Runs the stages on `workers`, within `memory` bytes or else what the machine has free."""

    recipe: Recipe
    workspace: Workspace
    workers: Workers
    memory: int | None = None
    report: Callable[[str], None] = log.info

    def budget(self) -> Budget:
        return Budget.measure(self.memory, self.workers, self.recipe.order)

    def store_text(self, blocks: Iterable[np.ndarray]) -> Stored:
        """Take in the text's ids. From here on all is spilled to disk, unless the job fits."""
        return self.workspace.collect("text", blocks, self.budget().tokens_in_memory)

    def run(self, text: Stored, vocab: Vocab, allowed: np.ndarray | None = None) -> Estimate:
        """Estimate the model of `text`, which has `<eos>` after each sentence.

        N-grams with a word that is not `allowed` are pruned.
        """
        order, budget = self.recipe.order, self.budget()
        size = budget.partition_size(len(text), self.workers.slots)
        with self._stage("survey"):
            counts, splitters = _survey(text, vocab, size)
        kept = self._kept_words(counts, vocab, allowed)
        new_ids = None
        if self.recipe.thresholds[-1] > 0 or not kept.all():
            numbers = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
            new_ids = self.workspace.put("unigrams", numbers)
        job = Job(
            self.workspace,
            order,
            vocab.eos,
            len(vocab),
            self.recipe.kneser_ney,
            splitters,
            max(budget.capacity, round(size * UNEVENNESS)),
            self.recipe.thresholds,
            new_ids,
        )
        partitions = self._count(job, text, size) if order > 1 else []

        if self.recipe.kneser_ney and partitions:
            counts = np.zeros_like(counts)
            for partition in partitions:  # a unigram's adjusted count is of the bigrams it ends
                np.add.at(counts, np.asarray(partition.levels[2].sources), 1)
        sizes = [int(kept.sum())]
        sizes += [sum(len(p.levels[n].words) for p in partitions) for n in range(2, order + 1)]
        unigrams = self._unigrams(counts, kept, vocab)
        pieces = self._interpolate(job, partitions, unigrams, kept, sizes)

        if not kept.all():
            vocab = Vocab(list(itertools.compress(vocab.words, kept)), vocab.counts[kept[:-1]])
        self.report("N-grams: " + "; ".join(f"{size:,}" for size in sizes))
        return Estimate(pieces, tuple(sizes), vocab)

    def _kept_words(
        self, counts: np.ndarray, vocab: Vocab, allowed: np.ndarray | None
    ) -> np.ndarray:
        """Which unigrams pruning keeps. The last is <s>."""
        threshold = self.recipe.thresholds[0]
        kept = counts > threshold if threshold else np.ones(len(counts), bool)
        if allowed is not None:
            kept[:-1] &= allowed
        kept[[vocab.unk, vocab.eos, -1]] = True
        return kept

    def _count(self, job: Job, text: Stored, size: int) -> list[Partition]:
        # The window of the token at `at` is text[at - 2 : at + order - 1].
        starts = np.arange(0, len(text), size) - 2
        stops = np.minimum(starts + 2 + size, len(text)) + job.order - 2
        pieces = [text[max(start, 0) : stop] for start, stop in zip(starts, stops, strict=True)]
        lacking = np.maximum(-starts, 0), np.maximum(stops - len(text), 0)
        with self._stage("distribute", "text"):
            distribute = functools.partial(stages.distribute, job)
            runs = list(self.workers.map(distribute, pieces, *lacking))
        with self._stage("count", "windows"):
            groups = (
                [windows[edges[number] : edges[number + 1]] for windows, edges in runs]
                for number in range(len(job.splitters) + 1)
            )
            return list(self.workers.map(functools.partial(stages.count, job), groups))

    def _unigrams(self, counts: np.ndarray, kept: np.ndarray, vocab: Vocab) -> np.ndarray:
        """The probability of each word."""
        freed = stages.discounted(counts, kept, self._discounts(1, stages.count_of_counts(counts)))
        probs, spare = (counts - freed) / counts.sum(), freed.sum() / counts.sum()
        if self.recipe.interpolate_unigrams:
            probs += spare / max(kept.sum() - 1, self.recipe.vocab_pad)
        else:
            probs[vocab.unk] += spare
        probs[-1] = 1  # <s> is given, never predicted
        return probs.astype(np.float32)

    def _discounts(self, n: int, count_of_counts: np.ndarray) -> np.ndarray:
        """What a count of 0, 1, 2, and 3 or more gives up (Chen and Goodman's equation 26)."""
        if not self.recipe.kneser_ney:
            return np.zeros(4, np.float32)
        seen = count_of_counts.tolist()
        if all(seen[1:4]):
            y = seen[1] / (seen[1] + 2 * seen[2])
            found = [k - (k + 1) * y * seen[k + 1] / seen[k] for k in (1, 2, 3)]
            if min(found) > 0:
                return np.array([0, *found], np.float32)
        fallback = list(self.recipe.fallback)
        self.report(f"Too few rare {n}-grams to estimate discounts; using {fallback}")
        return np.array([0, *fallback], np.float32)

    def _interpolate(
        self,
        job: Job,
        partitions: list[Partition],
        unigrams: np.ndarray,
        kept: np.ndarray,
        sizes: list[int],
    ) -> dict[str, list[Stored]]:
        """The pieces of the trie's columns. Each order needs the probabilities of the one below."""
        node = node_type(sum(sizes))
        pieces: dict[str, list[Stored]] = {
            "words": [np.arange(sizes[0], dtype=np.int32)],
            "logprobs": [stages.to_logs(unigrams[kept])],
            "backoffs": [np.empty(0, np.float32)],
            "first": [],
        }
        results: list[stages.Interpolated] = []
        for n in range(2, job.order + 1):
            levels = [partition.levels[n] for partition in partitions]
            discounts = self._discounts(n, np.sum([level.count_of_counts for level in levels], 0))
            spent = [f"{name}-{n}" for name in stages.LEVEL_GROUPS] + [f"kept-{n - 1}"]
            with self._stage(f"interpolate {n}-grams", *spent):
                if n == 2:
                    results, sums = self._bigrams(job, partitions, discounts, unigrams)
                    children = sums.children[kept]
                    pieces["backoffs"].append(stages.to_logs(sums.backoffs()[kept]))
                    pieces["first"].append((children.cumsum() - children + sizes[0]).astype(node))
                else:
                    lengths = [len(level.words) for level in levels[:-1]]
                    results = list(
                        self.workers.map(
                            functools.partial(stages.interpolate, job, n, discounts),
                            levels,
                            _exchange([result.lower for result in results], levels),
                            [partition.levels[n - 1].kept for partition in partitions],
                            np.cumsum([sum(sizes[: n - 1]), *lengths]).astype(node),
                        )
                    )
                    pieces["backoffs"] += [result.backoffs for result in results]
                    pieces["first"] += [result.first for result in results]
            pieces["words"] += [level.words for level in levels]
            pieces["logprobs"] += [result.logprobs for result in results]
            for partition in partitions:
                partition.levels.pop(n - 1, None)
        pieces["first"].append(np.array([sum(sizes) if partitions else 0], node))
        return pieces

    def _bigrams(
        self, job: Job, partitions: list[Partition], discounts: np.ndarray, unigrams: np.ndarray
    ) -> tuple[list[stages.Interpolated], ContextSums]:
        """A frequent word's bigrams span partitions, so their sums are gathered first."""
        levels = [partition.levels[2] for partition in partitions]
        size = len(unigrams)
        sums = ContextSums(np.zeros(size), np.zeros(size), np.zeros(size, np.int64))
        parts = self.workers.map(stages.sum_contexts, levels, [discounts] * len(levels))
        for partition, part in zip(partitions, parts, strict=True):
            for total, own in zip(sums, part, strict=True):
                total[partition.first_words] += own
        shares = (ContextSums(*(total[p.first_words] for total in sums)) for p in partitions)
        lower = self.workspace.put("unigrams", unigrams)
        interpolate = functools.partial(stages.interpolate_bigrams, job, discounts, lower)
        return list(self.workers.map(interpolate, levels, shares)), sums

    @contextlib.contextmanager
    def _stage(self, name: str, *spent: str) -> Iterator[None]:
        """Report a stage of a large job, and then discard the groups that it was last to read."""
        began, before = time.perf_counter(), self.workspace.disk_use()
        yield
        if self.workspace.spilling:
            seconds, disk = time.perf_counter() - began, self.workspace.disk_use()
            self.report(
                f"{name.capitalize()}: {seconds:.1f} s, {(disk - before) / 1e6:,.0f} MB written, "
                f"{disk / 1e6:,.0f} MB on disk"
            )
        for group in spent:
            self.workspace.discard(group)


def _survey(text: Stored, vocab: Vocab, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unigram's count, and the bigrams that cut the text into partitions of `size` tokens."""
    counts, samples = np.zeros(len(vocab) + 1, np.int64), []
    stride = max(size // SAMPLES, 1) | 1  # odd, so as not to keep step with a periodic text
    for start in range(0, len(text), size):
        ids = np.asarray(text[start : start + size])
        np.add.at(counts, ids, 1)
        samples.append(stages.pair_keys(ids[:-1:stride], ids[1::stride], vocab.eos, len(vocab)))
    sample, partitions = np.sort(np.concatenate(samples)), len(samples)
    if not len(sample):
        return counts, sample
    return counts, np.unique(sample[np.arange(1, partitions) * len(sample) // partitions])


def _exchange(lower: list[Any], levels: list[stages.Level]) -> Iterator[list[Stored]]:
    """For each partition in turn, its share of every partition's probabilities."""
    starts = np.zeros(len(lower), np.int64)
    for level in levels:
        stops = starts + level.requests
        edges = zip(lower, starts.tolist(), stops.tolist(), strict=True)
        yield [probs[start:stop] for probs, start, stop in edges]
        starts = stops
