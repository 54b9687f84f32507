"""The stand-ins for KenLM's Python module and for lmplz."""

import copy
import math
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, script
from hypothesis import given, settings
from hypothesis import strategies as st
from test_arpa import ARPA, BY_HAND, open_arpa
from test_counts import train

import lm_count
import nextword
from nextword import UserError, kenlm
from nextword import lmplz as command


def test_kenlms_calls():
    model = open_arpa(ARPA)
    assert (model.order, "fox" in model, "owl" in model, "<s>" in model) == (3, True, False, True)
    assert [rest for _, *rest in model.full_scores("red fox owl")] == [
        [2, False],
        [3, False],
        [1, True],
        [1, False],
    ]
    assert model.score(b"red fox", bos=False, eos=False) == pytest.approx(-0.6 - 0.2)
    assert model.perplexity("red fox") == pytest.approx(10 ** (0.8 / 3))
    a, b = kenlm.State(), kenlm.State()
    model.BeginSentenceWrite(a)
    assert [model.BaseScore(a, word, a) for word in ("red", "fox", "</s>")] == pytest.approx(
        BY_HAND["red fox"]
    )
    model.NullContextWrite(b)
    assert a == b and model.BaseScore(b, "fox", b) == pytest.approx(-0.7)


@pytest.mark.parametrize("name", ["gru", "mixture", "counts"])
def test_kenlms_calls_work_on_any_model(models, name):
    model, state = kenlm.Model(models(name)), kenlm.State()
    expected = nextword.load(models(name)).score("the cat often purrs").logprob / math.log(10)
    model.BeginSentenceWrite(state)
    steps = [model.BaseScore(state, word, state) for word in "the cat often purrs </s>".split()]
    assert sum(steps) == pytest.approx(expected, abs=1e-4)
    assert model.score("the cat often purrs") == pytest.approx(expected, abs=1e-4)


def test_the_rest_of_kenlms_module():
    open_arpa(ARPA)
    config = kenlm.Config()
    config.load_method, config.arpa_complain = kenlm.LoadMethod.LAZY, kenlm.ARPALoadComplain.NONE
    model = kenlm.Model("lm.arpa", config)
    assert repr(model) == "<Model from b'lm.arpa'>"
    assert not any(word in model for word in ("red fox", " red", "red\n", "", "<unk>"))

    def after(text):
        state = kenlm.State()
        for word in text.split(","):
            model.BaseScore(copy.deepcopy(state), word, state)
        return state

    assert model.BaseFullScore(kenlm.State(), "red fox", kenlm.State()) == pytest.approx((-2, 1, 1))
    assert after("owl") == after("red,</s>") == kenlm.State()  # nothing follows either
    assert len({after("red,fox"), after("owl,fox"), after("red")}) == 2
    assert sorted([after("red"), after("owl")]) == [after("owl"), after("red")]


PIECES = [*"红灯ёé😀", "e\u0301", "\u0323", "한", "\u1161", "red", "<s>", "</s>", "<unk>", "\udcff"]
PIECES += [*" " * 8, *"\t\f\n\0\xa0\u3000\u200b\ufeff\u2126"]


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    (folder / "text").write_text("红 灯 ё é red\n한 😀 ẹ́ Ω red é\n", "utf-8")
    how = dict(tokenizer="space", out=folder / "model", arpa=folder / "lm.arpa")
    lm_count.train(lm_count.Settings(train=folder / "text", **how))
    return [kenlm.Model(folder / name) for name in ("model", "lm.arpa")]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.booleans(), st.booleans())
@settings(max_examples=300)
def test_the_compiled_path_reads_any_text_as_the_tokeniser_does(scripts, line, bos, eos):
    for model in scripts:
        expected = sum(score for score, _, _ in model.full_scores(line, bos, eos))
        assert model.score(line, bos, eos) == pytest.approx(expected, abs=1e-5)
        alone = model.core.encode_lines([line]).ids.tolist()
        assert model.core.encode_lines([line] * 50).ids.tolist() == alone * 50


def lmplz(text, *flags):
    """The ARPA file that the command writes, and each n-gram's numbers."""
    Path("input").write_bytes(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["lmplz", *flags, "--text", "input", "--arpa", "out.arpa"])
        command.main.__wrapped__()
    arpa = Path("out.arpa").read_bytes()
    rows = [line.split(b"\t") for line in arpa.split(b"\n") if b"\t" in line]
    return arpa, {gram: [float(first), *map(float, rest)] for first, gram, *rest in rows}


def test_lmplz_takes_every_flag_and_the_strays_that_recipes_leave():
    text = (ROOT / "data/sample.en.txt").read_bytes()
    flags = "-S 10% --sort_block 8M --minimum_block 1K --block_count 4 --vocab_estimate 9 "
    flags += "--renumber --verbose_header --interpolate_unigrams=true --intermediate unused -T ."
    strays = ["--discount_fallback", "-", "-o3", "", "--prune", "0", "", "--limit_vocab_file", ""]
    assert lmplz(text, *flags.split(), *strays)[0] == lmplz(text, "-o", "3")[0]
    assert script("nextword.lmplz", "-o", 3, "-", input=text.decode()).stdout.startswith("\\data")
    assert [command.memory_size(s) for s in ("3", "3b", "2G")] == [3072, 3, 2**31]


