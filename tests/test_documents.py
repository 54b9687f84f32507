"""Text in the formats that people keep it in."""

import csv
import html
import io
import json
import os
import random
import textwrap
from pathlib import Path

import pyarrow.parquet
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

import lm_count
from data_util import DataSettings, load_corpus
from nextword import UserError
from nextword.text import reading
from nextword.text.documents import Document, Reader, read_prose
from nextword.text.documents.writing import write_documents

SENTENCES = (ROOT / "data/sample.en.txt").read_text("utf-8").splitlines()
LINES = ['"Come in," she said; the café <b> & the door were open.', *SENTENCES, "茶 is tea."]


def prose(name, data=None, **how):
    if data is not None:
        with xopen(name, "wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
    text = "".join(read_prose([name], Reader(**how)))
    return [line for line in text.split("\n") if line.strip()]


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def parquet(records):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), stream)
    return stream.getvalue()


def formats(lines):
    records = [{"id": n, "sent": "2020-01-02 03:04", "body": s} for n, s in enumerate(lines)]
    rows = [list(records[0]), *(record.values() for record in records)]
    escaped = [html.escape(line) for line in lines]
    cues = [f"00:00:{n:02}.000 --> 00:00:{n:02}.900\n{s}\n\n" for n, s in enumerate(escaped)]
    return {
        "a.jsonl": jsonl(*records),
        "a.JSONL.zst": jsonl(*records),
        "lines.json.gz": jsonl(*records),
        "no-suffix": jsonl(*records),
        "a.json": json.dumps({"name": "log", "messages": records}, indent=1),
        "a.csv": table(rows),
        "semicolons.csv.xz": "\ufeff" + table(rows, delimiter=";"),
        "titled.csv": "Messages of May,,\n,,\n" + table(rows),
        "a.tsv": table(rows, delimiter="\t"),
        "unquoted.tsv": "".join("\t".join(map(str, row)) + "\n" for row in rows),
        "headless.csv": table(rows[1:]),
        "a.parquet": parquet(records),
        "a.md": "---\ntitle: Log\n---\n" + "\n\n".join(escaped) + "\n\n```\nls -l\n```\n",
        "a.html": "<title>Log</title><style>p {}</style><p>" + "<p>".join(escaped),
        "a.srt": "".join(f"{n}\n{cue.replace('.', ',', 2)}" for n, cue in enumerate(cues, 1)),
        "a.vtt": "WEBVTT\n\n" + "".join(f"NOTE aside\n\ncue-name\n{cue}" for cue in cues),
    }


@pytest.mark.parametrize(("name", "data"), formats(LINES).items(), ids=formats(LINES))
def test_the_same_prose_in_any_format_gives_the_same_corpus(name, data):
    assert prose(name, data) == prose("plain.txt", "\n".join(LINES)) == LINES
    ours, plain = (load_corpus(DataSettings(train=file)) for file in (name, "plain.txt"))
    assert (ours.vocab.words, ours.train.tolist()) == (plain.vocab.words, plain.train.tolist())
    assert ours.origin == plain.origin


@pytest.mark.parametrize(
    ("record", "field", "expected"),
    [
        ({"title": "A long day at sea", "Text": "It rained."}, None, ["It rained."]),
        ({"who": "Ann", "note": "It rained all day."}, None, ["It rained all day."]),
        ({"content": "v2", "note": "It rained all day."}, None, ["It rained all day."]),
        ({"text": "It rained.", "title": "At sea"}, "title", ["At sea"]),
        ({"messages": [{"content": "Hi."}, {"content": "Yes?"}]}, None, ["Hi.", "Yes?"]),
        ({"a": {"b": "It rained."}, "c": "No."}, "a.b", ["It rained."]),
        (
            {"text": "One\r\nTwo\0three \ud83d", "n": float("nan")},
            None,
            ["One", "Two three \ufffd"],
        ),
    ],
)
def test_the_text_field_is_obvious_or_named(record, field, expected):
    assert prose("a.jsonl", jsonl(record), field=field) == expected


