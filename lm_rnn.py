"""Train a recurrent language model (GRU or LSTM), on your text or on the Penn Treebank."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

import data_util
from nextword.console import command, parse_settings
from nextword.engine import paddle
from nextword.engine.executor import Executor, new_program
from nextword.options import AUTO, option
from nextword.summary import print_summary
from nextword.text.corpus import Corpus
from nextword.training import recipes
from nextword.training.distributed import is_leader
from nextword.training.ensemble import ensemble
from nextword.training.inference import InferenceModel
from nextword.training.layers import Layers, Network
from nextword.training.loss import SoftmaxLoss
from nextword.training.optimizer import Optimizer
from nextword.training.run import open_run
from nextword.training.settings import MAX_HASHED_ORDER, TUTORIAL, TrainSettings, architecture

SHORTCUT_SCALE = 4.0  # brings the embeddings up to the size of the recurrent layer's output
SLOW_UNIT_GATE = 3.5  # an update gate of sigmoid(3.5) = 0.97 remembers about 30 words
MANY_EPOCHS = 2.5  # from here on, overfitting is what limits a network
MAX_DEFAULT_WIDTH = 256  # unless epochs, steps or minutes are given


@dataclass(frozen=True)
class Settings(TrainSettings, data_util.DataSettings):
    cell: Literal["lstm", "gru"] = architecture(AUTO, "the recurrent cell")
    shortcut: bool = architecture(AUTO, "a skip connection from the embedding to the output")
    layout: Literal["stream", "sentences", "windows"] = option(
        "stream", "train on passages, on single sentences, or on the last word of sliding windows"
    )
    window: int = option(16, "the length of truncated BPTT", 1, 1024)
    passage: int = option(AUTO, "tokens read before the hidden state is reset, in a stream", 1)
    stride: int = option(1, "tokens between sliding windows", 1)


PRESETS: dict[str, dict[str, Any]] = {
    "best": dict(ensemble=2, cell="lstm", shortcut=True, embedding=384, hidden=576, dropout=0.43)
    | dict(batch_size=64, window=32, passage=512, samples=400, passes=32)
    | dict(schedule="constant", average=0.4, learning_rate=0.003, table_rate=0.06)
    | dict(weight_decay=0.06, table_decay=0.4)
    | dict(hashed_order=2, hashed_buckets=65536, hashed_embedding=48)
    | dict(hashed_decay=1.5, hashed_dropout=0.3),
    "classic": TUTORIAL
    | dict(cell="gru", shortcut=False, embedding=200, hidden=200, layers=2)
    | dict(layout="sentences", window=61, batch_size=32)
    | dict(vocab_max_size=3000, min_sentence_length=3, max_sentence_length=60)
    | dict(learning_rate=1e-3, l2=1e-3, average=0.5, passes=2, log_every=100),
    "window": TUTORIAL
    | dict(embedding=64, hidden=128, layers=2, cell="lstm", shortcut=False, dropout=0.2)
    | dict(layout="windows", window=20, stride=3, batch_size=64, vocab_max_size=10_000)
    | dict(learning_rate=0.002, passes=10, log_every=500, error_rate=True),
}


@ensemble
def lm(settings: Settings, layers: Layers) -> Network:
    """Word → embedding → recurrent layers → the vector that predicts the next word."""
    parts = 2 if settings.cell == "lstm" else 1  # an LSTM's hidden state is h and c
    words = layers.feed("words", [-1, -1], "int64")  # [steps, rows]
    # The hidden state: each layer's, then the last few words if n-grams are embedded.
    sizes = [settings.hidden] * settings.layers * parts + [1] * (settings.hashed_order - 1)
    memory = layers.memory(sum(sizes))
    states, next_states = paddle.split(memory, sizes, axis=1), []
    last_words = states[settings.layers * parts :]

    x = layers.embedding(words)  # [steps, rows, embedding]
    if settings.hashed_order > 1:
        context, last_words = layers.context(words, last_words)
        x = paddle.concat([x, layers.hashed_ngrams(context)], axis=2)
    if settings.shortcut:
        x = embedded = x * SHORTCUT_SCALE
    inputs = x.shape[-1]
    for layer in range(settings.layers):
        x = layers.dropout(x, settings.dropout)
        state = states[layer * parts : (layer + 1) * parts]
        x, state = layers.recurrent(f"layer{layer}", settings.cell, x, state)
        next_states += state
    hidden = layers.dropout(x, settings.dropout).reshape([-1, settings.hidden])

    if settings.shortcut:
        embedded = layers.dropout(embedded, settings.dropout).reshape([-1, embedded.shape[-1]])
        hidden = paddle.concat([hidden, embedded], axis=1)
    if hidden.shape[1] != settings.output_width:
        hidden = layers.linear("projection", hidden, settings.output_width)
    elif settings.cell == "gru" and settings.tied and settings.layers == 1:
        layers.add_to_initial(slow_units(settings.hidden, inputs))
    return Network([words], hidden, memory, paddle.concat(next_states + last_words, axis=1))


def train(settings: Settings = Settings()) -> Path:
    """Train, and return the folder that `nextword.load` opens."""
    with open_run("rnn", settings) as run:  # the folder and its lock, resuming, signals, workers
        corpus = data_util.load_corpus(settings, base=run.base)
        settings = run.claim(corpus, batch_defaults(corpus))
        batches = data_util.train_data(
            corpus,
            settings.layout,
            rows=settings.batch_size,
            steps=settings.window,
            passage=settings.passage,
            stride=settings.stride,
            context=MAX_HASHED_ORDER,
            seed=settings.seed,
        )
        settings = run.plan(batches, defaults, lm)

        with new_program() as (main, startup):
            layers = Layers(settings, corpus.vocab, "train")
            network = lm(settings, layers)
            loss = SoftmaxLoss(settings, network, layers, batches.counts)
            optimizer = Optimizer(settings)
            optimizer.minimize(loss)
        inference_model = InferenceModel(lm, settings, corpus)

        executor = Executor(settings.device)
        executor.initialize(startup, settings.seed)
        replicas = run.start(executor, layers, network, inference_model)  # one for each core
        fetches = [network.next_memory, *loss.fetches]

        for epoch in run.epochs():
            for step in epoch:
                # Truncated BPTT: each row goes on from its last hidden state, unless it is reset.
                feeds = loss.feeds(step, memory=run.memory * ~step.batch.reset[:, None])
                run.memory, *results = replicas.run(main, feeds, fetches)
                optimizer.update(replicas, step)
                run.record(*results)
            run.validate_and_save()
    return run.folder


def predict(folder: Path, settings: Settings) -> None:
    """Show a finished run's scores and some of its predictions."""
    print_summary(folder, [] if settings.train else data_util.PTB_PROMPTS)


