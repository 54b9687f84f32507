"""Data-parallel workers under `paddle.distributed.launch`. A plain run has one worker."""

import contextlib
import io
import json
import os
import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from nextword.engine import Value, paddle
from nextword.engine.executor import Executor, choose_gpu, new_program
from nextword.errors import UserError
from nextword.text.corpus import row_shares

# gloo's errors reach Python with no text of their own, and NCCL's name it.
CONNECTION_ERROR = re.compile(r"\A\s*\Z|gloo|nccl|\Astd::exception\Z", re.IGNORECASE)


def is_leader() -> bool:
    """The first worker validates, saves and reports."""
    return paddle.distributed.get_rank() == 0


def all_reduce(value: Value) -> Value:
    """In a program: the sum of every worker's `value`."""
    if paddle.distributed.get_world_size() == 1:
        return value
    total = paddle.assign(value)
    paddle.distributed.all_reduce(total)  # only this in-place form creates NCCL's communicator
    return total


@contextlib.contextmanager
def explaining_lost_workers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if paddle.distributed.get_world_size() == 1 or not CONNECTION_ERROR.search(str(error)):
            raise
        raise UserError(
            "another worker has stopped or cannot be reached, and its log may say why; "
            "start the job again with --resume to go on from the last checkpoint"
        ) from None


class Workers:
    """Every worker must call the same methods in the same order."""

    def __init__(self, device: str) -> None:
        self.rank, self.size = paddle.distributed.get_rank(), paddle.distributed.get_world_size()
        self.on_gpu = choose_gpu(device) is not None
        if self.size == 1:
            return
        if not paddle.distributed.is_initialized():
            # Paddle's own choice follows its build, not the device.
            os.environ["PADDLE_DISTRI_BACKEND"] = "nccl" if self.on_gpu else "gloo"
            paddle.disable_static()  # gloo can be set up only in dynamic mode
            with contextlib.redirect_stderr(io.StringIO()):  # it lists Paddle's flags
                paddle.distributed.init_parallel_env()
        self.executor = Executor(device)
        with new_program() as (self.program, _):
            self.total = all_reduce(paddle.static.data("part", [-1], "float32"))

    def share(self, rows: int) -> slice:
        """This worker's rows of a batch."""
        if rows < self.size:
            raise UserError(f"the text is too short to share among {self.size} workers; use fewer")
        return row_shares(rows, self.size)[self.rank]

    def sum(self, part: Any) -> np.ndarray:
        part = np.array(part, np.float32)
        if self.size == 1 or not part.size:
            return part
        [total] = self.executor.run(self.program, {"part": part.ravel()}, [self.total])
        return total.reshape(part.shape)

    def any(self, flag: bool) -> bool:
        return bool(self.sum(flag))

    def broadcast_array(self, array: Any) -> np.ndarray:
        """The leader's `array`. The others give any of the same shape."""
        return self.sum(array if self.rank == 0 else np.zeros_like(array))

    def broadcast(self, value: Any) -> Any:
        """The leader's `value`, by way of JSON."""
        text = np.frombuffer(json.dumps(value).encode(), np.uint8)
        text = self.broadcast_array(np.resize(text, int(self.broadcast_array(len(text)))))
        return json.loads(text.astype(np.uint8).tobytes())

    @contextlib.contextmanager
    def keep_alive(self) -> Iterator[None]:
        """Around work that some take longer over: gloo gives up on a worker silent for 30 s."""
        if self.size == 1 or self.on_gpu:
            yield
            return
        done = threading.Event()

        def heartbeat() -> None:
            while self.any(not done.wait(1)):
                pass

        with ThreadPoolExecutor(1) as pool:
            beating = pool.submit(heartbeat)
            try:
                yield
            finally:
                done.set()
        beating.result()
