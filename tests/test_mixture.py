import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import lm_count
import nextword
from nextword import UserError
from nextword.models.mixture import Cache, Mixture
from nextword.models.saved import open_model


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
