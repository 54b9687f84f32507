"""The leader's part of a run: scoring held-out text, and saving passes and checkpoints."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from nextword.engine import Workspace, side_by_side
from nextword.errors import UserError
from nextword.files import remove, replacing_folder
from nextword.models.base import Sequences
from nextword.models.neural import NeuralModel, Programs
from nextword.runtime.paddle_runtime import save_programs
from nextword.store.load import open_model
from nextword.store.manifest import RUN, WEIGHTS, write_manifest
from nextword.tasks.score import Perplexity, evaluate, ranked
from nextword.text.corpus import Corpus
from nextword.training import runs
from nextword.training.graph import inference_programs
from nextword.training.plan import Base, Family
from nextword.training.progress import Progress, draw_curve
from nextword.training.trainer import Trainer


def guard(cost: float, record: runs.Record) -> None:
    """Uniform guessing costs ln(words), about 10; only a run that has blown up nears 60."""
    if not cost < 60:
        kept = f"{record.best} is kept" if record.best else "none saved"
        raise UserError(
            f"training diverged at step {record.step + 1:,}, with a loss of {cost:.3g} "
            f"({kept}); lower --learning-rate and --table-rate, or add --clip 1"
        )


class Keeper:
    """Making one gives the trainer its starting point: the checkpoint, or the model to adapt."""

    def __init__(
        self,
        family: Family,
        trainer: Trainer,
        corpus: Corpus,
        folder: Path,
        record: runs.Record,
        base: Base | None,
    ) -> None:
        self.kind, self.trainer, self.settings = family.kind, trainer, trainer.settings
        self.corpus, self.folder, self.record = corpus, folder, record
        self.valid = corpus.train[:50_000] if corpus.valid is None else corpus.valid
        self.valid_name = "training" if corpus.valid is None else "validation"
        self.replacing = self.settings.overwrite

        self.workspace = Workspace(self.settings.device)
        words = len(corpus.vocab)
        self.programs = inference_programs(family.lm, self.settings, words, self.workspace)
        shape = len(trainer.net.words), trainer.memory.shape[1]
        self.model = NeuralModel(
            corpus.vocab,
            corpus.tokenizer,
            Programs(**self.programs, chosen=self.programs["output"]),
            *shape,
        )

        if record.step:
            trainer.restore(runs.read_checkpoint(folder)[1])
        elif base:
            with np.load(base.folder / WEIGHTS) as weights:
                trainer.adopt(dict(weights))
        if not (folder / RUN).exists():
            record.save(folder)

    def _before_saving(self) -> None:
        """A run that is to be overwritten stays until there is something to put in its place."""
        if self.replacing:
            runs.take_over(self.folder, self.record)
            self.replacing = False

    def checkpoint(self, snapshot: dict[str, np.ndarray]) -> None:
        self._before_saving()
        runs.save_checkpoint(self.folder, self.record, snapshot)

    def validate(self, number: int, pass_ended: bool, progress: Progress) -> bool:
        """Score the held-out text, and say whether it is under the target cost. If so, or at
        the end of a pass, save the model."""
        weights = self.trainer.weights()
        self.workspace.write(weights)
        model = dataclasses.replace(self.model)  # with no start state from older weights
        score = evaluate(model, self.valid)
        guard(math.log(score.perplexity), self.record)
        reached = self.settings.on_target(score.perplexity)
        if pass_ended or reached:
            scores = score._asdict()
            line = f"Pass {number}: {self.valid_name} perplexity {score.perplexity:.1f}"
            if self.settings.error_rate:
                sentences = Sequences.sentences(self.valid, model.vocab.eos)
                scores["error_rate"] = float((ranked(model, sentences)[1] > 1).mean())
                line += f", error rate {scores['error_rate']:.1%}"
            self._save_pass(f"pass-{number:03}", weights, scores, progress.speed)
            progress.say(line)
        return reached

    def _save_pass(self, name: str, weights: dict, scores: dict, speed: float) -> None:
        model, record = self.model, self.record
        self._before_saving()
        with replacing_folder(self.folder / name) as draft:
            save_programs(self.programs, draft)
            np.savez(draft / WEIGHTS, **weights)
            facts: dict[str, Any] = {"context": model.context, "memory": model.memory}
            facts |= {"settings": record.settings, "text": self.corpus.facts()}
            facts |= {"step": record.step, "scores": {self.valid_name: scores}}
            write_manifest(draft, self.kind, model.vocab, model.tokenizer, **facts)
        entry = {"name": name, "step": record.step, **scores, "tokens_per_second": round(speed)}
        record.passes.append(entry)
        record.best = min(record.passes, key=lambda saved: saved["perplexity"])["name"]
        record.save(self.folder)

    def finish(self, stream: bool) -> None:
        """Score the best pass as it was saved, also as a `stream`, and close the record."""
        record = self.record
        best = next(saved for saved in record.passes if saved["name"] == record.best)
        scores = {self.valid_name: {key: best[key] for key in Perplexity._fields}}
        texts: dict[str, Any] = {self.valid_name: self.valid, "test": self.corpus.test}
        jobs = [("test", False), *((name, True) for name in texts if stream)]
        jobs = [job for job in jobs if texts[job[0]] is not None]
        models = [open_model(self.folder / best["name"], self.settings.device, True) for _ in jobs]
        with side_by_side(len(jobs)) as pool:
            results = [
                pool.submit(evaluate, model, texts[name], carried)
                for model, (name, carried) in zip(models, jobs, strict=True)
            ]
            draw_curve(self.folder, record)
        for (name, carried), result in zip(jobs, results, strict=True):
            if carried:
                scores[name]["stream_perplexity"] = result.result().perplexity
            else:
                scores[name] = result.result()._asdict()
        record.scores, record.finished = scores, True
        record.save(self.folder)
        remove(self.folder / runs.CHECKPOINT)
