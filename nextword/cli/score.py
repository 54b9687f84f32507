"""The commands that score text."""

from argparse import Namespace

from nextword.api import load
from nextword.cli.flags import Commands, Input, file_lines
from nextword.console import log, to_json, typed
from nextword.tasks.prompts import name_unknown


def add_commands(commands: Commands) -> None:
    add = commands.add(score).add_argument
    add("file", type=Input, help="text, or - for standard input")
    add("--context", type=typed, default="", metavar="TEXT", help="score lines as following this")
    add("--tokens", action="store_true", help="also show each token")

    add = commands.add(eval).add_argument
    add("file", type=Input, help="text, or - for standard input")
    add("--stream", action="store_true", help="carry the state across lines")


def score(flags: Namespace) -> None:
    """Each line's natural log-probability and perplexity."""
    model = load(flags.model)
    context = model.context(flags.context)
    name_unknown([context.prompt])
    if not flags.json:
        log.info("log-probability (natural log)\tperplexity\ttext, with [unknown words]?")
    for line in model.score_lines(file_lines(flags), context):
        if flags.json:
            print(to_json(line))
            continue
        marked = [f"[{token}]?" if token in line.oov else token for token in line.tokens]
        text = model.core.tokenizer.join(marked[:-1]) if line.oov else line.text
        print(f"{line.logprob:.4f}\t{line.perplexity:.2f}\t{' '.join(text.split())}")
        if flags.tokens:
            print(*map("  {:.4f}\t\t{}".format, line.token_logprobs, marked), sep="\n")


def eval(flags: Namespace) -> None:
    """Perplexity, accuracy and bits per character over a whole text."""
    result = load(flags.model).eval(file_lines(flags), flags.stream)
    if flags.json:
        print(to_json(result))
        return
    how = "as a stream" if flags.stream else "with each line afresh"
    print(f"Perplexity: {result.perplexity:.2f} {how}")
    print(f"Tokens: {result.tokens:,}, of which {result.oov:,} are unknown")
    print(f"Perplexity without unknown words: {result.perplexity_without_oov:.2f}")
    print(f"Accuracy: {result.top1:.1%} top-1, {result.top5:.1%} top-5")
    print(f"Bits per character: {result.bits_per_character:.3f}")
