"""Our default recipe with PyTorch as its engine, to tell the recipe's gain from Paddle's.

The batches and the softmax's candidates come from our own code. Prints one JSON object.
"""

import json
import math
import time

import numpy as np
import torch
from torch.nn import functional as F

import data_util
import lm_rnn
from nextword.training import optimizer, schedule
from nextword.training.sampler import Sampler

corpus = data_util.load_corpus(lm_rnn.Settings())
chosen = lm_rnn.batch_defaults(corpus) | lm_rnn.defaults(lm_rnn.Settings(), corpus, None)
s = lm_rnn.Settings(**chosen)
batches = data_util.train_data(
    corpus, s.layout, s.batch_size, s.window, passage=s.passage, seed=s.seed
)
sampler, rng, steps = Sampler(batches.counts, s.samples), np.random.default_rng(1), batches.per_pass

torch.manual_seed(1)
gru = torch.nn.GRU(s.embedding, s.hidden)
with torch.no_grad():
    for name, offset in lm_rnn.slow_units(s.hidden).items():
        getattr(gru, f"{name.removeprefix('layer0.')}_l0").add_(torch.from_numpy(offset))
table = torch.randn(len(corpus.vocab), s.embedding) * 0.05
bias = torch.tensor(np.log(batches.counts / batches.counts.sum())[:, None], dtype=torch.float32)
squares = [torch.full((len(table), 1), optimizer.ROW_INITIAL_SQUARES) for _ in range(2)]
adam = torch.optim.AdamW(gru.parameters(), weight_decay=s.weight_decay, fused=True)

began, tokens, state = time.perf_counter(), 0, None
for step, batch in enumerate(batches.read(0, 0)):
    pace = min(
        1, (step + 1) / schedule.WARM_UP_STEPS, (steps - step) / (steps * schedule.DECAY_SHARE)
    )
    ids, candidates, log_chance, inputs, targets = map(torch.from_numpy, sampler(batch, batch, rng))
    rows, biases = (whole[ids].requires_grad_() for whole in (table, bias))
    hidden, state = gru(F.embedding(inputs[0], rows), None if batch.reset[0] else state.detach())
    logits = F.linear(hidden.flatten(0, 1), rows[candidates], biases[candidates, 0] - log_chance)
    adam.zero_grad()
    F.cross_entropy(logits, targets).backward()
    adam.param_groups[0]["lr"] = pace * s.learning_rate
    adam.step()
    with torch.no_grad():
        for whole, part, square in zip((table, bias), (rows, biases), squares, strict=True):
            grad = part.grad * len(targets)
            total = square[ids] * optimizer.ROW_BETA + grad.square().mean(1, keepdim=True)
            square[ids] = total
            whole[ids] = part - grad * (total + 1e-10).rsqrt() * (pace * s.table_rate)
    if step % optimizer.TABLE_DECAY_EVERY == 0:
        table *= math.exp(-pace * s.table_decay * optimizer.TABLE_DECAY_EVERY / steps)
    tokens += len(targets)
speed = tokens / (time.perf_counter() - began)

with torch.no_grad():
    valid = torch.from_numpy(corpus.valid).long()
    hidden, _ = gru(table[valid.roll(1)])
    pairs = zip(hidden.split(512), valid.split(512), strict=True)
    cost = sum(
        F.cross_entropy(F.linear(h, table, bias[:, 0]), y, reduction="sum") for h, y in pairs
    )
print(json.dumps({"tokens_per_second": speed, "valid": math.exp(cost / len(valid))}))
