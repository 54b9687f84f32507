"""Reading files and tokenising."""

import bz2
import gzip
import lzma
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextword import UserError
from nextword.files import cache_folder
from nextword.text import reading
from nextword.text.encoded import encode_corpus
from nextword.text.reading import read_lines
from nextword.text.tokenizers import guess_kind, make_tokenizer
from nextword.text.vocab import Vocab, read_vocab

CLEAN = "the café opens\nit sells 茶 too\n"
TOKENS = "the café opens <eos> it sells 茶 too <eos>".split()
KINDS = ["space", "words", "char", "zh-words"]


def tokens(*names, encoding="utf-8", kind="space"):
    ids, types, *_ = encode_corpus(names, encoding, make_tokenizer(kind))
    return [types[id] for id in ids]


def saved(data, name="text.txt"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n \n" + CLEAN.replace("\n", " \n\n\t"),
        CLEAN.replace("\nit", "\n\ufeffit"),
        unicodedata.normalize("NFD", CLEAN),
        "<s> the café opens </s>\n<s> it sells 茶 too <eos>\n",
        "the café opens <eos> it sells 茶 too",
        *(CLEAN.replace(" ", gap) for gap in ["\t", "   ", *"\xa0\u3000\u2028\x85\f"]),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text, kind):
    assert tokens(saved(text), kind=kind) == tokens(saved(CLEAN, "clean.txt"), kind=kind)


def test_unk_in_either_case_is_the_unknown_word():
    assert tokens(saved("a <unk> <UNK>"), kind="words") == ["a", "<unk>", "<unk>", "<eos>"]


@pytest.mark.parametrize(("encoding", "line"), [("gbk", 2), ("latin-1", 2), ("utf-16", 1)])
def test_other_encodings_need_the_flag(encoding, line):
    name = saved("plain\nthe café\n".encode(encoding))
    assert tokens(name, encoding=encoding) == ["plain", "<eos>", "the", "café", "<eos>"]
    with pytest.raises(UserError, match=f"text.txt, line {line}: .*--encoding"):
        tokens(name)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_read_like_plain_ones_unless_cut_short(suffix, module):
    data = module.compress(CLEAN.encode())
    assert tokens(saved(data, f"text.{suffix}")) == TOKENS
    with pytest.raises(UserError, match="cannot read"):
        tokens(saved(data[:-12], f"text.{suffix}"))


@pytest.mark.parametrize("names", [["in[1]"], ["in*/*.txt"], ["in[1]/a.txt", "in[1]/b.txt"]])
def test_files_folders_and_wildcards_are_read_in_order(names):
    saved("it sells 茶 too", "in[1]/b.txt")
    saved("the café opens", "in[1]/a.txt")
    saved(b"\0\1", "in[1]/.DS_Store")
    assert tokens(*names) == TOKENS


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "no words"), (b" \n\n", "no words"), (b"%PDF-1.7\nabc", "PDF")]
)
def test_a_file_without_text_is_refused(data, cause):
    with pytest.raises(UserError, match=cause):
        tokens(saved(data))


def test_a_token_past_the_limit_is_refused():
    with pytest.raises(UserError, match="10,000 characters"):
        tokens(saved("x" * 10_001))


@pytest.mark.parametrize("block", [7, 8, 13])
def test_block_edges_change_nothing(monkeypatch, block):
    monkeypatch.setattr(reading, "BLOCK", block)
    name = saved(CLEAN.replace("\n", "\r\n\r\n") + " " * block)
    assert tokens(name) == TOKENS
    assert list(read_lines(name)) == ["the café opens", "", "it sells 茶 too", "", " " * block]


def test_the_cache_is_private_and_serves_only_the_same_text_and_tokeniser():
    first = encode_corpus([saved("a, b")], "utf-8", make_tokenizer())
    file = cache_folder("corpora") / first.fingerprint / "ids.int32"
    written = file.stat().st_mtime_ns
    assert tokens("text.txt") == ["a,", "b", "<eos>"]
    assert file.stat().st_mtime_ns == written
    assert cache_folder("corpora").stat().st_mode & 0o077 == 0
    file.write_bytes(b"\0" * 4)
    assert tokens("text.txt") == ["a,", "b", "<eos>"]
    assert tokens("text.txt", kind="words") == ["a", ",", "b", "<eos>"]
    assert tokens(saved("c, d")) == ["c,", "d", "<eos>"]


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("words", 'Dr. Li said, "It isn\'t $3.50!"', 'Dr. Li said , " It isn\'t $ 3.50 ! "'),
        ("words", "A well-known (old) tune--yes...", "A well-known ( old ) tune -- yes ..."),
        ("char", "春眠不觉晓，ok go", "春 眠 不 觉 晓 ， o k ▁ g o"),
        ("zh-words", "我们在北京学习中文。", "我们 在 北京 学习 中文 。"),
        ("words", "The boys' toys are 'new'.", "The boys ' toys are ' new ' ."),
        ("space", "mr. smith 's N", "mr. smith 's N"),
    ],
)
def test_tokens_and_their_way_back(kind, text, expected):
    assert make_tokenizer(kind).tokens(text) == expected.split()
    assert make_tokenizer(kind).join(expected.split()) == text


