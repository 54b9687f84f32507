"""Each network against its equations, written out in NumPy."""

import dataclasses

import numpy as np
import pytest
from conftest import HASHED, SMALL
from hypothesis import given
from hypothesis import strategies as st

import data_util
import lm_ngram
import lm_rnn
from nextword.engine.executor import Executor, new_program
from nextword.engine.replicas import Replicas
from nextword.models.base import Sequences
from nextword.models.neural import contexts
from nextword.store.load import open_model
from nextword.store.manifest import find_model, read_record
from nextword.tasks.score import evaluate
from nextword.text.corpus import Batch
from nextword.training.layers import Layers
from nextword.training.loss import SoftmaxLoss
from nextword.training.optimizer import Optimizer
from nextword.training.sampler import Sampler
from nextword.training.schedule import (
    Step,
    average_share,
    learning_rate_scale,
    revise_length,
)

LINE = "the big owl never hoots at night <eos>".split()
NETWORKS = ["gru", "lstm", "untied", "shortcut", "hashed", "ngram", "hashed-ngram"]


class Trainer:
    """A script's training program, to run a step at a time."""

    def __init__(self, lm, settings, vocab, counts):
        with new_program() as (self.main, startup):
            layers = Layers(settings, vocab, "train")
            self.network = lm(settings, layers)
            self.loss = SoftmaxLoss(settings, self.network, layers, counts)
            self.optimizer = Optimizer(settings)
            self.optimizer.minimize(self.loss)
        self.executor = Executor()
        self.executor.initialize(startup, 1)
        self.replicas = Replicas(self.executor, settings.replicas)
        self.names = [name for name in self.executor.parameters if ":" not in name]

    def snapshot(self):
        return self.executor.read(self.executor.parameters)

    def step(self, batch, number, total, per_epoch=16):
        settings = dataclasses.replace(self.optimizer.settings, steps=total)
        rates = learning_rate_scale(settings, number), average_share(settings, number)
        step, memory = Step(number, total, per_epoch, batch, *rates), None
        if self.network.memory is not None:
            memory = np.zeros((len(batch.reset), self.network.memory.shape[1]), "f")
        [loss] = self.replicas.run(self.main, self.loss.feeds(step, memory), self.loss.fetches)
        self.optimizer.update(self.replicas, step)
        return float(loss.sum())


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gru(w, x, h, c):
    xr, xz, xn = np.split(w("weight_ih") @ x + w("bias_ih"), 3)
    hr, hz, hn = np.split(w("weight_hh") @ h + w("bias_hh"), 3)
    z = sigmoid(xz + hz)
    return z * h + (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn), c


