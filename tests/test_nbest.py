"""N-best lists as other tools write them."""

import csv
import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextword.errors import UserError
from nextword.tasks.nbest import read_nbest, read_references

FILES = {
    "tsv": "0\t1\t-1.5\ta  b .\n\n0\t2\t-2\t\n",
    "tsv with a header": "id\trank\tscore\ttext\n0\t1\t-1.5\ta b .\n0\t2\t-2\n",
    "tsv with spaces": "0 1 -1.5 a b .\n0 2 -2\n",
    "quoted tsv": '"id"\t"n"\t"score"\t"text"\n"0"\t"1"\t"-1.5"\t"a b ."\n"0"\t"2"\t"-2"\t""\n',
    "moses": "0 ||| a b . ||| LM0= -3 ||| -1.5\n0 |||  ||| LM0= -1 ||| -2 ||| 0-0\n",
    "moses segments": "0 ||| a |0-0| b . |1-2,wa=0-0 1-1|  ||| lm: -9 ||| -1.5 ||| 0=0 1-2=1-2\n"
    "0 |||  ||| lm: -9 ||| -2\n",
    "marian": "0 ||| a b . ||| 0-0 1-1 ||| WordScores= -1 -0.5 ||| F0= -1.5 ||| -1.5\n"
    "0 |||  |||  ||| F0= -2 ||| -2\n",
    "fairseq": "H-0\t-1.5\ta b .\nH-0\t-2\t\n",
    "fairseq in full": "2024-01-01 10:00:00 | INFO | fairseq_cli.generate | loading model(s)\n"
    "S-0\tx y\nT-0\ta b\nH-0\t-1.5\t▁a ▁b ▁.\nD-0\t-1.5\ta b .\nP-0\t-1.0 -2.0\n"
    "H-0\t-2\t\nD-0\t-2\t\nP-0\t-2.0\nGenerate test with beam=2: BLEU4 = 0.00\n",
}


def read(text):
    Path("list").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_nbest("list")


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_list(name):
    assert read(FILES[name]) == {"0": [("a b .", -1.5), ("", -2)]}


@pytest.mark.parametrize(
    "text",
    [
        "utt-1 41 305 88 12\nutt-2 41 305 97 12\n",
        "utt-1\t41\t305\t88\t12\n",
        "utt-1 the boat came home\nutt-2 the boat came hone\n",
        "The boat came home today\n",
        "the boat came home\t-1.5\n",
        "id,rank,score,text\nu,1,-1.5,a b\n",
        '{"id": "u", "rank": 1, "score": -1.5, "text": "a b"}\n',
        "u\t1\t-1.5\t-7.25\tone column too many\n",
        "0 ||| a b ||| F0= -1\n",
    ],
)
def test_an_unknown_format_is_refused_at_its_first_line(text):
    with pytest.raises(UserError, match=r"line 1: .*rank.*Moses.*fairseq"):
        read(text)


@pytest.mark.parametrize("line", ["0\t2\t-1,5\ta", "0\t2\tnan\ta", "0 ||| a ||| F0= 1 ||| -1"])
def test_a_damaged_line_is_named(line):
    for before in ("0\t1\t-1\tfine", "id\trank\tscore\ttext"):
        with pytest.raises(UserError, match="line 2"):
            read(f"{before}\n{line}\n0\t3\t-3\tfine\n")


def test_a_quotation_in_a_plain_tsv_keeps_its_marks():
    assert read('u\t1\t-1\t"Go home"\n') == {"u": [('"Go home"', -1)]}


def test_references_are_named_or_one_to_a_line():
    for text in ("0 a c\n", "a c\n"):
        Path("ref").write_text(text)
        assert read_references("ref", ["0"]) == {"0": "a c"}
    with pytest.raises(UserError, match="no line for u7"):
        read_references("ref", ["u7"])


texts = st.lists(st.text("ab猫é'\"-,.19", min_size=1, max_size=4), max_size=4).map(" ".join)
scores = st.floats(allow_nan=False, allow_infinity=False)
hypotheses = st.lists(st.tuples(texts, scores), min_size=1, max_size=3)
lists = st.dictionaries(st.integers(0, 99).map(str), hypotheses, min_size=1, max_size=3)


@given(lists, st.sampled_from(["\n", "\r\n"]))
def test_what_each_tool_writes_reads_back(nbest, end):
    rows = [(id, n, s, text) for id, own in nbest.items() for n, (text, s) in enumerate(own)]
    for form in ("{0} ||| {3} ||| 0-0 ||| F0= {2} ||| {2}", "S-{0}\tsource\nH-{0}\t{2}\t{3}"):
        assert read("".join(form.format(*row) + end for row in rows)) == nbest
    for quoting in (csv.QUOTE_ALL, csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC):
        with open("list", "w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t", quoting=quoting, lineterminator=end).writerows(rows)
        assert read_nbest("list") == nbest


@settings(max_examples=200)
@given(st.sampled_from(list(FILES.values())), st.integers(0, 80), st.integers(0, 9), st.binary())
def test_a_damaged_file_gives_finite_scores_or_a_user_error(text, at, removed, inserted):
    try:
        nbest = read(text.encode()[:at] + inserted + text.encode()[at + removed :])
    except UserError:
        return
    assert nbest and all(math.isfinite(score) for own in nbest.values() for _, score in own)
