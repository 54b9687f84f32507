"""The commands that describe and export a model."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nextword.cli.flags import Commands, Output
from nextword.console import to_json
from nextword.errors import UserError
from nextword.files import open_output
from nextword.store.load import open_model
from nextword.store.networks import export_onnx
from nextword.tasks.compress import as_count_model
from nextword.tasks.info import info as describe
from nextword.tasks.vectors import open_vectors


def add_commands(commands: Commands) -> None:
    add = commands.add(export).add_argument
    add("--format", required=True, choices=["arpa", "onnx", "vectors"])
    add("--out", type=Output, required=True, metavar="PATH")
    add("--int8", action="store_true", help="for onnx: smaller and quicker, in 8-bit weights")
    add("--overwrite", action="store_true")

    commands.add(info)


def export(flags: Namespace) -> None:
    """Write a model as ARPA, ONNX or word2vec's text format."""
    path, out = Path(flags.model), Path(flags.out)
    if flags.int8 and flags.format != "onnx":
        raise UserError("--int8 is for --format onnx; leave it out")
    if flags.format == "onnx":
        export_onnx(path, out, flags.int8, flags.overwrite)
        return
    if flags.format == "vectors":
        vectors = open_vectors(path)
        with open_output(out) as stream:
            vectors.write(stream)
        return
    from nextword.counts.arpa import save_arpa

    model = as_count_model(open_model(path))
    save_arpa(model.trie, model.vocab, out, model.tokenizer)


def info(flags: Namespace) -> None:
    """What a model is, what it was trained on, and how good it is."""
    facts = describe(Path(flags.model))
    print(to_json(facts) if flags.json else "\n".join(_outline(facts)))


def _outline(facts: dict[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in facts.items():
        if name == "members":
            value = {f"member {number}": member for number, member in enumerate(value, 1)}
        if name == "curve" or value is None or value == [] or value == {}:
            continue
        if isinstance(value, dict):
            yield f"{indent}{name}:"
            yield from _outline(value, indent + "  ")
        else:
            yield f"{indent}{name}: {round(value, 5) if isinstance(value, float) else value}"
