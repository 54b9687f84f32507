"""The default recurrent model through Paddle and ONNX, beside the same network in PyTorch."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from common import arguments, medians, report, script, timed
from torch.nn import functional as F

import nextword
from nextword.store.manifest import find_model
from nextword.store.networks import export_onnx
from nextword.tasks.predict import largest
from nextword.tasks.score import evaluate
from nextword.text.ptb import ptb_file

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
table, bias = weights.pop("embedding"), weights.pop("bias")
cell, gru = torch.nn.GRUCell(*[table.shape[1]] * 2), torch.nn.GRU(*[table.shape[1]] * 2)
cell.load_state_dict({name.split(".")[1]: value for name, value in weights.items()})
gru.load_state_dict({name.split(".")[1] + "_l0": value for name, value in weights.items()})


@torch.inference_mode()
def torch_typing() -> list:
    state = cell(table[[vocab.eos]])
    for word in typed:
        state = cell(table[vocab.lookup(word)][None], state)
        probs, ids = F.linear(state, table, bias).softmax(1)[0].topk(5)
        top = list(zip(vocab.decode(ids.tolist()), probs.tolist(), strict=True))
    return top


def typing(model: nextword.LanguageModel) -> list:
    context = model.context()
    for word in typed:
        context = context.extend(" " + word)
        top = model.predict(context)
    return top


def bare_typing(session: onnxruntime.InferenceSession) -> list:
    """As a caller in another language would: the export alone, with no nextword around it."""
    memory = np.zeros((1, table.shape[1]), np.float32)
    for word in ["<eos>", *typed]:
        feed = {"words": np.array([[vocab.lookup(word)]]), "memory": memory}
        [logits], memory = session.run(["logits", "next_memory"], feed)
        powers = np.exp(logits - logits.max())
        ids = largest(logits, 5)
        top = list(
            zip(vocab.decode(ids.tolist()), (powers[ids] / powers.sum()).tolist(), strict=True)
        )
    return top


@torch.inference_mode()
def torch_scoring() -> float:
    """In batches of 64 lines of like length, packed, so that no padding is computed."""
    rows = [
        torch.from_numpy(vocab.encode(["<eos>", *line.split(), "<eos>"])).long() for line in lines
    ]
    rows.sort(key=len, reverse=True)
    total, pack = 0.0, torch.nn.utils.rnn.pack_sequence
    for at in range(0, len(rows), 64):
        hidden, _ = gru(pack([table[row[:-1]] for row in rows[at : at + 64]]))
        targets = pack([row[1:] for row in rows[at : at + 64]]).data
        for h, y in zip(hidden.data.split(400), targets.split(400), strict=True):
            total -= F.cross_entropy(F.linear(h, table, bias), y, reduction="sum").item()
    return total


def scoring(model: nextword.LanguageModel) -> float:
    return sum(score.logprob for score in model.score_lines(lines))


np.testing.assert_allclose(scoring(models["rnn"]), torch_scoring(), rtol=1e-5)
sessions = {
    name: onnxruntime.InferenceSession(f"ptb-{name}/step.onnx") for name in ("onnx", "int8")
}
calls = [torch_typing, *(partial(typing, m) for m in models.values())]
calls += [partial(bare_typing, session) for session in sessions.values()]
# Each engine's threads spin for a while after its turn, so each has its rounds to itself.
steps = [medians(call, rounds=21)[0] for call in calls]
files = medians(torch_scoring, *(lambda m=m: scoring(m) for m in models.values()), rounds=1)
report("PyTorch", f"step {steps[0] / 0.3:.3f} ms; the test file {files[0]:.2f} s")
for (name, model), step, file in zip(models.items(), steps[1:4], files[1:], strict=True):
    command = [sys.executable, "-m", "nextword", "predict", f"ptb-{name}", "among a group of"]
    [start] = medians(lambda command=command: timed(command), rounds=3)
    report(
        name,
        f"perplexity {evaluate(model.core, model.core.encode_lines(lines).ids).perplexity:.2f}",
    )
    report("  one step with top 5", f"{step / 0.3:.3f} ms, {steps[0] / step:.2f} times as fast")
    report("  scoring the test file", f"{file:.2f} s, {files[0] / file:.2f} times as fast")
    report("  process start to first answer", f"{start:.2f} s")
for name, step in zip(sessions, steps[4:], strict=True):
    report(
        f"{name}, bare session, one step",
        f"{step / 0.3:.3f} ms, {steps[0] / step:.2f} times as fast",
    )
