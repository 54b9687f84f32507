"""Paddle, set up for speed and silence. Import it from here: the set-up must come first."""

import contextlib
import io
import os
import platform
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from nextword.errors import UserError

Value: TypeAlias = Any  # a tensor in a static program


def _tune() -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    os.environ.setdefault("OMP_NUM_THREADS", str(min(cores or 1, 8)))
    os.environ.setdefault("GLOG_minloglevel", "3")
    # Run ops in order on the calling thread: sooner for small ops, and repeatable.
    os.environ.setdefault("FLAGS_enable_pir_in_executor_trace_run", "1")
    # The bundled MKL uses its vector code on AMD only when told which to use.
    cpuinfo = Path("/proc/cpuinfo")
    processor = cpuinfo.read_text("latin-1") if cpuinfo.exists() else platform.processor()
    if "AuthenticAMD" in processor and __cpu_features__.get("AVX2"):
        wide = all(__cpu_features__.get(f"AVX512{part}") for part in ("F", "BW", "DQ", "VL"))
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "7" if wide else "5")


_tune()
with contextlib.redirect_stderr(io.StringIO()):  # the import prints advice for Paddle's developers
    import paddle
warnings.filterwarnings("ignore", module="paddle")


def choose_place(device: str) -> Any:
    """Enter static mode, and find where programs are to run."""
    if paddle.__version__.startswith(("1.", "2.")):
        raise UserError(
            f"Paddle {paddle.__version__} is installed, but nextword needs Paddle 3; uninstall it, "
            "then install requirements.txt (or requirements-gpu.txt)"
        )
    paddle.enable_static()
    paddle.disable_signal_handler()
    built_for_gpu = paddle.device.is_compiled_with_cuda()
    if device != "cpu" and built_for_gpu and paddle.device.cuda.device_count():
        return paddle.CUDAPlace(0)
    if device == "gpu":
        remedy = "check the driver" if built_for_gpu else "install requirements-gpu.txt"
        cause = "Paddle finds no GPU" if built_for_gpu else "this is Paddle's CPU build"
        raise UserError(f"--device gpu was asked for, but {cause}; {remedy}, or use --device cpu")
    return paddle.CPUPlace()


@contextlib.contextmanager
def side_by_side(jobs: int) -> Iterator[ThreadPoolExecutor]:
    """Threads for jobs that each have their own Workspace, with the cores shared out among them.

    Only Paddle's matrix products use several cores, so this is sooner than one job at a time.
    """
    threads, set_threads = int(os.environ["OMP_NUM_THREADS"]), paddle.base.core.set_num_threads
    try:
        with ThreadPoolExecutor(None, "", set_threads, (max(1, threads // max(1, jobs)),)) as pool:
            yield pool
    finally:
        set_threads(threads)


class Workspace:
    """Named arrays on a device, and the executor that runs programs over them."""

    def __init__(self, device: str = "cpu") -> None:
        self.place = choose_place(device)
        self.executor = paddle.static.Executor(self.place)
        self.scope = paddle.static.Scope()
        self._prepared: dict[Any, Any] = {}
        self._lock = threading.Lock()  # a run keeps its tensors in the scope

    def run(self, program: Any, feed: dict, fetch: Sequence[Value]) -> list[np.ndarray]:
        """What `executor.run` does, less the hashing of the whole program on every call, which
        is a quarter of a small step's time. So each program has one set of feeds and fetches."""
        with self._lock:
            if program not in self._prepared:
                self._prepared[program] = (
                    self.executor._executor_cache.get_pir_program_and_executor(
                        program, feed, list(fetch), "feed", "fetch", self.place, self.scope, None
                    )
                )
            for name, array in feed.items():
                tensor = paddle.base.core.DenseTensor()
                tensor.set(array, self.place)
                paddle.base.core.set_feed_variable(self.scope, tensor, name, 0)
            return self._prepared[program][1].run(list(feed))

    def read(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {name: np.array(self.scope.find_var(name).get_tensor()) for name in names}

    def write(self, arrays: dict[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            self.scope.var(name).get_tensor().set(array, self.place)