def batch_defaults(corpus: Corpus) -> dict[str, Any]:
    """Larger batches for more text, and passages of about eight sentences."""
    tokens = len(corpus.train)
    sentence_length = tokens / corpus.vocab.counts[corpus.vocab.eos]
    rows = 32 if tokens < 5e5 else 64 if tokens < 5e6 else 128
    return dict(batch_size=rows, passage=min(256, round(8 * sentence_length)))


def defaults(settings: Settings, corpus: Corpus, epochs: float | None) -> dict[str, Any]:
    """The best recipe for this much text and training. docs/models.md gives the reasons."""
    widest = math.inf if epochs else MAX_DEFAULT_WIDTH
    epochs = epochs or default_epochs(len(corpus.train))
    width = int(min(widest, recipes.width_for(len(corpus.train) * epochs)))
    width = settings.hidden or settings.embedding or width
    if epochs < MANY_EPOCHS or corpus.valid is None:
        chosen = recipes.few_epochs(corpus, width, epochs)
    else:
        batch_tokens = settings.batch_size * settings.window
        chosen = recipes.many_epochs(corpus, width, batch_tokens, settings.learning_rate)
    if settings.schedule or settings.average is not AUTO:  # the recipe's two work only as a pair
        chosen |= dict(schedule="decay", average=0.0)
    if settings.with_defaults(chosen).shortcut:  # its embeddings are scaled up
        chosen["table_rate"] /= 2
    chosen |= dict(hidden=width, passes=math.ceil(epochs))
    return chosen | recipes.hashed_ngrams(corpus) | recipes.dropout(corpus, epochs)


def default_epochs(tokens: int) -> int:
    """One epoch from about 700,000 tokens up, rising to six under 100,000: a short text
    needs several to make enough steps, and still trains in seconds."""
    return min(6, max(1, round((1.2e6 / tokens) ** 0.7)))


def slow_units(width: int, inputs: int) -> dict[str, np.ndarray]:
    """Initialise a quarter of a GRU's units as moving averages of the recent words' embeddings.

    Through the tied embeddings they favour recent words and their like, which one epoch is too
    short to learn. The gates are stacked in the order reset, update, candidate.
    """
    bias, weight = np.zeros(3 * width), np.zeros((3 * width, inputs))
    slow = np.arange(width // 4)
    bias[width + slow] = weight[2 * width + slow, slow] = SLOW_UNIT_GATE
    return {"layer0.bias_ih": bias, "layer0.weight_ih": weight}


@command
def main() -> None:
    settings = parse_settings(Settings, __doc__, PRESETS)
    folder = train(settings)
    if is_leader():
        predict(folder, settings)


if __name__ == "__main__":
    main()
