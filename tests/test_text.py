"""Reading plain text, and the corpus cache."""

import bz2
import gzip
import lzma
import unicodedata
from pathlib import Path

import pytest

from nextword import UserError
from nextword.files import cache_folder
from nextword.text import reading
from nextword.text.documents import Reader
from nextword.text.encoded import encode_corpus
from nextword.text.reading import read_lines
from nextword.text.tokenizers import make_tokenizer

CLEAN = "the café opens\nit sells 茶 too\n"
TOKENS = "the café opens <eos> it sells 茶 too <eos>".split()
KINDS = ["space", "words", "char", "zh-words"]


def tokens(*names, encoding="utf-8", kind="space"):
    ids, types, *_ = encode_corpus(names, Reader(encoding), make_tokenizer(kind))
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
    first = encode_corpus([saved("a, b")], Reader(), make_tokenizer())
    file = cache_folder("corpora") / first.fingerprint / "ids.int32"
    written = file.stat().st_mtime_ns
    assert tokens("text.txt") == ["a,", "b", "<eos>"]
    assert file.stat().st_mtime_ns == written
    assert cache_folder("corpora").stat().st_mode & 0o077 == 0
    file.write_bytes(b"\0" * 4)
    assert tokens("text.txt") == ["a,", "b", "<eos>"]
    assert tokens("text.txt", kind="words") == ["a", ",", "b", "<eos>"]
    assert tokens(saved("c, d")) == ["c,", "d", "<eos>"]
