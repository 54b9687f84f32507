"""Train a feed-forward n-gram language model, on your text or on the Penn Treebank."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import data_util
from nextword.console import command, parse_settings
from nextword.engine import paddle
from nextword.models.neural import NORM_SCALE, feed_names
from nextword.options import option
from nextword.summary import print_summary
from nextword.text.corpus import Batches, Corpus
from nextword.training.graph import Graph, Network
from nextword.training.loop import fit
from nextword.training.plan import Family, dropout_for
from nextword.training.settings import TUTORIAL, TrainSettings
from nextword.training.team import leads

F = paddle.nn.functional


@dataclass(frozen=True)
class Settings(TrainSettings, data_util.DataSettings):
    order: int = option(5, "n: the word predicted and the n - 1 before it", 2, 32)
    activation: Literal["relu", "sigmoid"] = option("relu", "of the hidden layers")


PRESETS: dict[str, dict[str, Any]] = {
    "classic": TUTORIAL
    | dict(embedding=64, hidden=128, layers=2, activation="relu", batch_size=256)
    | dict(learning_rate=1e-3, passes=2),
    "word2vec": TUTORIAL
    | dict(embedding=32, hidden=256, activation="sigmoid", min_count=51, batch_size=100)
    | dict(optimizer="adagrad", learning_rate=3e-3, l2=8e-4)
    | dict(passes=100, target_cost=5.8, check_every=10),
}


def lm(settings: Settings, graph: Graph) -> Network:
    """Context words → one shared embedding → concatenated → hidden layers → a prediction vector."""
    context = settings.order - 1
    words = [paddle.static.data(name, [-1, -1], "int64") for name in feed_names(context)]

    x = graph.embed(paddle.stack(words, axis=-1)).reshape([-1, context * settings.embedding])
    for layer in range(settings.layers):
        h = graph.linear(f"layer{layer}", x, settings.hidden)
        x = F.relu(h) if settings.activation == "relu" else F.sigmoid(h)
    if settings.tied:
        x = NORM_SCALE * F.layer_norm(
            graph.linear("projection", x, settings.embedding), settings.embedding
        )
    return Network(words, graph.dropout(x, settings.dropout), [], [])


def defaults(settings: Settings, corpus: Corpus, passes: float | None) -> dict[str, Any]:
    """The fastest good recipe for this much text. docs/models.md gives the reasons."""
    tokens = len(corpus.train)
    width = 256 if passes and tokens * passes > 3e7 else 128 if tokens > 5e4 else 64
    passes = passes or min(3, max(1, round((3e6 / tokens) ** 0.5)))
    rate = min(1, (2e6 / (tokens * passes)) ** 0.15)  # a long run does better with smaller steps
    return dict(
        passes=math.ceil(passes),
        embedding=width,
        hidden=3 * width,
        dropout=dropout_for(corpus, passes),
        batch_size=1024 if tokens > 5e5 else 512,
        learning_rate=round(0.005 * rate, 5),
        table_rate=round((0.15 if tokens > 5e5 else 0.07) * rate, 3),
        weight_decay=0.1,
        table_decay=0.0,
    )


def batches(s: Settings, corpus: Corpus) -> Batches:
    return data_util.train_data(
        corpus, "windows", s.batch_size, 1, context=s.order - 1, seed=s.seed
    )


def train(settings: Settings = Settings()) -> Path:
    """Train, and return the folder that `nextword.load` opens."""
    return fit(Family("ngram", lm, defaults, batches), settings, data_util.load_corpus)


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
