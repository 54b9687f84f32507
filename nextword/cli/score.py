"""The commands that score text: score, eval and filter."""

import argparse
import contextlib
import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nextword.api import load
from nextword.cli.flags import Commands, Input, Output, add_document_flags, number, reader_of
from nextword.console import log, progress, to_json, typed
from nextword.errors import UserError
from nextword.files import open_output
from nextword.tasks.prompts import name_unknown
from nextword.tasks.score import Score, score_documents
from nextword.text.documents import Reader, read_prose
from nextword.text.documents.reader import FORMATS, RECORD_FORMATS
from nextword.text.documents.wrapping import Unwrapper
from nextword.text.finding import suffix
from nextword.text.reading import files_to_read, rereadable, split_lines
from nextword.text.tokenizers import Tokenizer

MIN_PARALLEL = 200_000  # bytes of input; less is scored sooner than workers start
BAR = 40  # characters in the histogram's longest bar


def add_commands(commands: Commands) -> None:
    add = add_document_flags(commands.add(score)).add_argument
    add("file", type=Input, help="lines or records, or - for standard input")
    add("--context", type=typed, default="", metavar="TEXT", help="score lines as following this")
    add("--tokens", action="store_true", help="also show each token")

    add = add_document_flags(commands.add(eval)).add_argument
    add("file", type=Input, help="documents, or - for standard input")
    add("--stream", action="store_true", help="carry the hidden state across lines")

    parser = add_document_flags(commands.add(filter))
    add = parser.add_argument
    add("files", nargs="+", type=Input, metavar="FILE", help="files, folders, wildcards or -")
    add("--out", required=True, type=Output, metavar="PATH", help="its suffix names the format")
    cut = parser.add_mutually_exclusive_group(required=True).add_argument
    cut("--keep", type=share, metavar="SHARE", help="keep the best share, as in 0.3 or 30%%")
    cut("--max-bits", type=number, metavar="X", help="keep those that score X or less")
    add("--against", type=Input, metavar="MODEL", help="a general model, for Moore-Lewis selection")
    add("--cluster", metavar="ADDRESS", help="score on the workers of this Dask scheduler")
    add("--overwrite", action="store_true")


def share(text: str) -> float:
    value = number(text[:-1]) / 100 if text.endswith("%") else number(text)
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"{text} is no share; give one such as 0.3 or 30%")
    return value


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


def filter(flags: argparse.Namespace) -> None:
    """Keep the documents that are most like the model's training text."""
    from nextword.cluster import Workers, open_workers
    from nextword.tasks.filter import Pool, Selection
    from nextword.text.documents.writing import write_documents

    models = [Path(path) for path in (flags.model, flags.against) if path]
    reader, format = reader_of(flags, skip_bad=True), _output_format(flags.out)
    with contextlib.ExitStack() as stack:
        # The output is opened first, so that a path that cannot be written costs no work.
        to_stdout = flags.out == "-"
        out = sys.stdout.buffer if to_stdout else stack.enter_context(open_output(Path(flags.out)))
        pool = Pool(
            stack.enter_context(rereadable(files_to_read(flags.files))), flags.files, reader
        )
        is_large = flags.cluster or pool.size >= MIN_PARALLEL
        inline = contextlib.nullcontext(Workers())
        with open_workers(flags.cluster, processes=True) if is_large else inline as workers:
            each = itertools.chain.from_iterable(s.tolist() for s in pool.score(models, workers))
            scores = np.fromiter(progress(each, "documents"), float)
        reader.log_notes()
        if not len(scores):
            raise UserError(
                f"{', '.join(flags.files)} has no documents; give a file with text in it"
            )

        selection = Selection(scores, flags.keep, flags.max_bits)
        format = format or ("text" if set(pool.formats.values()) == {"text"} else "jsonl")
        parquet = [pool.paths[name] for name, own in pool.formats.items() if own == "parquet"]
        write_documents(out, format, lambda: pool.kept(selection), parquet, escape=True)
    summary = selection.summary()
    report = to_json(summary) if flags.json else "\n".join(_report(summary, bool(flags.against)))
    print(report, file=sys.stderr if to_stdout else sys.stdout)


def _output_format(out: str) -> str | None:
    """The format that the suffix names, or None if there is no suffix."""
    if FORMATS.get(suffix(out)) in RECORD_FORMATS:
        return FORMATS[suffix(out)]
    if suffix(out) in FORMATS:
        raise UserError(
            f"cannot write {out}; end it in .jsonl, .json, .csv, .tsv, .parquet or .txt"
        )
    return "text" if suffix(out) == ".txt" else None


def _report(summary: dict, is_difference: bool) -> Iterator[str]:
    yield "Difference in bits per character" if is_difference else "Bits per character"
    tallest = max((row["documents"] for row in summary["histogram"]), default=1)
    for row in summary["histogram"]:
        length, kept = (math.ceil(BAR * row[name] / tallest) for name in ("documents", "kept"))
        bar = "#" * kept + "." * (length - kept)
        yield f"{row['from']:7.2f} to {row['to']:6.2f}  {bar:<{BAR}}  {row['documents']:,}"
    for kept, examples in itertools.groupby(summary["examples"], lambda example: example["kept"]):
        yield "The last kept (#):" if kept else "The first left out (.):"
        yield from (f"{row['bits_per_character']:7.3f}  {row['text']}" for row in examples)
    line = f"Kept {summary['kept']:,} of {summary['documents']:,} documents"
    if summary["kept"]:
        line += f", up to {summary['cut']:.3f}"
    if summary["unscored"]:
        line += f"; {summary['unscored']:,} had no words to score"
    yield line
