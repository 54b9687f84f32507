"""Paddle, set up for speed and silence. Import it from here: the set-up must come first."""

import contextlib
import functools
import io
import os
import platform
import signal
import warnings
from pathlib import Path
from typing import Any, TypeAlias

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from nextword.console import on_stop_signal
from nextword.errors import UserError
from nextword.resources import cores

Value: TypeAlias = Any  # a tensor in a static program
Tensor: TypeAlias = Any  # one that holds data, on its device

MAX_THREADS = 8  # the matrix products are too small to gain from more
THREADS = cores() if "OMP_NUM_THREADS" in os.environ else min(cores(), MAX_THREADS)


def _environment() -> dict[str, str]:
    """The variables that Paddle and its libraries read as they load."""
    variables = {
        "OMP_NUM_THREADS": str(THREADS),
        "GLOG_minloglevel": "3",
        # Run ops in order on the calling thread: faster for small ops, and repeatable.
        "FLAGS_enable_pir_in_executor_trace_run": "1",
        # Keep each op's result for the next run. Freeing them takes a thread, and page faults.
        "FLAGS_eager_delete_tensor_gb": "-1",
        # On a GPU, these gradients are otherwise summed in whatever order threads finish.
        "FLAGS_embedding_deterministic": "1",
        "FLAGS_cudnn_deterministic": "1",
    }
    # The bundled MKL uses its vector code on AMD only when told which to use.
    cpuinfo = Path("/proc/cpuinfo")
    processor = cpuinfo.read_text("latin-1") if cpuinfo.exists() else platform.processor()
    if "AuthenticAMD" in processor and __cpu_features__.get("AVX2"):
        avx512 = all(__cpu_features__.get(f"AVX512{part}") for part in ("F", "BW", "DQ", "VL"))
        variables["MKL_DEBUG_CPU_TYPE"] = "7" if avx512 else "5"
    return variables


@functools.cache
def _import_paddle() -> Any:
    # An interrupt would break the import, and Paddle replaces the signal handlers. So signals are
    # held back until the handlers have been restored.
    held: list[int] = []
    try:
        with on_stop_signal(held.append), contextlib.redirect_stderr(io.StringIO()):
            import paddle  # it prints advice for Paddle's developers

            paddle.disable_signal_handler()
    except ImportError as error:
        raise UserError(
            f"training a network, infer.py and GPUs need PaddlePaddle 3.3 ({error}); "
            "install requirements.txt, and libgomp1 on Linux. Paddle has builds for x86-64 Linux, "
            "Windows and Apple silicon; lm_count.py and the nextword command work without it"
        ) from None
    warnings.filterwarnings("ignore", module="paddle")
    for number in held:
        signal.raise_signal(number)
    return paddle


class _Paddle:
    """The `paddle` module, imported on first use: inside a command, which can report a failure."""

    def __getattr__(self, name: str) -> Any:
        return getattr(_import_paddle(), name)


for _name, _value in _environment().items():
    os.environ.setdefault(_name, _value)
paddle: Any = _Paddle()
