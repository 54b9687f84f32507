import codecs
import csv
import gzip
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from conftest import ROOT

import lm_count

WRITTEN = "the cat  nevr purrs \r\n\r\n猫\rthe owl oftn hoots"
FIXED = "the cat  never purrs \r\n\r\n猫\rthe owl often hoots"


def as_bytes(out):
    return out.encode(errors="surrogateescape")


@pytest.mark.parametrize(
    ("flag", "mark", "codec"),
    [
        ("utf-8", codecs.BOM_UTF8, "utf-8"),
        ("utf-8-sig", b"", "utf-8"),
        ("utf-8-sig", codecs.BOM_UTF8, "utf-8"),
        ("utf-16", codecs.BOM_UTF16_BE, "utf-16-be"),
        ("utf-16", codecs.BOM_UTF16_LE, "utf-16-le"),
        ("utf-16-be", b"", "utf-16-be"),
        ("gbk", b"", "gbk"),
        ("cp932", b"\x87\x90 ", "cp932"),  # a sign that this codec would write with other bytes
    ],
)
def test_fix_changes_no_byte_but_the_errors(run, flag, mark, codec):
    Path("text.txt").write_bytes(mark + WRITTEN.encode(codec))
    out, _ = run("check", "counts", "text.txt", "--fix", "--encoding", flag)
    assert as_bytes(out) == mark + FIXED.encode(codec)


def test_a_fix_that_cannot_be_encoded_is_reported_and_not_made(run):
    Path("french.txt").write_text("Elle ouvre son cœur.\nCet été, il pleut.\n" * 40, "utf-8")
    lm_count.train(lm_count.Settings(train="french.txt", out="french"))
    Path("text.txt").write_bytes(b"Cet ete, il pleut.\nElle ouvre son ceur.\n")
    out, err = run("check", "french", "text.txt", "--fix-all", "--encoding", "latin-1")
    assert as_bytes(out) == "Cet été, il pleut.\nElle ouvre son ceur.\n".encode("latin-1")
    assert "line 2" in err and "cœur" in err


def test_findings_give_their_place_and_kind(run):
    Path("text.txt").write_bytes(codecs.BOM_UTF8 + WRITTEN.encode())
    out, err = run("check", "counts", "text.txt")
    rows = [row.split("\t") for row in out.splitlines()]
    assert [(place, word, best.split(",")[0], kind) for place, word, best, kind in rows] == [
        ("1:10", "nevr", "never", "non-word"),
        ("3:1", "猫", "", "foreign"),
        ("4:9", "oftn", "often", "non-word"),
    ]
    assert "Not checked" in err
    answers, _ = run("check", "counts", "text.txt", "--json")
    assert [answer["fixed"] for answer in answers] == FIXED.splitlines()
    assert answers[0]["errors"][0].keys() == {
        "start",
        "end",
        "word",
        "corrections",
        "kind",
        "certain",
    }


def test_in_place_keeps_permissions_and_compression(run):
    Path("text.txt.gz").write_bytes(gzip.compress(WRITTEN.encode()))
    os.chmod("text.txt.gz", 0o640)
    assert run("check", "counts", "text.txt.gz", "--fix", "--in-place")[0] == ""
    assert gzip.decompress(Path("text.txt.gz").read_bytes()) == FIXED.encode()
    assert os.stat("text.txt.gz").st_mode & 0o777 == 0o640


def test_in_place_leaves_the_file_whole_if_it_fails_late(run, monkeypatch):
    monkeypatch.setattr("nextword.text.reading.BLOCK", 64)
    content = b"the owl oftn hoots.\n" * 20 + b"\xff\n"
    Path("text.txt").write_bytes(content)
    _, err = run("check", "counts", "text.txt", "--fix", "--in-place", status=2)
    assert "line 21" in err
    assert Path("text.txt").read_bytes() == content and os.listdir() == ["text.txt"]


