"""Paddle, set up for speed and silence. Import it from here: the set-up must come first."""

import contextlib
import io
import os
import platform
import warnings
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from nextword.errors import UserError
from nextword.resources import cores

Value: TypeAlias = Any  # a tensor in a static program

MAX_THREADS = 8  # the matrix products are too small to gain from more
THREADS = cores() if "OMP_NUM_THREADS" in os.environ else min(cores(), MAX_THREADS)


def _environment() -> dict[str, str]:
    """The variables that Paddle and its libraries read as they load."""
    variables = {
        "OMP_NUM_THREADS": str(THREADS),
        "GLOG_minloglevel": "3",
        # Run ops in order on the calling thread: faster for small ops, and repeatable.
        "FLAGS_enable_pir_in_executor_trace_run": "1",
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


class _Unavailable:
    """Stands in for Paddle where it cannot be imported, so that its first use says why."""

    def __init__(self, error: ImportError) -> None:
        self.error = error

    def __getattr__(self, name: str) -> NoReturn:
        raise UserError(
            f"training a network, infer.py and GPUs need PaddlePaddle 3.3 ({self.error}); "
            "install requirements.txt, and libgomp1 on Linux. Paddle has builds for x86-64 Linux, "
            "Windows and Apple silicon; lm_count.py and the nextword command work without it"
        )


for _name, _value in _environment().items():
    os.environ.setdefault(_name, _value)
try:
    with contextlib.redirect_stderr(io.StringIO()):  # it prints advice for Paddle's developers
        import paddle
except ImportError as error:
    paddle = _Unavailable(error)
warnings.filterwarnings("ignore", module="paddle")
