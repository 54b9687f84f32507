"""Our default recipe with PyTorch as its engine, to tell the recipe's gain from Paddle's.

Batches, hashing and the softmax's candidates come from our own code. Prints one JSON object.
"""

import json
import math
import time

import numpy as np
import torch
from torch.nn import functional as F

import data_util
import lm_rnn
from nextword.models.neural import contexts
from nextword.training import optimizer, schedule
from nextword.training.layers import hash_ngrams
from nextword.training.sampler import Sampler

corpus = data_util.load_corpus(lm_rnn.Settings())
s = lm_rnn.Settings(**lm_rnn.batch_defaults(corpus))
s = s.with_defaults(lm_rnn.defaults(s, corpus, None))
batches = data_util.train_data(
    corpus, s.layout, s.batch_size, s.window, passage=s.passage, context=2, seed=s.seed
)
sampler, rng, steps = Sampler(batches.counts, s.samples), np.random.default_rng(1), batches.per_pass

torch.manual_seed(1)
gru = torch.nn.GRU(s.embedding + s.hashed_embedding, s.hidden)
with torch.no_grad():
    for name, offset in lm_rnn.slow_units(s.hidden, gru.input_size).items():
        getattr(gru, f"{name.removeprefix('layer0.')}_l0").add_(torch.from_numpy(offset))
table = torch.randn(len(corpus.vocab), s.embedding) * 0.05
bias = torch.tensor(np.log(batches.counts / batches.counts.sum())[:, None], dtype=torch.float32)
hashed = torch.zeros(s.hashed_buckets, s.hashed_embedding)
tables, rate_scales = (table, bias, hashed), (1, 1, optimizer.HASHED_RATE_SCALE)
squares = [torch.full((len(whole), 1), optimizer.ROW_INITIAL_SQUARES) for whole in tables]
adam = torch.optim.AdamW(gru.parameters(), weight_decay=s.weight_decay, fused=True)

began, tokens, state = time.perf_counter(), 0, None
for step, batch in enumerate(batches.read(0, 0)):
    pace = min(
        1, (step + 1) / schedule.WARM_UP_STEPS, (steps - step) / (steps * schedule.DECAY_SHARE)
    )
    ids, candidates, log_chance, inputs, targets = map(torch.from_numpy, sampler(batch, batch, rng))
    [bigrams] = hash_ngrams(batch.inputs, s)
    buckets, places = map(torch.from_numpy, np.unique(bigrams, return_inverse=True))
    in_use = (ids, ids, buckets)
    parts = [whole[at].requires_grad_() for whole, at in zip(tables, in_use, strict=True)]
    rows, biases, hashed_rows = parts
    x = torch.cat([F.embedding(inputs[-1], rows), F.embedding(places, hashed_rows)], 2)
    hidden, state = gru(x, None if batch.reset[0] else state.detach())
    logits = F.linear(hidden.flatten(0, 1), rows[candidates], biases[candidates, 0] - log_chance)
    adam.zero_grad()
    F.cross_entropy(logits, targets).backward()
    adam.param_groups[0]["lr"] = pace * s.learning_rate
    adam.step()
    with torch.no_grad():
        for whole, at, part, square, scale in zip(
            tables, in_use, parts, squares, rate_scales, strict=True
        ):
            grad = part.grad * len(targets)
            total = square[at] * optimizer.ROW_BETA + grad.square().mean(1, keepdim=True)
            square[at] = total
            whole[at] = part - grad * ((total + 1e-10).rsqrt() * (pace * scale * s.table_rate))
    if step % optimizer.TABLE_DECAY_EVERY == 0:
        table *= math.exp(-pace * s.table_decay * optimizer.TABLE_DECAY_EVERY / steps)
        hashed *= math.exp(-pace * s.hashed_decay * optimizer.TABLE_DECAY_EVERY / steps)
    tokens += len(targets)
speed = tokens / (time.perf_counter() - began)

with torch.no_grad():
    valid, eos = torch.from_numpy(corpus.valid).long(), corpus.vocab.eos
    words = contexts(np.append([eos, eos], corpus.valid[:-1]), 2, eos)
    hidden, _ = gru(torch.cat([table[words[-1]], hashed[hash_ngrams(words, s)[0]]], 1))
    pairs = zip(hidden.split(512), valid.split(512), strict=True)
    cost = sum(
        F.cross_entropy(F.linear(h, table, bias[:, 0]), y, reduction="sum") for h, y in pairs
    )
print(json.dumps({"tokens_per_second": speed, "valid": math.exp(cost / len(valid))}))
