"""The workers of one job under `paddle.distributed.launch`. A plain run is a team of one."""

import contextlib
import io
import json
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from nextword.engine import Value, Workspace, paddle
from nextword.errors import UserError
from nextword.training.graph import new_program


def leads() -> bool:
    """The first worker scores, saves and reports."""
    return paddle.distributed.get_rank() == 0


class Team:
    """Every worker must call the same methods in the same order."""

    def __init__(self, device: str) -> None:
        self.rank, self.size = paddle.distributed.get_rank(), paddle.distributed.get_world_size()
        if self.size > 1 and not paddle.distributed.is_initialized():
            paddle.disable_static()  # gloo can be set up only in dynamic mode
            with contextlib.redirect_stderr(io.StringIO()):  # it lists Paddle's flags
                paddle.distributed.init_parallel_env()
        self.workspace = Workspace(device)
        with new_program() as (self.program, _):
            self.total = self.summed(paddle.static.data("part", [-1], "float32"))

    def share(self, rows: int) -> slice:
        """This worker's rows of a batch."""
        if rows < self.size:
            raise UserError(f"the text is too short to share among {self.size} workers; use fewer")
        return slice(rows * self.rank // self.size, rows * (self.rank + 1) // self.size)

    def summed(self, value: Value) -> Value:
        """In a program: the sum of every worker's `value`."""
        return paddle._C_ops.all_reduce(value, 0, 0) if self.size > 1 else value

    def run(self, workspace: Workspace, program: Any, feed: dict, fetch: Sequence[Value]) -> list:
        """Run a program that uses `summed`."""
        try:
            return workspace.run(program, feed, fetch)
        except RuntimeError:  # gloo's errors reach Python with no text
            if self.size == 1:
                raise
            raise UserError(
                "another worker has stopped or cannot be reached, and its log may say why; "
                "start the job again with --resume to go on from the last checkpoint"
            ) from None

    def sum(self, part: Any) -> np.ndarray:
        part = np.array(part, np.float32)
        if self.size == 1 or not part.size:
            return part
        [total] = self.run(self.workspace, self.program, {"part": part.ravel()}, [self.total])
        return total.reshape(part.shape)

    def any(self, flag: bool) -> bool:
        return bool(self.sum(flag))

    def copy(self, array: Any) -> np.ndarray:
        """The leader's `array`. The others give any of the same shape."""
        return self.sum(array if leads() else np.zeros_like(array))

    def tell(self, value: Any) -> Any:
        """The leader's `value`, by way of JSON."""
        text = np.frombuffer(json.dumps(value).encode(), np.uint8)
        text = self.copy(np.resize(text, int(self.copy(len(text)))))
        return json.loads(text.astype(np.uint8).tobytes())

    @contextlib.contextmanager
    def patiently(self) -> Iterator[None]:
        """Around work that some take longer over: gloo gives up on a worker silent for 30 s."""
        done = threading.Event()

        def beat() -> None:
            while self.any(not done.wait(1)):
                pass

        with ThreadPoolExecutor(1) as pool:
            beating = pool.submit(beat)
            try:
                yield
            finally:
                done.set()
        beating.result()
