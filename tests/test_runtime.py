"""Saved networks in NumPy and ONNX Runtime, against Paddle running the same programs."""

import multiprocessing
import os
import pickle
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, SMALL, farm, script

import lm_rnn
import nextword
from nextword import UserError
from nextword.engine import paddle
from nextword.models.base import Sequences
from nextword.runtime.paddle_runtime import staging_folder
from nextword.store.load import open_model
from nextword.store.networks import export_onnx

F = paddle.nn.functional
LINE = "the big owl never hoots at night"
EDITS = {
    "activations": lambda h: F.gelu(h) + F.silu(h) - F.leaky_relu(h) * F.gelu(h, approximate=True),
    "arithmetic": lambda h: (
        paddle.log(paddle.sqrt(h.abs() + 1) + h**2) / paddle.exp(h.clip(0, 0.5))
    ),
    "attention": lambda h: F.softmax(paddle.stack([h, 3 * h], 1).transpose([0, 2, 1])).sum(-1) * h,
    "limits": lambda h: F.layer_norm(paddle.maximum(h, 0.1 * h) + paddle.minimum(h, h * h), 24),
}


def train_edited(corpus, monkeypatch, edit):
    original = lm_rnn.lm

    def lm(settings, layers):
        network = original(settings, layers)
        return network._replace(hidden=edit(network.hidden))

    monkeypatch.setattr(lm_rnn, "lm", lm)
    return lm_rnn.train(lm_rnn.Settings(train=corpus, **SMALL | dict(steps=5)))


def scores(model):
    """From the sequence program, and from the step program."""
    ids = model.vocab.encode(LINE.split())
    states = model.advance([model.start()] * len(ids), [ids[:at] for at in range(len(ids))])
    return np.append(model.logprobs(Sequences.of([ids])), model.next_logprobs(states))


@pytest.mark.parametrize("edit", EDITS)
def test_the_runtime_and_the_export_follow_an_edit_of_lm(corpus, monkeypatch, edit):
    folder = train_edited(corpus, monkeypatch, EDITS[edit])
    export_onnx(folder, Path("exported"))
    expected = scores(open_model(folder, use_paddle=True))
    assert np.allclose(scores(open_model(folder)), expected, atol=1e-4)
    assert np.allclose(scores(open_model("exported")), expected, atol=1e-4)


def test_an_op_without_a_translation_is_refused_by_name(corpus, monkeypatch):
    folder = train_edited(corpus, monkeypatch, paddle.sinh)
    with pytest.raises(UserError, match="op `sinh`"):
        nextword.load(folder)
    assert np.isfinite(scores(open_model(folder, use_paddle=True))).all()


@pytest.mark.parametrize("use_paddle", [False, True])
def test_models_opened_in_two_threads_keep_their_own_weights(trained, use_paddle):
    folders = [trained("gru"), trained("shortcut")] * 8
    expected = [scores(open_model(folder)) for folder in folders]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda f: scores(open_model(f, use_paddle=use_paddle)), folders))
    finally:
        sys.setswitchinterval(interval)
    assert np.allclose(found, expected, atol=1e-4)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_pool_scores_after_paddle_has_been_imported(models):
    Path("job.py").write_text(
        "import multiprocessing, sys, paddle, nextword\n"
        "lines = sys.stdin.readlines()\n"
        "for model in map(nextword.load, sys.argv[1:]):\n"
        "    expected = model.eval(lines)\n"
        "    with multiprocessing.get_context('fork').Pool(2) as pool:\n"
        "        assert pool.map(model.eval, [lines] * 2) == [expected] * 2\n"
    )
    paths = models("gru"), models("onnx-gru")
    how = dict(input=farm(500), env={"OMP_NUM_THREADS": "2"}, timeout=100)
    run = script(str(Path("job").absolute()), *paths, **how)
    assert run.returncode == 0, run.stderr


def test_a_model_pickles_by_its_path_and_notices_a_replacement(trained):
    shutil.copytree(trained("gru") / "pass-001", "model")
    model = nextword.load("model")
    data = pickle.dumps(model)
    assert len(data) < 1000
    shutil.copytree(trained("lstm") / "pass-001", "model", dirs_exist_ok=True)
    with pytest.raises(UserError, match="has changed"):
        pickle.loads(data)
    shutil.copytree(trained("gru") / "pass-001", "model", dirs_exist_ok=True)
    os.chdir(ROOT)
    assert pickle.loads(data).score(LINE) == model.score(LINE)


def test_a_state_holds_no_distribution(trained):
    model = open_model(trained("gru"))
    [state] = model.advance([model.start()], [[3, 4]])
    model.next_logprobs([state])
    arrays = [getattr(state, name) for name in state.__slots__]
    assert max(np.size(array) for array in arrays) == SMALL["hidden"] != len(model.vocab)


def test_paddles_files_avoid_a_temporary_folder_with_a_chinese_name(monkeypatch, tmp_path):
    Path("用户").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "用户"))
    with staging_folder() as folder:
        assert folder.isascii()


def test_onnx_runtime_is_fed_int64_whatever_integers_it_is_given(models):
    model = open_model(models("onnx-gru"))
    ids = model.vocab.encode(LINE.split()).astype(np.int32)  # NumPy 1's default on Windows
    states = model.advance([model.start()] * 2, [ids[:1], ids[:3]])
    logprobs = model.candidate_logprobs(states, Sequences.of([ids[1:2], ids[3:4]]))
    assert np.allclose(logprobs, model.logprobs(Sequences.of([ids]))[[1, 3]], atol=1e-4)


def test_without_paddle_models_run_and_training_says_what_is_missing(trained, corpus):
    Path("blocked").mkdir()
    Path("blocked/paddle.py").write_text("raise ModuleNotFoundError(\"No module named 'paddle'\")")
    env = {"PYTHONPATH": f"blocked{os.pathsep}{ROOT}"}
    run = script("nextword", "predict", trained("gru"), "the owl often", "--top", 1, env=env)
    assert run.stdout.split()[1] == "hoots"
    run = script("lm_ngram", "--train", corpus, env=env)
    assert run.returncode == 2 and run.stderr.count("\n") == 1 and "PaddlePaddle" in run.stderr
