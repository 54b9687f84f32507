"""The known words that a prefix with one typo may have been meant to begin."""

import functools
import heapq
from collections import defaultdict

from rapidfuzz import process
from rapidfuzz.distance import OSA

from nextword.tasks.words import Lexicon

COMMONEST = 30_000  # words, which are all that a typo is corrected to


def near_words(lexicon: Lexicon, prefix: str, count: int) -> list[str]:
    """The commonest words that begin one insertion, deletion, change or swap from `prefix`."""
    fold = lexicon.tokenizer.fold
    ranked, key = _ranked_words(lexicon), fold(prefix)
    ranks: set[int] = set()
    for length in (len(key) - 1, len(key), len(key) + 1):
        openings, owners = _openings(lexicon, length)
        found = process.extract(key, openings, scorer=OSA.distance, score_cutoff=1, limit=None)
        ranks.update(rank for _, _, index in found for rank in owners[index][:count])
    words = (ranked[rank] for rank in heapq.nsmallest(2 * count, ranks))
    return [word for word in words if not fold(word).startswith(key)][:count]


def is_near(prefix: str, key: str) -> bool:
    """Whether the folded word `key` begins within one edit of the folded `prefix`."""
    lengths = len(prefix) - 1, len(prefix), len(prefix) + 1
    return any(OSA.distance(prefix, key[:length]) <= 1 for length in lengths)


@functools.lru_cache(8)
def _ranked_words(lexicon: Lexicon) -> list[str]:
    counts = lexicon.counts
    words = [word for word in counts if word[0].isalpha()]
    return sorted(words, key=counts.__getitem__, reverse=True)[:COMMONEST]


@functools.lru_cache(128)
def _openings(lexicon: Lexicon, length: int) -> tuple[list[str], list[list[int]]]:
    """The distinct beginnings of that length, and for each the ranks of the words that have it."""
    owners = defaultdict(list)
    for rank, word in enumerate(_ranked_words(lexicon)):
        if len(word) >= length:
            owners[lexicon.tokenizer.fold(word[:length])].append(rank)
    return list(owners), list(owners.values())
