"""The leader's part of a run: validating, and saving models, checkpoints and the final scores."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from nextword.engine.executor import parallel_jobs
from nextword.errors import UserError
from nextword.files import remove
from nextword.models.base import Sequences
from nextword.store.load import open_model
from nextword.store.manifest import RUN
from nextword.tasks.score import Perplexity, evaluate, ranked
from nextword.text.corpus import Corpus
from nextword.training.folder import CHECKPOINT, Record, save_checkpoint, saving_epoch
from nextword.training.inference import InferenceModel
from nextword.training.progress import Progress, draw_curve
from nextword.training.settings import TrainSettings

DIVERGED_LOSS = 60  # uniform guessing costs ln(vocabulary size), which is about 10
MAX_TRAINING_SCORED = 50_000  # tokens, where there is no validation text


def check_loss(loss: float, record: Record) -> None:
    """Stop a run whose loss is NaN or has exploded."""
    if not loss < DIVERGED_LOSS:
        kept = f"{record.best} is kept" if record.best else "none saved"
        raise UserError(
            f"training diverged at step {record.step + 1:,}, with a loss of {loss:.3g} "
            f"({kept}); lower --learning-rate and --table-rate, or add --clip 1"
        )


def validation_text(corpus: Corpus) -> np.ndarray:
    """A text too short to hold any out is scored on itself."""
    return corpus.train[:MAX_TRAINING_SCORED] if corpus.valid is None else corpus.valid


class Checkpointer:
    """Writes to the run's `folder`, and keeps its `record` up to date."""

    def __init__(
        self, kind: str, settings: TrainSettings, corpus: Corpus, folder: Path, record: Record
    ) -> None:
        self.kind, self.settings, self.folder, self.record = kind, settings, folder, record
        self.test = corpus.test
        self.valid = validation_text(corpus)
        self.valid_name = "training" if corpus.valid is None else "validation"
        if not (folder / RUN).exists():
            record.save(folder)

    def save_checkpoint(self, arrays: dict[str, np.ndarray]) -> None:
        save_checkpoint(self.folder, self.record, arrays)

    def validate_and_save(
        self,
        inference: InferenceModel,
        weights: dict[str, np.ndarray],
        epoch: int,
        epoch_ended: bool,
        progress: Progress,
    ) -> bool:
        """Score the validation text, and return whether it is under --target-cost. If it is, or at
        the end of an epoch, save the model."""
        model, record = inference.with_weights(weights), self.record
        score = evaluate(model, self.valid)
        check_loss(math.log(score.perplexity), record)
        on_target = self.settings.on_target(score.perplexity)
        if not (epoch_ended or on_target):
            return False
        scores = score._asdict()
        line = f"Epoch {epoch}: {self.valid_name} perplexity {score.perplexity:.1f}"
        if self.settings.error_rate:
            sentences = Sequences.sentences(self.valid, model.vocab.eos)
            scores["error_rate"] = float((ranked(model, sentences)[1] > 1).mean())
            line += f", error rate {scores['error_rate']:.1%}"
        entry = {"name": f"pass-{epoch:03}", "step": record.step, **scores}
        entry["tokens_per_second"] = round(progress.speed)
        facts = dict(settings=record.settings, step=record.step, scores={self.valid_name: scores})
        with saving_epoch(self.folder, record, entry) as folder:
            inference.save(folder, self.kind, **facts)
        progress.say(line)
        return on_target

    def finish(self, stream: bool) -> None:
        """Score the best model as it was saved, also as a `stream`, and close the record."""
        record, device = self.record, self.settings.device
        best = next(saved for saved in record.passes if saved["name"] == record.best)
        scores = {self.valid_name: {key: best[key] for key in Perplexity._fields}}
        texts: dict[str, Any] = {self.valid_name: self.valid, "test": self.test}
        jobs = [("test", False), *((name, True) for name in texts if stream)]
        jobs = [(name, as_stream) for name, as_stream in jobs if texts[name] is not None]
        models = [open_model(self.folder / best["name"], device, use_paddle=True) for _ in jobs]
        with parallel_jobs(len(jobs), device) as pool:
            results = [
                pool.submit(evaluate, model, texts[name], as_stream)
                for model, (name, as_stream) in zip(models, jobs, strict=True)
            ]
            draw_curve(self.folder, record)
        for (name, as_stream), result in zip(jobs, results, strict=True):
            if as_stream:
                scores[name]["stream_perplexity"] = result.result().perplexity
            else:
                scores[name] = result.result()._asdict()
        record.scores, record.finished = scores, True
        record.save(self.folder)
        remove(self.folder / CHECKPOINT)
