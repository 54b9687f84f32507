"""The settings that both neural networks share."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from nextword.errors import UserError
from nextword.options import AUTO, Options, option

T = TypeVar("T")
S = TypeVar("S", bound="TrainSettings")

MAX_EPOCHS, MAX_HASHED_ORDER = 999, 6
NO_HASHED_NGRAMS = dict(hashed_order=1)
# What the tutorials' presets have in common, where the defaults differ.
TUTORIAL = dict(tied=False, samples=0, schedule="constant", dropout=0.0)
TUTORIAL |= dict(weight_decay=0.0, table_decay=0.0) | NO_HASHED_NGRAMS


def architecture(default: T, help: str, low: float = 0, high: float = math.inf) -> T:
    """A setting that --init-from takes from the pretrained model. It is None until it is resolved,
    so that one typed at its default value can be told from one left out."""
    field: Any = option(
        None, help if default is AUTO else f"{help} (default: {default})", low, high
    )
    return dataclasses.field(default=AUTO, metadata={**field.metadata, "architecture": default})


@dataclass(frozen=True)
class TrainSettings(Options):
    """A setting left at AUTO is chosen to suit the text, by the script's `defaults`."""

    out: str | None = option(None, "folder to save in (default: a new one under models/)")
    overwrite: bool = option(False, "replace the run that is in --out")
    resume: bool = option(False, "go on with an unfinished run of the same text and settings")
    init_from: str | None = option(None, "fine-tune this trained model on the text")
    device: Literal["auto", "cpu", "gpu"] = option("auto", "auto takes a GPU if there is one")
    seed: int = option(1, "the same seed gives the same model", 0, 2**32 - 1)

    passes: int = option(AUTO, "epochs", 1, MAX_EPOCHS)
    steps: int = option(AUTO, "updates in all, instead of whole epochs", 1)
    minutes: float | None = option(None, "choose size and steps to end in this time", 0.05, 10**5)
    target_cost: float | None = option(None, "stop at this validation loss, in nats; 0 never stops")
    check_every: int = option(0, "steps between checks of --target-cost; 0 is once an epoch")

    embedding: int = architecture(AUTO, "embedding size", 1, 4096)
    hidden: int = architecture(AUTO, "hidden size", 1, 4096)
    layers: int = architecture(1, "hidden layers", 1, 32)
    ensemble: int = architecture(1, "networks to train at once, whose logits are averaged", 1, 8)
    tied: bool = architecture(True, "tie the input and output embeddings")
    hashed_order: int = architecture(
        AUTO,
        "also embed hashed n-grams of 2 up to this many tokens; 1 for none",
        1,
        MAX_HASHED_ORDER,
    )
    hashed_buckets: int = architecture(AUTO, "rows of the hashed n-grams' table", 1, 1 << 24)
    hashed_embedding: int = architecture(AUTO, "the hashed n-grams' embedding size", 1, 4096)
    dropout: float = option(AUTO, "dropout rate", 0, 0.95)
    hashed_dropout: float = option(AUTO, "the share of hashed n-grams dropped whole", 0, 0.95)
    unigram_bias: bool = option(True, "initialise the output bias to the unigram model, not to 0")

    batch_size: int = option(AUTO, "rows in a batch, for each worker", 1, 65536)
    replicas: int = option(AUTO, "threads that share each batch (default: one a core)", 1, 256)
    samples: int = option(200, "negative samples of the sampled softmax; 0 for the full softmax")
    optimizer: Literal["adam", "adagrad"] = option("adam", "AdamW or Adagrad")
    learning_rate: float = option(AUTO, "peak learning rate")
    table_rate: float = option(AUTO, "the embeddings' learning rate, with a sampled softmax")
    schedule: Literal["decay", "constant"] = option(AUTO, "decay: warm-up, stable, then decay")
    decay_end: int | None = option(None, "end the decay at this step, and go on at a low rate", 1)
    l2: float = option(0.0, "L2 regularisation: adds l2 / 2 times the squared weights to the loss")
    weight_decay: float = option(AUTO, "decoupled weight decay, as in AdamW")
    table_decay: float = option(AUTO, "the embeddings' weight decay, for each epoch", 0, 1)
    hashed_decay: float = option(AUTO, "the hashed n-grams' weight decay, for each epoch", 0, 100)
    clip: float = option(0.0, "clip the gradient's norm to this; 0 for no clipping")
    average: float = option(AUTO, "average the weights over this last share of the steps", 0, 1)

    log_every: int = option(0, "steps between plain log lines; 0 is every few seconds")
    error_rate: bool = option(False, "also report top-1 errors, and log predicted and true words")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resume and self.overwrite:
            raise UserError("--resume keeps a run and --overwrite replaces it; give only one")
        if self.steps and self.minutes:
            raise UserError("--minutes chooses the number of steps; leave out --steps")

    @classmethod
    def default_architecture(cls) -> dict[str, Any]:
        fields = [field for field in dataclasses.fields(cls) if "architecture" in field.metadata]
        return {field.name: field.metadata["architecture"] for field in fields}

    def with_defaults(self: S, defaults: dict[str, Any]) -> S:
        """These settings, with `defaults` for those that are still AUTO."""
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is AUTO}
        return dataclasses.replace(self, **unset)

    @property
    def output_width(self) -> int:
        """The size of the vector that the output layer sees, from each member of an ensemble."""
        return self.embedding if self.tied else self.hidden

    def on_target(self, perplexity: float) -> bool:
        return math.log(perplexity) < (self.target_cost or 0)
