"""Count models, against the published formulas, worked examples and (if installed) KenLM."""

import gzip
import math
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT, script
from hypothesis import given
from hypothesis import strategies as st

import lm_count
import nextword
from nextword import UserError, kenlm
from nextword.counts import build
from nextword.models.counts import CountModel
from nextword.text.tokenizers import make_tokenizer
from nextword.text.vocab import Vocab


def textbook(sentences, words, order, prune=0):
    """Interpolated modified Kneser-Ney, straight from its definition."""
    seen = Counter()
    for sentence in sentences:
        line = ("<s>", *sentence, "<eos>")
        seen.update(
            line[max(0, end - n) : end]
            for end in range(2, len(line) + 1)
            for n in range(1, min(order, end) + 1)
        )
    before = Counter(gram[1:] for gram in seen)
    count = {g: seen[g] if len(g) == order or g[0] == "<s>" else before[g] for g in seen}

    def discount(gram):
        if len(gram) > 1 and seen[gram] <= prune:
            return count[gram]
        n = Counter(c for g, c in count.items() if len(g) == len(gram))
        d = [0]
        if n[1] and n[2] and n[3]:
            d = [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)]
        return (d if min(d) > 0 else [0.5, 1, 1.5])[min(count[gram], 3) - 1]

    def prob(context, word):
        lower = prob(context[1:], word) if context else 1 / len(words)
        after = [gram for gram in count if gram[:-1] == context]
        if not after:
            return lower
        own = (
            count[(*context, word)] - discount((*context, word)) if (*context, word) in count else 0
        )
        return (own + sum(map(discount, after)) * lower) / sum(count[gram] for gram in after)

    return lambda history, word: prob(("<s>", *history)[1 - order :] if order > 1 else (), word)


WORDS = ["<eos>", "<unk>", *"abcdef"]
sentences = st.lists(st.sampled_from("aaaabbbccde"), max_size=7)


@given(
    st.lists(sentences, min_size=1, max_size=25), sentences, st.integers(1, 8), st.integers(0, 2)
)
def test_kneser_ney_follows_its_definition(text, history, order, prune):
    vocab = Vocab(WORDS, [0] * len(WORDS))
    ids = vocab.encode(word for line in text for word in [*line, "<eos>"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "CHUNK", 5)
        trie, _ = build.estimate(ids, vocab, order, prune=[0, prune][:order])
    model, prob = CountModel(vocab, make_tokenizer(), trie), textbook(text, WORDS, order, prune)
    for words in (history, text[0]):
        [row] = model.next_logprobs(model.advance([model.start()], [vocab.encode(words)]))
        assert np.exp(row) == pytest.approx([prob(words, word) for word in WORDS], rel=1e-4)


def train(text, **settings):
    Path("text.txt").write_text(text, "utf-8")
    return nextword.load(lm_count.train(lm_count.Settings(train="text.txt", **settings)))


def test_the_penn_treebank_gives_kenlms_counts_and_the_published_perplexity():
    facts = nextword.load(lm_count.train()).info()
    assert facts["sizes"][1:] == [264_990, 586_558, 717_733, 737_952]
    assert facts["scores"]["test"]["perplexity"] == pytest.approx(141.19, abs=0.02)


def test_maximum_likelihood_is_the_chain_rule_over_frequencies():
    model = train("a b\na c\nb a b\n", order=2, smoothing="mle", arpa="mle.arpa")
    assert math.exp(model.score("a b").logprob) == pytest.approx(2 / 3 * 2 / 3 * 2 / 3)
    assert model.score("c a").logprob == -math.inf
    assert model.predict("never-seen", 1)[0] == ("a", pytest.approx(3 / 10))
    assert nextword.load("mle.arpa").score("c a").logprob < -99


@pytest.mark.parametrize("order", [1, 3, 8])
@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [("one\n", "space"), ("a b c\nb c d\n" * 9, "space"), ("abab abba\n" * 50, "char")],
)
def test_awkward_corpora_give_valid_models_that_read_back(text, tokenizer, order):
    model = train(text, order=order, tokenizer=tokenizer, arpa="lm.arpa.gz")
    assert np.exp(model.core.next_logprobs([model.context("a").state])).sum() == pytest.approx(1)
    for line in ("b a zzz d", text.split("\n")[0]):
        score = model.score(line)
        again = nextword.load("lm.arpa.gz").score(" ".join(score.tokens[:-1]))
        assert math.isfinite(score.logprob) and again.logprob == pytest.approx(
            score.logprob, abs=1e-4
        )


def test_a_corpus_too_large_for_memory_is_refused_with_the_estimate(monkeypatch):
    monkeypatch.setattr(build.psutil, "virtual_memory", lambda: SimpleNamespace(available=10**9))
    with pytest.raises(UserError, match=r"needs about 11\.0 GB.*lower order"):
        build.check_memory(10**8, 5)


def test_saving_replaces_only_a_model_and_only_when_asked():
    train("a b\n", out="model", arpa="lm.arpa")
    for settings in (dict(out="model"), dict(arpa="lm.arpa")):
        with pytest.raises(UserError, match="--overwrite"):
            train("c d\n", **settings)
    assert "c" in train("c d\n", out="model", overwrite=True).core.vocab.ids
    Path("model/notes.txt").touch()
    with pytest.raises(UserError, match="something other than one model"):
        train("e f\n", out="model", overwrite=True)


ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=2

\\1-grams:
-2\t<unk>\t0
-99\t<s>\t-0.5
-1\t</s>\t0
-0.6\tred\t-0.25
-0.7\tfox\t-0.125

