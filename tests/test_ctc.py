"""Against the real pyctcdecode. It needs NumPy 1, so .ci/run gives it an environment of its own."""

import numpy as np
import pytest

from nextword.errors import UserError

pyctcdecode = pytest.importorskip("pyctcdecode", reason='install ".[ctc]" in its own environment')
LABELS = ["", " ", *"abcdefghijklmnopqrstuvwxyz"]


def heard():
    """Frames that say `the cow often hoos` a little more clearly than `... moos`."""
    frames = []
    for letters in [*"the cow often ", "hm", *"oos"]:
        row = np.full(len(LABELS), 1e-5)
        row[[LABELS.index(letter) for letter in letters]] = [0.6, 0.4] if letters[1:] else 1
        frames += [row, np.array([1] + [1e-5] * (len(LABELS) - 1))]
    return np.log(frames / np.sum(frames, 1, keepdims=True))


@pytest.mark.parametrize("name", ["gru", "counts", "mixture"])
def test_any_model_steers_the_decoder(models, name):
    from nextword.ctc import CtcModel

    alphabet = pyctcdecode.Alphabet.build_alphabet(LABELS)
    assert pyctcdecode.BeamSearchDecoderCTC(alphabet).decode(heard()) == "the cow often hoos"
    decoder = pyctcdecode.BeamSearchDecoderCTC(alphabet, CtcModel(models(name)))
    assert decoder.decode(heard()) == "the cow often moos"


def test_pyctcdecode_loads_our_arpa_and_scores_as_the_adapter_does(models, tmp_path):
    from nextword.ctc import CtcModel

    (tmp_path / "lm.arpa").write_bytes(models("arpa").read_bytes())
    theirs = pyctcdecode.build_ctcdecoder(LABELS, "lm.arpa")
    alphabet = pyctcdecode.Alphabet.build_alphabet(LABELS)
    ours = pyctcdecode.BeamSearchDecoderCTC(alphabet, CtcModel("lm.arpa"))
    scores = []
    for boundary in (True, False):
        for decoder in (theirs, ours):
            decoder.reset_params(lm_score_boundary=boundary)
        a, b = (decoder.decode_beams(heard())[0] for decoder in (theirs, ours))
        assert a[0] == b[0] and a[-1] == pytest.approx(b[-1], abs=1e-3)
        scores.append(b[-1])
    assert abs(scores[0] - scores[1]) > 0.1


def test_saving_a_decoder_says_why_it_cannot(models, tmp_path):
    from nextword.ctc import CtcModel

    alphabet = pyctcdecode.Alphabet.build_alphabet(LABELS)
    with pytest.raises(UserError, match="only KenLM's models"):
        pyctcdecode.BeamSearchDecoderCTC(alphabet, CtcModel(models("counts"))).save_to_dir(tmp_path)
