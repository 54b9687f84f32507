"""Resolve the settings left at AUTO: from the text, a pretrained model or a time limit."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from nextword.engine.replicas import available_replicas
from nextword.errors import UserError
from nextword.store.manifest import SavedModel, open_folder
from nextword.text.corpus import Batches, Corpus
from nextword.training.budget import TimeBudget
from nextword.training.layers import NetworkBuilder
from nextword.training.settings import (
    MAX_EPOCHS,
    NO_HASHED_NGRAMS,
    S,
    TrainSettings,
)

# A script's `defaults`: the settings, the text and the number of epochs, if that is known.
Defaults: TypeAlias = Callable[[Any, Corpus, float | None], dict[str, Any]]

FINETUNE_LR_SCALE = 0.25
ADAGRAD_LR_SCALE = 10  # its steps shrink as it goes
ABSENT_SETTINGS = NO_HASHED_NGRAMS | dict(shortcut=False)  # what a model that lists none has
MIN_REPLICA_ROWS = 16  # fewer make the recurrent layer's products slow
BATCH_SHARERS = 4  # workers that divide the default batch; each further one adds a share


def open_pretrained(kind: str, settings: TrainSettings) -> SavedModel | None:
    """The model to fine-tune, if there is one."""
    if not settings.init_from:
        return None
    saved = open_folder(Path(settings.init_from))
    if saved.manifest["kind"] != kind:
        raise UserError(f"{saved.folder} is not an lm_{kind}.py model; use the script that made it")
    return saved


def resolve_architecture(settings: S, pretrained: SavedModel | None) -> S:
    """Fill in the default architecture, or the pretrained model's, which may not be changed."""
    architecture = settings.default_architecture()
    if pretrained:
        saved = ABSENT_SETTINGS | pretrained.manifest["settings"]
        for name, default in architecture.items():
            architecture[name] = value = saved.get(name, default)
            if getattr(settings, name) not in (None, value):
                raise UserError(
                    f"{pretrained.folder} has {name} {value}, which cannot change; "
                    "leave out the flag or the --preset that sets it"
                )
    return settings.with_defaults(architecture)


def resolve_batches(settings: S, defaults: dict[str, Any], workers: int) -> S:
    """Fill in the batches' shape. From here on, `batch_size` counts all workers' rows."""
    rows = defaults["batch_size"] * max(BATCH_SHARERS, workers) // BATCH_SHARERS
    if settings.batch_size:
        rows = settings.batch_size * workers
    return dataclasses.replace(settings, batch_size=rows).with_defaults(defaults)


def resolve_replicas(settings: S, rows: int) -> S:
    """One replica for each core, as far as a worker's `rows` go round."""
    replicas = min(available_replicas(settings.device), max(1, rows // MIN_REPLICA_ROWS))
    return dataclasses.replace(settings, replicas=min(settings.replicas or replicas, rows))


def resolve_defaults(
    asked: S,
    defaults: Defaults,
    lm: NetworkBuilder,
    corpus: Corpus,
    batches: Batches,
    budget: TimeBudget | None,
) -> S:
    """`asked`, with nothing left at AUTO and the number of steps fixed."""

    def for_epochs(epochs: float | None) -> S:
        chosen = defaults(asked, corpus, epochs)
        if asked.optimizer == "adagrad":
            chosen["learning_rate"] *= ADAGRAD_LR_SCALE
        if asked.init_from:
            chosen["learning_rate"] *= FINETUNE_LR_SCALE
            chosen["table_rate"] *= FINETUNE_LR_SCALE
            # Decay would forget the words and n-grams that the new text lacks.
            chosen["table_decay"] = chosen["hashed_decay"] = 0.0
        return asked.with_defaults(chosen)

    settings = for_epochs(asked.steps / batches.per_pass if asked.steps else asked.passes)
    steps = asked.steps or settings.passes * batches.per_pass
    if budget:
        # The time allows some epochs, which suggest a size, which changes the speed.
        sizes_tried = set()
        while settings.hidden not in sizes_tried:
            budget.estimate_speed(lm, settings)
            sizes_tried.add(settings.hidden)
            settings = for_epochs(budget.steps_left() / batches.per_pass)
        budget.estimate_speed(lm, settings)
        steps = budget.steps_left()
    epochs = math.ceil(steps / batches.per_pass)
    if epochs > MAX_EPOCHS:
        raise UserError(f"--steps {steps} is {epochs:,} epochs, of at most {MAX_EPOCHS}; lower it")
    return dataclasses.replace(settings, steps=steps, passes=epochs, minutes=None)
