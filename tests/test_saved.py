import json
import shutil
from pathlib import Path

import pytest

import data_util
import lm_rnn
import nextword
from nextword import UserError
from nextword.store.load import open_model
from nextword.store.manifest import find_model

SAVED = Path(__file__).parent / "saved"
RELEASED = json.loads((SAVED / "scores.json").read_text())
FILES = ["model.json", "vocab.txt", "step.json", "sequence.json", "step.pdiparams", "weights.npz"]


@pytest.fixture
def copy(trained):
    return Path(shutil.copytree(find_model(trained("gru")), "我的 模型"))


def test_a_pass_opens_alone_and_holds_no_path(copy, corpus):
    assert "purrs" in open_model(copy).vocab.words
    for file in copy.iterdir():
        assert corpus.parent.parent.name.encode() not in file.read_bytes()
        assert b"site-packages" not in file.read_bytes()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("harm", ["delete", "cut", "flip"])
def test_a_damaged_file_is_named(copy, name, harm):
    data = (copy / name).read_bytes()
    (copy / name).unlink()
    if harm != "delete":
        (copy / name).write_bytes(data[:-20] if harm == "cut" else data[:-2] + b"?" + data[-1:])
    with pytest.raises(UserError, match=name):
        open_model(copy)


def test_a_newer_format_is_refused(copy):
    manifest = json.loads((copy / "model.json").read_text())
    (copy / "model.json").write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(UserError, match=r"model\.json was saved by a newer"):
        open_model(copy)


@pytest.mark.parametrize("name", sorted(RELEASED))
def test_models_saved_by_every_release_score_as_they_did(name):
    score = nextword.load(SAVED / name).score("The keeper lights the 灯")
    assert score.token_logprobs == pytest.approx(RELEASED[name], abs=1e-4)


def test_a_model_from_before_a_setting_keeps_its_shape_when_adapted(corpus):
    how = dict(train=corpus, init_from=SAVED / "format-1/rnn", steps=2)
    assert "purrs" in open_model(lm_rnn.train(lm_rnn.Settings(**how))).vocab.words
    with pytest.raises(UserError, match="has shortcut False"):
        lm_rnn.train(lm_rnn.Settings(**how, shortcut=True))


def test_a_vocabulary_saved_in_format_1_opens():
    vocab = data_util.load_vocab(SAVED / "format-1/vocab.txt")
    assert (vocab.words[:3], vocab.counts[:3].tolist()) == (["<unk>", "the", "."], [121, 28, 20])