def lstm(w, x, h, c):
    i, f, g, o = np.split(w("weight_ih") @ x + w("bias_ih") + w("weight_hh") @ h + w("bias_hh"), 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def linear(w, name, x):
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def hashed(w, s, history):
    """The embedding of the n-grams that end the history, whose first token is `<eos>`."""
    bucket, total = history[-1], 0
    for back in range(2, s["hashed_order"] + 1):
        bucket = (bucket * 1_000_003 + history[max(0, len(history) - back)]) % s["hashed_buckets"]
        total = total + w["hashed"][bucket]
    return total


def recurrent(w, s, history):
    cell = {"gru": gru, "lstm": lstm}[s["cell"]]
    read = w["embedding"][history]
    if "hashed" in w:
        read = np.hstack([read, [hashed(w, s, history[: at + 1]) for at in range(len(history))]])
    outputs = read = read * (4 if s["shortcut"] else 1)
    for layer in range(s["layers"]):
        h = c = np.zeros(s["hidden"])
        inputs, outputs = outputs, []
        for x in inputs:
            h, c = cell(lambda name, layer=layer: w[f"layer{layer}.{name}"], x, h, c)
            outputs.append(h)
    h = np.append(h, read[-1]) if s["shortcut"] else h
    return linear(w, "projection", h) if "projection.weight" in w else h


def feed_forward(w, s, history):
    x = w["embedding"][(history[:1] * s["order"] + history)[1 - s["order"] :]].ravel()
    if "hashed" in w:
        x = np.append(x, hashed(w, s, history))
    for layer in range(s["layers"]):
        x = linear(w, f"layer{layer}", x)
        x = np.maximum(x, 0) if s["activation"] == "relu" else sigmoid(x)
    x = linear(w, "projection", x)
    return 0.4 * (x - x.mean()) / np.sqrt(x.var() + 1e-5)


def member_weights(w, s, number):
    """The weights of one member of an ensemble, named as a single network's are."""
    own = {name.removeprefix(f"member{number}."): array for name, array in w.items()}
    tables = {"embedding", "output", "hashed"} & set(w)
    return own | {name: np.hsplit(w[name], s["ensemble"])[number] for name in tables}


def mean_logits(w, s, history):
    forward = recurrent if "cell" in s else feed_forward
    members = [member_weights(w, s, number) for number in range(s["ensemble"])]
    logits = [m.get("output", m["embedding"]) @ forward(m, s, history) for m in members]
    return np.mean(logits, axis=0) + w["bias"]


@pytest.mark.parametrize("name", [*NETWORKS, "bigram", "ensemble", "ngram-ensemble"])
def test_the_saved_programs_compute_the_equations(trained, name):
    folder = find_model(trained(name))
    model, w = open_model(folder), dict(np.load(folder / "weights.npz"))
    settings = read_record(folder / "model.json")["settings"]
    ids = model.vocab.encode(LINE).tolist()
    expected = []
    for at in range(len(ids)):
        logits = mean_logits(w, settings, [model.vocab.eos, *ids[:at]])
        expected.append(logits - np.log(np.exp(logits).sum()))

    states = model.advance([model.start()] * len(ids), [ids[:at] for at in range(len(ids))])
    assert np.allclose(model.next_logprobs(states), expected, atol=1e-4)
    chosen = [row[id] for row, id in zip(expected, ids, strict=True)]
    assert np.allclose(model.logprobs(Sequences.of([ids])), chosen, atol=1e-4)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_saved_model_scores_as_it_did_in_training(trained, corpus, name):
    folder = find_model(trained(name))
    model, manifest = open_model(folder), read_record(folder / "model.json")
    module = lm_rnn if manifest["kind"] == "rnn" else lm_ngram
    plain = dict(dropout=0.0, hashed_dropout=0.0, replicas=1)
    settings = module.Settings(train=corpus, **manifest["settings"] | plain)
    valid = data_util.load_corpus(settings).valid
    assert evaluate(model, valid).perplexity == pytest.approx(
        manifest["scores"]["validation"]["perplexity"]
    )

    trainer = Trainer(module.lm, settings, model.vocab, model.vocab.counts.astype(float))
    trainer.executor.write(dict(np.load(folder / "weights.npz")))
    ids, context = model.vocab.encode(LINE * 2), 4  # the second sentence follows as in a stream
    padded = np.array([model.vocab.eos] * context + ids.tolist())
    inputs = contexts(padded[:-1, None], context, model.vocab.eos)
    batch = Batch(inputs, ids[:, None], np.ones((len(ids), 1), bool), np.ones(1, bool))
    cost = -model.logprobs(Sequences.of([ids])).mean()
    assert trainer.step(batch, 0, 10) == pytest.approx(cost, abs=1e-4)


def test_logits_too_large_for_exp_still_score_exactly(trained):
    model = open_model(trained("untied"))
    model.programs.output.constants["output"] *= 300  # every program shares this array
    ids = model.vocab.encode(LINE[::-1])
    states = model.advance([model.start()] * len(ids), [ids[:at] for at in range(len(ids))])
    expected = model.next_logprobs(states)[np.arange(len(ids)), ids]
    assert expected.min() < -100
    assert np.allclose(model.logprobs(Sequences.of([ids])), expected, rtol=1e-3, atol=1e-2)


def test_the_sampler_knows_each_words_chance_of_being_a_candidate():
    rng = np.random.default_rng(0)
    counts = 1e5 / np.arange(1, 1001)
    sampler, seen, claimed = Sampler(counts, 100), np.zeros(1000), np.zeros(1000)
    for _ in range(2000):
        inputs, targets = rng.choice(1000, (2, 50, 8), p=counts / counts.sum())
        whole = Batch(inputs[None], targets, np.ones((50, 8), bool), np.ones(8, bool))
        own = whole.part(slice(4, 8))
        sample = sampler(whole, own, rng)
        candidates = sample.rows[sample.candidates]
        assert len(set(sample.rows)) == len(sample.rows)
        assert set(sample.rows) >= {*inputs.flat, *targets.flat}
        assert (sample.rows[sample.inputs] == own.inputs).all()
        assert (candidates[sample.targets] == own.targets.ravel()).all()
        seen[candidates] += 1 / 2000
        claimed[candidates] = np.exp(sample.log_chance)
    assert np.abs(seen - claimed).max() < 0.05


def one_step(corpus, steps=1, **changes):
    """Weights before and after each step of a small n-gram network, on the same first batch."""
    plain = dict(samples=0, schedule="constant", weight_decay=0.0, learning_rate=0.01)
    plain |= dict(hashed_order=1, replicas=2, average=0.0, table_decay=0.0)
    settings = lm_ngram.Settings(train=corpus, **SMALL | plain | changes)
    settings = settings.with_defaults(settings.default_architecture())
    text = data_util.load_corpus(settings)
    batches = data_util.train_data(text, "windows", 8, 1, context=4)
    trainer = Trainer(lm_ngram.lm, settings, text.vocab, batches.counts)
    trainer.batch, history = next(batches.read(0, 0)), [trainer.snapshot()]
    for step in range(steps):
        trainer.step(trainer.batch, step, steps)
        history.append(trainer.snapshot())
    return trainer, history


def gradients(corpus, **changes):
    """Adam's first moment after one step is a tenth of the gradient."""
    trainer, (before, after) = one_step(corpus, **changes)
    return {name: after[f"{name}:mean"] * 10 for name in trainer.names}, before


def test_each_member_of_an_ensemble_has_the_loss_and_gradient_that_it_would_have_alone(corpus):
    how = HASHED | dict(hashed_dropout=0.0, table_rate=0.1, hashed_decay=0.0)
    both, (before, after) = one_step(corpus, ensemble=2, **how)
    both.executor.write(before)
    losses = []
    for number in range(2):
        alone, (fresh, _) = one_step(corpus, **how)
        start = member_weights(before, {"ensemble": 2}, number)
        alone.executor.write(fresh | {name: start[name].copy() for name in alone.names})
        losses.append(alone.step(alone.batch, 0, 1))
        moments = {name.removesuffix(":mean"): after[name] for name in after if ":mean" in name}
        expected = member_weights(moments, {"ensemble": 2}, number)
        for name in ("embedding", "layer0.weight", "projection.bias"):
            assert np.allclose(alone.snapshot()[f"{name}:mean"], expected[name], atol=1e-6)
    assert losses[0] != losses[1]
    assert both.step(both.batch, 0, 1) == pytest.approx(np.mean(losses))


def test_l2_adds_its_derivative_to_the_gradient(corpus):
    (plain, weights), (penalised, _) = gradients(corpus), gradients(corpus, l2=0.5)
    for name, gradient in plain.items():
        assert np.allclose(penalised[name], gradient + 0.5 * weights[name], atol=1e-5)


def test_clipping_scales_the_gradient_to_the_limit(corpus):
    plain, clipped = gradients(corpus)[0], gradients(corpus, clip=0.01)[0]
    norm = np.sqrt(sum((g**2).sum() for g in plain.values()))
    assert norm > 0.01
    for name, gradient in plain.items():
        assert np.allclose(clipped[name], gradient * 0.01 / norm, atol=1e-7)


@pytest.mark.parametrize("optimizer", ["adam", "adagrad"])
def test_a_first_step_is_the_rate_against_the_gradient_plus_decay(corpus, optimizer):
    gradient = gradients(corpus)[0]["layer0.weight"]
    _, (before, after) = one_step(corpus, optimizer=optimizer, weight_decay=2.0)
    expected = before["layer0.weight"] * (1 - 0.01 * 2) - 0.01 * np.sign(gradient)
    clear = np.abs(gradient) > 1e-3
    assert clear.any()
    assert np.allclose(after["layer0.weight"][clear], expected[clear], atol=2e-5)


@pytest.mark.parametrize(("samples", "steps"), [(0, 16), (5, 2), (5, 17)])
def test_table_decay_shrinks_the_tables_by_its_exponential_in_each_epoch(corpus, samples, steps):
    still = dict(learning_rate=0.0, table_rate=0.0)
    _, history = one_step(corpus, steps, samples=samples, table_decay=0.5, **still)
    assert np.allclose(
        history[-1]["embedding"], np.exp(-0.5 * steps / 16) * history[0]["embedding"]
    )
    assert np.array_equal(history[-1]["bias"], history[0]["bias"])


def test_only_the_hashed_rows_in_use_move_and_all_of_them_decay(corpus):
    how = HASHED | dict(hashed_dropout=0.0, table_rate=0.1, hashed_decay=0.0)
    _, (before, after) = one_step(corpus, **how)
    assert not before["hashed"].any() and 0 < after["hashed"].any(1).sum() <= 8 * 2
    _, (_, decayed) = one_step(corpus, **how | dict(hashed_decay=16.0))
    assert np.allclose(decayed["hashed"], after["hashed"] / np.e)


def test_a_quarter_of_a_new_gru_follows_the_mean_of_the_last_words(corpus):
    still = dict(learning_rate=0.0, table_rate=0.0, table_decay=0.0, steps=1)
    folder = lm_rnn.train(lm_rnn.Settings(train=corpus, hidden=192, **still))
    settings = lm_rnn.Settings(**read_record(folder / "run.json")["settings"])
    w = dict(np.load(find_model(folder) / "weights.npz"))
    words = range(len(w["embedding"]))
    moved, still = (
        recurrent(w | {"embedding": k * w["embedding"]}, vars(settings), words) for k in (1, 0)
    )
    slow, quick = np.split(np.array([moved - still, w["embedding"].mean(0)]), [48], axis=1)
    assert np.corrcoef(slow)[0, 1] > 0.9 > 0.3 > abs(np.corrcoef(quick)[0, 1])


def test_averaging_keeps_the_mean_of_the_latest_updates(corpus):
    trainer, history = one_step(corpus, steps=6, average=0.5)
    for name in trainer.names:
        mean = np.mean([step[name] for step in history[-3:]], 0)
        assert np.allclose(history[-1][f"{name}:average"], mean, atol=1e-6)


@given(
    st.sampled_from(["decay", "constant"]),
    st.sampled_from([0.0, 0.4, 0.9]),
    *[st.integers(1, 3000)] * 3,
)
def test_revising_a_runs_length_changes_no_step_already_taken(
    schedule, average, done, more, wanted
):
    settings = lm_rnn.Settings(schedule=schedule, average=average, steps=done + more)

    def history(settings):
        return [(learning_rate_scale(settings, n), average_share(settings, n)) for n in range(done)]

    revised = revise_length(settings, done, wanted)
    assert history(revised) == history(settings)
    decaying = 0.4 < done / settings.steps < 0.98
    if (schedule == "constant" or decaying) and min(more, wanted - done) > 10:
        assert revised.steps == wanted
