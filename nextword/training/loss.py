"""The output layer and its cross-entropy loss, with a full or a sampled softmax."""

from typing import Any

import numpy as np

from nextword.engine import paddle, private
from nextword.text.corpus import row_shares
from nextword.training.layers import Layers, Network, add_up
from nextword.training.sampler import Sampler
from nextword.training.schedule import Step
from nextword.training.settings import TrainSettings

COUNT_SMOOTHING = 0.5  # added to each word's count, so that none has probability zero


class SoftmaxLoss:
    """`value` is one replica's part of the batch's mean loss, in nats, summed over an ensemble's
    members. With a sampled softmax, the loss is lower than the true one."""

    def __init__(
        self, settings: TrainSettings, network: Network, layers: Layers, counts: np.ndarray
    ) -> None:
        self.settings, self.network, self.layers = settings, network, layers
        self.sampler = Sampler(counts, settings.samples) if settings.samples else None
        if settings.unigram_bias:
            smoothed = counts + COUNT_SMOOTHING
            layers.add_to_initial({"bias": np.log(smoothed / smoothed.sum())})

        data = paddle.static.data
        hidden = private.look_up(network.hidden, data("positions", [-1], "int64"))
        output, bias = layers.output_embedding, layers.rows["bias"]
        if self.sampler:
            candidates = data("candidates", [-1], "int64")
            output = private.look_up(output, candidates)
            bias = paddle.gather(bias, candidates) - data("log_chance", [-1], "float32")
        members = zip(layers.by_member(hidden), layers.by_member(output), strict=True)
        # For each member of an ensemble: [targets, candidates]
        logits = [paddle.addmm(bias.unsqueeze(0), vectors, table.T) for vectors, table in members]
        targets = data("targets", [-1, 1], "int64")
        cross_entropy = paddle.nn.functional.cross_entropy
        losses = add_up(cross_entropy(own, targets, reduction="none") for own in logits)
        self.target_count = data("count", [1], "float32")  # of all workers and replicas
        self.value = losses.sum(0) / self.target_count

        self.fetches = [self.value / settings.ensemble]  # what `Run.record` takes
        if settings.error_rate:  # each guess beside its target
            guesses = add_up(logits).argmax(1, keepdim=True)
            pairs = paddle.concat([guesses, targets], axis=1).flatten()
            if self.sampler:
                pairs = paddle.gather(layers.row_ids["bias"], paddle.gather(candidates, pairs))
            self.fetches.append(pairs.reshape([-1, 2]))

    def feeds(self, step: Step, memory: np.ndarray | None = None) -> list[dict[str, Any]]:
        """For each replica, its rows of the words, targets, dropout masks and hidden state. All
        get the same negative samples, so the number of replicas does not change the gradient."""
        batch, seed = step.batch, self.settings.seed
        common = {"count": np.array([np.count_nonzero(step.global_batch.mask)], np.float32)}
        inputs, targets = batch.inputs[-len(self.network.words) :], batch.targets.astype(np.int64)
        if self.sampler:
            rng = np.random.default_rng((seed, step.number))
            sample = self.sampler(step.global_batch, batch, rng)
            common["rows"], common["candidates"], common["log_chance"] = sample[:3]
            inputs, targets[batch.mask] = sample.inputs[-len(inputs) :], sample.targets
        rng = np.random.default_rng((seed, step.number, 1 + step.rank))
        by_token = self.layers.draw_dropout(targets.shape, rng)  # each is [steps, rows, ...]
        for value, words in zip(self.network.words, inputs, strict=True):
            by_token[value.name] = words
        if "hashed" in self.layers.tables:
            common["hashed_rows"], by_token["hashed_places"] = self.layers.find_hashed_rows(step)

        feeds = []
        for rows in row_shares(len(batch.reset), self.settings.replicas):
            mask = batch.mask[:, rows]
            feed = common | {name: array[:, rows] for name, array in by_token.items()}
            feed["positions"] = np.flatnonzero(mask).astype(np.int64)
            feed["targets"] = targets[:, rows][mask][:, None]
            if memory is not None:
                feed["memory"] = memory[rows]
            feeds.append(feed)
        return feeds