@pytest.mark.parametrize("field", [None, "text"])
def test_where_no_field_is_obvious_they_are_listed(field):
    record = {"question": "Who lights the lamp?", "answer": "The keeper does it."}
    with pytest.raises(UserError, match="--field one of 'question', 'answer'"):
        prose("a.jsonl", jsonl(record), field=field)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", '{"text": "One."}\n\n{"text": "Tw\n{"text": "Three."}\n'),
        ("a.jsonl", '{"text": "One."}\n\n[2]\n{"text": "Three."}\n'),
        ("a.csv", "id,text\n1,One.\n2,Two, or so.\n3,Three.\n"),
        ("a.csv", 'id,text\n1,One.\n2,"Two.\n3,Three.\n'),
        ("a.tsv", "id\ttext\n1\tOne.\n2\tTwo\tor so.\n3\tThree.\n"),
    ],
)
def test_a_bad_record_is_reported_with_its_file_and_line(name, data, caplog):
    with pytest.raises(UserError, match=f"{name}, line 3: "):
        prose(name, data)
    caplog.set_level("INFO")
    assert prose(name, skip_bad=True) == ["One.", "Three."]
    assert f"{name}, line 3: " in caplog.text


def test_records_without_text_are_counted_even_when_the_corpus_is_cached():
    Path("a.jsonl").write_text(jsonl({"text": "One."}, {"text": None}, {"id": 3}))
    for _ in range(2):
        notes = load_corpus(DataSettings(train="a.jsonl")).describe()
        assert "no text: 2, the first at a.jsonl, line 2" in notes


texts = st.text(st.sampled_from('ab ,;"\t\n|é茶')).map(lambda text: f"It was {text} so.")


@given(st.lists(texts, min_size=1), st.sampled_from(["jsonl", "json", "csv", "tsv", "parquet"]))
def test_records_are_read_back_as_they_were_written(tmp_path_factory, texts, format):
    records = [{"id": f"n{n}", "text": text} for n, text in enumerate(texts)]
    path = tmp_path_factory.getbasetemp() / f"written.{format}"
    with open(path, "wb") as stream:
        write_documents(stream, format, lambda: [[Document(r["text"], r) for r in records]])
    assert [d.record for batch in Reader().open(str(path)).records() for d in batch] == records


def test_markup_gives_only_its_prose():
    page = """<nav><a>Home</a></nav><h1>The <i>Tide</i></h1><script>if (a<b) go()</script>
    <p>It was
    high&nbsp;water.<br>We left.<table><tr><td>12<td>Nobody saw us go.</table><pre>ls</pre>"""
    assert prose("a.html", page) == [
        "The Tide",
        "It was high water.",
        "We left.",
        "Nobody saw us go.",
    ]
    note = (
        "# The *Tide*\n\nSee [the chart](https://example.org) and\nrun `tides`.\n\n"
        "| Day | Height |\n|---|---|\n| 1 | 4.2 |\n\n- Rope\n- Oars\n\n    \nWe left.\nIt rained.\n"
    )
    expected = [
        "The Tide",
        "See the chart and run tides.",
        "Rope",
        "Oars",
        "We left.",
        "It rained.",
    ]
    assert prose("a.md", note) == expected
    cues = (
        "1\n00:00:01,000 --> 00:00:02,000\n<i>The tide\nis turning,</i>\n\n"
        "2\n00:00:02,000 --> 00:00:03,000\nand fast.\n\n"
        "3\n00:00:04,000 --> 00:00:05,000\n- Now?\n- Now.\n"
    )
    assert prose("a.srt", cues) == ["The tide is turning, and fast.", "Now?", "Now."]


def paragraphs(seed, count=40):
    rng = random.Random(seed)
    return [" ".join(rng.sample(SENTENCES, rng.randint(1, 6))) for _ in range(count)]


