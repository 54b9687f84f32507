"""Reading plain text, and the corpus cache."""

import bz2
import gzip
import lzma
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from nextword import UserError
from nextword.files import cache_folder
from nextword.text import reading
from nextword.text.bulk import BulkEncoder
from nextword.text.documents import Reader
from nextword.text.encoded import encode_corpus
from nextword.text.finding import find_files
from nextword.text.reading import read_lines
from nextword.text.tokenizers import make_tokenizer, train_tokenizer

CLEAN = "the café opens\nit sells 茶 too\n"
TOKENS = "the café opens <eos> it sells 茶 too <eos>".split()
KINDS = ["space", "words", "char", "zh-words"]


def tokens(*names, encoding="utf-8", kind="space"):
    ids, types, *_ = encode_corpus(find_files(names), Reader(encoding), make_tokenizer(kind))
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


@pytest.mark.parametrize("block", [7, 8, 13])
def test_block_edges_change_nothing(monkeypatch, block):
    monkeypatch.setattr(reading, "BLOCK", block)
    name = saved(CLEAN.replace("\n", "\r\n\r\n") + " " * block)
    assert tokens(name) == TOKENS
    assert list(read_lines(name)) == ["the café opens", "", "it sells 茶 too", "", " " * block]


def test_the_cache_is_private_and_serves_only_the_same_text_and_tokeniser():
    tokens(saved("a, b"))
    file = max(cache_folder("corpora").iterdir(), key=os.path.getmtime) / "ids.int32"
    written = file.stat().st_mtime_ns
    assert tokens("text.txt") == ["a,", "b", "<eos>"]
    assert file.stat().st_mtime_ns == written
    assert cache_folder("corpora").stat().st_mode & 0o077 == 0
    file.write_bytes(bytes(file.stat().st_size))
    assert tokens("text.txt") == ["a,", "b", "<eos>"]
    assert tokens("text.txt", kind="words") == ["a", ",", "b", "<eos>"]
    assert tokens(saved("c, d")) == ["c,", "d", "<eos>"]


def test_stray_nuls_are_white_space_but_utf16_needs_its_flag():
    assert tokens(saved("a\0b c\0\0\0\0 d e f g h\n")) == [*"abcdefgh", "<eos>"]
    assert tokens(saved(b"\1\2\0\0" * 2000 + b"\n" + CLEAN.encode() * 9000))[-9:] == TOKENS
    with pytest.raises(UserError, match="--encoding"):
        tokens(saved("some text\n".encode("utf-16-le")))
    assert tokens(saved(CLEAN.encode("utf-16-le")), encoding="utf-16-le") == TOKENS
    for data in (bytes(5000), bytes(range(256)) * 9):
        with pytest.raises(UserError, match="not text"):
            tokens(saved(data))


def test_closed_standard_input_is_one_line(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(UserError, match="standard input is closed"):
        tokens("-")


def test_a_cache_that_cannot_be_written_is_done_without(monkeypatch):
    monkeypatch.setenv("NEXTWORD_CACHE", saved("", "a-file"))
    assert tokens(saved(CLEAN)) == TOKENS


@pytest.mark.skipif(sys.platform == "win32", reason="SIGTERM cannot be caught")
def test_termination_leaves_no_copy_of_piped_text(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, ROOT / "data_util.py", "--train", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as process:
        process.stdin.write(b"private words\n" * 50_000)  # returns once most has been copied
        assert list(tmp_path.glob("*/*"))
        process.terminate()
        process.wait()
    assert not list(tmp_path.iterdir())


words = st.sampled_from([*"ab é,.'\t\r\n\n\u00a0茶", " ", " ", "<s>", "<unk>", "Mr.", "\u0301"])


@given(st.lists(st.lists(words).map("".join), min_size=1), st.sampled_from(KINDS))
def test_the_compiled_encoder_gives_the_tokenisers_own_tokens(texts, kind):
    tokenizer, types = make_tokenizer(kind), {}
    expected = []
    for text in texts:
        own = tokenizer.tokens(text + "\n")
        pairs = zip(["<eos>", *own], own, strict=False)
        expected.append([token for before, token in pairs if not before == token == "<eos>"])
    for chunks in (0, 4):
        encoder = BulkEncoder(tokenizer, lambda token: types.setdefault(token, len(types)), chunks)
        ids, ends = encoder.encode([text + "\n" for text in texts])
        assert [[list(types)[id] for id in own] for own in np.split(ids, ends)[:-1]] == expected


@pytest.mark.parametrize("options", [{}, {"lowercase": True}, {"mask": ("emails",)}])
def test_the_compiled_encoder_gives_the_same_subwords(options):
    text = (ROOT / "data/sample.en.txt").read_text() + CLEAN
    tokenizer, _ = train_tokenizer(make_tokenizer("subword", **options), lambda size: text)
    text += "“Don’t!” ΟΔΟΣ a.b@example.org (4.5%)... <unk> x<y e\u0301 \u0301a 😀\ufe0f ▁ a\xa0b\n"
    types = {}
    encoder = BulkEncoder(tokenizer, lambda token: types.setdefault(token, len(types)), 64)
    ids, _ = encoder.encode([text])
    assert [list(types)[id] for id in ids] == tokenizer.tokens(text)
