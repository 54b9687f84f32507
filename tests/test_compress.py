"""Merging, pruning and quantising, against brute force on models small enough to enumerate."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from conftest import farm
from hypothesis import given
from hypothesis import strategies as st
from test_arpa import arpa_text, tables
from test_counts import zipf_text

import lm_count
import nextword
from nextword import UserError
from nextword.counts import compact, orders, prune, queries
from nextword.counts.arpa import save_arpa
from nextword.counts.build import estimate
from nextword.models.base import Sequences
from nextword.models.counts import CountModel
from nextword.models.mixture import Mixture
from nextword.store.load import open_model
from nextword.tasks.compress import as_count_model, compress
from nextword.text.tokenizers import make_tokenizer


def arpa_entries(model):
    """Each n-gram of the model's ARPA file, with its probability."""
    save_arpa(model.trie, model.vocab, Path("out.arpa"))
    rows = [line.split("\t") for line in Path("out.arpa").read_text("utf-8").splitlines()]
    return {tuple(row[1].split()): 10 ** float(row[0]) for row in rows if len(row) > 1}


def distributions(model, histories):
    states = model.advance([model.start()] * len(histories), histories)
    return np.exp(model.next_logprobs(states).astype(float))


def test_a_merged_model_has_the_union_of_the_ngrams_with_the_mixtures_probabilities(models):
    members = [open_model(models(name)) for name in ("counts", "arpa", "pruned")]
    mixture = Mixture(members, [0.5, 0.3, 0.2], unknown_shares=[0.5] * 3)
    merged = as_count_model(mixture)
    entries = arpa_entries(merged)
    assert set(entries) == {gram for member in members for gram in arpa_entries(member)}
    for gram, prob in entries.items():
        if gram[0] == "<s>" and len(gram) > 1:
            ids = mixture.vocab.encode(word.replace("</s>", "<eos>") for word in gram[1:])
            assert prob == pytest.approx(distributions(mixture, [ids[:-1]])[0, ids[-1]], rel=1e-4)
    histories = list(itertools.product(range(len(merged.vocab)), repeat=3))
    assert np.allclose(distributions(merged, histories).sum(1), 1, atol=1e-4)


@given(tables)
def test_missing_suffixes_are_restored_and_change_no_score(table):
    Path("lm.arpa").write_text(arpa_text(table), "utf-8")
    model = open_model("lm.arpa")
    ngrams = [[()]]
    for order in orders.unpack(model.trie):
        below, words = ngrams[-1], order.words.tolist()
        ngrams.append([(*below[at], word) for at, word in zip(order.contexts, words, strict=True)])
        assert [below[at] for at in order.suffixes] == [gram[1:] for gram in ngrams[-1]]
        for gram, prob in zip(ngrams[-1], order.probs, strict=True):
            scores, _ = model.look_up(Sequences.of([gram]), [model.no_context], like_kenlm=True)
            assert gram == (model.bos,) or prob == pytest.approx(np.exp(scores[-1]), rel=1e-4)


@pytest.fixture(scope="module")
def trigram():
    """A model, its probability for every history and word, and each history's own."""
    ids, vocab = zipf_text(400, 6)
    model = CountModel(vocab, make_tokenizer(), estimate(ids, vocab, 3)[0])
    histories = list(itertools.product(range(6), repeat=2))
    probs, weights = distributions(model, histories).reshape(6, 6, 6), np.full((6, 6), 1 / 36)
    for _ in range(200):
        weights = (weights[..., None] * probs).sum(0)
    return model, histories, weights[..., None] * probs


def test_histories_have_their_stationary_probabilities(trigram, monkeypatch):
    monkeypatch.setattr(prune, "CONVERGED", 0)
    model, _, joint = trigram
    unpacked = orders.unpack(model.trie)
    found = prune.stationary(unpacked, model.vocab.eos).joint
    assert found[0][:-1] == pytest.approx(joint.sum((0, 1)), rel=1e-4)
    as_text = np.append(np.arange(6), model.vocab.eos)  # <s> is the end of the sentence before
    first, second = as_text[unpacked[1].contexts], unpacked[1].words
    at = unpacked[2].contexts
    assert found[1] == pytest.approx(joint.sum(0)[first, second], rel=1e-4)
    assert found[2] == pytest.approx(joint[first[at], second[at], unpacked[2].words], rel=1e-4)


def test_pruning_less_and_refitting_both_lower_the_relative_entropy(trigram):
    model, histories, joint = trigram
    pruner = prune.Pruner(orders.unpack(model.trie), model.vocab.eos)

    def entropy(unpacked):
        smaller = CountModel(model.vocab, model.tokenizer, orders.pack(unpacked))
        probs = distributions(smaller, histories)
        assert np.allclose(probs.sum(1), 1, atol=1e-4)
        return joint.ravel() @ np.log(distributions(model, histories) / probs).ravel()

    counts = [7, 15, 40, sum(model.trie.sizes)]
    refitted = [entropy(pruner.refit(count)) for count in counts]
    assert refitted == sorted(refitted, reverse=True) and abs(refitted[-1]) < 1e-5
    assert all(
        entropy(pruner.select(n)) > own for n, own in zip(counts[:-1], refitted, strict=False)
    )


