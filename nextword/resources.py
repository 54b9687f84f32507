"""How many cores and how much memory this process may use, containers' limits included."""

import math
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    """The least of the CPU affinity, any cgroup's CPU quota and `OMP_NUM_THREADS`."""
    limits = [_affinity()]
    for group in _cgroups("cpu"):
        quota = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2:  # microseconds of CPU time, and the period that they are for
            limits.append(math.ceil(quota[0] / quota[1]))
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal():
        limits.append(int(asked))
    return max(1, min(limits))


def limit_blas_threads() -> None:
    """Hold NumPy's matrix products to `cores()`. By itself, BLAS does not know of a CPU quota."""
    if cores() < _affinity():
        from threadpoolctl import threadpool_limits

        threadpool_limits(cores(), "blas")


def memory() -> int:
    """The bytes that can still be allocated without swapping or passing any cgroup's limit."""
    import psutil

    free = psutil.virtual_memory().available
    for group in _cgroups("memory"):
        for limit in _numbers(group, "memory.max", "memory.limit_in_bytes"):
            # The page cache counts towards a group's usage, but gives way; anonymous memory stays.
            stat = _read(group / "memory.stat").split()
            used = dict(zip(stat[::2], stat[1::2], strict=True))
            free = min(free, limit - int(used.get("anon") or used.get("total_rss") or 0))
    return max(free, 0)


def release_pages(array: Any) -> None:
    """If `array` is memory-mapped, give back its pages, so that a scan holds few at a time."""
    while hasattr(array, "base"):
        array = array.base
    if isinstance(array, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)


def _affinity() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups and of their ancestors, whose limits all apply."""
    for line in _read(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2, or version 1
            root = CGROUPS / controller if controllers else CGROUPS
            own = Path(path.strip("/"))
            yield from (root / group for group in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in these files. `max` and -1, which mean no limit, are left out."""
    words = (word for name in names for word in _read(group / name).split())
    return [int(word) for word in words if word.isdecimal()]


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
