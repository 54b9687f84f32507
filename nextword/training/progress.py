"""What a run shows: progress while it trains, and a learning curve at its end."""

import logging
import math
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from nextword.console import log
from nextword.files import replacing
from nextword.text.vocab import Vocab
from nextword.training.folder import CURVE, Record

LOG_SECONDS = 5  # between plain lines
STEPS_TIMED = 200
RECENT_STEPS = 50  # that the loss shown is the mean of, at least


class StepResult(NamedTuple):
    loss: float
    tokens: int  # of all workers
    guesses: np.ndarray | None  # with --error-rate, this worker's: rows of a guess and its target


class Progress:
    """A bar on a terminal, plain lines elsewhere. Both follow the `nextword` logger's level."""

    def __init__(self, step: int, steps: int, log_every: int, vocab: Vocab) -> None:
        self.first, self.steps, self.log_every, self.vocab = step, steps, log_every, vocab
        self.bar = tqdm(
            total=steps,
            initial=step,
            disable=not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)),
            leave=False,
            bar_format="{percentage:3.0f}% {bar} {desc}",
        )
        self.began = self.said = time.monotonic()
        self.recent: list[StepResult] = []
        self.tokens, self.seconds, self.seconds_a_step = 0, 0.0, 0.0

    def update(self, step: int, result: StepResult, seconds: float) -> None:
        self.recent = [*self.recent[1 - max(self.log_every, RECENT_STEPS) :], result]
        self.tokens, self.seconds = self.tokens + result.tokens, self.seconds + seconds
        # A running mean that follows the machine's load.
        share = 1 / min(step - self.first, STEPS_TIMED)
        self.seconds_a_step += share * (seconds - self.seconds_a_step)
        now = time.monotonic()
        due = step % self.log_every == 0 if self.log_every else now - self.said > LOG_SECONDS
        if not self.bar.disable:
            self.bar.set_description_str(self._status(step, now), refresh=False)
            self.bar.update()
        if (due or step in (self.first + 1, self.steps)) and (self.log_every or self.bar.disable):
            self.say(f"step {step:,} of {self.steps:,}: {self._status(step, now)}")
            self.said = now
            if result.guesses is not None:
                recent = np.concatenate([r.guesses for r in self.recent if r.guesses is not None])
                predicted, true = map(self.vocab.decode, result.guesses[:12].T)
                self.say(f"  error rate: {np.mean(recent[:, 0] != recent[:, 1]):.1%}")
                self.say("  predicted:  " + " ".join(predicted))
                self.say("  true:       " + " ".join(true))

    @property
    def loss(self) -> float:
        return sum(result.loss for result in self.recent) / len(self.recent)

    @property
    def speed(self) -> float:
        return self.tokens / max(self.seconds, 1e-9)

    def say(self, line: str) -> None:
        with tqdm.external_write_mode(sys.stderr):
            log.info("%s", line)

    def _status(self, step: int, now: float) -> str:
        left = (now - self.began) / (step - self.first) * (self.steps - step)
        return (
            f"loss {self.loss:.3f}, {self.speed:,.0f} tokens/s, {tqdm.format_interval(left)} left"
        )


def draw_curve(folder: Path, record: Record) -> None:
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it announces building a font cache
    from matplotlib.figure import Figure  # slow to import, and needed only now

    figure = Figure((7, 4), layout="tight")
    axes = figure.subplots()
    sampled = " (sampled softmax)" if record.settings["samples"] else ""
    axes.plot(*zip(*record.losses, strict=True), label="training" + sampled)
    costs = [math.log(saved["perplexity"]) for saved in record.passes]
    axes.plot([saved["step"] for saved in record.passes], costs, "o-", label="validation")
    axes.set(xlabel="step", ylabel="loss (nats a token)")
    axes.grid(alpha=0.3)
    axes.legend()
    with replacing(folder / CURVE) as draft:
        figure.savefig(draft, format="png")
