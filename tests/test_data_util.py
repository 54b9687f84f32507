import json
from pathlib import Path

import numpy as np
import pytest
from conftest import farm, script
from hypothesis import given
from hypothesis import strategies as st

import data_util
import lm_count
from data_util import DataSettings, load_corpus, train_data
from nextword import UserError
from nextword.text.corpus import Corpus
from nextword.text.tokenizers import make_tokenizer
from nextword.text.vocab import Vocab


def load(text, **settings):
    Path("text.txt").write_text(text)
    return load_corpus(DataSettings(train="text.txt", **settings))


def test_the_penn_treebank_has_its_published_shape():
    corpus = load_corpus(DataSettings())
    assert [len(ids) for ids in (corpus.train, corpus.valid, corpus.test)] == [
        929_589,
        73_760,
        82_430,
    ]
    assert len(corpus.vocab) == 10_000
    assert corpus.vocab.words[:10] == "the <unk> <eos> N of to a in and 's".split()
    assert len(data_util.test_data(corpus).ends) == 3_761
    assert train_data(corpus, "windows", 64, 20).per_pass == 14_524

    Path("data/ptb.test.txt").write_text("something else")
    with pytest.raises(UserError, match="not the Penn Treebank"):
        load_corpus(DataSettings())


def test_words_rank_by_count_then_spelling_and_the_rest_are_unknown():
    text = "z z z b b a a c\n"
    assert load(text).vocab.words == "z a b <eos> c <unk>".split()
    assert load(text, min_count=2).vocab.words == ["z", "a", "b", "<eos>", "<unk>"]
    vocab = load(text, vocab_max_size=4).vocab
    assert (vocab.words, vocab.counts.tolist()) == (["<unk>", "z", "a", "<eos>"], [3, 3, 2, 1])


def test_ids_do_not_depend_on_the_hash_seed():
    Path("text.txt").write_text(" ".join(f"w{n * 7 % 100}" for n in range(100)))
    for seed in "12":
        env = {"PYTHONHASHSEED": seed, "NEXTWORD_CACHE": f"cache{seed}"}
        script("data_util", "--train", "text.txt", "--vocab-file", seed, env=env, check=True)
    assert Path("1").read_bytes() == Path("2").read_bytes()


def test_length_filters_touch_training_text_only_and_say_what_they_drop():
    text = "a\na b\na b c\na b c d\n"
    corpus = load(text, valid="text.txt", min_sentence_length=2, max_sentence_length=3)
    assert corpus.vocab.decode(corpus.train) == "a b <eos> a b c <eos>".split()
    assert len(corpus.valid) == 14
    assert "1 short and 1 long sentences of 4 (7 tokens)" in corpus.describe()
    with pytest.raises(UserError, match="length filters"):
        load(text, min_sentence_length=5)


def test_an_existing_vocabulary_is_only_read_and_never_silently(caplog):
    words = load("a b c", vocab_file="v.txt").vocab.words
    saved = Path("v.txt").read_bytes()
    assert (
        load("a b c", vocab_file="v.txt").vocab.words
        == words
        == data_util.load_vocab("v.txt").words
    )
    assert not caplog.text
    for text, settings in [("a x", {}), ("a b c", dict(vocab_max_size=3))]:
        caplog.clear()
        assert load(text, vocab_file="v.txt", **settings).vocab.words == words
        assert "other text or other settings" in caplog.text
    assert Path("v.txt").read_bytes() == saved


def test_held_out_sentences_are_whole_and_unseen():
    corpus = load("".join(f"a b c line{n}\n" for n in range(2000)))
    assert len(corpus.train) + len(corpus.valid) == 10_000
    assert 400 < len(corpus.valid) < 600
    assert set(map(tuple, corpus.valid.reshape(-1, 5))) == {
        tuple(corpus.vocab.encode(["a", "b", "c", "<unk>", "<eos>"]))
    }


def test_one_enormous_line_is_held_out_from_and_batched():
    corpus = load(farm(3000).replace("\n", " "))
    assert len(corpus.valid) < len(corpus.train) / 10
    assert next(train_data(corpus, "stream", 8, 16, passage=64).read(0, 0)).targets.shape == (16, 8)


def numbered(lengths):
    """A corpus in which every word occurs once, with enough `<unk>` counted to leave it alone."""
    words = iter(range(2, 10**6))
    ids = np.array([id for n in lengths for id in [*(next(words) for _ in range(n)), 0]])
    size = sum(lengths) + 2
    vocab = Vocab(["<eos>", "<unk>", *map(str, range(2, size))], [1, size] + [1] * (size - 2))
    return Corpus(vocab, make_tokenizer(), ids, None, None, "")


lengths = st.lists(st.integers(1, 12), min_size=1, max_size=60)
layouts = st.sampled_from(["stream", "sentences", "windows"])


