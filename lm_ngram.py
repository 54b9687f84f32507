"""Train a feed-forward n-gram language model, on your text or on the Penn Treebank."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import data_util
from nextword.console import command, parse_settings
from nextword.engine import paddle
from nextword.engine.executor import Executor, new_program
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
from nextword.training.settings import TUTORIAL, TrainSettings, architecture

FIRST_FEEDS = ["firstw", "secondw", "thirdw", "fourthw"]  # then word5, word6 and so on
OUTPUT_SCALE = 0.4  # of the normalised output, so that the tied logits start small


@dataclass(frozen=True)
class Settings(TrainSettings, data_util.DataSettings):
    order: int = architecture(5, "n: the word predicted and the n - 1 before it", 2, 32)
    activation: Literal["relu", "sigmoid"] = architecture("relu", "of the hidden layers")


PRESETS: dict[str, dict[str, Any]] = {
    "classic": TUTORIAL
    | dict(embedding=64, hidden=128, layers=2, activation="relu", batch_size=256)
    | dict(learning_rate=1e-3, passes=2),
    "word2vec": TUTORIAL
    | dict(embedding=32, hidden=256, activation="sigmoid", min_count=51, batch_size=100)
    | dict(optimizer="adagrad", learning_rate=0.03, l2=1e-5, unigram_bias=False)
    | dict(passes=100, target_cost=5.8, check_every=10),
}


@ensemble
def lm(settings: Settings, layers: Layers) -> Network:
    """Context words → one shared embedding → concatenated → hidden layers → a prediction vector."""
    F, context = paddle.nn.functional, settings.order - 1
    names = [*FIRST_FEEDS, *(f"word{n}" for n in range(5, settings.order))][:context]
    words = [layers.feed(name, [-1, -1], "int64") for name in names]

    x = layers.embedding(paddle.stack(words, axis=-1)).reshape([-1, context * settings.embedding])
    if settings.hashed_order > 1 and context > 1:
        ngrams = layers.hashed_ngrams(words).reshape([-1, settings.hashed_embedding])
        x = paddle.concat([x, ngrams], axis=1)
    for layer in range(settings.layers):
        x = layers.linear(f"layer{layer}", x, settings.hidden)
        x = F.relu(x) if settings.activation == "relu" else F.sigmoid(x)
    if settings.tied:
        x = layers.linear("projection", x, settings.embedding)
        x = OUTPUT_SCALE * F.layer_norm(x, settings.embedding)
    return Network(words, layers.dropout(x, settings.dropout))


def train(settings: Settings = Settings()) -> Path:
    """Train, and return the folder that `nextword.load` opens."""
    with open_run("ngram", settings) as run:  # the folder and its lock, resuming, signals, workers
        corpus = data_util.load_corpus(settings, base=run.base)
        settings = run.claim(corpus, batch_defaults(corpus))
        batches = data_util.train_data(
            corpus,
            "windows",
            rows=settings.batch_size,
            steps=1,
            context=settings.order - 1,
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

        for epoch in run.epochs():
            for step in epoch:
                results = replicas.run(main, loss.feeds(step), loss.fetches)
                optimizer.update(replicas, step)
                run.record(*results)
            run.validate_and_save()
    return run.folder


def predict(folder: Path, settings: Settings) -> None:
    """Show a finished run's scores and some of its predictions."""
    print_summary(folder, [] if settings.train else data_util.PTB_PROMPTS)


def batch_defaults(corpus: Corpus) -> dict[str, Any]:
    return dict(batch_size=1024 if len(corpus.train) > 5e5 else 512)


def defaults(settings: Settings, corpus: Corpus, epochs: float | None) -> dict[str, Any]:
    """The fastest good recipe for this much text. docs/models.md gives the reasons."""
    tokens = len(corpus.train)
    width = 128 if tokens > 5e4 else 64
    if epochs and tokens * epochs > 3e7:
        width = 256
    epochs = epochs or default_epochs(tokens)
    scale = recipes.long_run_lr_scale(tokens * epochs, reference=2e6)
    chosen = dict(
        passes=math.ceil(epochs),
        embedding=width,
        hidden=4 * width,
        learning_rate=round(0.005 * scale, 5),
        table_rate=round((0.2 if tokens > 5e5 else 0.07) * scale, 3),
        schedule="decay",
        average=0.0,
        weight_decay=0.1,
        table_decay=0.6 if epochs > 1 and corpus.valid is not None else 0.0,
    )
    return chosen | recipes.hashed_ngrams(corpus) | recipes.dropout(corpus, epochs)


def default_epochs(tokens: int) -> int:
    """Three epochs under half a million tokens, two on the Penn Treebank, and one on more."""
    return min(3, max(1, round((3e6 / tokens) ** 0.5)))


@command
def main() -> None:
    settings = parse_settings(Settings, __doc__, PRESETS)
    folder = train(settings)
    if is_leader():
        predict(folder, settings)


if __name__ == "__main__":
    main()