\\2-grams:
-0.3\t<s> red\t-0.0625
-0.2\tred fox\t0
-0.4\tfox </s>\t0

\\3-grams:
-0.1\t<s> red fox
-0.05\tfox red fox

\\end\\
"""
BY_HAND = {
    "red fox": [-0.3, -0.1, -0.4],
    "red red": [-0.3, -0.0625 - 0.25 - 0.6, -0.25 - 1],
    "fox red fox": [-0.5 - 0.7, -0.125 - 0.6, -0.05, -0.4],  # `fox red` itself was pruned
    "owl": [-0.5 - 2, -1],
}


def open_arpa(data):
    Path("lm.arpa").write_bytes(data.encode() if isinstance(data, str) else data)
    return kenlm.Model("lm.arpa")


@pytest.mark.parametrize(
    "data",
    [
        ARPA,
        ARPA.replace("\n", "\r\n"),
        ARPA.replace("\n", "\r"),
        ARPA.replace("\t", "  ").rstrip(),
        "\ufeff" + ARPA,
        "Made by some tool, for \\data\\ lovers\n\n" + ARPA.replace("1=5", "1 = 5"),
        ARPA.replace("-0.05", "-5E-2").replace("-0.3", "-.03e+1").replace("-0.6", "-6e-01"),
        ARPA.replace("3=2", "3=2\nngram 4=0"),
        ARPA.replace("3=2", "3=2\nngram 4=0").replace("\\end", "\\4-grams:\n\n\\end"),
        ARPA.replace("<unk>", "<UNK>"),
        ARPA.replace("\t0\n", "\n").replace("-99", "-inf"),
        gzip.compress(ARPA.encode()),
    ],
)
def test_arpa_as_tools_write_it_gives_the_scores_the_format_defines(data):
    model = open_arpa(data)
    for line, expected in BY_HAND.items():
        assert [s for s, _, _ in model.full_scores(line)] == pytest.approx(expected, abs=1e-6)
    assert model.score_lines(list(BY_HAND) * 20) == pytest.approx(
        [*map(sum, BY_HAND.values())] * 20
    )


def test_arpa_without_unk_gives_unknown_words_kenlms_floor():
    model = open_arpa(ARPA.replace("-2\t<unk>\t0\n", "").replace("1=5", "1=4"))
    assert model.score("owl") == pytest.approx(-101.5)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (ARPA[: ARPA.index("red fox\t0")], "line 15: the file is cut short"),
        (ARPA.replace("\\end\\", ""), "cut short"),
        (ARPA.replace("2=3", "2=4"), "line 18: the header says 4 2-grams, but there are 3"),
        (ARPA.replace("red fox\t0", "red owl\t0"), "line 15: expected"),
        (ARPA.replace("-0.7", "-0,7"), "line 11: expected"),
        (ARPA.replace("-0.4", "0.4"), "line 16: expected"),
        ("<!doctype html>\n<p>Sign in</p>", "a web page"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0\0", "KenLM binary"),
        ("", "not an ARPA file"),
    ],
)
def test_a_bad_arpa_file_is_explained(data, cause):
    with pytest.raises(OSError, match=cause):
        open_arpa(data)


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
    assert a != b and model.BaseScore(b, "fox", b) == pytest.approx(-0.7)


@pytest.mark.parametrize("name", ["gru", "mixture", "counts"])
def test_kenlms_calls_work_on_any_model(models, name):
    model, state = kenlm.Model(models(name)), kenlm.State()
    expected = nextword.load(models(name)).score("the cat often purrs").logprob / math.log(10)
    model.BeginSentenceWrite(state)
    steps = [model.BaseScore(state, word, state) for word in "the cat often purrs </s>".split()]
    assert sum(steps) == pytest.approx(expected, abs=1e-4)
    assert model.score("the cat often purrs") == pytest.approx(expected, abs=1e-4)


def lmplz(text, *flags):
    command = [sys.executable, "-m", "nextword.lmplz", *flags]
    arpa = subprocess.run(command, input=text, capture_output=True, check=True, cwd=ROOT).stdout
    return arpa, {line.split(b"\t")[1] for line in arpa.split(b"\n") if b"\t" in line}


def test_lmplz_keeps_every_line_and_splits_only_at_ascii_gaps():
    text = b'"Well, well!"\tsaid\r\n\nd\xe9j\xe0 no\xc2\xa0break <eos>'
    _, grams = lmplz(text, "-o", "2", "-S", "2G", "-T", "anywhere", "--discount_fallback")
    words = [b'"Well,', b'well!"', b"said", b"d\xe9j\xe0", b"no\xc2\xa0break", b"<eos>"]
    assert {gram for gram in grams if b" " not in gram} == {*words, b"<s>", b"</s>", b"<unk>"}
    assert {b"<s> </s>", b"said </s>", b"<eos> </s>"} < grams


def test_a_form_feed_inside_a_word_survives_arpa():
    model = open_arpa(lmplz(b"\fChapter one\nChapter a\fb\n", "-o", "2")[0])
    assert {"\fChapter", "Chapter", "a\fb"} < set(model.core.vocab.words)


def test_the_text_is_never_written_over():
    with pytest.raises(UserError, match="would replace an input"):
        train("a b\n", arpa="./text.txt", overwrite=True)
    assert script("nextword.lmplz", "-o", 2, "--text", "text.txt", "--arpa", "text.txt").returncode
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
    assert grams == {b"a", b"b", b"c", b"<s>", b"</s>", b"<unk>", b"<s> a", b"a b", b"<s> a b"}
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
