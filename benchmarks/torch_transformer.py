"""The peer of --minutes: a decoder-only Transformer with nanoGPT's settings for a CPU.

Takes an .npz file of train, valid and test ids, and the minutes to train for. It runs on one
thread, and only the CPU time of its training steps counts. Prints one JSON object.
"""

import copy
import json
import math
import sys
import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

LAYERS, HEADS, WIDTH, CONTEXT, ROWS = 4, 4, 128, 64, 12
PEAK_RATE, FINAL_RATE, WARM_UP_STEPS, CHECKS = 1e-3, 1e-4, 100, 5


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH, bias=False) for _ in range(2))
        self.qkv, self.attention_out = linear(WIDTH, 3 * WIDTH), linear(WIDTH, WIDTH, last=True)
        self.up, self.down = linear(WIDTH, 4 * WIDTH), linear(4 * WIDTH, WIDTH, last=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.qkv(self.norms[0](x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norms[1](x))))


class Transformer(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(words, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(CONTEXT, WIDTH))
        blocks = [Block() for _ in range(LAYERS)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(WIDTH, bias=False))

    def forward(self, windows: torch.Tensor, scored: int = CONTEXT) -> torch.Tensor:
        """The mean loss of each window's last `scored` tokens."""
        hidden = self.body(F.embedding(windows[:, :-1], self.table) + self.positions)
        logits = F.linear(hidden[:, -scored:].flatten(0, 1), self.table)
        return F.cross_entropy(logits, windows[:, -scored:].flatten())


def linear(inputs: int, outputs: int, last: bool = False) -> nn.Linear:
    """GPT-2's initialisation, which is smaller for the `last` layer of a residual branch."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=0.02 / math.sqrt(2 * LAYERS) if last else 0.02)
    return layer


@torch.no_grad()
def nats(network: Transformer, ids: torch.Tensor) -> float:
    """Windows overlap, so that every token scored has at least half a window of context."""
    windows = ids.unfold(0, CONTEXT + 1, CONTEXT // 2)
    total = sum(network(part, CONTEXT // 2).item() * len(part) for part in windows.split(16))
    return total / len(windows)


def main(file: str, minutes: str) -> None:
    torch.manual_seed(1)
    torch.set_num_threads(1)
    data, seconds = np.load(file), 60 * float(minutes)
    train, valid, test = (torch.tensor(data[name]).long() for name in ("train", "valid", "test"))
    network, windows = Transformer(int(data["words"])), train.unfold(0, CONTEXT + 1, 1)
    groups = [
        {"params": [p for p in network.parameters() if p.dim() == rank], "weight_decay": decay}
        for rank, decay in ((1, 0.0), (2, 0.1))
    ]
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    spent, steps, checked = 0.0, 0, []
    for check in range(1, CHECKS + 1):
        while spent < seconds * check / CHECKS:
            began, steps = time.process_time(), steps + 1
            cosine = (1 + math.cos(math.pi * spent / seconds)) / 2
            rate = FINAL_RATE + (PEAK_RATE - FINAL_RATE) * cosine
            for group in adam.param_groups:
                group["lr"] = rate * min(1, steps / WARM_UP_STEPS)
            adam.zero_grad()
            network(windows[torch.randint(len(windows), (ROWS,))]).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            adam.step()
            spent += time.process_time() - began
        checked.append((nats(network, valid[:30_000]), copy.deepcopy(network)))
    best = min(checked, key=lambda pair: pair[0])[1]
    print(json.dumps({"steps": steps, "test": math.exp(nats(best, test))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
