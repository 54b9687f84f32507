"""The commands that combine models, and that compress them."""

from argparse import Namespace

from nextword.cli.flags import Commands, Input, Output, add_document_flags
from nextword.console import to_json
from nextword.tasks.compress import compress as compress_model
from nextword.tasks.mix import mix as save_mixture


def add_commands(commands: Commands) -> None:
    parser = add_document_flags(commands.add(mix, "+"))
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--tune", type=Input, metavar="FILE", help="held-out text, to fit the weights to")
    add("--weights", type=float, nargs="+", metavar="W", help="one for each model")
    add = parser.add_argument
    add("--out", type=Output, required=True, metavar="DIR")
    add("--cache", action="store_true", help="add a cache of recent words")
    add("--stream", action="store_true", help="fit with the state carried, as --cache does")
    add("--overwrite", action="store_true")

    parser = add_document_flags(commands.add(compress))
    add = parser.add_mutually_exclusive_group().add_argument
    add("--max-size", metavar="SIZE", help="prune until the folder fits, such as 50MB")
    add("--max-ngrams", type=int, metavar="N", help="prune to so many, unigrams included")
    add = parser.add_argument
    add("--out", type=Output, required=True, metavar="DIR")
    add("--valid", type=Input, metavar="FILE", help="held-out text, to report perplexity on")
    add("--overwrite", action="store_true")


def mix(flags: Namespace) -> None:
    """Save a mixture of models, with weights that are given or fitted to held-out text."""
    names = "weights", "cache", "stream", "encoding", "field", "unwrap", "overwrite"
    facts = save_mixture(flags.model, flags.tune, flags.out, **{n: vars(flags)[n] for n in names})
    if flags.json:
        print(to_json(facts))
        return
    for path, weight in zip(flags.model, facts["weights"], strict=True):
        print(f"{weight:.3f}\t{path}")
    if flags.cache:
        print("Cache:", ", ".join(f"{name} {value:.3g}" for name, value in facts["cache"].items()))
    if flags.tune:
        print(f"Perplexity on {flags.tune}: {facts['scores']['validation']['perplexity']:.2f}")


def compress(flags: Namespace) -> None:
    """Merge, prune and quantise count models into one small one."""
    names = "max_size", "max_ngrams", "valid", "encoding", "field", "unwrap", "overwrite"
    report = compress_model(flags.model, flags.out, **{name: vars(flags)[name] for name in names})
    if flags.json:
        print(to_json(report))
        return
    for when in ("before", "after"):
        facts = report[when]
        print(
            f"{when.capitalize() + ':':<8}{facts['bytes'] / 1e6:,.2f} MB, "
            f"{facts['ngrams']:,} n-grams, perplexity {facts['perplexity']:.2f}"
        )
    if report["sampled"]:
        print(
            f"Perplexity is on {report['tokens']:,} tokens sampled from the model, which "
            "overstates what pruning costs; give --valid FILE to measure it on real text"
        )
