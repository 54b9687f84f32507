"""CTC decoding, against exhaustive search and on made-up acoustics."""

import itertools
import json
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from conftest import farm
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import lm_count
import nextword
from nextword.decoding.ctc import search
from nextword.errors import UserError
from nextword.tasks.decode.hotwords import Hotwords, Match
from nextword.tasks.nbest import read_nbest

LABELS = ["<pad>", "<unk>", "|", *"abcdefghijklmnopqrstuvwxyz"]
UNPRUNED = dict(beam_size=1024, beam_threshold=1000)


def heard(text, labels=LABELS):
    """Two frames for each label. Of a pair in brackets, the first is a little clearer."""
    slots = text.replace("[", " [").replace("]", "] ").split() if isinstance(text, str) else []
    sounds = [s for part in slots for s in ([list(part[1:-1])] if "[" in part else map(list, part))]
    frames = []
    for options in sounds or text:
        row = np.full(len(labels), 1e-9)
        row[[labels.index(label) for label in options]] = [0.6, 0.4] if options[1:] else 1
        frames += [row, [1] + [1e-9] * (len(labels) - 1)]
    return np.log(frames)


def counted(text, **how):
    Path("text.txt").write_text(text, "utf-8")
    how = dict(train="text.txt", out="counted", order=3, overwrite=True) | how
    return nextword.load(lm_count.train(lm_count.Settings(**how)))


def all_texts(logits, written):
    """Every text's probability, summed over every alignment."""
    probs = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    totals = defaultdict(float)
    for path in itertools.product(range(len(written)), repeat=len(probs)):
        text = "".join(written[label] for label, _ in itertools.groupby(path))
        totals[" ".join(text.split())] += probs[range(len(probs)), path].prod()
    return totals


@pytest.mark.parametrize(
    "labels, training, tokenizer",
    [
        (["", " ", "a", "b"], "a b ab\nba a\nb b aa\nbb a\n", "space"),
        (["", " ", "a", "b"], "a b ab\nba a\nb b aa\nbb a\n", "char"),
        (["", "▁a", "▁ab", "b", "▁"], "a b ab\nabb a\nb b\n", "space"),
        (["", "天", "今", "明"], "今天\n明天天\n天明\n", "char"),
    ],
)
def test_the_search_equals_exhaustive_search(labels, training, tokenizer):
    model = counted(training, tokenizer=tokenizer)
    decoder = model.decoder(labels, weights=(0.7, 0.3, -1), **UNPRUNED)
    for seed in range(3):
        logits = np.random.default_rng(seed).normal(0, 1.5, (5, len(labels)))
        truth = all_texts(logits, [label.replace("▁", " ") for label in labels])
        found = decoder.nbest(logits, 1024)
        assert {t.text: math.exp(t.acoustic) for t in found} == pytest.approx(truth, rel=1e-4)
        assert [t.score for t in found] == sorted((t.score for t in found), reverse=True)
        known = [t for t in found if not model.score(t.text).oov]
        assert len(known) > 5
        for t in known:
            expected = math.log(truth[t.text]) + 0.7 * model.score(t.text).logprob
            assert t.score == pytest.approx(expected + 0.3 * len(t.words), abs=1e-3)
        assert decoder.decode(logits) == found[0].text


@pytest.mark.parametrize("name", ["gru", "ngram", "counts", "mixture"])
def test_every_kind_of_model_settles_what_the_audio_leaves_open(models, name):
    model = nextword.load(models(name))
    logits = heard("the|cat|often|[bp]urrs"), heard("the|[cd][ao][tg]|never|barks")
    texts = ["the cat often purrs", "the dog never barks"]
    decoder = model.decoder(LABELS, weights=(1.5, 1, 0))
    assert decoder.alphabet.greedy(logits[1]) == "the cat never barks"
    assert decoder.decode_batch(logits) == texts
    best = decoder.nbest(logits[1])[0]
    assert best.logprob == pytest.approx(model.score(best.text).logprob, abs=1e-3)


