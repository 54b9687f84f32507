"""Whole words from any tokeniser: prediction, bans and generation."""

import itertools
import math
import random
from pathlib import Path

import numpy as np
import pytest
import regex
from conftest import ROOT, SMALL
from hypothesis import given
from hypothesis import strategies as st

import lm_count
import lm_rnn
import nextword
from nextword.store.networks import export_onnx
from nextword.tasks.context import read_contexts
from nextword.tasks.generate import GenerationConfig, write
from nextword.tasks.predict import predict_batch
from nextword.tasks.words import lexicon

# The true chance of each word after "the". Several begin alike.
NOUNS = {"cat": 0.4, "category": 0.25, "cat's": 0.15, "catalogue": 0.1, "dog": 0.06, "Cat": 0.04}
ISLAND = (ROOT / "data/sample.en.txt").read_text("utf-8")


def counted(text, **settings):
    Path("text.txt").write_text(text, "utf-8")
    settings = dict(train="text.txt", out="model", overwrite=True, unwrap="no") | settings
    return nextword.load(lm_count.train(lm_count.Settings(**settings)))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A count model by tokeniser. Its subwords are from other text, so nouns take several."""
    root, rng = tmp_path_factory.mktemp("words"), random.Random(0)
    nouns = [noun for noun, share in NOUNS.items() for _ in range(round(share * 1000))]
    lines = [f"see the {noun}{rng.choice([' sat.', ', then go.', ''])}\n" for noun in nouns]
    lines += [ISLAND.replace("the", "a"), "北京很大\n" * 9]
    (root / "text.txt").write_text("".join(lines), "utf-8")
    (root / "other.txt").write_text(ISLAND + "a cat\n北京很大\n" * 9, "utf-8")

    def train(text, out, **settings):
        return lm_count.train(lm_count.Settings(train=root / text, out=root / out, **settings))

    def model(kind):
        if not (root / kind).exists():
            tokenizer = train("other.txt", "pieces", tokenizer=kind) if kind == "subword" else kind
            train("text.txt", kind, tokenizer=tokenizer, order=3 if kind == "words" else 10)
        return nextword.load(root / kind)

    return model


@pytest.fixture(scope="module", params=["words", "subword", "char"])
def model(request, made):
    return made(request.param)


@pytest.fixture(scope="module")
def subwords(made):
    model = made("subword")
    assert len(model.core.tokenizer.tokens("catalogue")) > 1
    return model


@pytest.mark.parametrize("text", ["see the", "see the "])
def test_words_have_their_true_probabilities(model, text):
    following = model.context(text).next_word()
    best = following.top(len(NOUNS))
    assert [word for word, _ in best] == list(NOUNS)
    assert np.exp([logprob for _, logprob in best]) == pytest.approx([*NOUNS.values()], abs=0.02)
    assert following.logprobs(list(NOUNS)) == pytest.approx([p for _, p in best], abs=0.01)
    assert math.exp(following.prefix_logprob("CATE")) == pytest.approx(0.25, abs=0.02)
    assert [word for word, _ in following.top(2, "CATA")] == ["catalogue"]


@pytest.mark.parametrize("text", ["", "The", "see the cat", "see the cat,", "The ferry leaves"])
def test_the_search_finds_what_scoring_every_word_finds(model, text):
    words = list(lexicon(model.core).counts)
    everything = model.context(text).next_word().logprobs(words)
    best = model.context(text).next_word().top(5)
    assert [logprob for _, logprob in best] == pytest.approx(np.sort(everything)[:-6:-1], abs=0.01)
    assert np.exp(everything).sum() < 1.001


def test_marks_and_line_ends_are_told_from_words(model):
    following = model.context("see the cat").next_word()
    assert {word for word, _ in following.top(2)} == {"sat", ","}
    assert following.top(1, words_only=True)[0][0] == "sat"
    assert 0.25 < math.exp(following.line_end) < 0.42


def test_the_lexicon_lists_and_encodes_whole_words(model):
    words = lexicon(model.core)
    assert (words.counts["category"], words.forms("CAT")) == (250, ["cat", "Cat"])
    assert words.beginning("cate") == ["category"] and "<eos>" not in words.counts
    line = ["", "see", "the", "cat's", ",", "then", "go", "."]
    ids = [id for pair in itertools.pairwise(line) for id in words.ids_after(*pair)]
    assert ids == model.context("see the cat's, then go.").prompt.ids
    scores = model.context("see the").next_word().logprobs(["dog", "cats"])
    assert math.exp(scores[0]) == pytest.approx(0.06, abs=0.01)
    assert (scores[1] == -np.inf) == words.closed


def test_a_batch_of_contexts_predicts_as_each_does_alone(model):
    texts = ["see the", "", "see the cat'", "The ferry "]
    together = predict_batch(read_contexts(model.core, texts), 3)
    assert together == [model.predict(text, 3) for text in texts]


@given(st.lists(st.sampled_from(["see", " ", " ", "the", "cat", "'", "egory", "\n", "北", ","])))
def test_typing_and_deleting_give_what_reading_at_once_gives(model, keys):
    context = model.context()
    for key in keys:
        context = context.extend(key)
    for length in range(len(context.text) + 1):
        shorter, whole = context.shorten(length), model.context(context.text[: -length or None])
        assert (shorter.prompt, shorter.state) == (whole.prompt, whole.state)


def test_subwords_predict_whole_words(subwords):
    completions = dict(subwords.predict("see the", 9, prefix="cat"))
    assert completions["category"] == pytest.approx(0.25 / 0.94, abs=0.01)
    assert sum(completions.values()) == pytest.approx(1, abs=0.02)
    assert [word for word, _ in subwords.predict("see the", 2, ban=["CAT"])] == [
        "category",
        "cat's",
    ]
    assert subwords.predict("see the", 1, ban=["the cat"])[0].word == "category"
    assert subwords.score("Ωmega 🥐").oov == []


@pytest.mark.parametrize(
    "how", [dict(temperature=1.5, top_p=1), dict(temperature=0), dict(beam_size=3)]
)
@pytest.mark.parametrize("ban", ["cat", "the cat", "category", "京很"])
def test_a_ban_on_subwords_is_on_the_whole_word(subwords, how, ban):
    prompt = "see the" if ban.isascii() else "北"
    context, config = subwords.context(prompt), GenerationConfig(seed=0, ban=ban, **how)
    texts = [prompt + "".join(pieces) for pieces in write(context, config, 20)]
    assert not regex.search(rf"(?i)(?<![a-z]){ban}(?![a-z'])", "\n".join(texts))
    assert not ban.isascii() or any(regex.match(r"see the cat", text) for text in texts)


@pytest.mark.parametrize(
    "how", [dict(seed=1), dict(temperature=0), dict(beam_size=1), dict(beam_size=4)]
)
@pytest.mark.parametrize("length", [1, 2, 3])
def test_generation_never_stops_inside_a_word(subwords, how, length):
    words = lexicon(subwords.core).counts
    for prompt in "see the", "The ", "see":
        text = subwords.generate(prompt, min_length=length, max_length=length, **how)
        written = [span.token for span in subwords.core.tokenizer.word_spans(text)]
        assert len(written) == length and set(written) <= set(words)


def test_a_half_typed_word_is_finished(model):
    config = GenerationConfig(temperature=0)
    pieces = next(write(model.context("see the "), config, prefix="categ"))
    assert regex.match(r"ory\b", "".join(pieces))


@pytest.mark.parametrize("kind", ["char", "subword"])
def test_a_space_at_the_end_of_a_prompt_ends_the_word(kind):
    model = counted("The boats sail.\n" * 9 + "The boat drifts.\n", tokenizer=kind, order=9)
    assert model.generate("The boat ", temperature=0) == "drifts."


@pytest.mark.parametrize("kind", ["words", "subword"])
def test_a_prompt_may_end_in_an_elision(kind):
    model = counted("Elle va à l'usine, dit-il.\nOn dort, on rit.\n" * 5, tokenizer=kind)
    assert model.predict("Elle va à l’", 1) == [("usine", pytest.approx(1, abs=0.02))]
    assert model.generate("Elle va à l'", temperature=0) == "usine, dit-il."
    assert model.generate("Elle va à l'", beam_size=2) == "usine, dit-il."


@pytest.mark.parametrize(
    "line", ["Sie sagte „bleib da“ zu ihm.", "वह घर गया, हम रुके।", "ฝนตกหนัก เราอยู่บ้าน"]
)
def test_generated_text_is_spaced_as_the_training_text_is(line):
    assert counted(f"{line}\n" * 8, order=6).generate(temperature=0) == line


@pytest.mark.parametrize("lowercase", [False, True])
def test_turkish_words_are_found_by_their_prefix(lowercase):
    model = counted("Ben İzmir için yazdım.\nIrmak akıyor.\n", lowercase=lowercase)
    found = [model.predict("Ben", prefix=prefix)[0].word for prefix in ("izm", "ırm")]
    assert found == (["izmir", "ırmak"] if lowercase else ["İzmir", "Irmak"])


def test_an_invisible_token_of_an_arpa_file_is_never_offered():
    rows = "-2 <unk>\n-99 <s>\n-1 </s>\n-0.1 \u200e\n-1 a\n"
    Path("lm.arpa").write_text(f"\\data\\\nngram 1=5\n\n\\1-grams:\n{rows}\n\\end\\\n", "utf-8")
    model = nextword.load("lm.arpa")
    assert [word for word, _ in model.predict()] == ["a"]
    assert "\u200e" not in model.generate(seed=0, min_length=3)


def test_subwords_of_one_case_read_a_prompt_in_another():
    model = counted(ISLAND.upper(), tokenizer="subword")
    assert model.predict("The keeper") == model.predict("THE KEEPER")


def test_subwords_lengthen_a_prompts_last_word_only_if_it_is_not_a_word(subwords):
    assert subwords.generate("see the categ", temperature=0).startswith("ory")
    texts = write(subwords.context("see the cat"), GenerationConfig(seed=0), 20)
    assert not any(regex.match(r"\w", "".join(pieces)) for pieces in texts)


def test_a_subword_network_works_in_a_mixture_and_as_an_export(subwords):
    text, pieces = subwords.path.parent / "text.txt", subwords.path
    network = lm_rnn.train(lm_rnn.Settings(train=text, tokenizer=pieces, out="rnn", **SMALL))
    nextword.mix([network, pieces], text, "mixed")
    export_onnx(network, Path("exported"))
    for path in network, "mixed", "exported":
        best = [word for word, _ in nextword.load(path).predict("see the", 4)]
        assert best[0] == "cat" and "category" in best
    neighbours = nextword.load(network).similar("CATEGORY", 3)
    assert {word for word, _ in neighbours} <= set(lexicon(subwords.core).counts)
