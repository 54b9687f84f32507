"""Map a function over parts of a job: in threads, in local processes or on a Dask cluster."""

import collections
import contextlib
import functools
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from nextword import resources
from nextword.errors import UserError, needs_extra

Result = TypeVar("Result")

TASKS_PER_SLOT = 2  # submitted at a time, so that no worker waits for its next part
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # how long a new cluster has to start its first worker


class Workers(NamedTuple):
    """Something that runs `slots` tasks at once. With no executor, tasks run in the caller."""

    executor: Executor | None = None
    slots: int = 1
    is_remote: bool = False
    memory_per_slot: int | None = None  # in bytes, where a cluster's workers state a limit

    def map(self, function: Callable[..., Result], *parts: Iterable) -> Iterator[Result]:
        """Like the built-in `map`: lazy, and in order. Only a few parts are taken in advance.

        On a cluster a task may run twice, if its worker dies, so it must not change its input.
        """
        if self.executor is None:
            yield from map(function, *parts)
            return
        pending: collections.deque[Future[Result]] = collections.deque()
        try:
            for arguments in zip(*parts, strict=True):
                # Bound in advance, since Dask would search every argument for futures.
                pending.append(self.executor.submit(functools.partial(function, *arguments)))
                if len(pending) > TASKS_PER_SLOT * self.slots:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


@contextlib.contextmanager
def open_workers(address: str | None = None, processes: bool = False) -> Iterator[Workers]:
    """The workers of the Dask scheduler at `address`, or else a thread for each local core.

    Ask for local `processes` if the work holds the GIL. They, like a cluster, need a function
    and parts that pickle.
    """
    cores = resources.cores()
    if address:
        with _connect(address) as workers:
            yield workers
    elif cores == 1:
        yield Workers()
    elif processes:
        with _spawn(cores) as workers:
            yield workers
    else:
        with ThreadPoolExecutor(cores) as threads:
            yield Workers(threads, cores)


@contextlib.contextmanager
def _spawn(count: int) -> Iterator[Workers]:
    """Processes of one thread each, which leave Ctrl-C to their parent."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    from unittest.mock import patch

    ignore_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), ignore_ctrl_c) as pool:
        # NumPy reads these on import, before any initializer runs. Each task starts a process.
        with patch.dict(os.environ, dict.fromkeys(THREAD_LIMITS, "1")):
            for _ in range(count):
                pool.submit(int)
        try:
            yield Workers(pool, count)
        except BrokenExecutor:
            raise UserError(
                "a worker process died, probably for want of memory; "
                "set OMP_NUM_THREADS to use fewer"
            ) from None


@contextlib.contextmanager
def _connect(address: str) -> Iterator[Workers]:
    with needs_extra("cluster"):
        import distributed

    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"no Dask scheduler answers at {address} ({error}); start one with `dask scheduler`, "
            "and give the address that it prints"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise UserError(
                f"the cluster at {address} has no workers; start some with `dask worker {address}`"
            ) from None
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        slots = sum(worker["nthreads"] for worker in workers)
        limits = [w["memory_limit"] // w["nthreads"] for w in workers if w["memory_limit"]]
        try:
            yield Workers(client.get_executor(pure=False), slots, True, min(limits, default=None))
        except distributed.KilledWorker:
            raise UserError(
                "one part of the job killed several workers in turn, probably for want of "
                "memory; give the workers more, or lower --memory"
            ) from None
