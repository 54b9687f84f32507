"""The one training loop."""

import contextlib
import dataclasses
import hashlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nextword.console import log
from nextword.engine import Workspace, choose_place, side_by_side
from nextword.errors import UserError
from nextword.files import drafting, remove
from nextword.models.base import Sequences
from nextword.models.neural import NeuralModel, Programs
from nextword.models.programs import save_programs
from nextword.models.saved import RUN, WEIGHTS, open_model, saved_settings, write_manifest
from nextword.tasks.score import Perplexity, evaluate, ranked
from nextword.text.corpus import Corpus
from nextword.training import runs
from nextword.training.graph import inference_programs
from nextword.training.plan import Base, Family, open_base, settle
from nextword.training.progress import Progress, draw_curve
from nextword.training.settings import TrainSettings
from nextword.training.trainer import Trainer

CHECKPOINT_EVERY = 60  # seconds


def fit(family: Family, asked: TrainSettings, load_corpus: Callable[..., Corpus]) -> Path:
    """Train a network to the end, and return the run's folder."""
    began = time.monotonic()
    choose_place(asked.device)
    base = open_base(family, asked)
    corpus = load_corpus(asked, base=base and (base.vocab, base.tokenizer))
    log.info("%s", corpus.describe())
    identity = _identity(family, asked, corpus)
    with runs.claim_folder(asked, family.kind, identity) as folder:
        resuming = asked.resume and (folder / RUN).exists()
        if resuming:
            record = runs.read_run(folder, identity)
            if record.finished:
                return folder
            settings = dataclasses.replace(asked, **record.settings)
        else:
            settings = settle(family, asked, corpus, base, began)
        run = Run(family, settings, corpus, folder, runs.Record(identity, saved_settings(settings)))
        if resuming and (folder / runs.CHECKPOINT).exists():
            run.record, snapshot = runs.read_checkpoint(folder)
            run.trainer.restore(snapshot)
            log.info(f"Resuming at step {run.record.step:,}")
        else:
            run.begin(base)
        run.train()
        run.finish()
    return folder


def _identity(family: Family, asked: TrainSettings, corpus: Corpus) -> str:
    facts = (
        family.kind,
        saved_settings(asked),
        bool(asked.init_from),
        corpus.origin,
        corpus.vocab.words,
    )
    valid = b"" if corpus.valid is None else corpus.valid.tobytes()
    return hashlib.sha256(repr(facts).encode() + valid).hexdigest()[:16]


