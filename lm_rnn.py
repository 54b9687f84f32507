"""Train a recurrent language model (GRU or LSTM), on your text or on the Penn Treebank."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

import data_util
from nextword.console import command, parse_settings
from nextword.engine import Value, paddle
from nextword.models.neural import INPUT_SCALE
from nextword.options import AUTO, option
from nextword.summary import print_summary
from nextword.text.corpus import Batches, Corpus
from nextword.training.graph import Graph, Network
from nextword.training.loop import fit
from nextword.training.plan import Family, dropout_for
from nextword.training.settings import TUTORIAL, TrainSettings
from nextword.training.team import leads


@dataclass(frozen=True)
class Settings(TrainSettings, data_util.DataSettings):
    cell: Literal["lstm", "gru"] = option("gru", "the recurrent cell")
    shortcut: bool = option(False, "also predict straight from the last word: slower, but better")
    layout: Literal["stream", "sentences", "windows"] = option(
        "stream", "train on passages, on single sentences, or on the last word of sliding windows"
    )
    window: int = option(16, "tokens that a gradient flows back through", 1, 1024)
    passage: int = option(AUTO, "tokens read before the state is reset, in a stream", 1)
    stride: int = option(1, "tokens between sliding windows", 1)


PRESETS: dict[str, dict[str, Any]] = {
    "best": dict(cell="lstm", shortcut=True, embedding=320, hidden=448, dropout=0.45)
    | dict(batch_size=48, window=32, passage=512, samples=400, passes=36)
    | dict(schedule="constant", average=0.4, learning_rate=0.003, table_rate=0.06)
    | dict(weight_decay=0.06, table_decay=0.4256),
    "classic": TUTORIAL
    | dict(embedding=200, hidden=200, layers=2, layout="sentences", window=61, batch_size=32)
    | dict(vocab_max_size=3000, min_sentence_length=3, max_sentence_length=60)
    | dict(learning_rate=1e-3, l2=1e-3, average=0.5, passes=2, log_every=100),
    "window": TUTORIAL
    | dict(embedding=64, hidden=128, layers=2, cell="lstm", dropout=0.2)
    | dict(layout="windows", window=20, stride=3, batch_size=64, vocab_max_size=10_000)
    | dict(learning_rate=0.05, passes=10, log_every=500, error_rate=True),
}


def lm(settings: Settings, graph: Graph) -> Network:
    """Word → embedding → recurrent layers → the vector that predicts the next word."""
    parts = 2 if settings.cell == "lstm" else 1  # an LSTM carries h and c
    words = paddle.static.data("words", [-1, -1], "int64")  # [steps, rows]
    memory = paddle.static.data("memory", [-1, settings.layers * parts * settings.hidden])
    before, after = paddle.split(memory, settings.layers * parts, axis=1), []

    x = read = graph.embed(words)  # [steps, rows, embedding]
    if settings.shortcut:
        x = read = x * INPUT_SCALE
    for layer in range(settings.layers):
        state = before[layer * parts : (layer + 1) * parts]
        x, state = recurrent(settings, graph, layer, graph.dropout(x, settings.dropout), state)
        after += state
    hidden = graph.dropout(x, settings.dropout).reshape([-1, settings.hidden])
    if settings.shortcut:
        read = graph.dropout(read, settings.dropout).reshape([-1, settings.embedding])
        hidden = paddle.concat([hidden, read], axis=1)
    if hidden.shape[1] != settings.output_width:
        hidden = graph.linear("projection", hidden, settings.output_width)
    elif settings.cell == "gru" and settings.tied and settings.layers == 1:
        graph.offsets.update(slow_units(settings.hidden))
    return Network([words], hidden, [memory], [paddle.concat(after, axis=1)])


def recurrent(
    settings: Settings, graph: Graph, layer: int, x: Value, state: list[Value]
) -> tuple[Value, list[Value]]:
    """One layer over [steps, rows, width], from a state whose parts are [rows, hidden]."""
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    attrs = {f"{name}_attr": paddle.ParamAttr(f"layer{layer}.{name}") for name in names}
    lstm = settings.cell == "lstm"
    kind = paddle.nn.LSTM if lstm else paddle.nn.GRU
    rnn = kind(x.shape[-1], settings.hidden, time_major=True, **attrs)
    if graph.use == "step":  # the layer's own cell: the fused op is slow to start
        h, new = rnn[0].cell(x.reshape([-1, x.shape[-1]]), state if lstm else state[0])
        return h, list(new) if lstm else [new]
    if graph.use == "sequence":
        rnn.eval()
        del rnn._dropout_state  # a parameter that Paddle needs, but would not save
        rnn._dropout_state = paddle.zeros([0], "uint8")
    state = [part.unsqueeze(0) for part in state]
    for part in state:
        part.stop_gradient = False  # the op's backward kernel insists on this gradient
    x, new = rnn(x, state if lstm else state[0])
    return x, [part.squeeze(0) for part in (new if lstm else [new])]


def slow_units(width: int) -> dict[str, np.ndarray]:
    """Start a quarter of a GRU's units as running means of the last 30 or so words' vectors.

    Through the tied table they favour recent words and their like, which one pass is too short
    to learn. The gates are stacked in the order reset, update, candidate.
    """
    bias, weight = np.zeros(3 * width), np.zeros((3 * width, width))
    slow = np.arange(width // 4)
    bias[width + slow] = weight[2 * width + slow, slow] = 3.5
    return {"layer0.bias_ih": bias, "layer0.weight_ih": weight}


def defaults(settings: Settings, corpus: Corpus, passes: float | None) -> dict[str, Any]:
    """The fastest good recipe for this much text. docs/models.md gives the reasons."""
    tokens = len(corpus.train)
    work = tokens * (passes or 1)
    short = work < 2e6
    width = 256 if not short else 192 if tokens >= 5e5 else 128
    if passes and work > 2e7:
        width = 384 if work < 4e7 else 512
    width = settings.hidden or settings.embedding or width
    passes = passes or min(6, max(1, round((1.2e6 / tokens) ** 0.7)))
    line = tokens / corpus.vocab.counts[corpus.vocab.eos]
    rate = min(1, (1e6 / (tokens * passes)) ** 0.15)  # a long run does better with smaller steps
    return dict(
        passes=math.ceil(passes),
        embedding=width,
        hidden=width,
        dropout=dropout_for(corpus, passes),
        batch_size=32 if tokens < 5e5 else 64 if tokens < 5e6 else 128,
        passage=min(256, round(8 * line)),
        learning_rate=round(0.005 * rate * min(1, 256 / width) ** 0.5, 5),
        table_rate=round((0.24 if short else 0.18) * rate / min(max(passes, 1), 4) ** 0.5, 3),
        weight_decay=0.1,
        table_decay=round(0.7 / max(passes, 1), 3) if short else 0.0,
    )


def batches(s: Settings, corpus: Corpus) -> Batches:
    how = dict(passage=s.passage, stride=s.stride, seed=s.seed)
    return data_util.train_data(corpus, s.layout, s.batch_size, s.window, **how)


def train(settings: Settings = Settings()) -> Path:
    """Train, and return the folder that `nextword.load` opens."""
    return fit(Family("rnn", lm, defaults, batches), settings, data_util.load_corpus)


def predict(folder: Path, settings: Settings) -> None:
    """Show a finished run's scores and some of its predictions."""
    print_summary(folder, [] if settings.train else data_util.PTB_PROMPTS)


@command
def main() -> None:
    settings = parse_settings(Settings, __doc__, PRESETS)
    folder = train(settings)
    if leads():
        predict(folder, settings)


if __name__ == "__main__":
    main()
