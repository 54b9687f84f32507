"""Print the next word after some words or, with --beam-size, likely ways to end the sentence."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nextword.console import Parser, command, log, progress, typed
from nextword.decoding.beam import beam_search
from nextword.decoding.rules import Rules
from nextword.errors import UserError
from nextword.models.base import CELLS, Model
from nextword.options import Options, add_flags, from_flags, option
from nextword.store.load import open_model
from nextword.store.runs import newest_model
from nextword.tasks.predict import top_words
from nextword.tasks.prompts import name_unknown, read_prompt
from nextword.text.reading import read_lines

EXAMPLE = "among a group of"


@dataclass(frozen=True)
class Settings(Options):
    model: str | None = option(None, "a saved model (default: the newest under models/)")
    beam_size: int | None = option(None, "print this many continuations", 1, 1000)
    max_length: int = option(20, "most words in a continuation", 1, 1000)
    input: str | None = option(None, "a file of prefixes, one a line, or - for standard input")
    encoding: str = option("utf-8", "of that file")


def infer(model: Model, prefixes: Iterable[str], settings: Settings) -> Iterator[str]:
    """The lines to print."""
    numbered, rules = enumerate(prefixes), Rules(model, max_length=settings.max_length)
    rows = max(1, CELLS // (len(model.vocab) * (settings.beam_size or 1)))
    while batch := list(itertools.islice(numbered, rows)):
        prompts = [read_prompt(model, prefix) for _, prefix in batch]
        name_unknown(prompts)
        states = model.advance([model.start()] * len(batch), [prompt.ids for prompt in prompts])
        if not settings.beam_size:
            for best in top_words(model, model.next_logprobs(states), 1):
                yield best[0][0] if best else ""
            continue
        found = beam_search(model, states, settings.beam_size, rules)
        for (index, prefix), beams in zip(batch, found, strict=True):
            yield f"{index}\t{' '.join(prefix.split())}"
            # Text that came tokenised goes back tokenised, so that it scores as it is printed.
            tokenised = model.tokenizer.kind in ("space", "kenlm")
            join = " ".join if tokenised else model.tokenizer.join
            texts: dict[str, float] = {}
            for beam in beams:
                texts.setdefault(join(model.vocab.decode(beam.ids)), beam.logprob)
            yield from (f"{logprob:.4f}\t{text}" for text, logprob in texts.items())
            yield ""


@command
def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("words", nargs="*", type=typed, help=f"default: {EXAMPLE}")
    add_flags(parser, Settings)
    flags = parser.parse_intermixed_args()
    settings = from_flags(Settings, flags)
    prefixes: Iterable[str] = [" ".join(flags.words) if flags.words else EXAMPLE]
    if settings.input:
        if flags.words:
            raise UserError("there are both words and --input; give one or the other")
        prefixes = progress(read_lines(settings.input, settings.encoding), "lines")

    path = settings.model or newest_model()
    model = open_model(path)
    if not settings.model:
        log.info("Model: %s", path)
    for line in infer(model, prefixes, settings):
        print(line)


if __name__ == "__main__":
    main()
