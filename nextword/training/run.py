"""All that surrounds a script's training loop: the folder, resuming, signals and workers."""

import contextlib
import dataclasses
import hashlib
import math
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic

import numpy as np

from nextword.console import log, on_stop_signal
from nextword.engine.executor import Executor, choose_gpu
from nextword.engine.replicas import Replicas
from nextword.errors import UserError
from nextword.store.manifest import saved_settings
from nextword.store.networks import read_weights
from nextword.store.outputs import check_outputs
from nextword.text.corpus import Batches, Corpus
from nextword.training import autoconfig
from nextword.training.budget import TimeBudget
from nextword.training.checkpointer import Checkpointer, check_loss
from nextword.training.distributed import Workers, explaining_lost_workers, is_leader
from nextword.training.folder import Record, claim_folder, read_checkpoint, record_to_resume
from nextword.training.inference import InferenceModel
from nextword.training.layers import Layers, Network, NetworkBuilder
from nextword.training.progress import Progress, StepResult
from nextword.training.schedule import (
    Step,
    average_share,
    first_averaged_step,
    learning_rate_scale,
    revise_length,
)
from nextword.training.settings import NO_HASHED_NGRAMS, S

CHECKPOINT_SECONDS = 60
STEPS_TO_TIME = 10  # before their speed replaces the estimate, under --minutes
MEMORY = ":memory"  # the carried hidden state's name in a checkpoint


@contextlib.contextmanager
def open_run(kind: str, settings: S) -> Iterator["Run[S]"]:
    """A training run, new or resumed. If the block ends well, its best model is scored."""
    with explaining_lost_workers(), contextlib.ExitStack() as stack:
        yield (run := Run(kind, settings, stack))
        run.finish()


