"""The default recurrent model in NumPy and as ONNX exports, beside the same network in PyTorch."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import arguments, medians, report, script, timed
from torch.nn import functional as F

import nextword
from nextword.store.manifest import find_model
from nextword.store.networks import export_onnx
from nextword.text.ptb import ptb_file
from nextword.training.layers import HASH_MULTIPLIER

arguments(__doc__)
if not Path("ptb-rnn").exists():
    timed(script("lm_rnn.py", "--out", "ptb-rnn"))
for name in ("onnx", "int8"):
    export_onnx(Path("ptb-rnn"), Path(f"ptb-{name}"), int8=name == "int8", overwrite=True)
models = {name: nextword.load(f"ptb-{name}") for name in ("rnn", "onnx", "int8")}
lines, vocab = Path(ptb_file("test")).read_text().splitlines(), models["rnn"].core.vocab
typed = " ".join(lines).split()[:300]

weights = {
    k: torch.tensor(v) for k, v in np.load(find_model(Path("ptb-rnn")) / "weights.npz").items()
}
table, bias, hashed = weights.pop("embedding"), weights.pop("bias"), weights.pop("hashed")
sizes = table.shape[1] + hashed.shape[1], table.shape[1]
cell, gru = torch.nn.GRUCell(*sizes), torch.nn.GRU(*sizes)
cell.load_state_dict({name.split(".")[1]: value for name, value in weights.items()})
gru.load_state_dict({name.split(".")[1] + "_l0": value for name, value in weights.items()})


def embed(previous: int | torch.Tensor, word: int | torch.Tensor) -> torch.Tensor:
    return torch.cat([table[word], hashed[(word * HASH_MULTIPLIER + previous) % len(hashed)]], -1)


@torch.inference_mode()
def torch_typing() -> list:
    state, previous = cell(embed(vocab.eos, vocab.eos)[None]), vocab.eos
    for word in map(vocab.lookup, typed):
        state, previous = cell(embed(previous, word)[None], state), word
        probs, ids = F.linear(state, table, bias).softmax(1)[0].topk(5)
        top = list(zip(vocab.decode(ids.tolist()), probs.tolist(), strict=True))
    return top


def typing(model: nextword.LanguageModel) -> list:
    context = model.context()
    for word in typed:
        context = context.extend(" " + word)
        top = model.predict(context)
    return top


@torch.inference_mode()
def torch_scoring() -> float:
    """In batches of 64 lines of like length, packed, so that no padding is computed."""
    padded = (["<eos>", "<eos>", *line.split(), "<eos>"] for line in lines)
    rows = [torch.from_numpy(vocab.encode(words)).long() for words in padded]
    rows.sort(key=len, reverse=True)
    total, pack = 0.0, torch.nn.utils.rnn.pack_sequence
    for at in range(0, len(rows), 64):
        hidden, _ = gru(pack([embed(row[:-2], row[1:-1]) for row in rows[at : at + 64]]))
        targets = pack([row[2:] for row in rows[at : at + 64]]).data
        for h, y in zip(hidden.data.split(400), targets.split(400), strict=True):
            total -= F.cross_entropy(F.linear(h, table, bias), y, reduction="sum").item()
    return total


def scoring(model: nextword.LanguageModel) -> float:
    return sum(score.logprob for score in model.score_lines(lines))


np.testing.assert_allclose(scoring(models["rnn"]), torch_scoring(), rtol=1e-5)
assert [word for word, _ in typing(models["rnn"])] == [word for word, _ in torch_typing()]

# Each engine's threads spin for a while after its turn, so each has its rounds to itself.
[torch_step], [torch_file] = medians(torch_typing, rounds=15), medians(torch_scoring, rounds=1)
report("PyTorch", f"step {1000 * torch_step / len(typed):.3f} ms; the test file {torch_file:.2f} s")
for name, model in models.items():
    [step] = medians(partial(typing, model), rounds=15)
    [file] = medians(partial(scoring, model), rounds=1)
    command = [sys.executable, "-m", "nextword", "predict", f"ptb-{name}", "among a group of"]
    [start] = medians(partial(timed, command), rounds=5)
    tokens = len(model.core.encode_lines(lines).ids)
    report(name, f"perplexity {np.exp(-scoring(model) / tokens):.2f}")
    speed_up = torch_step / step
    report(
        "  one step with top 5", f"{1000 * step / len(typed):.3f} ms, {speed_up:.2f} times as fast"
    )
    report("  scoring the test file", f"{file:.2f} s, {torch_file / file:.2f} times as fast")
    report("  process start to first answer", f"{start:.2f} s")
