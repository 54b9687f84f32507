"""The commands that combine models."""

from argparse import Namespace

from nextword.cli.flags import Commands, Input, Output
from nextword.console import to_json
from nextword.tasks.mix import mix as fit_mixture


def add_commands(commands: Commands) -> None:
    add = commands.add(mix, "+").add_argument
    add(
        "--tune",
        type=Input,
        required=True,
        metavar="FILE",
        help="held-out text, to fit the weights to",
    )
    add("--out", type=Output, required=True, metavar="DIR")
    add("--cache", action="store_true", help="add a cache of recent words")
    add("--stream", action="store_true", help="fit with the state carried, as --cache does")
    add("--overwrite", action="store_true")


def mix(flags: Namespace) -> None:
    """Save a mixture of models, with weights fitted to held-out text."""
    how = {name: getattr(flags, name) for name in ("cache", "stream", "encoding", "overwrite")}
    facts = fit_mixture(flags.model, flags.tune, flags.out, **how)
    if flags.json:
        print(to_json(facts))
        return
    for path, weight in zip(flags.model, facts["weights"], strict=True):
        print(f"{weight:.3f}\t{path}")
    if flags.cache:
        print("Cache:", ", ".join(f"{name} {value:.3g}" for name, value in facts["cache"].items()))
    print(f"Perplexity on {flags.tune}: {facts['scores']['validation']['perplexity']:.2f}")
