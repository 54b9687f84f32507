"""A neural model's Paddle inference programs: running, saving and loading them."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nextword.engine import Value, Workspace, paddle
from nextword.models.neural import Programs

PARAMETERS = "step.pdiparams"  # the step program uses every parameter, so one file serves all three
FILES = [*(f"{name}.json" for name in Programs._fields[:3]), PARAMETERS]


@dataclass
class Inference:
    workspace: Workspace
    program: Any
    feeds: list[Value]
    fetches: list[Value]

    def __post_init__(self) -> None:
        self.names = [feed.name for feed in self.feeds]

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        feed = dict(zip(self.names, map(np.ascontiguousarray, arrays), strict=True))
        return self.workspace.run(self.program, feed, self.fetches)


# Paddle's C++ opens paths as UTF-8 whatever the system's encoding, so its files pass through a
# temporary folder, and a model may live at any path.


def save_programs(programs: dict[str, Inference], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as staging:
        for name, it in programs.items():
            prefix, executor = str(Path(staging, name)), it.workspace.executor
            with paddle.static.scope_guard(it.workspace.scope):
                paddle.static.save_inference_model(
                    prefix, it.feeds, it.fetches, executor, program=it.program
                )
        for file in FILES:
            shutil.copyfile(Path(staging, file), folder / file)


def load_programs(folder: Path, device: str) -> Programs:
    workspace = Workspace(device)
    with tempfile.TemporaryDirectory() as staging, paddle.static.scope_guard(workspace.scope):
        for file in FILES:
            shutil.copyfile(folder / file, Path(staging, file))
        step, *_ = paddle.static.load_inference_model(f"{staging}/step", workspace.executor)
        others = [paddle.load(f"{staging}/{name}.json") for name in Programs._fields[1:3]]
    return Programs(*(_inference(workspace, program) for program in (step, *others, others[1])))


def _inference(workspace: Workspace, program: Any) -> Inference:
    ops = program.global_block().ops
    feeds = [op.result(0) for op in ops if op.name() in ("pd_op.data", "pd_op.feed")]
    fetches = [op.operand_source(0) for op in ops if op.name() == "pd_op.fetch"]
    return Inference(workspace, program, feeds, fetches)
