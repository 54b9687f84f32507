"""Settle the settings that were left open: from the text, a base model or a time limit."""

import dataclasses
import itertools
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from nextword.errors import UserError
from nextword.store.manifest import open_folder
from nextword.text.corpus import Batches, Corpus
from nextword.text.tokenizers import Tokenizer
from nextword.text.vocab import Vocab
from nextword.training.graph import Builder
from nextword.training.settings import TrainSettings
from nextword.training.team import Team
from nextword.training.trainer import Trainer

S = TypeVar("S", bound=TrainSettings)

SHAPE = ("embedding", "hidden", "layers", "tied", "cell", "shortcut", "order", "activation")
MOST_PASSES = 30  # more only learns the text by heart
USUAL_SAMPLE = 800  # words
SHARERS = 4  # workers that divide the usual batch; each further one adds a share of that size
GENTLY = 0.25  # the share of the usual rates at which a trained model adapts


class Family(NamedTuple):
    """What a script tells the trainer about its network."""

    kind: str
    lm: Builder
    defaults: Callable[[Any, Corpus, float | None], dict[str, Any]]  # settings, text, passes
    batches: Callable[[Any, Corpus], Batches]


class Base(NamedTuple):
    """A trained model to adapt."""

    vocab: Vocab
    tokenizer: Tokenizer
    folder: Path
    shape: dict[str, Any]


def dropout_for(corpus: Corpus, passes: float) -> float:
    """Only text read again can be learnt by heart, and a very short text should be."""
    return 0.0 if corpus.valid is None else round(min(0.4, max(0.0, 0.1 * (passes - 1))), 2)


def open_base(family: Family, settings: TrainSettings) -> Base | None:
    if not settings.init_from:
        return None
    folder, manifest, vocab, tokenizer = open_folder(Path(settings.init_from))
    if manifest["kind"] != family.kind:
        raise UserError(
            f"{folder} is not an lm_{family.kind}.py model; use the script that made it"
        )
    if settings.out and Path(settings.out).resolve() in (folder.resolve(), folder.resolve().parent):
        raise UserError("--out is the model that --init-from reads; choose another --out")
    saved = vars(type(settings)(**manifest["settings"]))
    shape = {name: value for name, value in saved.items() if name in SHAPE}
    for name, value in shape.items():
        if getattr(settings, name) not in (value, getattr(type(settings), name)):
            raise UserError(
                f"{folder} has {name} {value}, which cannot change; leave that flag out"
            )
    return Base(vocab, tokenizer, folder, shape)


def settle(
    family: Family, asked: S, corpus: Corpus, base: Base | None, began: float, team: Team
) -> S:
    """`asked`, with nothing left open and the number of steps fixed."""

    def suit(passes: float | None) -> tuple[S, Batches]:
        settings = dataclasses.replace(asked, **base.shape) if base else asked
        chosen = family.defaults(settings, corpus, passes)
        chosen["batch_size"] = chosen["batch_size"] * max(SHARERS, team.size) // SHARERS
        if settings.optimizer == "adagrad":
            chosen["learning_rate"] *= 10  # its steps shrink as it goes
        if base:
            chosen |= {name: chosen[name] * GENTLY for name in ("learning_rate", "table_rate")}
            chosen["table_decay"] = 0.0  # it would forget the words that the new text lacks
        chosen = {name: value for name, value in chosen.items() if getattr(settings, name) is None}
        settings = dataclasses.replace(settings, **chosen)
        return settings, family.batches(settings, corpus)

    settings, batches = suit(asked.passes)
    steps = asked.steps or settings.passes * batches.per_pass
    if asked.minutes:
        # The time suggests a number of passes, which suggests a size, which changes the speed.
        timed: dict[int, float] = {}  # for each width tried, the passes that fit
        while settings.hidden not in timed:
            step, scoring = _time_a_step(family, settings, batches, corpus, team)
            left = 0.95 * (asked.minutes * 60 - (time.monotonic() - began)) - 2 - 2 * scoring
            passes = team.tell(max(left, 0) / (step * batches.per_pass + scoring + 0.2))
            timed[settings.hidden] = min(passes, asked.passes or MOST_PASSES)
            settings, batches = suit(timed[settings.hidden])
        steps = max(10, round(timed[settings.hidden] * batches.per_pass))
    elif asked.steps:
        settings, batches = suit(asked.steps / batches.per_pass)
    passes = math.ceil(steps / batches.per_pass)
    if passes > 999:
        raise UserError(f"--steps {steps} is {passes:,} passes, and 999 is the most; lower it")
    return dataclasses.replace(settings, steps=steps, passes=passes, minutes=None)


def _time_a_step(
    family: Family, settings: TrainSettings, batches: Batches, corpus: Corpus, team: Team
) -> tuple[float, float]:
    """Seconds for one step, measured on a throwaway model; and an estimate for scoring."""
    trainer = Trainer(family.lm, settings, batches.counts, team)
    marks, tokens = [], 0
    for step, batch in enumerate(itertools.islice(batches.read(0, 0), 16)):
        tokens = trainer.step(batch, step, 1000).tokens
        marks.append(time.monotonic())
    seconds = (marks[-1] - marks[3]) / (len(marks) - 4)
    # Scoring multiplies by every weight, once. Training does so three times and then updates, but
    # with a sampled softmax it uses only some rows of the table.
    weights = sum(array.size for array in trainer.weights().values())
    unused = max(0, len(corpus.vocab) - USUAL_SAMPLE) if settings.samples else 0
    trained = weights - unused * settings.embedding
    held_out = sum(len(ids) for ids in (corpus.valid, corpus.test) if ids is not None)
    return seconds, seconds * team.size / tokens * held_out * weights / (4 * trained)