@given(st.integers(32, 110), st.integers(0, 99), st.sampled_from(["a.txt", "a.jsonl"]))
def test_wrapping_is_undone(tmp_path_factory, width, seed, name):
    wrapped = [textwrap.fill(paragraph, width) for paragraph in paragraphs(seed)]
    data = "\n\n".join(wrapped) if name == "a.txt" else jsonl(*({"text": w} for w in wrapped))
    path = str(tmp_path_factory.getbasetemp() / name)
    assert prose(path, data) == paragraphs(seed)
    assert prose(path, unwrap="no") == "\n".join(wrapped).split("\n")


def test_wrapping_is_undone_across_blocks_and_said(monkeypatch, caplog):
    monkeypatch.setattr(reading, "BLOCK", 20_000)
    caplog.set_level("INFO")
    book = paragraphs(0, 400)
    assert prose("a.txt", "\r\n\r\n".join(textwrap.fill(p, 70) for p in book)) == book
    assert "hard-wrapped lines" in caplog.text and "--unwrap no" in caplog.text


@pytest.mark.parametrize("line_end", ["\n\n", "\r\r\n"])
def test_double_spaced_text_is_rejoined(line_end):
    wrapped = "\n\n".join(textwrap.fill(paragraph, 70) for paragraph in paragraphs(0))
    assert prose("a.txt", wrapped.replace("\n", line_end)) == paragraphs(0)


def test_a_quoted_message_is_rejoined_within_each_depth():
    marks = ["", "> ", "> > "]
    texts = [" ".join(SENTENCES[at : at + 6]) for at in (0, 6, 12)]
    quoted = list(zip(marks, texts, strict=True))
    mail = "\n".join(textwrap.indent(textwrap.fill(text, 68), mark) for mark, text in quoted)
    assert prose("a.txt", mail) == [mark + text for mark, text in quoted]


def test_wrapped_chinese_is_rejoined_without_spaces():
    text = "".join((ROOT / "data/sample.zh.txt").read_text("utf-8").split())
    assert prose("a.txt", "\n".join(textwrap.wrap(text, 30))) == [text]


def test_a_list_stays_a_list_inside_wrapped_prose():
    items = [f"- {sentence}" for sentence in SENTENCES[:4]]
    parts = [textwrap.fill(text, 50) for text in paragraphs(0)]
    parts.append("\n".join(textwrap.fill(item, 50, subsequent_indent="  ") for item in items))
    assert prose("a.txt", "\n\n".join(parts)) == paragraphs(0) + items


def test_one_wrapped_message_is_found_among_others():
    message = " ".join(SENTENCES[:6])
    records = [{"text": "\n".join(SENTENCES)}, {"text": textwrap.fill(message, 72)}]
    assert prose("a.jsonl", jsonl(*records)) == [*SENTENCES, message]


VERSE = """the ferry leaves before the light,
and gulls go after, grey on grey;
the keeper, who has watched all night,
puts out the lamp and turns away.
he does not wave. he never will,
but counts the boats as they go past
and writes them down, and then is still
until he has the number fast."""


@pytest.mark.parametrize(
    "lines",
    [
        SENTENCES,
        [sentence.lower().rstrip(".") for sentence in SENTENCES],
        VERSE.split("\n"),
        [line.capitalize() for line in VERSE.split("\n")],
        ["flour and a pinch of salt for the dough", "butter that is cold from the larder"] * 9,
    ],
)
def test_sentences_verse_and_lists_stay_as_they_are(lines):
    assert prose("a.txt", "\n\n".join(lines)) == lines
    assert prose("a.txt", "\n".join(f"> {line}" for line in lines)) == [f"> {s}" for s in lines]
    assert prose("a.txt", "\n".join(lines)) == lines
    assert prose("a.txt", unwrap="yes") == [" ".join(lines)]


