"""The commands that predict and write text."""

import dataclasses
import sys
from argparse import Namespace
from pathlib import Path

from nextword.api import load
from nextword.cli.flags import Commands, Input, listed, typed_text
from nextword.console import log, to_json, typed
from nextword.errors import UserError
from nextword.options import add_flags, from_flags
from nextword.tasks.generate import GenerationConfig, write
from nextword.tasks.prompts import name_unknown
from nextword.tasks.vectors import open_vectors


def add_commands(commands: Commands) -> None:
    add = commands.add(predict).add_argument
    add("text", nargs="*", type=typed, help="the words so far")
    add("--top", type=int, default=5, metavar="K", help="how many words (default: 5)")
    add("--prefix", type=typed, default="", metavar="LETTERS", help="a half-typed word")
    add("--ban", type=typed, nargs="+", action="extend", default=[], help="words never to offer")
    add("--ban-file", type=Input, metavar="FILE", help="more such words, one a line")

    parser = commands.add(generate)
    add = parser.add_argument
    add("prompt", nargs="*", type=typed, help="the words to go on from")
    add("--count", type=int, default=1, metavar="N", help="how many texts (default: 1)")
    add("--ban-file", type=Input, metavar="FILE", help="words never to write, one a line")
    add_flags(parser, GenerationConfig)

    add = commands.add(similar).add_argument
    add("word", type=typed)
    add("--top", type=int, default=10, metavar="K", help="how many words (default: 10)")


def predict(flags: Namespace) -> None:
    """The likeliest next words, with their probabilities."""
    model, ban = load(flags.model), flags.ban + listed(flags.ban_file, flags)
    context = model.context(typed_text(flags.text, flags))
    name_unknown([context.split_unfinished()[0].prompt])
    candidates = model.predict(context, flags.top, flags.prefix, ban)
    if flags.prefix and not candidates:
        log.warning("No word that the model may offer begins with %s", flags.prefix)
    if flags.json:
        print(to_json({"context": context.text, "candidates": candidates}))
    else:
        sys.stdout.writelines(f"{prob:.4f}\t{word}\n" for word, prob in candidates)


def generate(flags: Namespace) -> None:
    """Write on from a prompt, by sampling or by beam search."""
    config = from_flags(GenerationConfig, flags)
    config = dataclasses.replace(config, ban=(*config.ban, *listed(flags.ban_file, flags)))
    if not 1 <= flags.count <= (config.beam_size or flags.count):
        raise UserError("--count must be 1 or more, and no more than --beam-size")
    context = load(flags.model).context(typed_text(flags.prompt, flags))
    name_unknown([context.split_unfinished()[0].prompt])
    for pieces in write(context, config, flags.count):
        if flags.json:
            print(to_json({"prompt": context.text, "text": "".join(pieces).lstrip(" ")}))
            continue
        print(context.text, end="")
        for piece in pieces:
            print(piece, end="", flush=True)
        print()


def similar(flags: Namespace) -> None:
    """The words whose vectors are nearest, by cosine."""
    for neighbour in open_vectors(Path(flags.model)).similar(flags.word, flags.top):
        print(to_json(neighbour) if flags.json else f"{neighbour.cosine:.3f}\t{neighbour.word}")
