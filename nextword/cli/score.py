"""The commands that score text: score and eval."""

import argparse
import itertools
import sys
from collections.abc import Iterator

from nextword.api import load
from nextword.cli.flags import Commands, Input, add_document_flags, reader_of
from nextword.console import log, progress, to_json, typed
from nextword.tasks.prompts import name_unknown
from nextword.tasks.score import Score, score_documents
from nextword.text.documents import Reader, read_prose
from nextword.text.documents.wrapping import Unwrapper
from nextword.text.reading import files_to_read, split_lines
from nextword.text.tokenizers import Tokenizer


def add_commands(commands: Commands) -> None:
    add = add_document_flags(commands.add(score)).add_argument
    add("file", type=Input, help="lines or records, or - for standard input")
    add("--context", type=typed, default="", metavar="TEXT", help="score lines as following this")
    add("--tokens", action="store_true", help="also show each token")

    add = add_document_flags(commands.add(eval)).add_argument
    add("file", type=Input, help="documents, or - for standard input")
    add("--stream", action="store_true", help="carry the hidden state across lines")


def score(flags: argparse.Namespace) -> None:
    """The natural log-probability and perplexity of each line or record."""
    model, reader = load(flags.model), reader_of(flags)
    context = model.context(flags.context)
    name_unknown([context.prompt])
    if not flags.json:
        log.info("log-probability (natural log)\tperplexity\ttext, with [unknown words]?")
    for result in progress(
        score_documents(model.core, _texts(flags, reader), context.state), "lines"
    ):
        if flags.json:
            print(to_json(result))
        else:
            _print_score(result, model.core.tokenizer, flags.tokens)
    reader.log_notes()


def _texts(flags: argparse.Namespace, reader: Reader) -> Iterator[list[str]]:
    """Batches of lines or records' texts. Answers go out before it waits for the next batch."""
    files = files_to_read([flags.file])
    for source in map(reader.open, files):
        if not source.has_records:
            for lines in source.lines():
                yield lines
                sys.stdout.flush()
            continue
        for _, texts in reader.if_prose(source.texts(), source.name, alone=len(files) == 1):
            yield reader.rejoin(Unwrapper(reader.unwrap), texts, source.name, separately=True)
            sys.stdout.flush()


def _print_score(result: Score, tokenizer: Tokenizer, each_token: bool) -> None:
    unknown, text = set(result.oov), result.text
    marked = [f"[{token}]?" if token in unknown else token for token in result.tokens]
    if unknown:
        text = tokenizer.join(marked[:-1])
    print(f"{result.logprob:.4f}\t{result.perplexity:.2f}\t{' '.join(text.split())}")
    if each_token:
        print(*map("  {:.4f}\t\t{}".format, result.token_logprobs, marked), sep="\n")


def eval(flags: argparse.Namespace) -> None:
    """Perplexity, accuracy and bits per character over a whole text."""
    batches = split_lines(read_prose([flags.file], reader_of(flags)), flags.file)
    lines = progress(itertools.chain.from_iterable(batches), "lines")
    result = load(flags.model).eval(lines, flags.stream)
    if flags.json:
        print(to_json(result))
        return
    how = "as a stream" if flags.stream else "with the state reset for each line"
    print(f"Perplexity: {result.perplexity:.2f} {how}")
    print(f"Tokens: {result.tokens:,}, of which {result.oov:,} are unknown")
    print(f"Perplexity without unknown words: {result.perplexity_without_oov:.2f}")
    print(f"Accuracy: {result.top1:.1%} top-1, {result.top5:.1%} top-5")
    print(f"Bits per character: {result.bits_per_character:.3f}")
