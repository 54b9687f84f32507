"""The score, eval and filter commands, on lines and on documents."""

import csv
import gzip
import json
import math
import random
import select
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from conftest import farm, script

import lm_count
import nextword
from nextword.tasks import filter as task


def records(count=30):
    """Farm text in the even records, and the same words shuffled in the odd ones."""
    texts = [farm(4, seed).strip() for seed in range(count)]
    for odd in range(1, count, 2):
        words = texts[odd].split()
        texts[odd] = " ".join(random.Random(odd).sample(words, len(words)))
    return [{"id": n, "text": text, "tags": ["é", n]} for n, text in enumerate(texts)]


def save(rows, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def load(name="out.jsonl"):
    return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]


def test_bits_per_character_spell_out_unknown_words(run):
    Path("in.txt").write_text("the  cat often purrs\nthe gnü\n", "utf-8")
    known, unknown = run("score", "counts", "in.txt", "--json")[0]
    assert known["bits_per_character"] == pytest.approx(-known["logprob"] / math.log(2) / 20)
    expected = (8 * 5 - unknown["logprob"] / math.log(2)) / 8
    assert unknown["bits_per_character"] == pytest.approx(expected)


@pytest.mark.parametrize("model", ["counts", "gru", "arpa"])
def test_score_eval_and_filter_agree_on_a_record(run, model):
    rows = [*records(4), {"id": 4, "text": "the gnü\n\n  often moos "}]
    scores = run("score", model, save(rows), "--json")[0]
    run("filter", model, "in.jsonl", "--keep", "1", "--out", "out.jsonl")
    assert [score["text"] for score in scores] == [row["text"] for row in rows]
    for row, score, kept in zip(rows, scores, load(), strict=True):
        [whole] = run("eval", model, save([row], "one.jsonl"), "--json")[0]
        assert kept == row | {
            "bits_per_character": pytest.approx(whole["bits_per_character"], 1e-4)
        }
        assert score["bits_per_character"] == pytest.approx(whole["bits_per_character"], 1e-4)


