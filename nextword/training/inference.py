"""The inference model: `lm()` built again without dropout or loss, to validate and to save."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from nextword.engine import paddle, private
from nextword.engine.executor import Executor, new_program
from nextword.engine.replicas import Replicas, available_replicas
from nextword.models.neural import NeuralModel, Programs
from nextword.runtime.paddle_runtime import PaddleProgram, save_programs
from nextword.store.manifest import WEIGHTS, write_manifest
from nextword.tasks.score import Perplexity, evaluate
from nextword.text.corpus import Corpus, row_shares, sentence_ends
from nextword.training.layers import Layers, NetworkBuilder
from nextword.training.settings import TrainSettings

MAX_STREAMS = 2  # the validation and the test text


class InferenceModel:
    """The programs that `nextword.models.neural.Programs` describes, with their own weights."""

    def __init__(self, lm: NetworkBuilder, settings: TrainSettings, corpus: Corpus) -> None:
        self.settings, self.corpus, self.executor = settings, corpus, Executor(settings.device)
        step, sequence = self._network_program(lm, "step"), self._network_program(lm, "sequence")
        output = self._output_program()
        self._programs = step, sequence, output, output
        self._cores = available_replicas(settings.device)
        self._replicas = Replicas(self.executor, self._cores + MAX_STREAMS)

    def set_weights(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = weights
        self.executor.write(weights)

    def model(self, executor: Executor | None = None) -> NeuralModel:
        """The model that the latest weights make."""
        own = [dataclasses.replace(p, executor=executor or self.executor) for p in self._programs]
        corpus, programs = self.corpus, Programs(*own)
        return NeuralModel(corpus.vocab, corpus.tokenizer, programs, self.context, self.memory)

    def evaluate(
        self, sentences: np.ndarray | None, streams: Sequence[np.ndarray] = ()
    ) -> tuple[Perplexity | None, list[Perplexity]]:
        """Score one text by sentence, divided among the cores, and others as streams, at once."""
        jobs = [(ids, True) for ids in streams]
        if sentences is not None:
            ends = sentence_ends(sentences, self.corpus.vocab.eos)
            cuts = [ends[share.stop - 1] for share in row_shares(len(ends), self._cores)]
            jobs += [(part, False) for part in np.split(sentences, np.unique(cuts)[:-1])]
        scores = self._replicas.map(lambda own, job: evaluate(self.model(own), *job), jobs)
        parts = scores[len(streams) :]
        return combined(parts) if parts else None, scores[: len(streams)]

    def save(self, folder: Path, kind: str, **facts: Any) -> None:
        """Write the Paddle inference model, the latest weights and the manifest."""
        save_programs(Programs(*self._programs), folder)
        np.savez(folder / WEIGHTS, **self.weights)  # type: ignore[arg-type]
        facts |= {"context": self.context, "memory": self.memory, "text": self.corpus.facts()}
        write_manifest(folder, kind, self.corpus.vocab, self.corpus.tokenizer, **facts)

    def _network_program(
        self, lm: NetworkBuilder, mode: Literal["step", "sequence"]
    ) -> PaddleProgram:
        with new_program() as (program, startup):
            layers = Layers(self.settings, self.corpus.vocab, mode)
            network = lm(self.settings, layers)
            feeds, fetches = list(network.words), [network.hidden]
            if mode == "step":
                logits = paddle.matmul(network.hidden, layers.output_embedding, transpose_y=True)
                fetches.insert(0, logits + layers.tables["bias"])
        self.context, self.memory = len(network.words), 0
        if network.memory is not None:
            self.memory = network.memory.shape[1]
            feeds.append(network.memory)
            fetches.append(network.next_memory)
        if mode == "step":
            self.executor.initialize(startup)
        return PaddleProgram(self.executor, program, feeds, fetches)

    def _output_program(self) -> PaddleProgram:
        with new_program() as (program, _):
            layers = Layers(self.settings, self.corpus.vocab, "step")
            table, bias, data = layers.output_embedding, layers.tables["bias"], paddle.static.data
            hidden = data("hidden", [-1, table.shape[1]], "float32")
            rows, targets = data("rows", [-1], "int64"), data("targets", [-1], "int64")
            chosen = (private.look_up(hidden, rows) * private.look_up(table, targets)).sum(1)
            chosen += paddle.gather(bias, targets)
            # sum(exp(logit + bias)) as a product, since Paddle's broadcast add and sum are slow.
            powers = paddle.exp(paddle.matmul(hidden, table, transpose_y=True))
            totals = paddle.matmul(powers, paddle.exp(bias))
        return PaddleProgram(self.executor, program, [hidden, rows, targets], [chosen, totals])


def combined(parts: Sequence[Perplexity]) -> Perplexity:
    """The score of a text, from those of its parts."""
    tokens = sum(part.tokens for part in parts)
    cost = sum(part.tokens * math.log(part.perplexity) for part in parts)
    return Perplexity(math.exp(cost / tokens), tokens, sum(part.oov for part in parts))
