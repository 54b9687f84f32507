"""The leader's part of a run: validating, and saving models, checkpoints and the final scores."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from nextword.errors import UserError
from nextword.files import remove
from nextword.models.base import Sequences
from nextword.store.manifest import RUN
from nextword.store.networks import read_weights
from nextword.tasks.score import Perplexity, ranked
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


def scored_texts(corpus: Corpus) -> dict[str, np.ndarray]:
    """The texts that a finished run reports on, by name: first the one that it validated on."""
    texts = {"training" if corpus.valid is None else "validation": validation_text(corpus)}
    return texts if corpus.test is None else texts | {"test": corpus.test}


class Checkpointer:
    """Writes to the run's `folder`, and keeps its `record` up to date."""

    def __init__(
        self, kind: str, settings: TrainSettings, corpus: Corpus, folder: Path, record: Record
    ) -> None:
        self.kind, self.settings, self.folder, self.record = kind, settings, folder, record
        self.texts = scored_texts(corpus)
        self.valid_name, self.valid = next(iter(self.texts.items()))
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
        record = self.record
        inference.set_weights(weights)
        score, _ = inference.evaluate(self.valid)
        assert score
        check_loss(math.log(score.perplexity), record)
        on_target = self.settings.on_target(score.perplexity)
        if not (epoch_ended or on_target):
            return False
        scores = score._asdict()
        line = f"Epoch {epoch}: {self.valid_name} perplexity {score.perplexity:.1f}"
        if self.settings.error_rate:
            model = inference.model()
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

    def finish(self, inference: InferenceModel, stream: bool) -> None:
        """Score the best model as it was saved, also as a `stream`, and close the record."""
        record, texts = self.record, self.texts
        best = next(saved for saved in record.passes if saved["name"] == record.best)
        scores = {self.valid_name: {key: best[key] for key in Perplexity._fields}}
        inference.set_weights(read_weights(self.folder / best["name"]))
        with ThreadPoolExecutor(1) as pool:
            drawn = pool.submit(draw_curve, self.folder, record)
            test, streams = inference.evaluate(
                texts.get("test"), list(texts.values()) if stream else []
            )
        drawn.result()
        if test:
            scores["test"] = test._asdict()
        for name, score in zip(texts, streams, strict=False):
            scores[name]["stream_perplexity"] = score.perplexity
        record.scores, record.finished = scores, True
        record.save(self.folder)
        remove(self.folder / CHECKPOINT)