def test_curly_and_straight_quotes_are_the_same_words():
    assert make_tokenizer("words").tokens("“don’t”") == ['"', "don't", '"']


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        (dict(lowercase=True), "The END", "the end"),
        (dict(split_sentences=True), "Mr. J. Fox ran. He fell", "Mr. J . Fox ran . <eos> He fell"),
        (dict(split_sentences=True), "好。走！", "好 。 <eos> 走 ！"),
        (dict(drop=("digits", "punctuation")), "Room 12, <unk> b2!", "Room <unk> b"),
        (dict(drop=("control",)), "a \x07 b", "a b"),
        (
            dict(mask=("emails", "urls")),
            "a.b@example.org, https://example.org/x?y=1.",
            "<email> , <url> .",
        ),
        (
            dict(mask=("numbers",)),
            "in 1999 call 555 010-9999 or no12345678",
            "in 1999 call <number> or no<number>",
        ),
    ],
)
def test_options(options, text, expected):
    assert make_tokenizer("words", **options).tokens(text) == expected.split()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "secret",
    [
        "zq@example.org",
        "https://example.org/zq",
        "4111 1111 1111 1111",
        "555-010-1111",
        "zq1985011@example.org",
        "HTTPS://example.org/123456/zq",
    ],
)
def test_masks_hide_their_text_under_every_tokeniser(kind, secret):
    tokenizer = make_tokenizer(kind, mask=("numbers", "emails", "urls"))
    for text in (f"to {secret} now", f"({secret}),", f"请用{secret}联系", f"id:{secret}"):
        joined = "".join(tokenizer.tokens(text))
        assert "zq" not in joined and "11" not in joined and "<" in joined


texts = st.lists(st.sampled_from([*"ab é.,'\"1-\n中文。😀\u3000", "<unk>", "Mr.", " B"])).map(
    "".join
)


@given(texts, st.sampled_from(KINDS), st.booleans())
def test_offsets_point_into_the_original_text(text, kind, split):
    tokenizer = make_tokenizer(kind, split_sentences=split)
    spans = tokenizer.spans(text)
    assert [span.token for span in spans] == tokenizer.tokens(text)
    words = [span for span in spans if span.token not in ("<eos>", "▁")]
    assert all(text[start:end] == token for token, start, end in words)
    assert "".join(span.token for span in words) == "".join(text.split())


@given(texts, st.sampled_from(KINDS))
def test_composed_and_decomposed_accents_give_the_same_tokens(text, kind):
    tokenizer = make_tokenizer(kind)
    assert tokenizer.tokens(unicodedata.normalize("NFD", text)) == tokenizer.tokens(text)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("今天天气很好，我们去公园。\n", "char"),
        ("今天 天气 很 好 ， 我们 去 公园 。\n", "space"),
        ("Well, it rained. We stayed in.\n", "words"),
        ("well , it rained . we met mr. fox .\n", "space"),
        ("NO PUNCTUATION AT ALL\n", "space"),
    ],
)
def test_auto_picks_a_tokeniser(text, kind):
    assert guess_kind(text * 3)[0] == kind


@given(st.text(), st.sampled_from(KINDS))
def test_any_vocabulary_saves_and_loads_unchanged(tmp_path_factory, text, kind):
    tokens = make_tokenizer(kind).tokens(text.replace("\0", ""))
    words = list(dict.fromkeys([*tokens, "#", "1", "<unk>", "<eos>"]))
    path = tmp_path_factory.getbasetemp() / "vocab.txt"
    Vocab(words, range(len(words))).save(path)
    loaded, _ = read_vocab(path)
    assert (loaded.words, loaded.counts.tolist()) == (words, list(range(len(words))))


def test_a_plain_word_list_is_a_vocabulary_but_a_truncated_one_is_not():
    assert read_vocab(Path(saved("b\r\n\r\na 3\r\n")))[0].words == ["b", "a", "<unk>", "<eos>"]
    Vocab(["<unk>", "<eos>", "a"], [1, 1, 1]).save(Path("v.txt"))
    with pytest.raises(UserError, match="cut short"):
        read_vocab(Path(saved(Path("v.txt").read_bytes()[:-4])))
