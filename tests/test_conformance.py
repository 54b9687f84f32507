"""What every model must do."""

import pickle

import numpy as np
import pytest
from conftest import farm
from hypothesis import given
from hypothesis import strategies as st

import lm_count
from nextword.counts import queries
from nextword.decoding.beam import beam_search
from nextword.models.base import Model, Sequences
from nextword.models.caches import Cache, NeuralCache
from nextword.models.counts import CountModel
from nextword.models.mixture import Mixture
from nextword.store.load import open_model
from nextword.tasks.compress import compress

runs = st.lists(st.lists(st.integers(0, 1000), max_size=9), min_size=1, max_size=5)


PIECES = [
    "the",
    "cat",
    "x",
    "é",
    "<unk>",
    "<UNK>",
    "<s>",
    "</s>",
    "<eos>",
    *" " * 6,
    *"\t\xa0\x1c\ufeff",
]
NEURAL = ["gru", "lstm", "hashed", "ensemble", "ngram", "bigram"]
NEURAL += ["onnx-lstm", "onnx-ngram", "onnx-int8"]
CACHES = {"aged": Cache(0.3, 0.998), "neural": NeuralCache(0.8, 0.99, 6.0)}


COUNTS = ["counts", "pruned", "unigram", "arpa", "compressed", "subword"]


@pytest.fixture(scope="module", params=[*NEURAL, *COUNTS, "mixture", *CACHES])
def model(request, models, corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    if cache := CACHES.get(request.param):
        return Mixture([open_model(models(name)) for name in ("arpa", "gru")], [0.4, 0.6], cache)
    if request.param == "compressed":
        compress(models("counts"), out, max_ngrams=60, valid=corpus)
    elif request.param == "subword":
        lm_count.train(lm_count.Settings(train=corpus, out=out, tokenizer="subword"))
    else:
        out = models(request.param)
    return open_model(out)


def within(model, runs):
    return [[id % len(model.vocab) for id in run] for run in runs]


@given(runs)
def test_distributions_sum_to_one(model, runs):
    states = model.advance([model.start()] * len(runs), within(model, runs))
    is_quantised = isinstance(model, CountModel) and model.trie.is_compressed
    totals = np.exp(model.next_logprobs(states)).sum(1)
    assert np.allclose(totals, 1, atol=1e-2 if is_quantised else 1e-4)


@given(runs, runs)
def test_candidates_score_as_in_the_whole_distribution(model, runs, alternatives):
    runs, alternatives = (
        within(model, runs[: len(alternatives)]),
        within(model, alternatives[: len(runs)]),
    )
    states = model.advance([model.start()] * len(runs), runs)
    scores = model.candidate_logprobs(states, Sequences.of(alternatives))
    rows = model.next_logprobs(states)
    expected = [row[id] for row, ids in zip(rows, alternatives, strict=True) for id in ids]
    assert np.allclose(scores, expected, atol=1e-4)


def test_python_and_compiled_look_ups_agree(model, monkeypatch):
    if not isinstance(model, CountModel):
        pytest.skip("only count models have both")
    text = model.encode_lines(["the big cat often purrs", "the yak zzz never hums at night"])
    states = model.advance([model.start()] * 2, [ids[:3] for ids in text.split()])
    answers = []
    for threshold in (np.inf, 0):
        monkeypatch.setattr(queries, "PYTHON_TOKENS", threshold)
        answers.append(np.append(model.logprobs(text), model.next_logprobs(states)))
    assert np.array_equal(*answers)


def test_a_saved_model_pickles_by_its_path(model):
    if not model.pickled:
        pytest.skip("this mixture is not saved")
    text, data = model.encode_lines(["the cat often purrs"]), pickle.dumps(model)
    assert len(data) < 1000
    assert np.allclose(pickle.loads(data).logprobs(text), model.logprobs(text), atol=1e-5)


@pytest.mark.parametrize(
    "name", ["gru", "lstm", "untied", "shortcut", "hashed", "ensemble", "ngram"]
)
def test_a_network_scores_the_same_in_paddle(models, name):
    answers = []
    for model in (open_model(models(name)), open_model(models(name), use_paddle=True)):
        text = model.encode_lines(farm(4, 9).splitlines())
        states = model.advance([model.start()] * 4, [ids[:3] for ids in text.split()])
        scores = model.candidate_logprobs(states, text), model.next_logprobs(states).ravel()
        answers.append(np.concatenate([model.logprobs(text), *scores]))
    assert np.allclose(*answers, atol=1e-4)


@given(runs)
def test_scoring_whole_sequences_equals_stepping_through_them(model, runs):
    sequences = Sequences.of(within(model, runs))
    assert np.allclose(model.logprobs(sequences), Model.logprobs(model, sequences), atol=1e-4)


@given(runs, runs)
def test_sharing_prefixes_changes_no_score(model, starts, ends):
    runs = within(model, [start + end for start in starts for end in ends])
    states = model.advance(
        [model.start()] * sum(map(len, runs)), [run[:at] for run in runs for at in range(len(run))]
    )
    sequences = Sequences.of(runs)
    expected = model.next_logprobs(states)[np.arange(len(states)), sequences.ids] if states else []
    assert np.allclose(model.shared_logprobs(sequences), expected, atol=1e-4)


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), min_size=1, max_size=4))
def test_lines_encode_alike_in_any_company(model, lines):
    alone = [model.encode_lines([line]).ids.tolist() for line in lines]
    together = model.encode_lines(lines * 50).split()
    assert [ids.tolist() for ids in together] == alone * 50
    assert all(ids[-1] == model.vocab.eos != (ids[:-1] or [-1])[-1] for ids in alone)


