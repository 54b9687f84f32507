"""Sizes as people type them, and how a memory budget is shared between the tasks of estimation."""

import math
import re
from typing import NamedTuple

from nextword import resources
from nextword.cluster import Workers
from nextword.console import log
from nextword.errors import UserError

SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
FREE_SHARE = 0.8  # of the free memory, taken where no budget is given
BEST_PARTITION = 1 << 20  # tokens. Larger partitions are slower, since they leave the cache
BEST_PARTITIONS = 256  # and with more of them, the pieces that they exchange become too small
WORTH_A_TASK = 1 << 18  # tokens. A shorter text is one partition, however many cores are idle
LEAST_PARTITION, MOST_PARTITIONS = 1 << 15, 2048  # hold whatever the budget
UNEVENNESS = 1.5  # the largest partition's size over the mean, unless a bigram fills it alone


def parse_size(size: str | int, flag: str) -> int:
    """Bytes, from a number of them or from the likes of 500MB, 2G and 1.5GiB."""
    match = SIZE.fullmatch(str(size))
    if not match or not float(match[1]):
        raise UserError(f"{flag} cannot be {size!r}; give a size such as 500MB or 2G")
    number, unit, binary = match.groups()
    power = "kmgt".index(unit.lower()) + 1 if unit else 0
    return round(float(number) * (1024 if binary else 1000) ** power)


class Budget(NamedTuple):
    """What a memory budget allows."""

    capacity: int  # tokens that each running task has the memory for
    tokens_in_memory: int  # the longest text for which nothing need be spilled

    @classmethod
    def measure(cls, memory: int | None, workers: Workers, order: int) -> "Budget":
        """Share out `memory`, less what the process holds. On a cluster, it is for each task."""
        import psutil

        # Bytes a token, within a task and between stages. These are measured peaks, on text in
        # which nearly every long n-gram is distinct.
        task_bytes, kept_bytes = 100 + 8 * order, 28 * order
        if workers.is_remote:
            free = memory or FREE_SHARE * (workers.memory_per_slot or resources.memory()) / 2
            return cls(int(free / task_bytes), 0)
        if memory:
            free = FREE_SHARE * (memory - psutil.Process().memory_info().rss)
        else:
            free = FREE_SHARE * resources.memory()
        working = workers.slots * task_bytes * BEST_PARTITION * UNEVENNESS
        in_memory = max((free - working) / kept_bytes, free / (kept_bytes + task_bytes) / 2, 0)
        capacity = max(free / workers.slots / task_bytes, 0)
        return cls(int(capacity), int(in_memory))

    def partition_size(self, tokens: int, slots: int) -> int:
        """The mean number of tokens in a partition."""
        size = min(max(BEST_PARTITION, tokens / BEST_PARTITIONS), self.capacity / UNEVENNESS)
        size = min(size, max(tokens / slots, WORTH_A_TASK))
        least = max(LEAST_PARTITION, tokens / MOST_PARTITIONS)
        if size < min(least, tokens):
            log.warning("The memory budget is too small for this text, and will be exceeded")
        return math.ceil(max(size, least))
