"""The settings that both neural networks share."""

import math
from dataclasses import dataclass
from typing import Literal

from nextword.errors import UserError
from nextword.options import AUTO, Options, option

# What the reference recipes have in common, where the defaults differ.
TUTORIAL = dict(tied=False, samples=0, schedule="constant", dropout=0.0)
TUTORIAL |= dict(weight_decay=0.0, table_decay=0.0)


@dataclass(frozen=True)
class TrainSettings(Options):
    """A setting left at AUTO is chosen to suit the text, by the script's `defaults`."""

    out: str | None = option(None, "folder to save in (default: a new one under models/)")
    overwrite: bool = option(False, "replace the run that is in --out")
    resume: bool = option(False, "go on with an unfinished run of the same text and settings")
    init_from: str | None = option(None, "adapt this trained model to the text")
    device: Literal["auto", "cpu", "gpu"] = option("auto", "auto takes a GPU if there is one")
    seed: int = option(1, "the same seed gives the same model", 0, 2**32 - 1)

    passes: int = option(AUTO, "readings of the text", 1, 999)
    steps: int = option(AUTO, "updates in all, instead of whole passes", 1)
    minutes: float | None = option(None, "choose size and steps to end in this time", 0.05, 10**5)
    target_cost: float | None = option(None, "stop once held-out cost (nats a token) is under this")
    check_every: int = option(0, "steps between checks of --target-cost; 0 is once a pass")

    embedding: int = option(AUTO, "width of a word's vector", 1, 4096)
    hidden: int = option(AUTO, "width of a hidden layer", 1, 4096)
    layers: int = option(1, "hidden layers", 1, 32)
    tied: bool = option(True, "one table of word vectors for input and output")
    dropout: float = option(AUTO, "share of units dropped in training", 0, 0.95)

    batch_size: int = option(AUTO, "rows in a batch, for each worker", 1, 65536)
    samples: int = option(200, "random words in each step's softmax; 0 trains the full softmax")
    optimizer: Literal["adam", "adagrad"] = option("adam", "the update rule")
    learning_rate: float = option(AUTO, "at its peak")
    table_rate: float = option(AUTO, "the word tables' rate, with a sampled softmax")
    schedule: Literal["decay", "constant"] = option("decay", "decay: up, flat, then down to zero")
    l2: float = option(0.0, "adds l2 / 2 times the squared weights to the loss")
    weight_decay: float = option(AUTO, "weights shrink by this times the rate, each step")
    table_decay: float = option(AUTO, "the word tables shrink at this rate, for each pass", 0, 1)
    clip: float = option(0.0, "largest norm of the gradient; 0 for no limit")
    average: float = option(0.0, "save the mean weights over this last share of the steps", 0, 1)

    log_every: int = option(0, "steps between plain log lines; 0 is every few seconds")
    error_rate: bool = option(False, "also report top-1 errors, and log predicted and true words")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resume and self.overwrite:
            raise UserError("--resume keeps a run and --overwrite replaces it; give only one")
        if self.steps and self.minutes:
            raise UserError("--minutes chooses the number of steps; leave out --steps")

    @property
    def output_width(self) -> int:
        """Of the vector that the output layer sees."""
        return self.embedding if self.tied else self.hidden

    def on_target(self, perplexity: float) -> bool:
        return math.log(perplexity) < (self.target_cost or 0)
