"""Rescoring n-best lists."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import SOUNDS, farm

import lm_count
import nextword
from nextword.tasks import rescore
from nextword.tasks.wer import error_rate, word_errors


def counted(text, out="counted", **settings):
    Path(f"{out}.txt").write_text(text, "utf-8")
    return nextword.load(lm_count.train(lm_count.Settings(train=f"{out}.txt", out=out, **settings)))


@pytest.fixture(params=["gru", "counts", "mixture"])
def model(request, models):
    return nextword.load(models(request.param))


def test_tuned_rescoring_mends_what_the_recogniser_gets_wrong(model):
    rng, nbest, truth = np.random.default_rng(0), {}, {}
    for id, line in enumerate(
        farm(60, 5).replace("cow", "cat").replace("moos", "purrs").splitlines()
    ):
        texts = {line, *(line.replace(sound, "hums") for sound in SOUNDS.values()), line[4:]}
        nbest[str(id)], truth[str(id)] = [(t, rng.normal()) for t in sorted(texts)], line
    before = model.rescore(nbest, rescore.Weights(0, 0, 0))
    after = model.rescore(nbest, model.tune_rescore(nbest, truth))
    assert error_rate(before, truth) > 0.08 and error_rate(after, truth) < 0.01


def test_unknown_words_do_not_win_because_unk_is_common():
    model = counted("<unk> <unk>\n" * 50 + "good words\n")
    assert model.score("qq zz").logprob > model.score("good words").logprob
    nbest = {"1": [("qq zz", 0.0), ("good words", 0.0)]}
    assert model.rescore(nbest, rescore.Weights(1, 0, 0)) == {"1": "good words"}


def test_word_error_rate_on_worked_examples():
    assert error_rate({"1": "a x c d e"}, {"1": "a b c d"}) == 2 / 4
    assert error_rate({"1": "今天 很好"}, {"1": "今天不好"}) == 1 / 4
    assert word_errors("cafe\u0301", "café") == 0
    assert word_errors("THE KEEPER RINGS", "The keeper sings") == 1


def test_rescore_tunes_keeps_weights_and_reports_error_rates(run):
    Path("nbest").write_text("u1\t1\t-1\tthe cat never barks\nu1\t2\t-2\tthe cat never purrs\n")
    Path("ref").write_text("u1 the cat never purrs\n")
    flags = ["--tune", "nbest", "ref", "--save-weights", "w.json", "--ref", "ref"]
    out, err = run("rescore", "counts", "nbest", *flags)
    assert out == "u1 the cat never purrs\n" and "25.00% before, 0.00% after" in err
    assert run("rescore", "counts", "nbest", "--weights", "w.json")[0] == out
    assert "--overwrite" in run("rescore", "counts", "nbest", *flags, status=2)[1]


@pytest.mark.parametrize("arpa", [False, True])
def test_tuning_subtracts_the_word_frequencies_that_the_recogniser_already_knows(arpa):
    """The recogniser here favours common words, which the model would favour a second time."""
    model = counted("a common\n" * 200 + "b common\n" * 6 + "b rare\n" * 4, order=2, arpa="lm.arpa")
    model = nextword.load("lm.arpa") if arpa else model
    nbest, truth = {}, {}
    for id, lead in enumerate(np.linspace(-0.5, 2, 20)):
        for first, right in [("a", "common"), ("b", "rare")]:
            nbest[f"{first}{id}"] = [(f"{first} common", lead), (f"{first} rare", 0.0)]
            truth[f"{first}{id}"] = f"{first} {right}"
    weights = model.tune_rescore(nbest, truth)
    assert weights.unigram < 0 and model.rescore(nbest, weights) == truth
    assert model.rescore(nbest, weights[:3]) != truth


def test_weights_files_are_checked(run):
    Path("nbest").write_text("u\t1\t-1\tthe cat never barks\nu\t2\t-2\tthe cat never purrs\n")
    Path("w").write_text('{"model": 1, "length": 0, "unknown": 0}')
    assert run("rescore", "counts", "nbest", "--weights", "w")[0] == "u the cat never purrs\n"
    for text in ("[1, 0, 0]", '{"model": 1}', '{"model": NaN, "length": 0, "unknown": 0}', "{"):
        Path("w").write_text(text)
        assert "JSON" in run("rescore", "counts", "nbest", "--weights", "w", status=2)[1]


def test_a_second_model_gets_its_own_weight(run):
    counted("big\nsmall\nship\nboat\n", "words", order=1)
    counted("big ship\nsmall boat\n" * 9, "pairs", order=2)
    nbest = "1 1 -1 big boat\n1 2 -2 big ship\n2 1 -1 small ship\n2 2 -2 small boat\n"
    Path("nbest").write_text(nbest)
    Path("ref").write_text("1 big ship\n2 small boat\n")
    command = ["rescore", "words", "nbest"]
    run(*command, "--others", "pairs", "--tune", "nbest", "ref", "--save-weights", "w")
    assert json.loads(Path("w").read_text())["others"][0] > 0
    assert run(*command, "--others", "pairs", "--weights", "w")[0] == Path("ref").read_text()
    assert "for 1 other models" in run(*command, "--weights", "w", status=2)[1]