class Run:
    def __init__(
        self,
        family: Family,
        settings: TrainSettings,
        corpus: Corpus,
        folder: Path,
        record: runs.Record,
    ) -> None:
        self.kind, self.settings, self.corpus = family.kind, settings, corpus
        self.folder, self.record = folder, record
        self.replacing = settings.overwrite
        self.batches = family.batches(settings, corpus)
        self.trainer = Trainer(family.lm, settings, self.batches.counts)
        self.workspace = Workspace(settings.device)
        self.programs = inference_programs(family.lm, settings, len(corpus.vocab), self.workspace)
        net = self.trainer.net
        shape = len(net.words), sum(feed.shape[1] for feed in net.memory)
        self.model = NeuralModel(corpus.vocab, corpus.tokenizer, Programs(**self.programs), *shape)
        self.valid = corpus.train[:50_000] if corpus.valid is None else corpus.valid
        self.valid_name = "training" if corpus.valid is None else "validation"

    def begin(self, base: Base | None) -> None:
        if base:
            with np.load(base.folder / WEIGHTS) as weights:
                self.trainer.adopt(dict(weights))
        if not (self.folder / RUN).exists():
            self.record.save(self.folder)

    def _before_saving(self) -> None:
        """A run that is to be overwritten stays until there is something to put in its place."""
        if self.replacing:
            runs.take_over(self.folder, self.record)
            self.replacing = False

    def train(self) -> None:
        s, record, per_pass = self.settings, self.record, self.batches.per_pass
        log.info(
            f"Training in {self.folder}: width {s.hidden}, {s.steps:,} steps in "
            f"{s.passes} pass{'es' * (s.passes != 1)}, on {self.workspace.place}"
        )
        progress = Progress(record.step, s.steps, s.log_every, self.corpus.vocab)
        saved = time.monotonic()
        with progress.bar, _deferred_interrupt() as interrupted:
            while record.step < s.steps and not self._on_target():
                number, skip = divmod(record.step, per_pass)
                mark = time.monotonic()
                for batch in self.batches.read(number, skip):
                    result = self.trainer.step(batch, record.step, s.steps)
                    self._guard(result.loss)
                    record.step += 1
                    progress.update(record.step, result, time.monotonic() - mark)
                    if record.step % max(1, s.steps // 200) == 0 or not record.losses:
                        record.losses.append((record.step, round(progress.loss, 4)))

                    ended = record.step % per_pass == 0 or record.step == s.steps
                    if ended or (s.check_every and record.step % s.check_every == 0):
                        ended = self._validate(number + 1, ended, progress)
                    if ended or interrupted or time.monotonic() - saved > CHECKPOINT_EVERY:
                        self._before_saving()
                        runs.save_checkpoint(self.folder, record, self.trainer.snapshot())
                        saved = time.monotonic()
                    if interrupted:
                        progress.say(f"Saved at step {record.step:,}. Add --resume to go on.")
                        raise KeyboardInterrupt
                    if ended:
                        break
                    mark = time.monotonic()
        if s.target_cost is not None and not self._on_target():
            raise UserError(
                f"the held-out cost never fell under {s.target_cost} (the passes are in "
                f"{self.folder}); raise --target-cost or --passes"
            )

    def _on_target(self) -> bool:
        return any(self._under_target(saved["perplexity"]) for saved in self.record.passes)

    def _under_target(self, perplexity: float) -> bool:
        return math.log(perplexity) < (self.settings.target_cost or 0)

    def _guard(self, cost: float) -> None:
        """Uniform guessing costs ln(words), about 10; only a run that has blown up nears 60."""
        if not cost < 60:
            kept = f"{self.folder / self.record.best} is kept" if self.record.best else "none saved"
            raise UserError(
                f"training diverged at step {self.record.step + 1:,}, with a loss of {cost:.3g} "
                f"({kept}); lower --learning-rate and --table-rate, or add --clip 1"
            )

    def _validate(self, number: int, pass_ended: bool, progress: Progress) -> bool:
        """Score the held-out text. Save a pass, and say so, at its end or at the target cost."""
        weights: dict[str, Any] = self.trainer.weights()
        self.workspace.write(weights)
        model = dataclasses.replace(self.model)  # with no start state from older weights
        score = evaluate(model, self.valid)
        self._guard(math.log(score.perplexity))
        if not (pass_ended or self._under_target(score.perplexity)):
            return False
        name = f"pass-{number:03}"
        scores = score._asdict()
        line = f"Pass {number}: {self.valid_name} perplexity {score.perplexity:.1f}"
        if self.settings.error_rate:
            sentences = Sequences.sentences(self.valid, model.vocab.eos)
            scores["error_rate"] = float((ranked(model, sentences)[1] > 1).mean())
            line += f", error rate {scores['error_rate']:.1%}"
        self._before_saving()
        with drafting(self.folder / name) as draft:
            draft.mkdir()
            save_programs(self.programs, draft)
            np.savez(draft / WEIGHTS, **weights)
            facts: dict[str, Any] = {"context": model.context, "memory": model.memory}
            facts |= {"settings": self.record.settings, "text": self.corpus.facts()}
            facts |= {"step": self.record.step, "scores": {self.valid_name: scores}}
            write_manifest(draft, self.kind, model.vocab, model.tokenizer, **facts)
        self.record.passes.append(
            {
                "name": name,
                "step": self.record.step,
                **scores,
                "tokens_per_second": round(progress.speed),
            }
        )
        self.record.best = min(self.record.passes, key=lambda saved: saved["perplexity"])["name"]
        self.record.save(self.folder)
        progress.say(line)
        return True

    def finish(self) -> None:
        """Score the best pass as it was saved, and close the record."""
        record = self.record
        best = next(saved for saved in record.passes if saved["name"] == record.best)
        scores = {self.valid_name: {key: best[key] for key in Perplexity._fields}}
        texts: dict[str, Any] = {self.valid_name: self.valid, "test": self.corpus.test}
        jobs = [("test", False)]
        if self.batches.carries_state:
            jobs += [(name, True) for name in texts]
        jobs = [(name, stream) for name, stream in jobs if texts[name] is not None]
        models = [open_model(self.folder / best["name"], self.settings.device) for _ in jobs]
        with side_by_side(len(jobs)) as pool:
            results = [
                pool.submit(evaluate, model, texts[name], stream)
                for model, (name, stream) in zip(models, jobs, strict=True)
            ]
            draw_curve(self.folder, record)
        for (name, stream), result in zip(jobs, results, strict=True):
            if stream:
                scores[name]["stream_perplexity"] = result.result().perplexity
            else:
                scores[name] = result.result()._asdict()
        record.scores, record.finished = scores, True
        record.save(self.folder)
        remove(self.folder / runs.CHECKPOINT)


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[list[int]]:
    """Note a first Ctrl-C or SIGTERM in the list yielded, to act on between steps."""
    seen: list[int] = []

    def note(number: int, _: object) -> None:
        if seen:
            raise KeyboardInterrupt
        seen.append(number)

    ours = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if ours}
    try:
        yield seen
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
