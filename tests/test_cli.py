"""The `nextword` command, run in this process for speed."""

import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import script

import nextword


def test_predict(run):
    [answer], err = run("predict", "gru", "--top", 2, "--json", "zebra", "the cat never")
    assert answer["context"] == "zebra the cat never" and "zebra" in err
    assert [set(c) for c in answer["candidates"]] == [{"word", "prob"}] * 2
    assert run("predict", "counts", "the", "--prefix", "ca")[0] == "1.0000\tcat\n"


def test_score_and_eval(run):
    Path("text.txt").write_text("the cat never purrs\n\nthe zebra\n")
    lines, _ = run("score", "counts", "text.txt", "--json")
    assert [line["oov"] for line in lines] == [[], [], ["zebra"]]
    assert run("score", "counts", "text.txt")[0].splitlines()[2].endswith("\tthe [zebra]?")
    [total], _ = run("eval", "counts", "text.txt", "--json")
    assert (total["tokens"], total["oov"]) == (8, 1)
    assert total["perplexity"] == pytest.approx(
        np.exp(-(lines[0]["logprob"] + lines[2]["logprob"]) / 8)
    )


def test_generate(run, models):
    texts = run("generate", "gru", "the", "--seed", 1, "--count", 4)[0].splitlines()
    assert len(texts) == 4 and len(set(texts)) > 1
    assert texts[0] == "the " + nextword.load(models("gru")).generate("the", seed=1)


def test_gensim_loads_exported_vectors_and_agrees(run):
    from gensim.models import KeyedVectors

    run("export", "gru", "--format", "vectors", "--out", "vectors.txt")
    [nearest], _ = run("similar", "gru", "often", "--top", 1, "--json")
    cosine = KeyedVectors.load_word2vec_format("vectors.txt").similarity("often", nearest["word"])
    assert cosine == pytest.approx(nearest["cosine"], abs=1e-4)


def test_mix_and_info(run, models, corpus):
    run("mix", "gru", models("counts"), "--tune", corpus, "--out", "mixed")
    [facts], _ = run("info", "mixed", "--json")
    assert [member["kind"] for member in facts["members"]] == ["recurrent network", "count model"]
    assert "perplexity" in run("info", "gru")[0]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("export gru --format arpa --out x", "no n-grams"),
        ("export counts --format onnx --out x", "lm_rnn.py"),
        ("predict gru --top 0", "--top"),
        ("predict gru the --nonsense", "--nonsense"),
        ("generate gru --top-p 2", "--top-p"),
        ("similar gru zebra", "vocabulary"),
        ("eval gru missing.txt", "no such file"),
        ("serve counts --port 99999", "--port"),
    ],
)
def test_mistakes(run, args, cause):
    _, err = run(*args.split(), status=2)
    assert err.count("\n") == 1 and cause in err


def test_a_missing_extra_names_its_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "nextword.web.server", raising=False)
    assert 'pip install ".[serve]"' in run("serve", "counts", status=2)[1]


@pytest.mark.parametrize("name", ["counts", "gru", "mixture", "onnx-gru"])
def test_using_a_model_imports_no_paddle(models, name):
    run = script("nextword", "predict", models(name), "the", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert run.stdout and "numpy" in run.stderr and "paddle" not in run.stderr