class Run(Generic[S]):
    """Call `claim`, `plan` and `start` in turn, then loop over `epochs`."""

    def __init__(self, kind: str, settings: S, stack: contextlib.ExitStack) -> None:
        self.kind, self._stack, self._began = kind, stack, time.monotonic()
        choose_gpu(settings.device)  # a missing Paddle or GPU is reported before any work
        inputs = [*settings.inputs, settings.init_from]  # type: ignore[attr-defined]
        check_outputs([settings.out], inputs, overwrite=True)
        self._pretrained = pretrained = autoconfig.open_pretrained(kind, settings)
        self.settings = autoconfig.resolve_architecture(settings, pretrained)
        # For `load_corpus`: a model being fine-tuned keeps its words and its tokeniser.
        self.base = (pretrained.vocab, pretrained.tokenizer) if pretrained else None
        self._signals: list[int] = []
        self._on_target = False

    def claim(self, corpus: Corpus, batch_defaults: dict[str, Any]) -> S:
        """Join the other workers and lock the folder. Returns the settings for batching."""
        log.info("%s", corpus.describe())
        self.corpus, self._workers = corpus, Workers(self.settings.device)
        workers = self._workers
        self.settings = autoconfig.resolve_batches(self.settings, batch_defaults, workers.size)
        self._identity = identity = _identity(self.kind, self.settings, corpus)
        if workers.any(workers.broadcast(identity) != identity):
            raise UserError("the workers have different text or settings; give them all the same")
        found = None
        if is_leader():
            folder = self._stack.enter_context(claim_folder(self.settings, self.kind, identity))
            found = (
                str(folder),
                record_to_resume(folder, identity) if self.settings.resume else None,
            )
        name, self._resumed = workers.broadcast(found)
        self.folder = Path(name)
        return self.settings

    def plan(self, batches: Batches, defaults: autoconfig.Defaults, lm: NetworkBuilder) -> S:
        """The settings with every choice made: by `defaults`, or as the resumed run made them."""
        self._batches, self._budget, fields = batches, None, self._resumed
        self._rows = len(next(batches.read(0, 0)).reset)
        self._share = self._workers.share(self._rows)
        self.settings = autoconfig.resolve_replicas(self.settings, self._rows // self._workers.size)
        if not fields:
            if self.settings.minutes:
                size = self._workers.size
                self._budget = TimeBudget(self.settings, self._began, self.corpus, batches, size)
            settings = autoconfig.resolve_defaults(
                self.settings, defaults, lm, self.corpus, batches, self._budget
            )
            chosen = self._workers.broadcast(saved_settings(settings))
            fields = {"identity": self._identity, "settings": chosen}
        self._record = Record(**fields)
        settings = dataclasses.replace(self.settings, **self._record.settings)
        self.settings = settings.with_defaults(NO_HASHED_NGRAMS)  # a record may not mention them
        return self.settings

    def start(
        self, executor: Executor, layers: Layers, network: Network, inference: InferenceModel
    ) -> Replicas:
        """Give every worker the same starting point: the checkpoint, the pretrained model or the
        weights that the startup program drew. `memory` is then the carried hidden state."""
        self._executor, self._names = executor, executor.parameters
        self._inference = inference
        size = 0 if network.memory is None else network.memory.shape[1]
        state = executor.read(self._names) | {MEMORY: np.zeros((self._rows, size), np.float32)}
        for name, offset in layers.offsets.items():
            state[name] += offset
        with self._workers.keep_alive():
            if is_leader() and self._record.step and not self._record.finished:
                state |= read_checkpoint(self.folder)[1]
            elif self._pretrained:
                for name, array in read_weights(self._pretrained.folder).items():
                    state[name][: len(array)] = array  # its words are the first of ours
        state = {
            name: self._workers.broadcast_array(state[name]) for name in [*self._names, MEMORY]
        }
        self.memory = state.pop(MEMORY)[self._share]
        executor.write(state)
        return Replicas(executor, self.settings.replicas)

    def epochs(self) -> Iterator[Iterator[Step]]:
        """Each epoch's steps, after which the script must call `validate_and_save`.

        With --check-every, an epoch comes in several parts, so that it is validated that often.
        """
        settings, record = self.settings, self._record
        if record.finished:
            return
        self._checkpointer = None
        if is_leader():
            self._checkpointer = Checkpointer(self.kind, settings, self.corpus, self.folder, record)
        self._announce()
        if self._budget:
            self._budget.time_scoring(self._inference)
        self._progress = Progress(
            record.step, settings.steps, settings.log_every, self.corpus.vocab
        )
        self._on_target = any(settings.on_target(saved["perplexity"]) for saved in record.passes)
        self._last_checkpoint = time.monotonic()
        with self._stack.enter_context(contextlib.ExitStack()) as training:  # closed on any error
            training.enter_context(self._progress.bar)
            training.enter_context(on_stop_signal(self._note_signal))
            while record.step < self.settings.steps and not self._on_target:
                yield self._steps()
                self._between_steps(checkpoint=self._epoch_ended or self._on_target)

    def record(self, loss: np.ndarray, guesses: np.ndarray | None = None) -> None:
        """Count the step that has just been taken, and show its loss."""
        record, step = self._record, self._step
        mean_loss = float(self._workers.sum(np.sum(loss)))
        check_loss(mean_loss, record)
        record.step += 1
        result = StepResult(mean_loss, int(np.count_nonzero(step.global_batch.mask)), guesses)
        self._progress.update(record.step, result, time.monotonic() - self._step_began)
        if record.step % max(1, step.total // 200) == 0 or not record.losses:
            record.losses.append((record.step, round(self._progress.loss, 4)))

    def validate_and_save(self) -> None:
        """Score the validation text with the current weights, and save the inference model."""
        names = [name for name in self._names if ":" not in name]
        averaging = self._record.step > first_averaged_step(self.settings)
        suffix = ":average" if averaging else ""
        epoch, on_target = math.ceil(self._record.step / self._batches.per_pass), False
        with self._workers.keep_alive():
            if self._checkpointer:
                began, arrays = time.monotonic(), self._executor.read([n + suffix for n in names])
                weights = dict(zip(names, arrays.values(), strict=True))
                on_target = self._checkpointer.validate_and_save(
                    self._inference, weights, epoch, self._epoch_ended, self._progress
                )
                if self._budget:
                    self._budget.validation_seconds = time.monotonic() - began
        self._on_target = self._workers.any(on_target)

    def finish(self) -> None:
        """Score the best epoch's model, and mark the run as finished."""
        if self._record.finished:
            return
        if self.settings.target_cost and not self._on_target:
            raise UserError(
                f"the validation loss never fell under {self.settings.target_cost}, though the "
                "epochs are saved; raise --target-cost or --passes"
            )
        if self._checkpointer:
            self._checkpointer.finish(self._inference, stream=self._batches.carries_state)

    @property
    def _epoch_ended(self) -> bool:
        step = self._record.step
        return step % self._batches.per_pass == 0 or step == self.settings.steps

    def _steps(self) -> Iterator[Step]:
        """The steps up to the next validation."""
        record, per_epoch = self._record, self._batches.per_pass
        every = self.settings.check_every if self.settings.target_cost else 0
        self._step_began = time.monotonic()
        for batch in self._batches.read(*divmod(record.step, per_epoch)):
            self._step = Step(
                number=record.step,
                total=self.settings.steps,
                per_epoch=per_epoch,
                global_batch=batch,
                rate_scale=learning_rate_scale(self.settings, record.step),
                average_share=average_share(self.settings, record.step),
                rank=self._workers.rank,
                rows=self._share,
            )
            yield self._step
            if self._epoch_ended or (every and record.step % every == 0):
                return
            self._between_steps()
            self._step_began = time.monotonic()

    def _between_steps(self, checkpoint: bool = False) -> None:
        """Act on a signal, save a checkpoint if one is due, and keep to the time budget."""
        due = time.monotonic() - self._last_checkpoint > CHECKPOINT_SECONDS
        stopping, due = self._workers.sum([len(self._signals), due])
        if self._budget and self._record.step >= STEPS_TO_TIME:
            self._revise_steps(self._budget)
        if checkpoint or stopping or due:
            memory = np.zeros((self._rows, self.memory.shape[1]), np.float32)
            memory[self._share] = self.memory
            arrays = self._executor.read(self._names) | {MEMORY: self._workers.sum(memory)}
            with self._workers.keep_alive():
                if self._checkpointer:
                    self._checkpointer.save_checkpoint(arrays)
            self._last_checkpoint = time.monotonic()
        if stopping:
            self._progress.say(f"Saved at step {self._record.step:,}. Add --resume to go on.")
            raise KeyboardInterrupt(*self._signals[:1])

    def _revise_steps(self, budget: TimeBudget) -> None:
        done, budget.seconds_a_step = self._record.step, self._progress.seconds_a_step
        wanted = self._workers.broadcast(done + budget.steps_left(done))
        if abs(wanted - self.settings.steps) > self.settings.steps / 200:
            revised = revise_length(self.settings, done, wanted)
            epochs = math.ceil(revised.steps / self._batches.per_pass)
            self.settings = dataclasses.replace(revised, passes=epochs)
            self._record.settings = saved_settings(self.settings)
            self._progress.steps = self._progress.bar.total = revised.steps

    def _note_signal(self, number: int) -> None:
        """Stop between steps, with a checkpoint. Only a second Ctrl-C stops at once."""
        if self._signals and number == signal.SIGINT:
            raise KeyboardInterrupt
        self._signals.append(number)

    def _announce(self) -> None:
        settings, size = self.settings, self._workers.size
        if self._record.step:
            log.info(f"Resuming at step {self._record.step:,}")
        epochs = "1 epoch" if settings.passes == 1 else f"{settings.passes} epochs"
        workers = f" with {size} workers" if size > 1 else ""
        members = f"{settings.ensemble} networks of " if settings.ensemble > 1 else ""
        log.info(
            f"Training in {self.folder}: {members}hidden size {settings.hidden}, "
            f"{settings.steps:,} steps in {epochs}, on {self._executor.place}{workers}"
        )


def _identity(kind: str, settings: S, corpus: Corpus) -> str:
    """Settings at their defaults are left out, so that a new setting orphans no unfinished run."""
    defaults = saved_settings(type(settings)()) | settings.default_architecture()
    given = {k: v for k, v in saved_settings(settings).items() if v != defaults[k]}
    facts = kind, sorted(given.items()), bool(settings.init_from), corpus.origin
    valid = b"" if corpus.valid is None else corpus.valid.tobytes()
    return hashlib.sha256(repr((facts, corpus.vocab.words)).encode() + valid).hexdigest()[:16]
