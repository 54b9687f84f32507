"""The peer: the recipe of PyTorch's word language model example.

Takes a training and a validation file of spaced tokens. Prints one JSON object after each pass.
"""

import json
import math
import sys
import time
from pathlib import Path

import torch
from torch import nn

WIDTH, DROPOUT, ROWS, STEPS, PASSES = 200, 0.2, 20, 35, 6


class Network(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, WIDTH)
        self.lstm = nn.LSTM(WIDTH, WIDTH, num_layers=2, dropout=DROPOUT)
        self.drop = nn.Dropout(DROPOUT)
        self.bias = nn.Parameter(torch.zeros(words))
        nn.init.uniform_(self.embed.weight, -0.1, 0.1)

    def forward(self, window: torch.Tensor, state: tuple | None) -> tuple[torch.Tensor, tuple]:
        hidden, (h, c) = self.lstm(self.drop(self.embed(window[:-1])), state)
        logits = nn.functional.linear(self.drop(hidden), self.embed.weight, self.bias)
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), window[1:].flatten())
        return loss, (h.detach(), c.detach())


def windows(file: str, rows: int, ids: dict[str, int]) -> list[torch.Tensor]:
    words = (Path(file).read_text("utf-8").rstrip("\n") + "\n").replace("\n", " <eos> ").split()
    stream = torch.tensor([ids.setdefault(word, len(ids)) for word in words])
    columns = stream[: len(stream) // rows * rows].view(rows, -1).t().contiguous()
    return [columns[at : at + STEPS + 1] for at in range(0, len(columns) - 1, STEPS)]


@torch.no_grad()
def perplexity(network: Network, text: list[torch.Tensor]) -> float:
    network.eval()
    state, total = None, 0.0
    for window in text:
        loss, state = network(window, state)
        total += loss.item() * (len(window) - 1)
    return math.exp(total / sum(len(window) - 1 for window in text))


def main(train_file: str, valid_file: str) -> None:
    began = time.perf_counter()
    torch.manual_seed(1111)
    ids: dict[str, int] = {}
    train, valid = windows(train_file, ROWS, ids), windows(valid_file, 10, ids)
    network = Network(len(ids))
    sgd = torch.optim.SGD(network.parameters(), lr=20)
    best = math.inf
    for number in range(1, PASSES + 1):
        network.train()
        state = None
        for window in train:
            sgd.zero_grad()
            loss, state = network(window, state)
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 0.25)
            sgd.step()
        score = perplexity(network, valid)
        if score >= best:
            sgd.param_groups[0]["lr"] /= 4
        best = min(best, score)
        seconds = time.perf_counter() - began
        print(json.dumps({"pass": number, "valid": score, "seconds": seconds}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