@given(lengths, layouts, st.integers(1, 5), st.integers(1, 6), st.integers(0, 15))
def test_batches_are_next_word_pairs_and_can_be_skipped(lengths, layout, rows, steps, skip):
    corpus = numbered(lengths)
    pairs = set(zip(np.roll(corpus.train, 1), corpus.train, strict=True))
    batches = train_data(corpus, layout, rows, steps, passage=3 * steps)
    everything = list(batches.read(1, 0))
    assert len(everything) == batches.per_pass
    for before, batch in zip([None, *everything], everything, strict=False):
        assert (
            set(zip(batch.inputs[0][batch.mask], batch.targets[batch.mask], strict=True)) <= pairs
        )
        assert batch.reset.all() or (batch.inputs[0, 0] == before.targets[-1]).all()
    for batch, again in zip(everything[skip:], batches.read(1, skip), strict=True):
        assert all(map(np.array_equal, batch, again))


@given(lengths, st.sampled_from([("stream", 13), ("sentences", 13), ("windows", 1)]))
def test_a_pass_reaches_every_word_and_starts_afresh_only_at_sentences(lengths, how):
    corpus, seen = numbered(lengths), set()
    for batch in train_data(corpus, how[0], 1, how[1], passage=26).read(0, 0):
        seen |= set(batch.targets[batch.mask])
        assert how[0] == "windows" or not batch.inputs[0, 0][batch.reset].any()
    assert seen == set(corpus.train)


@pytest.mark.parametrize("longest", [40, 300, 2000])
def test_a_pass_over_paragraphs_reads_every_word_about_once(longest):
    corpus = numbered(np.random.default_rng(0).integers(1, longest, 300).tolist())
    batches = train_data(corpus, "stream", 1, 16, passage=256)
    read = np.concatenate([batch.targets for batch in batches.read(0, 0)]).ravel()
    assert set(read) == set(corpus.train)
    assert len(read) < 1.15 * len(corpus.train)


def test_contexts_stop_at_the_sentence_start_and_windows_keep_their_stride():
    batch = next(train_data(numbered([2, 2]), "windows", 6, 1, context=3).read(0, 0))
    found = dict(zip(batch.targets[0], batch.inputs[:, 0].T.tolist(), strict=True))
    assert (found[4], found[5]) == ([0, 0, 0], [0, 0, 4])
    batch = next(train_data(numbered([11]), "windows", 9, 5, stride=3).read(0, 0))
    assert sorted(batch.targets[batch.mask]) == [6, 9, 12]


def sentences(corpus, ids):
    return " ".join(corpus.vocab.decode(ids)).removesuffix(" <eos>").split(" <eos> ")


def varied(count):
    """Distinct lines, made of words that are all common."""
    return [" ".join(f"w{digit}" for digit in f"{number:05}") for number in range(count)]


def test_whole_documents_are_held_out():
    lines = varied(3000)
    documents = [lines[at : at + 15] for at in range(0, 3000, 15)]
    Path("a.jsonl").write_text("".join(json.dumps({"text": d}) + "\n" for d in documents))
    corpus = load_corpus(DataSettings(train="a.jsonl"))
    held = set(sentences(corpus, corpus.valid))
    assert 100 <= len(held) <= 200
    assert all(held.isdisjoint(document) or held.issuperset(document) for document in documents)
    assert held | set(sentences(corpus, corpus.train)) == set(lines)


@pytest.mark.parametrize(
    "lines",
    [
        varied(2000) + varied(2000)[::-1],
        [line for own in varied(2000) for line in (own, "best wishes")],
    ],
)
def test_no_validation_line_is_trained_on(lines):
    corpus = load("\n".join(lines))
    held, trained = sentences(corpus, corpus.valid), sentences(corpus, corpus.train)
    assert len(held) > 50 and len(trained) > 0.85 * len(lines)
    assert not set(held) & set(trained)
    assert "copies of" in corpus.describe()


def test_a_given_validation_text_is_kept_whole_but_its_faults_are_told():
    Path("v.txt").write_text("a b\nx y\n")
    corpus = load("a b\nc d\n", valid="v.txt")
    assert len(corpus.valid) == 6
    assert "50% of v.txt repeats" in corpus.describe()
    assert "50% of the validation words are unknown; try --tokenizer subword" in corpus.describe()


def test_an_unmasked_vocabulary_file_leaks_nothing_into_a_masked_model():
    text = "Write to zqann@zqhost.org, or call 555-010-9999.\n"
    load(text, vocab_file="v.txt")
    words = " ".join(load(text, vocab_file="v.txt", mask=("emails", "numbers")).vocab.words)
    assert "Write" in words and "zq" not in words and "9999" not in words


def test_a_text_too_large_for_memory_gives_the_same_corpus(monkeypatch):
    text, how = "\n".join(varied(2000)) + "\nshort\n", dict(min_sentence_length=2)
    usual = load(text, **how)
    monkeypatch.setattr(data_util, "MAX_IN_MEMORY", 0)
    monkeypatch.setattr("nextword.text.corpus.CHUNK", 777)
    large = load(text, **how)
    assert np.array_equal(large.train, usual.train) and np.array_equal(large.valid, usual.valid)


def test_a_models_tokeniser_can_be_reused_but_not_changed():
    Path("text.txt").write_text("It rained, and we left.\n")
    lm_count.train(lm_count.Settings(train="text.txt", out="m", lowercase=True, order=1))
    corpus = load("NO, NEVER", tokenizer="m")
    assert corpus.vocab.decode(corpus.train) == ["no", ",", "never", "<eos>"]
    with pytest.raises(UserError, match="--no-lowercase"):
        load("NO", tokenizer="m", lowercase=False)
