"""ARPA files as other tools write them, against scores worked out by hand."""

import gzip
import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nextword
from nextword import UserError, kenlm
from nextword.counts.arpa import read_arpa, save_arpa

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
        (ARPA.replace("2=3", "2=2"), "line 18: the header says 2 2-grams, but there are 3"),
        (ARPA[: ARPA.index("\\3-grams")] + "\\end\\\n", "cut short"),
        ("iARPA\n\n" + ARPA, "compile-lm --text=yes"),
        ("\nqARPA 3 256 256 256\n" + ARPA, "compile-lm --text=yes"),
        (b"blmt 3 5 3 2\n\0\1", "compile-lm --text=yes"),
        (ARPA.replace("-0.7", "1.2e-07"), "line 11: the log-probability 1.2e-07 is positive"),
        (ARPA.replace("red fox\t0", "red owl\t0"), "line 15: expected"),
        (ARPA.replace("-0.7", "-0,7"), "line 11: expected"),
        (ARPA.replace("-0.4", "0.4"), "line 16: the log-probability 0.4 is positive"),
        ("<!doctype html>\n<p>Sign in</p>", "a web page"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0\0", "KenLM binary"),
        ("", "not an ARPA file"),
    ],
)
def test_a_bad_arpa_file_is_explained(data, cause):
    with pytest.raises(OSError, match=cause):
        open_arpa(data)


def test_a_complete_file_from_which_lines_were_removed_loads_with_a_warning(caplog):
    model = open_arpa(ARPA.replace("-2\t<unk>\t0\n", "").replace("-0.05\tfox red fox\n", ""))
    assert model.score("red fox") == pytest.approx(-0.8)
    assert "4 of 5 1-grams; 1 of 2 3-grams" in caplog.text


WORDS = ["a", "b", "é", "</s>"]
weights = st.tuples(st.integers(-99, -24), st.integers(-16, 8))  # in sixteenths
ngrams = st.lists(st.sampled_from(WORDS[:3]), min_size=1, max_size=3).flatmap(
    lambda start: st.tuples(*map(st.just, start), st.sampled_from(WORDS))
)
tables = st.builds(
    dict.__or__,
    st.fixed_dictionaries({(word,): weights for word in WORDS}),
    st.dictionaries(ngrams, weights, max_size=20),
)


def arpa_text(table):
    """A file of any n-grams, in no order, whose contexts and suffixes may be missing."""
    orders = [[gram for gram in table if len(gram) == n] for n in range(1, 5)]
    text = "\\data\\\n" + "".join(f"ngram {n}={len(own)}\n" for n, own in enumerate(orders, 1))
    for n, own in enumerate(orders, 1):
        text += f"\n\\{n}-grams:\n"
        for gram in own:
            logprob, backoff = table[gram]
            text += f"{logprob / 16}\t{' '.join(gram)}" + (f"\t{backoff / 16}\n" if n < 4 else "\n")
    return text + "\n\\end\\\n"


def by_definition(table, gram):
    if gram in table:
        return table[gram][0] / 16
    return table.get(gram[:-1], (0, 0))[1] / 16 + by_definition(table, gram[1:])


@given(tables, st.lists(st.sampled_from(WORDS[:3]), max_size=12))
def test_any_table_of_ngrams_scores_as_the_format_defines_and_survives_rewriting(table, line):
    words = (*line, "</s>")
    expected = [by_definition(table, words[max(0, at - 3) : at + 1]) for at in range(len(words))]
    open_arpa(arpa_text(table))
    save_arpa(*read_arpa("lm.arpa"), Path("again.arpa"))
    for name in ("lm.arpa", "again.arpa"):
        scores = kenlm.Model(name).full_scores(" ".join(line), bos=False)
        assert [score for score, _, _ in scores] == pytest.approx(expected, abs=1e-4)


JUNK = [
    b"",
    b"\n",
    b"\t",
    b"\0",
    b"\xff",
    b"-",
    b"9" * 400,
    b"e99",
    b"nan",
    b"inf",
    b"<s>",
    b"\\end\\",
]
damage = st.tuples(st.integers(0, len(ARPA)), st.integers(0, 9), st.sampled_from(JUNK))


@given(st.lists(damage, min_size=1, max_size=3))
@settings(max_examples=150)
def test_a_damaged_file_gives_scores_or_a_user_error(changes):
    data = ARPA.encode()
    for at, length, junk in changes:
        data = data[:at] + junk + data[at + length :]
    Path("lm.arpa").write_bytes(data)
    try:
        model = nextword.load("lm.arpa")
    except UserError as error:
        assert "lm.arpa" in str(error)
    else:
        assert not math.isnan(model.score("fox red fox owl").logprob)
