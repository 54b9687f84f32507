"""How many steps fit in --minutes: estimated before training starts, then measured as it runs."""

import math
import time

import numpy as np

from nextword.engine import paddle
from nextword.engine.executor import Executor, new_program
from nextword.text.corpus import Batches, Corpus
from nextword.training.checkpointer import scored_texts, validation_text
from nextword.training.inference import InferenceModel
from nextword.training.layers import Layers, NetworkBuilder, parameter, parameters
from nextword.training.settings import TrainSettings

MAX_USEFUL_EPOCHS = 60  # more only overfits
MIN_STEPS = 10
SAMPLED_CANDIDATES = 800  # the usual number of words in a sampled softmax
# The share of the speed of one large matrix product that a network reaches, and the time that
# does not depend on the network, as measured on the Penn Treebank with the default models.
EFFICIENCY = 0.55
STEP_OVERHEAD, EPOCH_OVERHEAD, RUN_OVERHEAD = 0.002, 0.2, 1.5  # seconds
TIMED_SHARE = 24  # one part in so many of the closing scores is rehearsed, to time them


class TimeBudget:
    def __init__(
        self, settings: TrainSettings, began: float, corpus: Corpus, batches: Batches, workers: int
    ) -> None:
        self.deadline = began + 60 * (settings.minutes or math.inf) - RUN_OVERHEAD
        self.max_steps = (settings.passes or MAX_USEFUL_EPOCHS) * batches.per_pass
        self.per_epoch, self.workers, self.vocab = batches.per_pass, workers, corpus.vocab
        self.batch = next(batches.read(0, 0))
        self.speed = EFFICIENCY * _multiply_adds_a_second(settings.device)
        self.valid, self.test = validation_text(corpus), corpus.test
        self.streams = list(scored_texts(corpus).values()) if batches.carries_state else []
        self.closing_tokens = sum(len(ids) for ids in [*self.streams, self.test] if ids is not None)
        self.seconds_a_step = self.validation_seconds = self.closing_seconds = math.nan

    def estimate_speed(self, lm: NetworkBuilder, settings: TrainSettings) -> None:
        """Each weight costs a token one multiply-add when scoring, and three when training."""
        with new_program() as (program, _):
            lm(settings, layers := Layers(settings, self.vocab, "sequence"))
        shapes = [p.shape for name, p in parameters(program).items() if name not in layers.tables]
        width = settings.output_width * settings.ensemble
        network, softmax = sum(map(math.prod, shapes)), len(self.vocab) * width
        seconds_a_token = (network + softmax) / self.speed
        self.validation_seconds = EPOCH_OVERHEAD + len(self.valid) * seconds_a_token
        self.closing_seconds = self.closing_tokens * seconds_a_token
        if settings.samples:
            softmax = min(softmax, SAMPLED_CANDIDATES * width)
        work = 3 * (network * self.batch.mask.size + softmax * np.count_nonzero(self.batch.mask))
        self.seconds_a_step = STEP_OVERHEAD + work / (self.speed * self.workers)

    def time_scoring(self, inference: InferenceModel) -> None:
        """Replace the estimates for scoring by a measurement. A stream is read a token at
        a time, at a speed that depends on the processor's caches."""

        def rehearsal(share: int) -> float:
            def blank(ids: np.ndarray) -> np.ndarray:  # only its lines' lengths matter
                ends = np.append(ids[: len(ids) // share] == self.vocab.eos, True)
                return np.where(ends, self.vocab.eos, self.vocab.unk)

            began = time.monotonic()
            test = None if self.test is None else blank(self.test)
            inference.evaluate(test, list(map(blank, self.streams)))
            return (time.monotonic() - began) * share

        rehearsal(TIMED_SHARE**2)  # a program's first run is slow
        self.closing_seconds = rehearsal(TIMED_SHARE)
        if self.closing_tokens:  # until a validation has been timed
            share = len(self.valid) / self.closing_tokens
            self.validation_seconds = EPOCH_OVERHEAD + share * self.closing_seconds

    def steps_left(self, done: int = 0) -> int:
        """The steps that can follow the `done` ones, with time left for scoring."""
        left = self.deadline - time.monotonic() - self.closing_seconds - self.validation_seconds
        steps = self.per_epoch - done % self.per_epoch  # up to the next validation
        if left > steps * self.seconds_a_step:
            epoch = self.validation_seconds + self.per_epoch * self.seconds_a_step
            epochs, left = divmod(left - steps * self.seconds_a_step, epoch)
            steps += int(epochs) * self.per_epoch
            steps += int(max(left - self.validation_seconds, 0) / self.seconds_a_step)
        else:
            steps = int(left / self.seconds_a_step)
        return max(MIN_STEPS, min(steps, self.max_steps - done))


def _multiply_adds_a_second(device: str, size: int = 1024, repeats: int = 4) -> float:
    with new_program() as (program, startup):
        matrix = parameter("matrix", [size, size], 1.0)
        corner = paddle.matmul(matrix, matrix)[0, :1]
    executor, seconds = Executor(device), []
    executor.initialize(startup)
    for _ in range(repeats):
        began = time.perf_counter()
        executor.run(program, {}, [corner])
        seconds.append(time.perf_counter() - began)
    return size**3 / min(seconds)
