"""The front door: a loaded model, with a method for each task. See docs/python.md."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextword.errors import UserError
from nextword.store.load import open_model
from nextword.tasks import generate, info, predict, score, vectors
from nextword.tasks.context import Context
from nextword.tasks.predict import Candidate
from nextword.tasks.score import Evaluation, Score

if TYPE_CHECKING:  # these bring libraries that the other tasks should not wait for
    from nextword.decoding.ctc.labels import Labels
    from nextword.tasks.complete import Session
    from nextword.tasks.decode.decoder import Decoder
    from nextword.tasks.nbest import NBest
    from nextword.tasks.proofread import ErrorModel, Finding, Proofreader
    from nextword.tasks.rescore import Weights


def load(path: str | Path, device: str = "cpu") -> "LanguageModel":
    """Open a training run, one epoch of it, a count model, a mixture, an export or an ARPA file."""
    return LanguageModel(Path(path), device)


class LanguageModel:
    """Threads may share it. `core` is the batched interface that tasks are built on."""

    def __init__(self, path: Path, device: str = "cpu") -> None:
        self.path, self.core = path.absolute(), open_model(path, device)

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "core": self.core}  # `core` pickles by its path

    def context(self, text: str | Context = "") -> Context:
        """Read `text` once, to use wherever a text or prompt is taken, or to `extend`."""
        if not isinstance(text, Context):
            return Context.empty(self.core).extend(text)
        if text.model is not self.core:
            raise UserError("this context belongs to another model; make one with model.context")
        return text

    def predict(
        self, text: str | Context = "", top: int = 5, prefix: str = "", ban: Iterable[str] = ()
    ) -> list[Candidate]:
        """The likeliest next words, or completions of the half-typed `prefix`."""
        return predict.predict(self.context(text), top, prefix, ban)

    def score(self, text: str, context: str | Context = "") -> Score:
        """The natural log-probability of a line, or of its following on from `context`."""
        return next(self.score_lines([text], context))

    def score_lines(self, lines: Iterable[str], context: str | Context = "") -> Iterator[Score]:
        """A score for each line, computed lazily and in batches."""
        return score.score_lines(self.core, _lines(lines), self.context(context).state)

    def eval(self, lines: Iterable[str], stream: bool = False) -> Evaluation:
        """Perplexity, accuracy and bits per character. A `stream` carries state across lines."""
        return score.evaluate_lines(self.core, _lines(lines), stream)

    def generate(self, prompt: str | Context = "", **how: Any) -> str:
        """Text to follow `prompt`. The keywords are the fields of `generate.GenerationConfig`."""
        return "".join(self.stream(prompt, **how)).lstrip(" ")

    def stream(self, prompt: str | Context = "", **how: Any) -> Iterator[str]:
        """The same text a piece at a time, each with the space that should go before it."""
        config = generate.GenerationConfig(**how)
        return next(generate.write(self.context(prompt), config), iter(()))

    def rescore(
        self, nbest: "NBest", weights: "Weights", others: Sequence["LanguageModel"] = ()
    ) -> dict[str, str]:
        """The best text for each id of {id: [(text, score), ...]}. `others` are more models."""
        from nextword.tasks.rescore import rescore

        return dict(rescore(self.core, nbest, weights, [other.core for other in others]))

    def tune_rescore(
        self, nbest: "NBest", references: Mapping[str, str], others: Sequence["LanguageModel"] = ()
    ) -> "Weights":
        """The weights that give the fewest word errors on these lists."""
        from nextword.tasks.rescore import tune

        return tune(self.core, nbest, references, [other.core for other in others])

    def session(self, profile: str | Path | None = None) -> "Session":
        """Autocomplete that learns one user's words, and keeps them in the folder `profile`."""
        from nextword.tasks.complete import Session

        return Session(self.core, profile)

    def decoder(self, labels: "Labels", **settings: Any) -> "Decoder":
        """A CTC decoder for an acoustic model with these labels. See docs/speech.md."""
        from nextword.tasks.decode.decoder import Decoder

        return Decoder(self.core, labels, **settings)

    def check(
        self,
        text: str,
        threshold: float | None = None,
        allow: Iterable[str] = (),
        error_model: "ErrorModel | None" = None,
    ) -> "list[Finding]":
        """Likely errors, with offsets into `text`. `allow` adds words to the dictionary."""
        return self.proofreader.check(text, threshold, allow, error_model)

    def fix(
        self,
        text: str,
        threshold: float | None = None,
        allow: Iterable[str] = (),
        error_model: "ErrorModel | None" = None,
        all: bool = False,
    ) -> str:
        """`text` with the certain corrections made or, with `all`, every suggestion."""
        from nextword.tasks.proofread import apply_fixes

        return apply_fixes(text, self.check(text, threshold, allow, error_model), all)

    def learn_errors(self, pairs: Sequence[tuple[str, str]]) -> "ErrorModel":
        """An error model, with its threshold, learnt from (written, correct) pairs."""
        return self.proofreader.tune(pairs)

    def tune_check(self, pairs: Sequence[tuple[str, str]]) -> float:
        """The threshold that suits these (written, correct) pairs."""
        return self.learn_errors(pairs).threshold

    def similar(self, word: str, top: int = 10) -> list[vectors.Neighbour]:
        """The words whose embeddings are nearest, by cosine."""
        return self.vectors.similar(word, top)

    def info(self) -> dict[str, Any]:
        """The model's kind, settings, training text and scores."""
        return info.info(self.path, self.core)

    @functools.cached_property
    def proofreader(self) -> "Proofreader":
        from nextword.tasks.proofread import Proofreader

        return Proofreader(self.core)

    @functools.cached_property
    def vectors(self) -> "vectors.Vectors":
        return vectors.open_vectors(self.path)


def _lines(lines: Iterable[str]) -> Iterable[str]:
    """A string is split into lines; the lines of an open file lose their ends."""
    if isinstance(lines, str):
        lines = lines.removesuffix("\n").split("\n")
    return (line.rstrip("\r\n") for line in lines)
