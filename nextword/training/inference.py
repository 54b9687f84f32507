"""The inference model: `lm()` built again without dropout or loss, to validate and to save."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from nextword.engine import paddle, private
from nextword.engine.executor import Executor, new_program
from nextword.models.neural import NeuralModel, Programs
from nextword.runtime.paddle_runtime import PaddleProgram, save_programs
from nextword.store.manifest import WEIGHTS, write_manifest
from nextword.text.corpus import Corpus
from nextword.training.layers import Layers, NetworkBuilder
from nextword.training.settings import TrainSettings


class InferenceModel:
    """The programs that `nextword.models.neural.Programs` describes, with their own weights."""

    def __init__(self, lm: NetworkBuilder, settings: TrainSettings, corpus: Corpus) -> None:
        self.settings, self.corpus, self.executor = settings, corpus, Executor(settings.device)
        step, sequence = self._network_program(lm, "step"), self._network_program(lm, "sequence")
        output = self._output_program()
        self.programs = Programs(step, sequence, output, chosen=output)

    def with_weights(self, weights: dict[str, np.ndarray]) -> NeuralModel:
        """The model that these weights make. It is good until the next call."""
        self.weights = weights
        self.executor.write(weights)
        corpus = self.corpus
        return NeuralModel(corpus.vocab, corpus.tokenizer, self.programs, self.context, self.memory)

    def save(self, folder: Path, kind: str, **facts: Any) -> None:
        """Write the Paddle inference model, the latest weights and the manifest."""
        save_programs(self.programs, folder)
        np.savez(folder / WEIGHTS, **self.weights)  # type: ignore[arg-type]
        facts |= {"context": self.context, "memory": self.memory, "text": self.corpus.facts()}
        write_manifest(folder, kind, self.corpus.vocab, self.corpus.tokenizer, **facts)

    def _network_program(
        self, lm: NetworkBuilder, mode: Literal["step", "sequence"]
    ) -> PaddleProgram:
        with new_program() as (program, startup):
            layers = Layers(self.settings, len(self.corpus.vocab), mode)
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
            layers = Layers(self.settings, len(self.corpus.vocab), "step")
            table, bias, data = layers.output_embedding, layers.tables["bias"], paddle.static.data
            hidden = data("hidden", [-1, table.shape[1]], "float32")
            rows, targets = data("rows", [-1], "int64"), data("targets", [-1], "int64")
            chosen = (private.look_up(hidden, rows) * private.look_up(table, targets)).sum(1)
            chosen += paddle.gather(bias, targets)
            # sum(exp(logit + bias)) as a product, since Paddle's broadcast add and sum are slow.
            powers = paddle.exp(paddle.matmul(hidden, table, transpose_y=True))
            totals = paddle.matmul(powers, paddle.exp(bias))
        return PaddleProgram(self.executor, program, [hidden, rows, targets], [chosen, totals])