@given(st.lists(st.integers(0, 9) | st.integers(0, 2**40), min_size=1, max_size=200))
def test_packed_integers_read_back(values):
    packed = compact.pack(np.array(values))
    assert [queries.integer(packed, at) for at in range(len(values))] == values


def test_quantised_weights_are_close_and_keep_zeros_and_outliers():
    values = np.append(-np.random.default_rng(0).gamma(2, 2, 20_000), [0, -np.inf, -230, 1.5])
    codes, [codebook] = compact.quantise(values.astype("f"), [slice(0, len(values))])
    assert codebook[codes[-4:]] == pytest.approx(values[-4:])
    assert np.abs(codebook[codes[:-4]] - values[:-4]).mean() < 0.025


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    ids, vocab = zipf_text(44_000, 500)
    for name, part in (("train", ids[:40_000]), ("valid", ids[40_000:])):
        (folder / name).write_text(" ".join(vocab.decode(part)).replace("<eos>", "\n"))
    lm_count.train(lm_count.Settings(train=folder / "train", out=folder / "model"))
    return folder


def test_quantising_keeps_every_ngram_and_nearly_the_perplexity(large):
    report = compress(large / "model", "small", valid=large / "valid")
    before, after = report["before"], report["after"]
    assert after["ngrams"] == before["ngrams"] and after["bytes"] < before["bytes"] / 2.5
    assert after["perplexity"] == pytest.approx(before["perplexity"], rel=0.005)
    lines = (large / "valid").read_text()
    assert nextword.load("small").eval(lines).perplexity == pytest.approx(after["perplexity"], 1e-4)
    exact, rounded = (arpa_entries(open_model(path)) for path in (large / "model", "small"))
    assert not exact.keys() ^ rounded.keys()
    errors = np.abs(np.log(list(rounded.values())) - np.log(list(exact.values())))
    assert errors.mean() < 0.01 and errors.max() < 0.2


def test_the_command_fills_a_budget_without_passing_it(large, run):
    out, _ = run("compress", large / "model", "--out", "a", "--max-size", "60kB", "--json")
    size = sum(file.stat().st_size for file in Path("a").iterdir())
    assert 58_000 < size == out[0]["after"]["bytes"] <= 60_000
    out, _ = run("compress", "a", "--out", "b", "--max-ngrams", 2000)
    assert 1990 < sum(open_model("b").trie.sizes) <= 2000 and "sampled" in out


@pytest.mark.parametrize("order", [1, 5])
def test_compressing_again_does_not_magnify_the_rounding(large, order):
    Path("text.txt").write_text((large / "train").read_text() + farm(3000))
    lm_count.train(lm_count.Settings(train="text.txt", order=order, out="whole"))
    compress("whole", "once", valid=large / "valid")
    compress("once", "twice", valid=large / "valid")
    lines = farm(50, 4).replace("often", "the").replace("night", "cat").splitlines()
    whole, twice = (list(nextword.load(name).score_lines(lines)) for name in ("whole", "twice"))
    assert [s.logprob for s in twice] == pytest.approx([s.logprob for s in whole], abs=0.5)


@pytest.mark.parametrize("name", ["compressed", "mixture"])
def test_models_saved_in_format_3_score_as_they_did(name):
    folder = Path(__file__).parent / "saved/format-3"
    expected = json.loads((folder / "counts.json").read_text())[name]
    score = nextword.load(folder / name).score("The keeper lights the 灯 zzz")
    assert score.token_logprobs == pytest.approx(expected, abs=1e-4)


def test_kenlm_reads_a_merged_and_pruned_model(models):
    kenlm = pytest.importorskip("kenlm")
    nextword.mix([models("counts"), models("arpa")], out="mixed", weights=[1, 1])
    compress("mixed", "small", max_ngrams=90)
    arpa_entries(open_model("small"))
    for line in farm(20, 3).splitlines():
        expected = nextword.load("small").score(line).logprob / math.log(10)
        assert kenlm.Model("out.arpa").score(line) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "limits", "cause"),
    [
        ("gru", {}, "neural model"),
        ("mixture", {}, "cache"),
        ("counts", {"max_size": "1kB"}, "vocabulary alone takes"),
        ("counts", {"max_ngrams": 3}, "vocabulary alone is"),
    ],
)
def test_what_cannot_be_compressed_is_explained(models, name, limits, cause):
    with pytest.raises(UserError, match=cause):
        compress(models(name), "small", **limits)
    assert not Path("small").exists()
