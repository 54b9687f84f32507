"""How many steps fit in --minutes: estimated before training starts, then measured as it runs."""

import math
import time

import numpy as np

from nextword.engine import paddle
from nextword.engine.executor import Executor, new_program
from nextword.text.corpus import Batches, Corpus
from nextword.training.checkpointer import validation_text
from nextword.training.layers import Layers, NetworkBuilder, parameter, parameters
from nextword.training.settings import TrainSettings

MAX_USEFUL_EPOCHS = 30  # more only overfits
MIN_STEPS = 10
SAMPLED_CANDIDATES = 800  # the usual number of words in a sampled softmax
# Shares of the speed of one large matrix product that training and scoring reach, and the time
# that does not depend on the network, as measured on the Penn Treebank with the default models.
TRAINING_EFFICIENCY, SCORING_EFFICIENCY = 0.4, 0.55
STEP_OVERHEAD, EPOCH_OVERHEAD, RUN_OVERHEAD = 0.002, 0.1, 2.5  # seconds


class TimeBudget:
    def __init__(
        self, settings: TrainSettings, began: float, corpus: Corpus, batches: Batches, workers: int
    ) -> None:
        self.deadline = began + 60 * (settings.minutes or math.inf) - RUN_OVERHEAD
        self.max_steps = (settings.passes or MAX_USEFUL_EPOCHS) * batches.per_pass
        self.per_epoch, self.workers, self.vocab = batches.per_pass, workers, corpus.vocab
        self.batch, self.speed = next(batches.read(0, 0)), _multiply_adds_a_second(settings.device)
        self.validation_tokens = len(validation_text(corpus))
        self.closing_tokens = 0 if corpus.test is None else len(corpus.test)
        if batches.carries_state:  # both texts are then also scored as a stream
            self.closing_tokens = 2 * self.closing_tokens + self.validation_tokens
        self.seconds_a_step = self.seconds_a_scored_token = math.nan

    def estimate_speed(self, lm: NetworkBuilder, settings: TrainSettings) -> None:
        """Each weight costs a token one multiply-add when scoring, and three when training."""
        with new_program() as (program, _):
            lm(settings, layers := Layers(settings, self.vocab, "sequence"))
        shapes = [p.shape for name, p in parameters(program).items() if name not in layers.tables]
        network, softmax = sum(map(math.prod, shapes)), len(self.vocab) * settings.output_width
        self.seconds_a_scored_token = (network + softmax) / (self.speed * SCORING_EFFICIENCY)
        if settings.samples:
            softmax = min(softmax, SAMPLED_CANDIDATES * settings.output_width)
        work = 3 * (network * self.batch.mask.size + softmax * np.count_nonzero(self.batch.mask))
        speed = self.speed * TRAINING_EFFICIENCY * self.workers
        self.seconds_a_step = STEP_OVERHEAD + work / speed

    def time_validation(self, seconds: float) -> None:
        """Replace the estimate of scoring speed by what a validation and its saving took."""
        self.seconds_a_scored_token = max(seconds - EPOCH_OVERHEAD, 0) / self.validation_tokens

    def steps_left(self, done: int = 0) -> int:
        """The steps that can follow the `done` ones, with time left for scoring."""
        validation = EPOCH_OVERHEAD + self.validation_tokens * self.seconds_a_scored_token
        closing = validation + self.closing_tokens * self.seconds_a_scored_token
        left = self.deadline - time.monotonic() - closing
        steps = int(left / (self.seconds_a_step + validation / self.per_epoch))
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
