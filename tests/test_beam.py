import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextword.decoding.beam import beam_search
from nextword.decoding.processors import compose, suppress, suppress_first
from nextword.decoding.sampling import keep_top_k, keep_top_p, make_sampler
from nextword.decoding.topk import largest
from nextword.models.base import Model
from nextword.tasks.words import next_words
from nextword.text.tokenizers import make_tokenizer
from nextword.text.vocab import Vocab


class Dice(Model):
    """A different random distribution after every history; `<unk>` is always the likeliest."""

    tokenizer = make_tokenizer()
    vocab = Vocab(["<unk>", "<eos>", "a", "b", "c"], [1] * 5)

    def __init__(self, seed):
        self.seed = seed

    def start(self):
        return ()

    def advance(self, states, tokens):
        return [(*state, *run) for state, run in zip(states, tokens, strict=True)]

    def next_logprobs(self, states):
        rngs = (np.random.default_rng([self.seed, *state]) for state in states)
        return np.log([[0.6, *0.4 * rng.dirichlet([0.5] * 4) + 1e-9] for rng in rngs])


def exhaustive(model, state, max_length):
    found = []
    for length in range(1, max_length + 1):
        for ids in itertools.product([2, 3, 4], repeat=length):
            steps = model.next_logprobs([(*state, *ids[:at]) for at in range(length + 1)])
            found.append((steps[range(length + 1), [*ids, 1]].sum(), ids))
    return sorted(found, reverse=True)


@pytest.mark.parametrize("seed", range(8))
def test_a_wide_beam_finds_what_exhaustive_search_finds(seed):
    model, states = Dice(seed), [(), (2,), (4, 3)]
    for state, beams in zip(states, beam_search(model, states, 36, max_length=3), strict=True):
        best = exhaustive(model, state, 3)[:36]
        assert [beam.ids for beam in beams] == [ids for _, ids in best]
        assert [beam.logprob for beam in beams] == pytest.approx([score for score, _ in best])


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_prefixes_in_one_batch_do_not_affect_each_other(seed, width):
    model, states = Dice(seed), [(), (2,), (4, 3)]
    alone = [beam_search(model, [state], width, max_length=6)[0] for state in states]
    assert beam_search(model, states, width, max_length=6) == alone


@given(st.integers(0, 10**6))
def test_a_beam_of_one_is_greedy(seed):
    model, ids = Dice(seed), ()
    while len(ids) < 6:
        first = 1 if ids else 2
        best = first + int(model.next_logprobs([ids])[0, first:].argmax())
        if best == 1:
            break
        ids += (best,)
    assert beam_search(model, [()], 1, max_length=6)[0][0].ids == ids


def test_special_tokens_are_never_offered_as_words():
    words = next_words(Dice(0), [()], [[]])[0].top(10)
    assert sorted(word for word, _ in words) == ["a", "b", "c"]


@given(st.integers(0, 99), st.integers(1, 3000), st.integers(1, 700))
def test_largest_agrees_with_a_full_sort(seed, size, count):
    values = np.random.default_rng(seed).integers(0, 200, size) + np.arange(size) // 10.0
    values[: size // 3 * (seed % 2)] = -np.inf
    expected = [at for at in np.argsort(-values, kind="stable")[:count] if values[at] > -np.inf]
    assert largest(values, count).tolist() == expected


@pytest.mark.parametrize(
    ("temperature", "truncations", "expected"),
    [
        (1, [], [0.5, 0.3, 0.15, 0.05]),
        (1, [keep_top_k(2)], [0.625, 0.375, 0, 0]),
        (1, [keep_top_p(0.9)], [10 / 19, 6 / 19, 3 / 19, 0]),
        (1, [keep_top_k(3), keep_top_p(0.82)], [0.625, 0.375, 0, 0]),
        (0.5, [], np.array([100, 36, 9, 1]) / 146),
    ],
)
def test_sampling_draws_from_the_right_distribution(temperature, truncations, expected):
    sampler = make_sampler(np.random.default_rng(0), temperature, truncations)
    draws = [sampler(np.log([0.5, 0.3, 0.15, 0.05])) for _ in range(4000)]
    assert np.bincount(draws, minlength=4) / 4000 == pytest.approx(expected, abs=0.025)


def test_a_beam_wider_than_one_batch_finds_the_same(monkeypatch):
    model, states, batches = Dice(3), [(), (2,), (4, 3)], []
    whole = beam_search(model, states, 20, max_length=4)
    next_logprobs = model.next_logprobs
    monkeypatch.setattr(
        model, "next_logprobs", lambda s: batches.append(len(s)) or next_logprobs(s)
    )
    monkeypatch.setattr("nextword.decoding.beam.CELLS", 7 * len(model.vocab))
    assert beam_search(model, states, 20, max_length=4) == whole
    assert max(batches) == 7


def test_processors_compose_and_leave_a_beams_score_true():
    def favour_c(generated, scores):
        scores[4] += 50

    model = Dice(1)
    [[beam]] = beam_search(
        model, [()], 1, 3, [compose([favour_c, suppress_first([4])]), suppress([2])]
    )
    assert beam.ids == (3, 4, 4)
    assert (pytest.approx(beam.logprob), beam.ids) in exhaustive(model, (), 3)