@pytest.mark.parametrize("tokenizer", ["words", "char"])
@pytest.mark.parametrize("case", [str.lower, str.upper, str.title])
def test_the_case_of_the_model_and_of_the_labels_may_differ(tokenizer, case):
    model = counted(case(farm(200).replace("\n", ".\n")), tokenizer=tokenizer, order=5)
    for written in (str.lower, str.upper):
        decoder = model.decoder(list(map(written, LABELS)))
        assert decoder.decode(heard("the|cow|often|[nm]oos")) == written("the cow often moos")


def test_labels_with_capitals_and_marks_keep_them():
    labels = [*LABELS, "T", "."]
    for text in (farm(200), farm(200).replace("the", "The").replace("\n", ".\n")):
        decoder = counted(text).decoder(labels)
        assert decoder.decode(heard("The|cow|often|[nm]oos.", labels)) == "The cow often moos."


@pytest.mark.parametrize("tokenizer", ["char", "zh-words"])
def test_chinese_homophones_are_settled(tokenizer):
    model = counted("今天天气很好\n他的汽车很好\n" * 5, tokenizer=tokenizer)
    labels = ["<blank>", *"今天气汽车很好他的"]
    best = model.decoder(labels).nbest(heard("今天天[汽气]很好", labels))
    assert best[0].text == "今天天气很好"
    assert "".join(word for word, _, _ in best[0].words) == "今天天气很好"


@pytest.fixture
def decoder(models):
    return nextword.load(models("counts")).decoder(LABELS)


def test_words_have_their_frames(decoder):
    logits = heard("|the||cow").repeat(2, 0)
    assert decoder.nbest(logits)[0].words == [("the", 4, 14), ("cow", 24, 34)]


def test_logits_log_probabilities_and_probabilities_are_alike(decoder):
    logprobs = heard("the|[cd][ao][tg]")
    forms = [logprobs, logprobs + 7, np.exp(logprobs), logprobs[None], logprobs.tolist()]
    scores = [decoder.nbest(form)[0].score for form in forms]
    assert scores == pytest.approx([scores[0]] * 5, abs=1e-4)
    assert decoder.decode(np.where(logprobs < -9, -np.inf, logprobs)) == decoder.decode(logprobs)


def test_labels_come_in_every_usual_form(models):
    model, logits = nextword.load(models("counts")), heard("the|cow")
    vocab = {label: LABELS.index(label) for label in sorted(LABELS)}
    Path("vocab.json").write_text(json.dumps(vocab))
    Path("tokens.txt").write_text("".join(f"{label} {id}\n" for label, id in vocab.items()))
    Path("lines.txt").write_text("\n".join(LABELS).replace("|", " "))
    for labels in (vocab, "vocab.json", Path("tokens.txt"), "lines.txt"):
        assert model.decoder(labels).decode(logits) == "the cow"
    assert model.decoder(LABELS[1:]).decode(np.roll(logits, -1, 1)) == "the cow"  # as NeMo's
    for pieces in (["", "▁the", "▁c", "ow"], ["[PAD]", "the", "c", "##ow"]):
        assert model.decoder(pieces).decode(np.eye(4)) == "the cow"
    for labels in (["", "今", "天"], {"a": 0, "b": 2}, [], [1, 2], {"eng": vocab}):
        with pytest.raises(UserError, match="labels"):
            model.decoder(labels)


def test_bad_logits_get_a_clear_answer(decoder):
    logits = heard("the")
    assert decoder.decode_batch([logits[:0], [], logits, logits[1:2]]) == ["", "", "the", ""]
    for bad, message in [
        (logits.T, "transpose"),
        (logits[:, 1:], "own labels"),
        (logits[0], "one utterance"),
        (np.stack([logits, logits]), "one utterance"),
        (np.vstack([logits, logits * np.nan]), "frame 6 holds NaN"),
        ("speech.wav", "numbers"),
    ]:
        with pytest.raises(UserError, match=message):
            decoder.decode(bad)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 99), st.lists(st.integers(0, 40), max_size=5))
