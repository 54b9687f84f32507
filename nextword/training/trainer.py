"""The training program: a network, its output layer and its updates, run a batch at a time."""

from typing import NamedTuple

import numpy as np

from nextword.engine import Value, Workspace, paddle
from nextword.text.corpus import Batch
from nextword.training import updates
from nextword.training.graph import Builder, Graph, look_up, new_program, output_table, word_tables
from nextword.training.sampler import Sampler
from nextword.training.settings import TrainSettings
from nextword.training.team import Team

WARM_UP = 30  # steps
DECAY = 0.6  # the last share of the steps, over which the rate falls to zero
SHRINK_EVERY = 8  # steps between decays of the tables, which touch every row
MEMORY = ":memory"
SCRATCH = ("dropout_state", "gru_", "lstm_")


class Result(NamedTuple):
    loss: float  # nats a token; with a sampled softmax, lower than the true cost
    tokens: int  # of the whole team
    targets: np.ndarray  # of this worker
    guesses: np.ndarray | None


class Trainer:
    """Parameters with a colon in their name belong to training; the rest are the model's."""

    def __init__(
        self, lm: Builder, settings: TrainSettings, counts: np.ndarray, team: Team
    ) -> None:
        self.settings, self.team, self.workspace = settings, team, Workspace(settings.device)
        self.sampler = Sampler(counts, settings.samples) if settings.samples else None
        paddle.seed(settings.seed)
        with new_program() as (self.program, startup):
            self._build(lm, len(counts))
        with new_program() as (self.shrinking, _):
            share = paddle.static.data("share", [1], "float32")
            for name, table in word_tables(settings, len(counts)).items():
                if name != "bias":
                    updates.shrink(table, share)
        self.workspace.run(startup, {}, [])
        carried = sum(feed.shape[1] for feed in self.net.memory)
        self.memory = np.zeros((settings.batch_size, carried), np.float32)  # 0 in others' rows
        unigram = (counts + 0.5) / (counts + 0.5).sum()
        offsets = self.graph.offsets | {"bias": np.log(unigram)}
        drawn = self.workspace.read(list(offsets))
        self.workspace.write({name: (drawn[name] + offsets[name]).astype("f") for name in drawn})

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
        logits = paddle.addmm(bias.unsqueeze(0), hidden, output.T)  # [targets, candidates]
        targets = data("targets", [-1, 1], "int64")
        costs = paddle.nn.functional.cross_entropy(logits, targets, reduction="none")
        count = data("count", [], "float32")  # the targets of the whole team
        loss = costs.sum() / count
        self.fetches = [loss, *self.net.next_memory]
        if s.error_rate:
            self.fetches.append(logits.argmax(1))

        model = self._parameters()
        values = model | rows
        grads = paddle.autograd.ir_backward.grad(loss, list(values.values()))
        grads = updates.regularised(s, list(values.values()), list(map(self.team.summed, grads)))
        pace = data("pace", [1], "float32")
        for (name, value), grad in zip(values.items(), grads, strict=True):
            if self.sampler and name in tables:
                updates.update_rows(s, name, tables[name], ids, value, grad * count, pace)
            else:
                updates.update(s, name, value, grad, pace)
        if s.average:
            share = data("share", [1], "float32")
            for name, value in model.items():
                updates.update_average(name, value, share)
        self.names = list(model)

    def step(self, batch: Batch, step: int, steps: int) -> Result:
        """Make update number `step`, counting from 0, of `steps`, from our share of `batch`."""
        s, share = self.settings, self.team.share(len(batch.reset))
        own = batch.part(share)
        pace = min(1, (step + 1) / min(WARM_UP, 1 + steps // 10), (steps - step) / (steps * DECAY))
        feed = {
            "positions": np.flatnonzero(own.mask),
            "count": np.array(np.count_nonzero(batch.mask), "f"),
            "pace": np.array([pace if s.schedule == "decay" else 1], "f"),
        }
        if s.average:
            feed["share"] = np.array([1 / max(1, step + 1 - int(steps * (1 - s.average)))], "f")
        inputs, labels = own.inputs, own.targets[own.mask].astype(np.int64)
        if self.sampler:
            sample = self.sampler(batch, own, np.random.default_rng((s.seed, step)))
            feed["rows"], feed["candidates"], feed["log_chance"], inputs, labels = sample
        feed["targets"] = labels[:, None]
        for value, words in zip(self.net.words, inputs, strict=True):
            feed[value.name] = np.ascontiguousarray(words)
        for value in self.net.memory:
            feed[value.name] = self.memory[share] * ~own.reset[:, None]
        rng = np.random.default_rng((s.seed, step, 1 + self.team.rank))
        feed |= self.graph.draw_masks(own.targets.shape, rng)

        loss, *others = self.team.run(self.workspace, self.program, feed, self.fetches)
        if s.table_decay and step % SHRINK_EVERY == 0:
            passes = s.passes * min(SHRINK_EVERY, steps - step) / steps
            decay = feed["pace"] * s.table_decay * passes
            self.workspace.run(self.shrinking, {"share": -np.expm1(-decay)}, [])
        guesses = others.pop() if s.error_rate else None
        if guesses is not None and self.sampler:
            guesses = sample.rows[sample.candidates[guesses]]
        self.memory[:] = 0
        for carried in others:
            self.memory[share] = carried
        return Result(
            float(self.team.sum(loss)), int(feed["count"]), own.targets[own.mask], guesses
        )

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
        """All that a checkpoint holds. The workers must call this together."""
        return self.workspace.read(list(self._parameters())) | {MEMORY: self.team.sum(self.memory)}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.memory = snapshot[MEMORY].copy()
        self.workspace.write({name: snapshot[name] for name in self._parameters()})

    def follow_leader(self) -> None:
        """Start every worker from the leader's weights, optimiser and memory."""
        if self.team.size > 1:
            self.restore({name: self.team.copy(array) for name, array in self.snapshot().items()})
