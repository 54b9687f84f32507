"""Replacing files and folders, and what may never be replaced."""

import json
import os
import pickle
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, farm, script
from xopen import xopen

import lm_count
import nextword
from nextword import UserError, files
from nextword.files import open_output, replacing_folder
from nextword.store import checksums
from nextword.store.outputs import check_outputs

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and signals")


def count(corpus, **settings):
    return lm_count.train(lm_count.Settings(train=corpus, **dict(order=2) | settings))


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@posix
def test_what_is_replaced_keeps_its_permissions(corpus):
    Path("private").mkdir(0o700)
    Path("lm.arpa").touch(0o600)
    count(corpus, out="private", arpa="lm.arpa", overwrite=True)
    Path("private/vocab.txt").chmod(0o640)
    count(corpus, out="private", overwrite=True)
    assert [mode("private"), mode("lm.arpa"), mode("private/vocab.txt")] == [0o700, 0o600, 0o640]
    with open_output(Path("lm.arpa")):
        assert [mode(draft) for draft in Path().glob(".lm.arpa*")] == [0o600]


def test_a_folder_that_exists_is_filled_and_never_renamed(corpus):
    """So it may be a mount point, which cannot be."""
    Path("volume/lost+found").mkdir(parents=True)
    inode = os.stat("volume").st_ino
    count(corpus, out="volume")
    assert os.stat("volume").st_ino == inode and Path("volume/lost+found").exists()
    assert nextword.load("volume").predict("at")[0].word == "night"


@pytest.mark.parametrize("error", [KeyboardInterrupt, PermissionError])
@pytest.mark.parametrize("failing", range(5))
def test_a_failed_move_leaves_the_old_folder_whole(monkeypatch, failing, error):
    Path("model").mkdir()
    for name in "abc":
        Path("model", name).write_text("old")
    before, real, calls = contents("model"), os.replace, iter(range(100))

    def replace(source, target):
        if next(calls) == failing:
            raise error
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises((KeyboardInterrupt, UserError)), replacing_folder(Path("model"), "c") as new:
        for name in "ab":
            (new / name).write_text("new")
    assert contents("model") == before and len(os.listdir("model")) == 3


@pytest.mark.parametrize("name", ["member-list.csv", "member-3/notes.txt", "member-1/notes.txt"])
def test_only_files_that_the_manifest_names_are_replaced(corpus, models, name):
    nextword.mix([models("counts"), models("unigram")], corpus, "mixed")
    Path("mixed", name).parent.mkdir(exist_ok=True)
    Path("mixed", name).write_text("mine")
    with pytest.raises(UserError, match="something other than one model"):
        count(corpus, out="mixed", overwrite=True)
    assert Path("mixed", name).read_text() == "mine"


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_an_output_is_compressed_as_its_name_says(suffix):
    with open_output(Path(f"out.{suffix}")) as stream:
        stream.write(b"tide " * 1000)
    assert os.path.getsize(f"out.{suffix}") < 500
    with xopen(f"out.{suffix}", "rb") as stream:
        assert stream.read() == b"tide " * 1000


@posix
@pytest.mark.parametrize(
    ("output", "input"),
    [
        ("texts/a.txt", "texts"),
        ("texts/a.txt", "texts/*.txt"),
        ("link.txt", "texts/a.txt"),
        ("model/vocab.txt", "model"),
        ("model", "model/vocab.txt"),
        ("texts/../model", "model"),
    ],
)
def test_no_output_replaces_an_input(corpus, output, input):
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("some text\n")
    Path("link.txt").symlink_to("texts/a.txt")
    count(corpus, out="model")
    with pytest.raises(UserError, match="would replace an input"):
        check_outputs([output], [input], overwrite=True)
    check_outputs(["texts/new.arpa"], [input])


def test_the_rule_holds_for_commands_and_their_standard_streams(trained, run):

    shutil.copytree(trained("gru"), "run")
    flags = "--format onnx --out run/pass-001 --overwrite".split()
    assert "would replace an input" in run("export", "run", *flags, status=2)[1]
    Path("text.txt").write_text("the cat\n")
    with open("text.txt", "a") as appended:
        command = [sys.executable, "-m", "nextword", "score", "run", "text.txt"]
        assert subprocess.run(command, stdout=appended, stderr=subprocess.DEVNULL).returncode == 2
    assert Path("text.txt").read_text() == "the cat\n"