def test_chunks_and_batches_change_nothing(decoder, monkeypatch, seed, cuts):
    logits = heard("the|big|cow|never|moo") + np.random.default_rng(seed).normal(0, 5, (42, 29))
    whole = decoder.nbest(logits, 3)
    assert list(decoder.nbest_batch([logits[::-1], logits], 3))[1] == whole
    with monkeypatch.context() as patch:
        patch.setattr(search, "MAX_HISTORIES", -100)  # as in a long stream
        stream = decoder.stream(3)
        partial = [stream.feed(chunk) for chunk in np.split(logits, sorted(cuts))]
        assert partial[-1] == decoder.stream(3).feed(logits) and stream.finish() == whole


def test_tuning_on_clear_audio_leaves_the_weights_alone(decoder):
    before = decoder.weights
    assert decoder.tune({"u": heard("the|cow")}, {"u": "the cow"}) == pytest.approx(before)


def test_hotwords_win_though_the_model_lacks_them(models, decoder):
    model, logits = nextword.load(models("counts")), heard("the|[ck]at|never|[hz]ums")
    assert decoder.decode(logits) == "the cat never hums"
    for hotwords, text in [
        (["Kat", "ZUMS"], "the kat never zums"),
        (["kat never"], "the kat never hums"),
    ]:
        assert model.decoder(LABELS, hotwords=hotwords, hotword_weight=12).decode(logits) == text


@pytest.mark.parametrize(
    "text, count",
    [("new york", 2), ("new new york city", 3), ("new town york", 0), ("in 北京 new york", 4)],
)
def test_only_whole_phrases_count_as_hotwords(text, count):
    hotwords, match = Hotwords(["New York", "new york city", "北京"]), Match()
    for word in text.split():
        match = hotwords.read(match, word)
    assert match.finished == count


def test_the_command_tunes_keeps_weights_and_writes_lists_that_rescore_reads(run):
    np.savez("dev", u1=heard("the|[cd][ao][tg]|never|barks"), u2=heard("the|cow|often|[nm]oos"))
    Path("ref").write_text("u1 THE DOG NEVER BARKS\nu2 THE COW OFTEN MOOS\n")
    Path("labels.json").write_text(json.dumps(LABELS))
    decode = ["decode", "counts", "dev.npz", "--labels", "labels.json"]
    out, err = run(*decode, "--tune", "dev.npz", "ref", "--save-weights", "w.json", "--ref", "ref")
    assert out == Path("ref").read_text().lower() and "25.00% before, 0.00% after" in err
    assert run(*decode, "--weights", "w.json")[0] == out
    assert run(*decode, "--json")[0][1]["words"][0] == {"word": "the", "start": 0, "end": 5}
    Path("list").write_text(run(*decode, "--nbest", 2)[0])
    assert [h.text[4:7] for h in read_nbest("list")["u1"]] == ["dog", "cat"]
    Path("dev.npz").write_bytes(Path("dev.npz").read_bytes()[:-50])
    assert "not a whole .npz" in run(*decode, status=2)[1]


def test_a_numbered_space_is_a_label_and_a_kaldi_symbol_is_not(models):
    names = ["<blk>", *(label.replace("|", " ") for label in LABELS[1:]), "#0", "#1"]
    Path("tokens.txt").write_text("".join(f"{name} {id}\n" for id, name in enumerate(names)))
    decoder = nextword.load(models("counts")).decoder("tokens.txt")
    assert decoder.decode(heard("the|cow")) == "the cow"


def test_labels_that_have_lost_their_first_blank_are_refused(models):
    decoder = nextword.load(models("counts")).decoder(LABELS[1:])
    with pytest.raises(UserError, match="blank"):
        decoder.decode(heard("the|cow|often|moos|at|night|the|cat"))


def test_weights_serve_only_the_task_that_they_were_tuned_for(run):
    Path("nbest").write_text("u\t1\t-1\tTHE COW BARKS\nu\t2\t-2\tTHE COW MOOS\n")
    Path("ref").write_text("u the cow barks\n")
    tune = ["--tune", "nbest", "ref", "--ref", "ref", "--save-weights", "w.json"]
    assert ": 0.00% before" in run("rescore", "counts", "nbest", *tune)[1]
    np.savez("dev.npz", u=heard("the"))
    Path("labels.json").write_text(json.dumps(LABELS))
    decode = ["dev.npz", "--labels", "labels.json", "--weights", "w.json"]
    assert "weights for rescore" in run("decode", "counts", *decode, status=2)[1]
