"""Building and running static programs, safely from any thread."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from nextword.engine import THREADS, Value, paddle, private
from nextword.errors import UserError

ASSIGNED_GPUS = "FLAGS_selected_gpus"  # how Paddle's launcher gives each worker its card
# Paddle's default programs, default scope and random generator belong to the whole process.
PADDLE_GLOBALS = threading.RLock()


def choose_gpu(device: str) -> int | None:
    """The number of the GPU to use for `device` (auto, cpu or gpu), or None for the CPU."""
    if paddle.__version__.startswith(("1.", "2.")):
        raise UserError(
            f"Paddle {paddle.__version__} is installed, but nextword needs Paddle 3; uninstall it, "
            "then install requirements.txt (or requirements-gpu.txt)"
        )
    built_for_gpu = paddle.device.is_compiled_with_cuda()
    if device != "cpu" and built_for_gpu and paddle.device.cuda.device_count():
        return int(os.environ.get(ASSIGNED_GPUS, "0").split(",")[0])
    if device == "gpu":
        remedy = "check the driver" if built_for_gpu else "install requirements-gpu.txt"
        cause = "Paddle finds no GPU" if built_for_gpu else "this is Paddle's CPU build"
        raise UserError(f"--device gpu was asked for, but {cause}; {remedy}, or use --device cpu")
    return None


@contextlib.contextmanager
def new_program() -> Iterator[tuple[Any, Any]]:
    """Build into a new main program, and into the startup program that initialises it."""
    with PADDLE_GLOBALS:
        paddle.enable_static()
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup), paddle.utils.unique_name.guard():
            yield main, startup


@contextlib.contextmanager
def parallel_jobs(jobs: int, device: str) -> Iterator[ThreadPoolExecutor]:
    """Threads for jobs that each have their own Executor, with the cores shared out among them.

    Only Paddle's matrix products use several cores, so this is faster than one job at a time. On a
    GPU the jobs take turns, since all threads would share one cuDNN handle.
    """
    at_once = max(1, jobs) if choose_gpu(device) is None else 1
    try:
        with ThreadPoolExecutor(
            at_once, initializer=private.set_threads, initargs=(max(1, THREADS // at_once),)
        ) as pool:
            yield pool
    finally:
        private.set_threads(THREADS)


class Executor:
    """A `paddle.static.Executor` with a scope of its own, which holds the parameters by name."""

    def __init__(self, device: str = "cpu") -> None:
        gpu = choose_gpu(device)
        paddle.enable_static()
        self.place = paddle.CPUPlace() if gpu is None else paddle.CUDAPlace(gpu)
        self._executor, self._scope = paddle.static.Executor(self.place), paddle.static.Scope()
        self._prepared: dict[Any, Any] = {}
        self._lock = threading.Lock() if gpu is None else PADDLE_GLOBALS  # one cuDNN handle

    def run(self, program: Any, feed: dict = {}, fetch: Sequence[Value] = ()) -> list[np.ndarray]:
        """Each program must have the same feeds and fetches on every call."""
        if program not in self._prepared:
            with PADDLE_GLOBALS:
                prepared = private.prepare(self._executor, self._scope, program, feed, fetch)
                self._prepared.setdefault(program, prepared)
        with self._lock:  # a run keeps its tensors in the scope
            return private.run_prepared(self._prepared[program], self.place, self._scope, feed)

    def initialize(self, startup: Any, seed: int = 0) -> None:
        """Run a startup program, which draws the initial weights."""
        with PADDLE_GLOBALS:
            paddle.seed(seed)
            self.run(startup)

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Any]:
        """For Paddle's functions that use the default scope. Yields the executor to give them."""
        with PADDLE_GLOBALS, paddle.static.scope_guard(self._scope):
            yield self._executor

    def read(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {name: np.array(self._scope.find_var(name).get_tensor()) for name in names}

    def write(self, arrays: dict[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            self._scope.var(name).get_tensor().set(array, self.place)
