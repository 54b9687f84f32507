"""The commands, as a user runs them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, script


def test_the_three_commands_end_to_end(corpus):
    for name, folder in [("lm_rnn", "rnn-1"), ("lm_ngram", "ngram-1")]:
        run = script(name, "--train", corpus, "--test", corpus, check=True)
        assert re.search(r"loss [\d.]+, [\d,]+ tokens/s, [\d:]+ left", run.stderr)
        assert not re.search(r"(?i)warning|paddle|\r|^[IWE]\d{4} ", run.stderr, re.M)
        scores = re.findall(r"(Validation|Test) perplexity: ([\d.]+)", run.stdout)
        assert len(scores) == 2 and all(float(score) < 2.5 for _, score in scores)
        assert Path("models", folder, "curve.png").read_bytes().startswith(b"\x89PNG")

        answer = script("infer", "The", "owl", "often", check=True)
        assert answer.stdout == "hoots\n"
        assert re.fullmatch(rf"Model: models/{folder}/pass-\d+\n", answer.stderr)
    suggested = shlex.split(run.stdout.split("Try next: python infer.py")[1])
    assert script("infer", *suggested, check=True).stdout.count("\t") == 6


def test_beams_for_a_file_of_prefixes(trained):
    flags = ["--model", trained("gru"), "--beam-size", 2, "--input", "-"]
    run = script("infer", *flags, input="the cat\toften\n\nthe zebra\n", check=True)
    blocks = [block.split("\n") for block in run.stdout.split("\n\n")]
    assert [block[0] for block in blocks] == ["0\tthe cat often", "1\t", "2\tthe zebra", ""]
    assert {line.split("\t")[1] for line in blocks[0][1:]} == {"purrs", "purrs at night"}
    assert run.stderr == "Unknown to the model: zebra\n"


@pytest.mark.parametrize("tokenizer", ["auto", "zh-words"])
def test_chinese_from_standard_input_under_the_c_locale(tokenizer):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    text = (ROOT / "data/sample.zh.txt").read_text("utf-8")
    flags = ["--train", "-", "--out", "中文", "--tokenizer", tokenizer]
    script("lm_rnn", *flags, input=text, env=env, check=True)
    run = script("infer", "--model", "中文", "--beam-size", 1, "奶奶每天早上", env=env, check=True)
    assert re.fullmatch(r"0\t奶奶每天早上\n-[\d.]+\t[^ <]+。\n\n", run.stdout)
    script("nextword", "export", "中文", "--format", "onnx", "--out", "导出", env=env, check=True)
    exported = script("nextword", "generate", "导出", "奶奶每天早上", "--beam-size", 1, env=env)
    assert exported.stdout == "奶奶每天早上" + run.stdout.split()[-1] + "\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("data_util --train missing.txt", "no such file"),
        ("data_util --train empty.txt", "no words"),
        ("data_util --train text.txt --valid empty.txt", "no words"),
        ("data_util --train text.txt --min-sentence-length 9", "length filters"),
        ("data_util --train text.txt --min-count 9", "--min-count"),
        ("data_util --train text.txt --encoding hex", "--encoding"),
        ("data_util --min-count many", "--min-count"),
        ("lm_rnn --dropout nan", "--dropout"),
        ("lm_ngram --order 33", "from 2 to 32"),
        ("infer", "run lm_rnn.py first"),
        ("infer --model .", "model.json"),
        ("infer --beam-size 0", "--beam-size"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(command, cause):
    Path("empty.txt").touch()
    Path("text.txt").write_text("a b c\n")
    run = script(*command.split())
    *notes, error = run.stderr.splitlines()
    assert (run.returncode, run.stdout) == (2, "")
    assert error.startswith("error: ") and cause in error and "Traceback" not in run.stderr
    assert not notes and not Path("models").exists()


@pytest.mark.parametrize("command", ["infer --model model --input", "lm_count --train"])
def test_a_script_never_appends_to_its_input(models, command):
    shutil.copytree(models("counts"), "model")
    Path("text.txt").write_text("the cat\n")
    name, *flags = command.split()
    with open("text.txt", "a") as appended:
        run = [sys.executable, ROOT / f"{name}.py", *flags, "text.txt"]
        assert subprocess.run(run, stdout=appended, timeout=60).returncode == 2
    assert Path("text.txt").read_text() == "the cat\n"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_while_paddle_is_imported_stops_quietly(corpus):
    Path("stub").mkdir()
    Path("stub/paddle.py").write_text(
        "import signal\nsignal.raise_signal(signal.SIGINT)\ndisable_signal_handler = dict\n"
    )
    run = script("lm_rnn", "--train", corpus, env={"PYTHONPATH": f"stub{os.pathsep}{ROOT}"})
    assert (run.returncode, run.stderr) == (130, "")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_sigterm_still_unwinds_once_paddle_is_running(trained):
    command = [sys.executable, ROOT / "infer.py", "--model", trained("gru"), "--input", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        run.stdin.write(b"the owl often\n")
        assert run.stdout.readline() == b"hoots\n"
        run.terminate()
        assert run.wait(60) == 143
