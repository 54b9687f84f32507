"""The training program: a network, its output layer and its updates, run a batch at a time."""

from typing import NamedTuple

import numpy as np

from nextword.engine import Value, Workspace, paddle
from nextword.text.corpus import Batch
from nextword.training import updates
from nextword.training.graph import Builder, Graph, look_up, new_program, output_table, word_tables
from nextword.training.sampler import Sampler
from nextword.training.settings import TrainSettings

WARM_UP = 30  # steps
DECAY = 0.6  # the last share of the steps, over which the rate falls to zero
MEMORY = ":memory"
SCRATCH = ("dropout_state", "gru_", "lstm_")


class Result(NamedTuple):
    loss: float  # nats a token; with a sampled softmax, lower than the true cost
    targets: np.ndarray
    guesses: np.ndarray | None


class Trainer:
    """Parameters with a colon in their name belong to training; the rest are the model's."""

    def __init__(self, lm: Builder, settings: TrainSettings, counts: np.ndarray) -> None:
        self.settings, self.workspace = settings, Workspace(settings.device)
        self.sampler = Sampler(counts, settings.samples) if settings.samples else None
        self.memory: list[np.ndarray] = []
        paddle.seed(settings.seed)
        with new_program() as (self.program, startup):
            self._build(lm, len(counts))
        self.workspace.run(startup, {}, [])
        unigram = (counts + 0.5) / (counts + 0.5).sum()
        self.workspace.write({"bias": np.log(unigram).astype(np.float32)})

    def _parameters(self) -> dict[str, Value]:
        """All but the scratch space that Paddle's recurrent layers make for themselves."""
        everything = self.program.global_block().all_parameters()
        return {p.name: p for p in everything if not p.name.startswith(SCRATCH)}

    def _build(self, lm: Builder, words: int) -> None:
        s, data = self.settings, paddle.static.data
        tables = rows = word_tables(s, words)
        if self.sampler:
            ids = data("rows", [-1], "int64")
            rows = {name: paddle.gather(table, ids) for name, table in tables.items()}
        self.graph = Graph("train", rows["embedding"])
        self.net = lm(s, self.graph)

        hidden = look_up(self.net.hidden, data("positions", [-1], "int64"))  # [targets, width]
        output, bias = output_table(rows), rows["bias"]
        if self.sampler:
            candidates = data("candidates", [-1], "int64")
            output = look_up(output, candidates)
            bias = paddle.gather(bias, candidates) - data("log_chance", [-1], "float32")
        logits = paddle.matmul(hidden, output, transpose_y=True) + bias  # [targets, candidates]
        targets = data("targets", [-1, 1], "int64")
        loss = paddle.nn.functional.cross_entropy(logits, targets, reduction="none").mean()
        self.fetches = [loss, *self.net.next_memory, *([logits.argmax(1)] * s.error_rate)]

        model = self._parameters()
        values = model | rows
        grads = paddle.autograd.ir_backward.grad(loss, list(values.values()))
        grads = updates.regularised(s, list(values.values()), grads)
        pace = data("pace", [1], "float32")
        for (name, value), grad in zip(values.items(), grads, strict=True):
            if self.sampler and name in tables:
                updates.update_rows(s, name, tables[name], ids, value, grad, pace)
            else:
                updates.update(s, name, value, grad, pace)
        if s.average:
            share = data("share", [1], "float32")
            for name, value in model.items():
                updates.update_average(name, value, share)
        self.names = list(model)

    def step(self, batch: Batch, step: int, steps: int) -> Result:
        """Make update number `step`, counting from 0, of `steps`."""
        s, rng = self.settings, np.random.default_rng((self.settings.seed, step))
        positions = np.flatnonzero(batch.mask)
        inputs, targets = batch.inputs, batch.targets.ravel()[positions].astype(np.int64)
        pace = min(1, (step + 1) / min(WARM_UP, 1 + steps // 10), (steps - step) / (steps * DECAY))
        feed = {
            "positions": positions,
            "pace": np.array([pace if s.schedule == "decay" else 1], "f"),
        }
        labels = targets
        if self.sampler:
            rows, log_chance, inputs, labels = self.sampler(inputs, targets, rng)
            feed |= {
                "rows": rows,
                "log_chance": log_chance,
                "candidates": np.arange(len(log_chance)),
            }
        if s.average:
            feed["share"] = np.array([1 / max(1, step + 1 - int(steps * (1 - s.average)))], "f")
        feed["targets"] = labels[:, None]
        feed |= {
            v.name: np.ascontiguousarray(x) for v, x in zip(self.net.words, inputs, strict=True)
        }
        for value, rate in self.graph.masks:
            shape = (*batch.targets.shape, value.shape[-1])
            kept = rng.integers(1 << 16, size=shape, dtype=np.uint16) >= round(rate * (1 << 16))
            mask = kept * np.float32(1 / (1 - rate))
            feed[value.name] = mask if len(value.shape) == 3 else mask.reshape(-1, shape[-1])
        for value in self.net.memory:
            carried = self.memory[0] if self.memory else np.zeros(value.shape[1], np.float32)
            feed[value.name] = carried * ~batch.reset[:, None]

        loss, *self.memory = self.workspace.run(self.program, feed, self.fetches)
        guesses = self.memory.pop() if s.error_rate else None
        if guesses is not None and self.sampler:
            guesses = rows[guesses]
        return Result(float(loss), targets, guesses)

    def weights(self) -> dict[str, np.ndarray]:
        """The model's weights as they would be saved now."""
        suffix = ":average" if self.settings.average else ""
        arrays = self.workspace.read([name + suffix for name in self.names])
        return dict(zip(self.names, arrays.values(), strict=True))

    def adopt(self, weights: dict[str, np.ndarray]) -> None:
        """Start from a trained model's weights. Its words are the first of ours."""
        ours = self.workspace.read(self.names)
        for name, array in weights.items():
            ours[name][: len(array)] = array
        self.workspace.write(ours)

    def snapshot(self) -> dict[str, np.ndarray]:
        return self.workspace.read(list(self._parameters())) | {MEMORY: np.array(self.memory)}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.memory = list(snapshot[MEMORY])
        self.workspace.write({name: snapshot[name] for name in self._parameters()})
