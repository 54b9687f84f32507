import json

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import farm

import nextword


@pytest.mark.parametrize(
    "name", ["gru", "lstm", "untied", "shortcut", "hashed", "ensemble", "ngram"]
)
def test_an_export_scores_as_its_source_does(models, name):
    text = farm(9, 3).replace("\n", " <eos> ")
    source, export = (nextword.load(models(n)).score(text) for n in (name, f"onnx-{name}"))
    assert export.token_logprobs == pytest.approx(source.token_logprobs, abs=1e-4)
    for file in models(f"onnx-{name}").glob("*.onnx"):
        onnx.checker.check_model(file, full_check=True)


@pytest.mark.parametrize(
    "names", [("gru", "onnx-int8"), ("hashed", "onnx-int8-hashed"), ("ngram", "onnx-int8-ngram")]
)
def test_int8_costs_under_one_percent(models, names):
    source, export = (nextword.load(models(n)).eval(farm(200, 3)) for n in names)
    assert export.perplexity == pytest.approx(source.perplexity, rel=0.01)
    assert export.perplexity != source.perplexity


def test_the_export_runs_with_nothing_but_onnx_runtime(models):
    folder = models("onnx-lstm")
    words = [row.split("\t")[0] for row in (folder / "vocab.txt").read_text().splitlines()[1:]]
    session = onnxruntime.InferenceSession(folder / "step.onnx")
    memory = np.zeros((1, json.loads((folder / "model.json").read_text())["memory"]), np.float32)
    for word in ("<eos>", "the", "bee", "often"):
        feed = {"words": np.array([[words.index(word)]]), "memory": memory}
        logits, memory = session.run(["logits", "next_memory"], feed)
    assert words[logits.argmax()] == "hums"
