import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import farm

import lm_count
import nextword
from nextword import UserError
from nextword.models.base import Sequences
from nextword.models.caches import Cache, NeuralCache
from nextword.models.mixture import Mixture
from nextword.store.load import open_model
from nextword.tasks.score import evaluate, evaluate_lines


def unigram(name, text, **settings):
    Path(f"{name}.txt").write_text(text)
    how = dict(train=f"{name}.txt", order=1, smoothing="mle", out=name)
    return lm_count.train(lm_count.Settings(**how | settings))


def test_weights_match_the_share_of_text_each_member_explains_and_the_mixture_stands_alone():
    members = [unigram("a", "a a a\n"), unigram("b", "b b b\n")]
    Path("tune.txt").write_text("a a a\n" * 3 + "b b b\n")
    assert nextword.mix(members, "tune.txt", "mixed")["weights"] == pytest.approx([0.75, 0.25])
    shutil.rmtree("a")
    assert math.exp(nextword.load("mixed").score("b").token_logprobs[0]) == pytest.approx(0.1875)


def test_the_cache_hands_recent_words_a_fading_share():
    model = Mixture([open_model(unigram("m", "a b c\n"))], [1.0], Cache(0.5, 0.5))
    ids = model.vocab.encode("abc")
    states = model.advance([model.start()] * 2, [[], ids[:2]])
    empty, filled = np.exp(model.next_logprobs(states))[:, ids]
    assert empty == pytest.approx([0.25] * 3)
    assert filled == pytest.approx(0.25 * (1 - 0.375) + np.array([0.125, 0.25, 0]))


def test_the_cache_wins_on_bursty_text_and_belongs_to_one_caller():
    member = unigram("m", " ".join("abcdefgh") + "\n")
    Path("tune.txt").write_text("".join(f"{w} {w} {w}\n" * 30 for w in "abcdefgh"))
    facts = nextword.mix([member], "tune.txt", "mixed", cache=True)
    assert facts["scores"]["validation"]["perplexity"] < 4.5  # without a cache, 9
    model = nextword.load("mixed")
    before = model.predict("")
    assert model.predict("h h h")[0].word == "h"
    assert model.predict("") == before


def test_a_neural_cache_follows_its_formula_far_past_its_window(models):
    network = open_model(models("gru"))
    ids = network.vocab.encode(network.tokenizer.tokens(farm(450, 5)))
    states = [network.start()]
    for id in ids:
        states += network.advance(states[-1:], [[id]])
    probs = np.exp(network.next_logprobs(states))
    keys = np.array([state.hidden / np.linalg.norm(state.hidden) for state in states])
    scores = Mixture([network], [1.0], NeuralCache(0.8, 0.99, 6.0)).logprobs(Sequences.of([ids]))
    for at in (0, 1, 7, 250, 2000, 2001, len(ids) - 1):
        past = np.arange(max(0, at - 2000), at)
        votes = np.exp(6 * (keys[past] @ keys[at] - 1)) / (1 + 0.01 * (at - past))
        share = 0.8 * votes.sum() ** 0.5 / (votes.sum() ** 0.5 + 3)
        cached = votes[ids[past] == ids[at]].sum() / votes.sum() if at else 0
        expected = (1 - share) * probs[at, ids[at]] + share * cached
        assert np.exp(scores[at]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("cache", [Cache(0.3, 0.998), NeuralCache(0.8, 0.99, 6.0)])
def test_a_stream_of_several_batches_scores_as_one_sequence(models, cache):
    model, lines = Mixture([open_model(models("gru"))], [1.0], cache), farm(1100).splitlines()
    whole = evaluate(model, model.encode_lines(lines).ids, stream=True).perplexity
    assert evaluate_lines(model, lines, stream=True).perplexity == pytest.approx(whole, rel=1e-5)


def test_a_neural_cache_learns_what_follows_what(models):
    Path("tune.txt").write_text("the cat often barks\nthe dog never purrs\n" * 50)
    assert "sharpness" in nextword.mix([models("gru")], "tune.txt", "mixed", cache=True)["cache"]
    model, read = nextword.load("mixed"), Path("tune.txt").read_text()
    assert model.predict("the cat often")[0].word == "purrs"
    assert model.predict(read + "the cat often")[0].word == "barks"
    assert model.predict(read + "the dog never")[0].word == "purrs"


def test_probabilities_too_faint_for_single_precision_survive_mixing():
    Path("m.arpa").write_text("\\data\\\nngram 1=2\n\\1-grams:\n0 </s>\n-60 rare\n\\end\\\n")
    model = Mixture([open_model("m.arpa")], [1.0])
    logprob = model.next_logprobs([model.start()])[0, model.vocab.ids["rare"]]
    assert logprob == pytest.approx(-60 * math.log(10))


def test_members_with_different_tokenisers_are_refused():
    members = [unigram("a", "a b\n"), unigram("b", "a b\n", lowercase=True)]
    with pytest.raises(UserError, match="different tokenisers"):
        nextword.mix(members, "a.txt", "mixed")
    assert not Path("mixed").exists()


def test_only_a_members_own_files_are_copied():
    member = unigram("a", "a b\n")
    (member / "diary.txt").touch()
    nextword.mix([member], "a.txt", member / "mixed")
    assert not list(Path("a/mixed").rglob("diary.txt")) and not list(Path("a/mixed").rglob("mixed"))


def test_given_weights_are_normalised_and_used(run):
    members = [unigram("a", "a a b\n"), unigram("b", "a b b\n")]
    run("mix", members[0], members[1], "--weights", 3, 1, "--out", "mixed")
    assert nextword.load("mixed").predict("", 1)[0] == ("a", pytest.approx(0.75 / 2 + 0.25 / 4))
    for weights in ([1], [0, 0], [-1, 2], [math.nan, 1], [1, math.inf]):
        with pytest.raises(UserError, match="--weights needs 2"):
            nextword.mix(members, out="other", weights=weights)


def test_a_tuned_mixture_is_no_worse_than_its_best_member_on_text_with_unknown_words():
    own = unigram("own", farm(200) + "one two three\n", smoothing="kneser-ney", order=2)
    words = " ".join(f"word{number}" for number in range(5000))
    other = unigram("other", f"{words}\n{words}\n", smoothing="kneser-ney")
    Path("tune.txt").write_text(farm(50, 1).replace("owl", "yak"))
    nextword.mix([own, other], "tune.txt", "mixed")
    lines = farm(50, 2).replace("cat", "emu")
    alone, mixed = (nextword.load(name).eval(lines).bits_per_character for name in (own, "mixed"))
    assert mixed <= alone * 1.005
