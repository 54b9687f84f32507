"""Data parallelism within a process: a replica of a program for each core.

Only Paddle's matrix products use several cores, and they are little over half of a step. So
threads that each run the whole program on some of the rows are faster.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from nextword.engine import THREADS, Value, private
from nextword.engine.executor import Executor, choose_gpu

T = TypeVar("T")


def available_replicas(device: str) -> int:
    """A GPU takes one, since all threads would share one cuDNN handle."""
    return THREADS if choose_gpu(device) is None else 1


class Replicas:
    """`count` executors over the parameters of `executor`, which is the first of them."""

    def __init__(self, executor: Executor, count: int) -> None:
        self.executors = [executor, *(executor.replica() for _ in range(count - 1))]
        self._pool = ThreadPoolExecutor(max(1, count - 1))

    def map(self, function: Callable[[Executor, Any], T], items: Sequence) -> list[T]:
        """Call `function` with each item and an executor of its own, all at the same time."""
        threads = max(1, THREADS // max(1, len(items)))

        def job(number: int) -> T:
            private.set_threads(threads)
            return function(self.executors[number], items[number])

        try:
            others = self._pool.map(job, range(1, len(items)))
            return [job(0), *others] if items else []
        finally:
            private.set_threads(THREADS)

    def run(self, program: Any, feeds: Sequence[dict], fetch: Sequence[Value]) -> list[np.ndarray]:
        """Run `program` once for each feed, and concatenate the replicas' rows of each result."""
        results = self.map(lambda executor, feed: executor.run(program, feed, fetch), feeds)
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]
