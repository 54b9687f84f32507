"""What the benchmarks share: timing a process or a call, and printing a result."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent


class Timed(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory; never less than the benchmark's own, which it inherits
    output: str


def script(name: str, *args: object) -> list[str]:
    return [sys.executable, str(ROOT / name), *map(str, args)]


def timed(command: list, **how: object) -> Timed:
    """From process start to exit."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err, **how)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0), err.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{err.read()}")
        return Timed(seconds, usage.ru_maxrss / 1000, out.read())


def cold(folder: Path) -> dict:
    """Arguments for `timed`: an empty working folder, corpus cache and font cache."""
    fresh = tempfile.mkdtemp(dir=folder)
    return dict(cwd=fresh, env=os.environ | {"NEXTWORD_CACHE": fresh, "MPLCONFIGDIR": fresh})


def medians(*calls: Callable[[], object], rounds: int = 9) -> list[float]:
    """The median seconds of each call. They take turns, after one round to warm up."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, own in zip(calls, seconds, strict=True):
            began = time.perf_counter()
            call()
            own.append(time.perf_counter() - began)
    return [statistics.median(own[1:]) for own in seconds]


def report(what: str, result: str) -> None:
    print(f"{what:<58} {result}", flush=True)


def arguments(about: str, **wanted: str | tuple) -> argparse.Namespace:
    """A keyword is a path to give, with its help, or a flag for a list, with its default.

    --work keeps what is trained, for later runs to reuse.
    """
    parser = argparse.ArgumentParser(description=about)
    for name, given in wanted.items():
        if isinstance(given, tuple):
            parser.add_argument(f"--{name}", nargs="+", default=given, help=" ".join(given))
        else:
            parser.add_argument(name, type=lambda path: Path(path).resolve(), help=given)
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "benchmarks")
    flags = parser.parse_args()
    flags.work = flags.work.resolve()
    flags.work.mkdir(parents=True, exist_ok=True)
    os.chdir(flags.work)
    return flags
