"""Building and running static programs, safely from any thread."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nextword.engine import Tensor, Value, paddle, private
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


class Executor:
    """A `paddle.static.Executor` with a scope of its own, which holds the parameters by name."""

    def __init__(self, device: str = "cpu") -> None:
        self.device, gpu = device, choose_gpu(device)
        paddle.enable_static()
        self.place = paddle.CPUPlace() if gpu is None else paddle.CUDAPlace(gpu)
        self._executor, self._scope = paddle.static.Executor(self.place), paddle.static.Scope()
        self._prepared: dict[Any, Any] = {}
        self._variables: list[str] = []  # that the startup program made
        self._lock = threading.Lock() if gpu is None else PADDLE_GLOBALS  # one cuDNN handle

    def run(self, program: Any, feed: dict = {}, fetch: Sequence[Value] = ()) -> list[np.ndarray]:
        """Each program must have the same feeds and fetches on every call."""
        if program not in self._prepared:
            with PADDLE_GLOBALS:
                prepared = private.prepare(self._executor, self._scope, program, feed, fetch)
                self._prepared.setdefault(program, prepared)
        with self._lock:  # a run keeps its tensors in the scope
            results = private.run_prepared(self._prepared[program], self.place, self._scope, feed)
            return [np.array(result) for result in results]

    def replica(self) -> "Executor":
        """An executor that shares this one's parameters, and can run at the same time."""
        other = Executor(self.device)
        for name in self._variables:
            private.share(other._scope.var(name).get_tensor(), self.tensor(name))
        return other

    def initialize(self, startup: Any, seed: int = 0) -> None:
        """Run a startup program, which draws the initial weights."""
        with PADDLE_GLOBALS:
            paddle.seed(seed)
            self.run(startup)
        self._variables = private.initialized_names(startup)

    @property
    def parameters(self) -> list[str]:
        """Their names. Those with a colon are the optimiser's state."""
        return [name for name in self._variables if not name.startswith(private.RNN_SCRATCH)]

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Any]:
        """For Paddle's functions that use the default scope. Yields the executor to give them."""
        with PADDLE_GLOBALS, paddle.static.scope_guard(self._scope):
            yield self._executor

    def tensor(self, name: str) -> Tensor:
        return self._scope.find_var(name).get_tensor()

    def read(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {name: np.array(self.tensor(name)) for name in names}

    def write(self, arrays: dict[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            self._scope.var(name).get_tensor().set(array, self.place)
