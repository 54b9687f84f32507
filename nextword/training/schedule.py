"""Where a step stands in its run, and the learning-rate schedule that follows from that."""

import math
from typing import NamedTuple

from nextword.text.corpus import Batch
from nextword.training.settings import TrainSettings

WARM_UP_STEPS = 30  # or a tenth of a shorter run
MAX_AVERAGED = 500  # evenly spaced steps, since averaging touches every weight
DECAY_SHARE = 0.6  # the last share of the steps, over which the learning rate falls to zero


class Step(NamedTuple):
    """One update. All that is random in it derives from the seed and its `number`."""

    number: int  # counted from 0
    total: int  # steps in the run
    per_epoch: int
    batch: Batch  # this worker's rows
    global_batch: Batch  # all workers' rows
    rank: int = 0  # of this worker


def learning_rate_scale(settings: TrainSettings, step: Step) -> float:
    """The share of the peak learning rate: constant, or a warm-up–stable–decay schedule."""
    if settings.schedule == "constant":
        return 1.0
    warm_up = (step.number + 1) / _warm_up_steps(step.total)
    decay = (step.total - step.number) / (step.total * DECAY_SHARE)
    return min(1.0, warm_up, decay)


def first_averaged_step(settings: TrainSettings, total: int) -> int:
    """It is `total`, which no step reaches, if there is no weight averaging."""
    return int(total * (1 - settings.average))


def average_weight(settings: TrainSettings, step: Step) -> float:
    """The share that this step's weights get in their running mean, or 0 if they get none."""
    first = first_averaged_step(settings, step.total)
    stride = 1 + (step.total - first) // MAX_AVERAGED
    earlier, between = divmod(step.number - first, stride)
    return 0.0 if earlier < 0 or between else 1 / (earlier + 1)


def revised_total(settings: TrainSettings, done: int, total: int, wanted: int) -> int:
    """The number of steps nearest to `wanted` under which the `done` steps would have been the
    same. So a run that changes its length midway can still be repeated with --steps."""
    decay_share = DECAY_SHARE if settings.schedule == "decay" else 0.0
    stable_share = 1 - max(decay_share, settings.average)
    margin = done + 10  # steps; the embeddings' decay also looks a few steps ahead
    if margin >= total * stable_share:
        return total
    wanted = max(wanted, math.ceil(margin / stable_share))
    if settings.schedule == "decay" and _warm_up_steps(wanted) != _warm_up_steps(total):
        return max(wanted, 10 * WARM_UP_STEPS) if total >= 10 * WARM_UP_STEPS else total
    return wanted


def _warm_up_steps(total: int) -> int:
    return min(WARM_UP_STEPS, 1 + total // 10)