@posix
def test_a_closed_standard_output_gets_one_line(models):
    run = script("nextword", "info", models("counts"), preexec_fn=lambda: os.close(1))
    assert run.returncode == 2 and run.stderr.count("\n") == 1 and "closed" in run.stderr


@posix
def test_a_closed_standard_error_loses_no_result(models):
    run = script(
        "nextword",
        "score",
        models("counts"),
        "-",
        input="the cat\n",
        preexec_fn=lambda: os.close(2),
    )
    assert run.returncode == 0 and run.stdout.endswith("\tthe cat\n")


def test_a_pickle_tells_an_arpa_file_from_another_of_the_same_size(corpus):
    count(corpus, out="model", arpa="lm.arpa")
    original = Path("lm.arpa").read_bytes()
    data = pickle.dumps(nextword.load("lm.arpa"))
    Path("lm.arpa").write_bytes(original.replace(b"cat", b"rat"))
    with pytest.raises(UserError, match="has changed"):
        pickle.loads(data)
    Path("lm.arpa").write_bytes(original)  # as a copy on another machine would be
    assert pickle.loads(data).score("the cat") == nextword.load("lm.arpa").score("the cat")


def test_a_pickle_notices_a_change_in_a_mixtures_members(corpus):
    def mix(order):
        count(corpus, out="member", order=order, overwrite=True)
        nextword.mix(["member", "member"], out="mixed", weights=[1, 1], overwrite=True)

    mix(order=2)
    data = pickle.dumps(nextword.load("mixed"))
    mix(order=3)
    with pytest.raises(UserError, match="has changed"):
        pickle.loads(data)


@posix
def test_a_user_with_no_home_can_build_and_open_a_large_model(monkeypatch, corpus):
    for name in ("NEXTWORD_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.setattr(checksums, "LARGE", 100)
    assert nextword.load(count(corpus, out="model")).score("the cat").logprob < 0


@pytest.mark.parametrize("recorded", [True, False], ids=["format 3", "format 2"])
def test_a_large_array_with_a_hole_in_it_is_refused(monkeypatch, recorded):
    monkeypatch.setattr(checksums, "LARGE", 1000)
    monkeypatch.setattr(checksums, "BLOCK", 256)
    monkeypatch.setattr(files, "BLOCK", 256)
    monkeypatch.setattr(checksums, "SETTLED", -1)
    Path("text.txt").write_text(farm(200) + (ROOT / "data/sample.en.txt").read_text("utf-8"))
    manifest = json.loads((count("text.txt", out="model", order=4) / "model.json").read_text())
    if not recorded:
        del manifest["files"]["logprobs.npy"]["crc32"]
    Path("model/model.json").write_text(json.dumps(manifest))
    nextword.load("model")
    with monkeypatch.context() as patch:  # an intact file is not read again
        patch.setattr(checksums, "read_blocks", None)
        patch.setattr(checksums, "crc32", lambda p: 0 if p.stem == "logprobs" else files.crc32(p))
        nextword.load("model")
    logprobs = np.load("model/logprobs.npy", mmap_mode="r+")
    logprobs[len(logprobs) // 2 :] = 0
    logprobs.flush()
    with pytest.raises(UserError, match=r"logprobs\.npy is damaged"):
        nextword.load("model")


@pytest.mark.parametrize(
    "change", [{"tokenizer": {"kind": "morse"}}, {"kind": "oracle"}, {"files": 3}, {"sizes": None}]
)
def test_an_odd_manifest_is_named(corpus, change):
    path = count(corpus, out="model") / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=r"model\.json is damaged"):
        nextword.load("model")


def test_the_draft_of_a_killed_writer_is_removed_by_the_next():
    Path("job.py").write_text(
        "import os, pathlib\n"
        "from nextword.files import replacing_folder\n"
        "with replacing_folder(pathlib.Path('model')):\n"
        "    os._exit(9)\n"
    )
    script(str(Path("job").absolute()))
    assert len(list(Path().glob(".model*"))) == 1
    with replacing_folder(Path("model")):
        pass
    assert sorted(os.listdir()) == ["job.py", "model"]
