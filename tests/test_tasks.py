"""Predicting, scoring, generating and vectors, through the Python API."""

import math
import shutil
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, farm
from hypothesis import given
from hypothesis import strategies as st

import lm_count
import nextword
from nextword import UserError
from nextword.tasks.vectors import Vectors
from nextword.text.tokenizers import make_tokenizer
from nextword.text.vocab import Vocab


@pytest.fixture(scope="module", params=["gru", "ngram", "counts", "arpa", "mixture", "onnx-gru"])
def model(request, models):
    return nextword.load(models(request.param))


def counted(text, **settings):
    Path("text.txt").write_text(text, "utf-8")
    return nextword.load(lm_count.train(lm_count.Settings(train="text.txt", **settings)))


def test_predictions_are_the_probabilities_that_scoring_gives(model):
    candidates = model.predict("the owl often", top=3)
    assert candidates[0].word == "hoots"
    for word, prob in candidates:
        assert math.log(prob) == pytest.approx(
            model.score(f"the owl often {word}").token_logprobs[3], abs=1e-3
        )


def test_prompts_may_have_capitals_punctuation_unknown_words_or_any_length(model):
    assert model.predict('"The OWL, often') == model.predict("the owl often")
    assert model.context("the zebra often").prompt.unknown == ["zebra"]
    for text in ("", "the", "zebra " * 9):
        words = [word for word, _ in model.predict(text, top=100)]
        assert len(words) == len(model.core.vocab) - 2 and not {"<unk>", "<eos>"} & set(words)


def test_completion_and_banning(model):
    completions = model.predict("the owl often", prefix="H")
    assert [word for word, _ in completions] == ["hoots", "hums"]
    assert sum(prob for _, prob in completions) == pytest.approx(1)
    assert model.predict("the", prefix="zz") == []
    assert "hoots" not in dict(model.predict("the owl often", 50, ban=["HOOTS"]))
    assert "hoots" not in dict(model.predict("the owl often", 50, ban=["often hoots"]))


@given(st.lists(st.sampled_from(["the", " ", " ", "ca", "t", "o", "wl", ",", "\n", " dog "])))
def test_typing_gives_what_reading_it_all_at_once_gives(model, keys):
    context = model.context()
    for key in keys:
        context = context.extend(key)
    whole = model.context("".join(keys))
    assert context.prompt == whole.prompt
    assert np.allclose(*model.core.next_logprobs([context.state, whole.state]), atol=1e-4)


def test_scores_mark_unknown_words_keep_blank_lines_and_follow_a_context(model):
    first, blank, last = model.score_lines(["the zebra barks", "", "the dog often barks"])
    assert (first.tokens, first.oov) == (["the", "zebra", "barks", "<eos>"], ["zebra"])
    assert blank.tokens == ["<eos>"]
    assert last.perplexity == pytest.approx(math.exp(-last.logprob / 5))
    right, wrong = model.score_lines("barks\npurrs\n", context="the dog often")
    assert right.logprob == pytest.approx(sum(last.token_logprobs[3:]), abs=1e-3)
    assert right.logprob > wrong.logprob


def test_mostly_unknown_text_is_explained(model, caplog):
    model.score("THE DOG OFTEN BARKS")
    assert "in lower case" in caplog.text


def test_eval_on_a_worked_example():
    model = counted("a a a a b <unk> <unk>\n", order=1, smoothing="mle")  # 1/2, 1/8, 1/4, 1/8
    result = model.eval(["a  b", "", "e\u0301 a"])
    assert result[:3] == (pytest.approx(2 ** (13 / 6)), 6, 1)
    assert result.perplexity_without_oov == pytest.approx(2 ** (11 / 5))
    assert (result.top1, result.top5) == (2 / 6, 5 / 6)
    assert result.bits_per_character == pytest.approx((13 + 3 * 8) / 8)


def test_a_stream_carries_its_state_across_batches(models):
    model, text = nextword.load(models("mixture")), farm(1100)
    whole = model.score(text.replace("\n", " <eos> "))
    assert model.eval(text, stream=True).perplexity == pytest.approx(whole.perplexity, rel=1e-4)


