"""Where a step stands in its run, and the learning-rate schedule that follows from that."""

import dataclasses
import math
from typing import NamedTuple

from nextword.text.corpus import Batch
from nextword.training.settings import S, TrainSettings

WARM_UP_STEPS = 30  # or a tenth of a shorter run
AVERAGING_STRIDES = 750  # averaging touches every weight, so a long run takes only some steps
DECAY_SHARE = 0.6  # the last share of the steps, over which the learning rate falls to zero
LOWEST_RATE = 0.02  # of the peak, after --decay-end


class Step(NamedTuple):
    """One update. All that is random in it derives from the seed and its `number`."""

    number: int  # counted from 0
    total: int  # steps in the run
    per_epoch: int
    global_batch: Batch  # all workers' rows
    rate_scale: float  # the share of the peak learning rate
    average_share: float  # that this step's weights get in their running mean
    rank: int = 0  # of this worker
    rows: slice = slice(None)  # this worker's

    @property
    def batch(self) -> Batch:
        return self.global_batch.part(self.rows)


def learning_rate_scale(settings: TrainSettings, number: int) -> float:
    """Constant, or a warm-up–stable–decay schedule."""
    if settings.schedule == "constant":
        return 1.0
    end = settings.decay_end or settings.steps
    warm_up = (number + 1) / _warm_up_steps(end)
    decay = (end - number) / (end * DECAY_SHARE)
    return min(1.0, warm_up, max(decay, LOWEST_RATE) if settings.decay_end else decay)


def first_averaged_step(settings: TrainSettings) -> int:
    """It lies just past the run's end if there is no weight averaging."""
    return int(settings.steps * (1 - settings.average))


def average_share(settings: TrainSettings, number: int) -> float:
    """1 / n for the nth step that is averaged, and 0 for any other."""
    first = first_averaged_step(settings)
    earlier, between = divmod(number - first, 1 + first // AVERAGING_STRIDES)
    return 0.0 if earlier < 0 or between else 1 / (earlier + 1)


def revise_length(settings: S, done: int, wanted: int) -> S:
    """`settings` with the steps nearest to `wanted` under which the `done` steps would have been
    the same. So a run that changes its length midway can still be repeated with --steps."""
    total, first = settings.steps, first_averaged_step(settings)
    margin = done + 10  # steps; the embeddings' decay also looks a few steps ahead
    wanted = max(wanted, margin)
    if margin >= total:
        return settings
    if settings.schedule == "decay" and not settings.decay_end:
        if margin >= total * (1 - DECAY_SHARE):  # the decay has begun, so it keeps its slope
            if total - done < LOWEST_RATE * DECAY_SHARE * total:
                return settings
            settings = dataclasses.replace(settings, decay_end=total)
        else:
            wanted = max(wanted, math.ceil(margin / (1 - DECAY_SHARE)))
            if total >= 10 * WARM_UP_STEPS:
                wanted = max(wanted, 10 * WARM_UP_STEPS)
            if _warm_up_steps(wanted) != _warm_up_steps(total):
                return settings
    revised = dataclasses.replace(settings, steps=wanted)
    if done > min(first, first_averaged_step(revised)):  # it must begin where it did, or now
        return dataclasses.replace(revised, average=1 - (min(first, done) + 0.5) / wanted)
    return revised


def _warm_up_steps(total: int) -> int:
    return min(WARM_UP_STEPS, 1 + total // 10)