@given(runs, st.integers(0, 9))
def test_a_kept_state_continues_where_it_stopped(model, runs, cut):
    runs = within(model, runs)
    states = model.advance([model.start()] * len(runs), [run[:cut] for run in runs])
    model.advance(states, [[0]] * len(runs))  # a branch, which must leave them as they were
    model.next_logprobs(states)[:] = 0
    rest = model.logprobs(Sequences.of([run[cut:] for run in runs]), states)
    whole = np.concatenate([model.logprobs(Sequences.of([run]))[cut:] for run in runs])
    assert np.allclose(rest, whole, atol=1e-4)


def test_a_sentence_scores_the_same_beside_a_much_longer_one(model):
    short, long = (model.vocab.encode(model.tokenizer.tokens(farm(n))) for n in (1, 420))
    together = model.logprobs(Sequences.of([short, long, [], short]))
    assert np.allclose(together[: len(short)], model.logprobs(Sequences.of([short])), atol=1e-4)
    assert np.allclose(together[: len(short)], together[-len(short) :], atol=1e-4)
    assert np.allclose(
        together, Model.logprobs(model, Sequences.of([short, long, [], short])), atol=1e-3
    )
    state = model.advance([model.start()], [long[:-5]])
    end = model.logprobs(Sequences.of([long[-5:]]), state)
    assert np.allclose(together[-len(short) - 5 : -len(short)], end, atol=1e-3)


def test_beams_are_distinct_and_carry_their_texts_score(model):
    prefixes = [[], model.vocab.encode(["the", "cat"]), [model.vocab.unk]]
    states = model.advance([model.start()] * 3, prefixes)
    for state, beams in zip(states, beam_search(model, states, 6, max_length=5), strict=True):
        assert len({beam.ids for beam in beams}) == 6
        assert beams == sorted(beams, reverse=True)
        for logprob, ids in beams:
            assert not {model.vocab.unk, model.vocab.eos} & set(ids)
            scores = model.logprobs(Sequences.of([[*ids, model.vocab.eos]]), [state])
            assert logprob == pytest.approx(scores.sum(), abs=1e-3)


def test_a_beam_of_one_begins_with_the_argmax(model):
    states = model.advance([model.start()], [model.vocab.encode(["the", "dog", "often"])])
    [row] = model.next_logprobs(states)
    row[[model.vocab.unk, model.vocab.eos]] = -np.inf
    [[beam]] = beam_search(model, states, 1, max_length=4)
    assert row[beam.ids[0]] == row.max()