def test_each_record_has_one_answer_and_only_its_text_is_fixed(run):
    records = [
        {"oftn": "the owl oftn", "text": "the cat nevr purrs\r\nthe owl oftn hoots"},
        {"oftn": "", "text": "```\nthe owl oftn hoots"},
        {"oftn": "", "text": "the owl oftn hoots"},
    ]
    fixed = [
        "the cat never purrs\r\nthe owl often hoots",
        records[1]["text"],
        "the owl often hoots",
    ]
    expected = [record | {"text": text} for record, text in zip(records, fixed, strict=True)]
    Path("mail.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    answers, _ = run("check", "counts", "mail.jsonl", "--json")
    assert [len(answer["errors"]) for answer in answers] == [2, 0, 1]
    out, _ = run("check", "counts", "mail.jsonl", "--fix")
    assert list(map(json.loads, out.splitlines())) == expected

    Path("mail.csv").write_text("id,body\n1,the owl oftn hoots\n2,the cat never purrs\n")
    out, _ = run("check", "counts", "mail.csv", "--fix", "--field", "body")
    assert [row["body"] for row in csv.DictReader(out.splitlines())] == [
        "the owl often hoots",
        "the cat never purrs",
    ]


def test_fix_changes_no_other_byte_of_json_lines(run):
    line = (
        r'{"n":1.10,"big":12345678901234567890123, "a": {"text": "oftn"}, '
        r'"text" :"\ud83d\ude00 \"\/\"\nthe owl %s hoots", "b": ["text", ":"]}'
    )
    content = f"\ufeff{line}\r\n\r\n{line}\r\n\r\n"
    Path("mail.jsonl").write_bytes((content % ("oftn", r"\u006fftn")).encode())
    run("check", "counts", "mail.jsonl", "--fix", "--in-place", "--field", "text")
    assert Path("mail.jsonl").read_bytes() == (content % ("often", "often")).encode()


def test_parquet_rows_are_checked(run):
    pyarrow = pytest.importorskip("pyarrow")
    from pyarrow import parquet

    parquet.write_table(
        pyarrow.table({"text": ["the cat never purrs", "the owl oftn hoots"]}), "a.parquet"
    )
    answers, _ = run("check", "counts", "a.parquet", "--json")
    assert [answer["fixed"] for answer in answers] == ["the cat never purrs", "the owl often hoots"]


def test_an_indented_block_of_a_markdown_file_is_always_code(run):
    for name, expected in [("a.md", "oftn"), ("a.txt", "often")]:
        Path(name).write_text("    The owl oftn hoots\n")
        assert run("check", "counts", name, "--fix")[0] == f"    The owl {expected} hoots\n"


def test_a_dictionary_and_a_saved_error_model_are_used(run):
    Path("text.txt").write_text("the owl oftn hoots\nthe cat nvrrr purrs\n")
    Path("words.txt").write_text("oftn\n")
    Path("pairs.tsv").write_text(
        "a nvrrr b\ta never b\n" + "the bee nvrrr hums\tthe bee never hums\n"
    )
    flags = "text.txt", "--fix", "--dictionary", "words.txt"
    tuned, _ = run("check", "counts", *flags, "--tune", "pairs.tsv", "--save-error-model", "e.json")
    assert tuned == "the owl oftn hoots\nthe cat never purrs\n"
    assert run("check", "counts", *flags, "--error-model", "e.json")[0] == tuned
    assert "never" in json.loads(Path("e.json").read_text())["confusions"]["nvrrr"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["text.txt", "--in-place"], "needs --fix"),
        (["-", "--fix", "--in-place"], "regular file"),
        (["mail.csv", "--fix", "--in-place"], "layout"),
        (["text.txt", "--fix", "--in-place", "--dictionary", "text.txt"], "replace an input"),
        (["text.txt", "--save-error-model", "e.json"], "needs --tune"),
        (["text.txt", "--error-model", "mail.jsonl"], "not an error model"),
        (["text.txt", "--tune", "text.txt"], "line 1"),
        (["text.txt", "--threshold", "nan"], "threshold"),
        (["text.txt", "--fix", "--encoding", "nonsense"], "unknown"),
    ],
)
def test_mistakes_are_named(run, flags, cause):
    Path("text.txt").write_text("the owl oftn hoots\n")
    Path("mail.jsonl").write_text('{"text": "the owl oftn hoots"}\n')
    Path("mail.csv").write_text("id,text\n1,the owl oftn hoots\n")
    assert cause in run("check", "counts", *flags, status=2)[1]


@pytest.mark.parametrize(
    ("flags", "answer"), [([], "\toftn\toften"), (["--fix"], "owl often hoots")]
)
def test_each_line_of_a_pipe_is_answered_as_it_comes(models, flags, answer):
    command = [sys.executable, "-m", "nextword", "check", str(models("counts")), "-", *flags]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            for _ in range(2):
                print("the owl oftn hoots", file=process.stdin, flush=True)
                assert answer in process.stdout.readline()
        finally:
            watchdog.cancel()
