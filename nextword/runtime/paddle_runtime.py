"""A network's Paddle inference programs: running, saving and loading them."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nextword.engine import Value, paddle
from nextword.engine.executor import Executor
from nextword.models.neural import Programs

NAMES = ("step", "sequence", "output")
PARAMETERS = "step.pdiparams"  # the step program uses every parameter, so one file serves all three
FILES = [*(f"{name}.json" for name in NAMES), PARAMETERS]


@dataclass
class PaddleProgram:
    """A program as a function from its feeds, in order, to its fetches."""

    executor: Executor
    program: Any
    feeds: list[Value]
    fetches: list[Value]

    def __post_init__(self) -> None:
        self.names = [feed.name for feed in self.feeds]

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        feed = dict(zip(self.names, map(np.ascontiguousarray, arrays), strict=True))
        return self.executor.run(self.program, feed, self.fetches)


def save_programs(programs: Programs, folder: Path) -> None:
    with staging_folder() as staging:
        for name in NAMES:
            own = getattr(programs, name)
            with own.executor.as_default() as executor:
                paddle.static.save_inference_model(
                    f"{staging}/{name}", own.feeds, own.fetches, executor, program=own.program
                )
        for file in FILES:
            shutil.copyfile(Path(staging, file), folder / file)


def load_programs(folder: Path, device: str) -> Programs:
    executor = Executor(device)
    with staging_folder() as staging, executor.as_default() as default:
        for file in FILES:
            shutil.copyfile(folder / file, Path(staging, file))
        programs = [paddle.static.load_inference_model(f"{staging}/step", default)[0]]
        programs += [paddle.load(f"{staging}/{name}.json") for name in NAMES[1:]]
    step, sequence, output = (_as_function(executor, program) for program in programs)
    return Programs(step, sequence, output, chosen=output)


def staging_folder() -> tempfile.TemporaryDirectory:
    """A private folder with an ASCII path, through which Paddle's files pass.

    Its C++ opens a path as UTF-8 bytes whatever the system's encoding. On Windows even the
    temporary folder's path holds the user's name.
    """
    places = [tempfile.gettempdir(), os.environ.get("PROGRAMDATA", "/tmp")]
    return tempfile.TemporaryDirectory(dir=next(filter(str.isascii, places), None))


def _as_function(executor: Executor, program: Any) -> PaddleProgram:
    ops = program.global_block().ops
    feeds = [op.result(0) for op in ops if op.name() in ("pd_op.data", "pd_op.feed")]
    fetches = [op.operand_source(0) for op in ops if op.name() == "pd_op.fetch"]
    return PaddleProgram(executor, program, feeds, fetches)
