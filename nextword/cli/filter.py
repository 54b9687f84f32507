"""The command that keeps the documents most like a model's text."""

import argparse
import contextlib
import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nextword.cli.flags import Commands, Input, Output, add_document_flags, number, reader_of
from nextword.console import progress, to_json
from nextword.errors import UserError
from nextword.files import open_output
from nextword.text.documents.reader import FORMATS, RECORD_FORMATS
from nextword.text.finding import suffix
from nextword.text.reading import files_to_read, rereadable

MIN_PARALLEL = 200_000  # bytes of input; less is scored sooner than workers start
BAR = 40  # characters in the histogram's longest bar


def add_commands(commands: Commands) -> None:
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