@pytest.mark.skipif(sys.platform == "win32", reason="select does not take pipes")
@pytest.mark.parametrize("line", ["the cat purrs", '{"text": "the cat purrs"}'])
def test_each_line_of_a_pipe_is_answered_as_it_comes(models, line):
    command = [sys.executable, "-m", "nextword", "score", str(models("gru")), "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as own:
        for _ in range(2):
            own.stdin.write(line.encode() + b"\n")
            assert select.select([own.stdout], [], [], 60)[0]
            assert own.stdout.readline().endswith(b"\tthe cat purrs\n")


def test_a_line_of_many_unknown_words_has_each_marked(run):
    Path("in.txt").write_text(" ".join(f"w{n}" for n in range(60_000)))
    assert run("score", "counts", "in.txt")[0].count("]?") == 60_000


@pytest.mark.parametrize("cut", [("--keep", "0.5"), ("--keep", "50%"), ("--max-bits", "1")])
def test_filter_keeps_the_like_documents_whole_and_in_order(run, cut):
    report, _ = run("filter", "counts", save(records()), "--out", "out.jsonl", *cut)
    lines = Path("in.jsonl").read_text().splitlines()[::2]
    for line, kept in zip(lines, Path("out.jsonl").read_text().splitlines(), strict=True):
        assert kept.startswith(line[:-1] + ', "bits_per_character": 0.')
    assert "Kept 15 of 30" in report and "The last kept" in report and "first left out" in report


def test_filter_writes_the_format_that_is_named(run):
    rows = records()
    rows[-2]["late"] = "only here"
    save(rows)
    for out in ("out.csv", "out.parquet", "out.txt.gz", "out.json"):
        run("filter", "counts", "in.jsonl", "--keep", "0.5", "--out", out)
    with open("out.csv", newline="", encoding="utf-8") as file:
        tables = [list(csv.DictReader(file)), pyarrow.parquet.read_table("out.parquet").to_pylist()]
    for table in [*tables, json.loads(Path("out.json").read_bytes())]:
        assert [row["text"] for row in table] == [row["text"] for row in rows[::2]]
        assert table[-1]["late"] == "only here"
    plain = gzip.decompress(Path("out.txt.gz").read_bytes()).decode()
    assert plain == "".join(row["text"] + "\n\n" for row in rows[::2])


def test_parquet_columns_keep_their_types(run):
    columns = {"n": pyarrow.array([1, None], "int8"), "text": ["the cat often purrs", "at at"]}
    pyarrow.parquet.write_table(pyarrow.table(columns), "in.parquet")
    run("filter", "counts", "in.parquet", "--keep", "0.5", "--out", "out.parquet")
    assert pyarrow.parquet.read_table("out.parquet")["n"].to_pylist() == [1]
    assert pyarrow.parquet.read_schema("out.parquet").field("n").type == "int8"


def test_plain_text_is_filtered_by_line_and_a_folder_by_file(run):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("the cat often purrs\n\nat the at\nthe dog never barks\n")
    Path("notes/b.md").write_text("# purrs the\n")
    out, _ = run("filter", "counts", "notes/a.txt", "--keep", "0.67", "--out", "-")
    assert out == "the cat often purrs\nthe dog never barks\n"
    run("filter", "counts", "notes", "--keep", "0.5", "--out", "out.jsonl")
    assert [row["file"] for row in load()] == [str(Path("notes/a.txt"))]


def test_junk_stops_nothing_and_is_never_kept(run, monkeypatch):
    monkeypatch.setattr(task, "EXCERPT", 100)
    texts = ["", None, " \n", "<unk> " * 50, "<s> </s> " * 50, "x" * 50_000, "\u200b" * 99 + "the"]
    save([*({"text": text} for text in texts), *records(2), {"id": 9, "text": farm(500)}])
    junk = b'{"text": "cut\n' + bytes(range(256)) + b"\n" + b"[" * 5000 + b"\n"
    Path("in.jsonl").write_bytes(junk + Path("in.jsonl").read_bytes())
    [summary], said = run("filter", "counts", "in.jsonl", "--keep", "0.2", "--out", "o", "--json")
    assert [row["id"] for row in load("o")] == [0, 9]
    assert (summary["documents"], summary["unscored"]) == (10, 4)
    assert sum(row["documents"] for row in summary["histogram"]) == 6
    assert "in.jsonl, line 1: not valid JSON" in said


def test_against_gives_the_difference_and_no_credit_for_unknown_words(run):
    """The small vocabulary makes `<unk>` cheap in the first model, and the second has none."""
    Path("own.txt").write_text(farm(300) + "".join(f"w{n} w{n + 1000}\n" for n in range(300)))
    Path("general.txt").write_text("\n".join(row["text"] for row in records(200)))
    lm_count.train(lm_count.Settings(train="own.txt", out="own", min_count=2, order=3))
    lm_count.train(lm_count.Settings(train="general.txt", out="general", order=3))
    save([{"text": farm(1, 7)}, {"text": "night at purrs"}, {"text": "zq qz xq zx"}])
    run("filter", "own", "in.jsonl", "--against", "general", "--keep", "1", "--out", "out.jsonl")
    like, unlike, gibberish = (row["bits_per_character"] for row in load())
    own, general = (
        nextword.load(m).eval(farm(1, 7)).bits_per_character for m in ("own", "general")
    )
    assert like == pytest.approx(own - general, abs=1e-5)
    assert like < unlike < gibberish


def test_workers_and_a_pipe_give_what_one_process_gives(run, models):
    save(records(2400))
    how = ("filter", models("counts"), "-", "--keep", "0.3", "--out", "-")
    text = Path("in.jsonl").read_text()
    alone, both = (script("nextword", *how, input=text, env={"OMP_NUM_THREADS": n}) for n in "12")
    assert alone.stdout == both.stdout and alone.stdout.count("\n") == 720


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--out in.jsonl --keep 1 --overwrite", "would replace an input"),
        ("--out o.jsonl --keep 30", "no share"),
        ("--out o.jsonl", "--keep"),
        ("--out o.html --keep 1", "end it in"),
        ("--out o.jsonl --keep 1 --field body", "no field 'body'"),
    ],
)
def test_a_mistake_writes_nothing(run, flags, cause):
    assert cause in run("filter", "counts", save(records(2)), *flags.split(), status=2)[1]
    assert [path.name for path in Path().iterdir()] == ["in.jsonl"]


def test_one_likely_line_over_and_over_ranks_last(run):
    save([{"text": "the cat often purrs\n" * 30}, *records(2)])
    run("filter", "counts", "in.jsonl", "--keep", "0.67", "--out", "out.jsonl")
    assert [row.get("id") for row in load()] == [0, 1]


def test_a_cluster_gives_what_one_process_gives(run):
    distributed = pytest.importorskip("distributed")
    how = ("filter", "counts", save(records(400)), "--keep", "0.3", "--out", "-")
    local = dict(n_workers=1, threads_per_worker=2, processes=False, dashboard_address=None)
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp", **local) as cluster:
        assert run(*how, "--cluster", cluster.scheduler_address)[0] == run(*how)[0]


def test_a_file_in_another_encoding_is_not_taken_for_junk(run):
    Path("in.txt").write_text("the café purrs\n" * 30, "latin-1")
    how = ("filter", "counts", "in.txt", "--keep", "1", "--out", "-")
    assert "--encoding" in run(*how, status=2)[1]
    assert run(*how, "--encoding", "latin-1")[0] == "the café purrs\n" * 30
