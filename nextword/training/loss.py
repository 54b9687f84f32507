"""The output layer and its cross-entropy loss, with a full or a sampled softmax."""

from typing import Any

import numpy as np

from nextword.engine import paddle, private
from nextword.training.layers import Layers, Network
from nextword.training.sampler import Sampler
from nextword.training.schedule import Step
from nextword.training.settings import TrainSettings

COUNT_SMOOTHING = 0.5  # added to each word's count, so that none has probability zero


class SoftmaxLoss:
    """`value` is the mean loss in nats. With a sampled softmax it is lower than the true loss."""

    def __init__(
        self, settings: TrainSettings, network: Network, layers: Layers, counts: np.ndarray
    ) -> None:
        self.seed, self.network, self.layers = settings.seed, network, layers
        self.sampler = Sampler(counts, settings.samples) if settings.samples else None
        if settings.unigram_bias:
            smoothed = counts + COUNT_SMOOTHING
            layers.offsets["bias"] = np.log(smoothed / smoothed.sum())

        data = paddle.static.data
        hidden = private.look_up(network.hidden, data("positions", [-1], "int64"))
        output, bias = layers.output_embedding, layers.rows["bias"]
        if self.sampler:
            candidates = data("candidates", [-1], "int64")
            output = private.look_up(output, candidates)
            bias = paddle.gather(bias, candidates) - data("log_chance", [-1], "float32")
        logits = paddle.addmm(bias.unsqueeze(0), hidden, output.T)  # [targets, candidates]
        targets = data("targets", [-1, 1], "int64")
        losses = paddle.nn.functional.cross_entropy(logits, targets, reduction="none")
        self.target_count = data("count", [], "float32")  # of all workers
        self.value = losses.sum() / self.target_count

        self.fetches = [self.value]  # what `Run.record` takes
        if settings.error_rate:
            guesses = logits.argmax(1)
            if self.sampler:
                guesses = paddle.gather(layers.row_ids, paddle.gather(candidates, guesses))
            self.fetches.append(guesses)

    def feed(self, step: Step) -> dict[str, Any]:
        """The step's input words, targets, negative samples and dropout masks."""
        batch = step.batch
        inputs, targets = batch.inputs, batch.targets[batch.mask].astype(np.int64)
        feed = {
            "positions": np.flatnonzero(batch.mask).astype(np.int64),
            "count": np.array(np.count_nonzero(step.global_batch.mask), np.float32),
        }
        if self.sampler:
            rng = np.random.default_rng((self.seed, step.number))
            sample = self.sampler(step.global_batch, batch, rng)
            feed["rows"], feed["candidates"], feed["log_chance"], inputs, targets = sample
        feed["targets"] = targets[:, None]
        for value, words in zip(self.network.words, inputs, strict=True):
            feed[value.name] = np.ascontiguousarray(words, np.int64)
        rng = np.random.default_rng((self.seed, step.number, 1 + step.rank))
        return feed | self.layers.draw_dropout(batch.targets.shape, rng)
