"""How the server spends its time: threads for long work, and batches for short predictions."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, Generic, TypeVar

from starlette.requests import ClientDisconnect, Request

Question = TypeVar("Question")
Answer = TypeVar("Answer")


async def in_thread(pool: Executor, http: Request, work: Callable[[], Answer]) -> Answer:
    """Run `work` off the event loop. It is dropped if the client hangs up before its turn."""
    result = asyncio.wrap_future(pool.submit(work))
    hung_up = asyncio.ensure_future(http.receive())  # the body has been read, so nothing else comes
    try:
        either: list[asyncio.Future[Any]] = [result, hung_up]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise ClientDisconnect
        return result.result()
    finally:
        result.cancel()
        hung_up.cancel()


class Batcher(Generic[Question, Answer]):
    """Dynamic batching: questions asked in one turn of the event loop share one call.

    Nothing waits on a timer. Batches form by themselves, since requests pile up while one runs.
    """

    def __init__(self, answer_all: Callable[[Sequence[Question]], list[Answer]], size: int) -> None:
        self.answer_all, self.size = answer_all, size
        self.waiting: list[tuple[Question, asyncio.Future[Answer]]] = []

    async def ask(self, question: Question) -> Answer:
        loop = asyncio.get_running_loop()
        if not self.waiting:
            loop.call_soon(self._run_waiting)
        answer: asyncio.Future[Answer] = loop.create_future()
        self.waiting.append((question, answer))
        return await answer

    def _run_waiting(self) -> None:
        waiting, self.waiting = [pair for pair in self.waiting if not pair[1].cancelled()], []
        for start in range(0, len(waiting), self.size):
            self._run(waiting[start : start + self.size])

    def _run(self, batch: list[tuple[Question, asyncio.Future[Answer]]]) -> None:
        try:
            answers = self.answer_all([question for question, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
                return
            for pair in batch:  # only the question at fault should fail
                self._run([pair])
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                future.set_result(answer)