def test_a_folder_gives_each_text_once_and_names_the_rest(caplog):
    Path("in/2024").mkdir(parents=True)
    Path("in/2024/a.txt").write_text("one two\n")
    Path("in/test.txt").write_text("three\n")
    Path("in/sums.csv").write_text("day,height\n1,4.2\n")
    Path("in/photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(900))
    os.symlink("2024", "in/0-latest")
    os.symlink("..", "in/2024/loop")
    os.symlink("nowhere", "in/broken")
    how = dict(train="in", test="in/test.txt", vocab_file="in/v.txt", order=2)
    for _ in range(2):
        lm_count.train(lm_count.Settings(out="in/m", arpa="in/m.arpa.gz", overwrite=True, **how))
    corpus = load_corpus(DataSettings(train="in", test="in/test.txt"))
    assert corpus.vocab.decode(corpus.train) == ["one", "two", "<eos>"]
    said = caplog.text + corpus.describe()
    for name in "0-latest 2024/loop broken photo.png m, m.arpa.gz v.txt test.txt sums.csv".split():
        assert f"in/{name}" in said
    with pytest.raises(UserError, match="a model"):
        load_corpus(DataSettings(train="in/m.arpa.gz"))
    with pytest.raises(UserError, match="not text") as refusal:
        load_corpus(DataSettings(train="in/photo.png"))
    assert "--encoding" not in str(refusal.value)


def test_a_formula_stays_text_in_a_table_and_other_cells_stay_as_they_are():
    formulas = ["=1+1", '=HYPERLINK("x")', "@SUM(A1)", "-2+3+cmd|' /C calc'!A0", " +SUM(A1:A9)"]
    texts = ["-1.5", "- a point (of many)", "=====", "@anna hello", "+1 for that", "x = f(y)"]
    stream = io.BytesIO()
    write_documents(stream, "csv", lambda: [list(map(Document, formulas + texts))], escape=True)
    _, *rows = csv.reader(io.StringIO(stream.getvalue().decode()))
    assert [cell for [cell] in rows] == ["'" + formula for formula in formulas] + texts


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.md",
            "Use the <title> tag.\n\nOr <script>.\n\nGo.\n",
            "Use the <title> tag.|Or <script>.|Go.",
        ),
        ("a.md", "A List<String> is <b>long</b>.\n", "A List<String> is long."),
        ("a.md", "\n---\n# c\ntitle: x\n---\nA note[^1].\n\n- [x] Done.\n", "A note.|Done."),
        ("a.md", "---\ntitle: x\n...\nGo on.\n\n---\n\nStop.\n", "Go on.|Stop."),
        ("a.md", "---\nNote: go on.\n\nStop.\n", "Note: go on.|Stop."),
        ("a.md", "$$\nx^2\n$$\n\n> [!NOTE]\n> Take care.\n\n:::tip\nGo.\n:::\n", "Take care.|Go."),
        ("a.html", "<div><nav>Home</div><p>Go on.", "Go on."),
        ("a.html", "<p role=navigation>Home<p>Go on.<p hidden>No.<p>Stop.", "Go on.|Stop."),
        ("a.html", "<nav>Home<main>In <st1:City>Rome</st1:City> now.</main>", "In Rome now."),
        (
            "a.json",
            '{"id": {"0": 7, "1": 8}, "text": {"0": "Go on.", "1": "Stop."}}',
            "Go on.|Stop.",
        ),
        ("a.json", '{"0": {"text": "Go on."}, "1": {"text": "Stop."}}', "Go on.|Stop."),
        (
            "a.jsonl",
            '{"text": ["See ", {"type": "bold", "text": "this"}, " now."]}',
            "See this now.",
        ),
        (
            "a.jsonl",
            '{"m": [{"content": "Go on."}, {"content": [{"type": "text", "text": "Stop it."}]}]}',
            "Go on.|Stop it.",
        ),
    ],
)
def test_files_as_other_tools_write_them_lose_no_prose(name, content, expected):
    Path(name).write_text(content)
    assert "".join(read_prose([name], Reader())).splitlines() == expected.split("|")