def test_lmplz_flags_that_change_the_unigrams():
    """Each of a, b and </s> has an adjusted count of 1, of which it gives up half."""
    for flags, word, unknown in [
        ([], 1 / 6 + 1 / 8, 1 / 8),
        (["--interpolate_unigrams", "0"], 1 / 6, 1 / 2),
        (["--vocab_pad", "10"], 1 / 6 + 1 / 20, 1 / 20),
    ]:
        _, grams = lmplz(b"a b\n", "-o", "2", *flags)
        assert [10 ** grams[w][0] for w in (b"a", b"<unk>")] == pytest.approx([word, unknown], 1e-5)


def test_collapsed_values_give_whole_sentences_the_same_scores():
    text, line = (ROOT / "data/sample.en.txt").read_bytes(), "The keeper zzz rings the bell."
    expected = open_arpa(lmplz(text, "-o", "3")[0]).score(line)
    _, grams = lmplz(text, "-o", "3", "--collapse_values")
    words, total = (b"<s>", *line.replace("zzz", "<unk>").encode().split(), b"</s>"), 0
    for end in range(1, len(words) + 1):
        endings = (b" ".join(words[start:end]) for start in range(end))
        total += next(grams[gram][0] for gram in endings if gram in grams)
    assert total == pytest.approx(expected, abs=1e-4)
    assert not any(backoff for _, *rest in grams.values() for backoff in rest)


def test_lmplz_keeps_every_line_and_splits_only_at_ascii_gaps():
    text = b'"Well, well!"\tsaid\r\n\nd\xe9j\xe0 no\xc2\xa0break <eos>'
    _, grams = lmplz(text, "-o", "2", "-S", "2G", "-T", "anywhere", "--discount_fallback")
    words = [b'"Well,', b'well!"', b"said", b"d\xe9j\xe0", b"no\xc2\xa0break", b"<eos>"]
    assert {gram for gram in grams if b" " not in gram} == {*words, b"<s>", b"</s>", b"<unk>"}
    assert {b"<s> </s>", b"said </s>", b"<eos> </s>"} < set(grams)


def test_a_form_feed_inside_a_word_survives_arpa():
    model = open_arpa(lmplz(b"\fChapter one\nChapter a\fb\n", "-o", "2")[0])
    assert {"\fChapter", "Chapter", "a\fb"} < set(model.core.vocab.words)


def test_the_text_is_never_written_over():
    with pytest.raises(UserError, match="would replace an input"):
        train("a b\n", arpa="./text.txt", overwrite=True)
    with open("text.txt") as text:
        redirected = script(
            "nextword.lmplz", "-o", 2, "--arpa", "text.txt", "--overwrite", stdin=text
        )
    piped = script("nextword.lmplz", "-o", 2, "--arpa", "text.txt", input="a b\n")
    assert "replace an input" in redirected.stderr and "not an ARPA file" in piped.stderr
    assert Path("text.txt").read_text() == "a b\n"


def test_output_goes_through_a_link():
    Path("real").mkdir()
    Path("link").symlink_to("real")
    train("a b\n", out="link")
    assert Path("link").is_symlink() and Path("real/model.json").exists()


def test_lmplz_prunes_and_limits_the_vocabulary(tmp_path):
    Path("words").write_text("a b\nc")
    flags = ["-o", "3", "--prune", "0", "1", "--limit_vocab_file", str(tmp_path / "words")]
    arpa, grams = lmplz(b"a b d\na b d\na c\n", *flags)
    assert set(grams) == {b"a", b"b", b"c", b"<s>", b"</s>", b"<unk>", b"<s> a", b"a b", b"<s> a b"}
    core = open_arpa(arpa).core
    states = core.advance([core.start()] * 2, [core.vocab.encode("a"), core.vocab.encode("ab")])
    assert np.exp(core.next_logprobs(states)).sum(1) == pytest.approx([1, 1], abs=1e-5)
    assert script("nextword.lmplz", "-o", 2, "--prune", 2, 1, input="a b").returncode == 2


@pytest.mark.parametrize("order", [1, 4])
def test_kenlm_reads_what_we_write_and_agrees(order):
    theirs = pytest.importorskip("kenlm")
    lines = (ROOT / "data/sample.en.txt").read_text().splitlines()
    ours = open_arpa(lmplz("\n".join(lines).encode(), "-o", str(order))[0])
    peer, rng = theirs.Model("lm.arpa"), random.Random(0)
    for line in [
        *lines,
        *(" ".join(rng.sample([*s.split(), "zzz", "<s>", "</s>"], 6)) for s in lines),
    ]:
        for ends in ((True, True), (False, False)):
            expected = list(peer.full_scores(line, *ends))
            assert np.allclose(list(ours.full_scores(line, *ends)), expected, atol=1e-4)


def test_states_are_equal_where_kenlms_are():
    theirs = pytest.importorskip("kenlm")
    text = (ROOT / "data/sample.en.txt").read_text()
    open_arpa(lmplz(text.encode(), "-o", "3", "--prune", "0", "0", "1")[0])
    classes = []
    for module in (theirs, kenlm):
        model, states = module.Model("lm.arpa"), [module.State()]
        model.BeginSentenceWrite(states[0])
        for word in text.replace("\n", " </s> zzz ").split():
            states.append(module.State())
            model.BaseScore(states[-2], word, states[-1])
        classes.append([states.index(state) for state in states])
    assert classes[0] == classes[1]
