"""Print the next word after some words or, with --beam-size, likely ways to end the sentence."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nextword.console import Parser, command, log, progress, typed
from nextword.errors import UserError
from nextword.models.base import CELLS, Model
from nextword.options import Options, add_flags, from_flags, option
from nextword.store.load import open_model
from nextword.store.outputs import check_outputs
from nextword.store.runs import newest_model
from nextword.tasks.context import read_contexts
from nextword.tasks.generate import GenerationConfig, search
from nextword.tasks.predict import predict_batch
from nextword.tasks.prompts import name_unknown
from nextword.text.reading import line_batches

EXAMPLE = "among a group of"


@dataclass(frozen=True)
class Settings(Options):
    model: str | None = option(None, "a saved model (default: the newest under models/)")
    beam_size: int | None = option(None, "print this many continuations", 1, 1000)
    max_length: int = option(20, "most words in a continuation", 1, 1000)
    input: str | None = option(None, "a file of prefixes, one a line, or - for standard input")
    encoding: str = option("utf-8", "of that file")


def infer(model: Model, prefixes: list[str], settings: Settings, first: int = 0) -> Iterator[str]:
    """The lines to print for some prefixes, which are numbered from `first`."""
    rows = max(1, CELLS // (len(model.vocab) * (settings.beam_size or 1)))
    for at in range(0, len(prefixes), rows):
        contexts = read_contexts(model, prefixes[at : at + rows])
        name_unknown(context.split_unfinished()[0].prompt for context in contexts)
        if not settings.beam_size:
            for best in predict_batch(contexts, top=1):
                yield best[0].word if best else ""
            continue
        config = GenerationConfig(beam_size=settings.beam_size, max_length=settings.max_length)
        for row, endings in enumerate(search(contexts, config)):
            yield f"{first + at + row}\t{' '.join(contexts[row].text.split())}"
            for logprob, pieces, rest, ids in endings:
                text = "".join(pieces)
                if model.tokenizer.pretokenized:  # so that it scores as it is printed
                    text = " ".join([rest, *model.vocab.decode(ids)])
                yield f"{logprob:.4f}\t{text.strip(' ')}"
            yield ""


@command
def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("words", nargs="*", type=typed, help=f"default: {EXAMPLE}")
    add_flags(parser, Settings)
    flags = parser.parse_intermixed_args()
    settings = from_flags(Settings, flags)
    batches: Iterable[list[str]] = [[" ".join(flags.words) if flags.words else EXAMPLE]]
    if settings.input:
        if flags.words:
            raise UserError("there are both words and --input; give one or the other")
        batches = progress(line_batches(settings.input, settings.encoding), "batches")

    path = settings.model or newest_model()
    check_outputs(["-"], [settings.input, path])
    model = open_model(path, use_paddle=True)  # with paddle.static.load_inference_model
    if not settings.model:
        log.info("Model: %s", path)
    done = 0
    for prefixes in batches:
        for line in infer(model, prefixes, settings, first=done):
            print(line)
        sys.stdout.flush()  # a program may be waiting for this answer before it sends more
        done += len(prefixes)


if __name__ == "__main__":
    main()