def test_generation_is_seeded_streamed_and_bounded(model):
    text = model.generate("the", seed=3, lines=3)
    assert text == model.generate("the", seed=3, lines=3) != model.generate("the", seed=4, lines=3)
    assert "".join(model.stream("the", seed=3, lines=3)) == " " + text
    assert text.count("\n") == 2 and "<" not in text
    assert 7 <= len(model.generate(seed=1, min_length=7, max_length=9).split()) <= 9
    assert model.generate("the dog never", beam_size=3).startswith("barks")
    for how in (dict(temperature=0), dict(beam_size=2)):
        assert "barks" not in model.generate("the dog never", ban=["Barks"], **how)


@pytest.mark.parametrize("how", [{}, dict(temperature=0), dict(beam_size=2)])
def test_a_long_generation_does_not_loop(model, how):
    words = model.generate(seed=1, min_length=80, **how).split()
    assert max(Counter(zip(words, words[1:], words[2:], words[3:], strict=False)).values()) == 1


def test_raw_chinese_suits_a_model_of_spaced_chinese_words():
    model = counted("我们 喜欢 北京 。\n他们 住 在 上海 。\n")
    assert model.generate("我们喜欢", temperature=0) == "北京。"


def test_words_used_alike_are_neighbours(models):
    for name in ("gru", "mixture", "onnx-gru"):
        assert nextword.load(models(name)).similar("Often", 1)[0].word == "never"
    with pytest.raises(UserError, match="no word vectors"):
        nextword.load(models("counts")).similar("often")


def test_what_else_lies_in_a_models_folder_is_no_part_of_it(models):
    model = counted("the cat purrs\n")
    size = model.info()["bytes"]
    shutil.copytree(models("gru"), model.path / "backup")
    assert model.info()["bytes"] == size
    with pytest.raises(UserError, match="no word vectors"):
        model.similar("cat")


def test_a_banned_phrase_is_banned_in_any_case_and_across_the_prompt():
    model = counted("the White House\nthe White House\nthe White cat\n")
    assert model.generate("the White", temperature=0) == "House"
    assert model.generate("the White", temperature=0, ban=["white house"]) == "cat"


def test_typing_after_a_long_text_rereads_it_at_most_once(monkeypatch):
    model, read = counted("one two three\n"), []
    context = model.context("one two " * 500 + "th").extend("ree").extend("x")
    advance = model.core.advance
    monkeypatch.setattr(model.core, "advance", lambda s, t: read.extend(t[0]) or advance(s, t))
    for key in " one tw":
        context = context.extend(key)
    assert 0 < len(read) < 8


def test_a_little_english_does_not_let_a_chinese_model_loop():
    model = counted("好的好的好的好的好的好的好的\n" * 9 + "他说ok go\n")
    assert "好的好的好的" not in model.generate(temperature=0, min_length=30)


def test_a_word_not_known_as_typed_stands_for_its_commonest_form(caplog):
    words = ["<unk>", "<eos>", "LONDON", "London", "PARIS", "Paris", "don't", "can't", "\u200e"]
    table = np.eye(4, dtype=np.float32)[[0, 0, 1, 2, 1, 2, 3, 3, 3]]
    vectors = Vectors(Vocab(words, [1, 1, 2, 90, 1, 9, 5, 5, 5]), make_tokenizer("words"), table)
    with caplog.at_level("INFO", "nextword"):
        assert vectors.similar("london", 1)[0].word == "Paris"
    assert "London" in caplog.text
    assert vectors.similar("LONDON", 1)[0].word == "PARIS"
    assert [word for word, cosine in vectors.similar("Don’t") if cosine > 0.9] == ["can't"]


def test_infer_answers_each_line_before_the_next_is_sent(models):
    command = [sys.executable, ROOT / "infer.py", "--model", models("counts"), "--input", "-"]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with subprocess.Popen(command, **pipes) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        answers = []
        for animal in ("owl", "dog"):
            print(f"the {animal} often", file=process.stdin, flush=True)
            answers.append(process.stdout.readline())
        watchdog.cancel()
    assert answers == ["hoots\n", "barks\n"]


def test_infer_says_what_is_missing_without_paddle():
    code = "import sys; sys.modules['paddle'] = None; import infer; infer.main()"
    command = [sys.executable, "-c", code, "--model", ROOT / "tests/saved/format-1/rnn"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert run.returncode == 2 and "paddlepaddle" in run.stderr.lower()
    assert run.stderr.count("\n") == 1
