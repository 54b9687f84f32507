"""Estimate a Kneser-Ney model and write it as ARPA, in place of KenLM's lmplz.

nextword-lmplz -o 5 <text >lm.arpa
"""

import argparse
import collections
import itertools
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from nextword.cluster import open_workers
from nextword.console import Parser, command, log
from nextword.counts.budget import parse_size
from nextword.counts.build import FALLBACK, Estimator, Recipe
from nextword.counts.trie import MAX_ORDER
from nextword.counts.workspace import open_workspace
from nextword.errors import UserError
from nextword.store.outputs import check_outputs
from nextword.text.reading import read_bytes
from nextword.text.tokenizers import ARPA_NAMES
from nextword.text.vocab import Vocab

GAPS = bytes.maketrans(b"\0\t\r", b"   ")  # with the space, all that lmplz splits words at
EOS_ID, UNK_ID, DROPPED = 0, 1, -1
TRUE, FALSE = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
# Recipes leave a stray - or "" among the flags, which lmplz ignores unless one of these takes it.
TAKE_A_NAME = ("--text", "--arpa", "--limit_vocab_file", "--intermediate", "-T", "--temp_prefix")


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    """Every flag that lmplz has."""
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("-o", "--order", type=int, required=True, choices=range(1, MAX_ORDER + 1), metavar="N")
    add("--text", default="-", help="read this file, not standard input")
    add("--arpa", default="-", help="write this file, not standard output")
    add("--overwrite", action="store_true", help="let --arpa replace a file that is not ARPA")
    add(
        "-S",
        "--memory",
        type=memory_size,
        help="budget, such as 2G or 50%% (default: 80%% of free)",
    )
    add("-T", "--temp_prefix", help="where to spill (default: the system's temporary folder)")
    add("--prune", type=int, nargs="+", default=[], help="drop n-grams seen this often or less")
    add("--limit_vocab_file", help="drop n-grams with words that are not in this file")
    add("--discount_fallback", type=float, nargs="*", help="for small text (default: 0.5 1 1.5)")
    add("--skip_symbols", action="store_true", help="leave <unk> out, as <s> and </s> always are")
    add(
        "--interpolate_unigrams",
        nargs="?",
        type=str.lower,
        choices=TRUE + FALSE,
        metavar="0|1",
        help="0 gives <unk> all that discounting frees, as SRILM does",
    )
    add("--vocab_pad", type=int, default=0, help="smooth as if there were at least so many words")
    add("--collapse_values", action="store_true", help="fold back-off weights into probabilities")
    add("--intermediate", help="not written; `nextword mix` merges ARPA files")
    for flag in ("--minimum_block", "--sort_block", "--block_count", "--vocab_estimate"):
        add(flag, metavar="N", help="accepted, with no effect")
    for flag in ("--renumber", "--verbose_header"):
        add(flag, action="store_true", help="accepted, with no effect")
    pairs = itertools.pairwise(["", *arguments])
    return parser.parse_args(
        [a for before, a in pairs if a not in ("", "-") or before in TAKE_A_NAME]
    )


def memory_size(size: str) -> int:
    """As in lmplz, units are powers of 1,024, no unit means K, and % is of the machine's memory."""
    if re.fullmatch(r"\d+\.?\d*%", size):
        return int(float(size[:-1]) / 100 * psutil.virtual_memory().total)
    if size[-1:].isdigit():
        size += "K"
    return parse_size(size + "i" if size.upper().endswith(tuple("KMGT")) else size, "-S")


def check_flags(flags: argparse.Namespace) -> None:
    """Refuse, before any work, what cannot be done or would lose a file."""
    if flags.vocab_pad and flags.interpolate_unigrams in FALSE:
        raise UserError("--vocab_pad needs --interpolate_unigrams to be on; leave one out")
    if flags.intermediate is not None:
        cause = "--intermediate writes files that only KenLM's interpolate reads"
        if flags.arpa == "-":
            raise UserError(f"{cause}; use --arpa, and merge the files with `nextword mix`")
        log.warning(f"{cause}, so only the --arpa file is written")
    check_outputs([flags.arpa], [flags.text, flags.limit_vocab_file], overwrite=True)
    if flags.arpa != "-" and Path(flags.arpa).is_file() and not flags.overwrite:
        # Recipes expect to replace their earlier model. Anything else may be the piped-in text.
        start = next(read_bytes(flags.arpa), b"")
        if start and not re.search(rb"(?m)^\\data\\\s", start):
            raise UserError(
                f"{flags.arpa} exists and is not an ARPA file; choose another or add --overwrite"
            )


def fallback_discounts(given: list[float] | None) -> list[float]:
    """The three discounts. The last that is given serves the rest."""
    discounts = list(given or FALLBACK)
    discounts += discounts[-1:] * (3 - len(discounts))
    if len(discounts) > 3 or not all(0 <= d <= n for n, d in enumerate(discounts, 1)):
        raise UserError("--discount_fallback takes up to three values, the nth from 0 to n")
    return discounts


def read_words(file: str) -> Iterator[list[bytes]]:
    """Words as bytes, in any encoding, with a line feed for each line end."""
    rest, ended = b"", True
    for block in read_bytes(file):
        *words, rest = (rest + block).translate(GAPS).replace(b"\n", b" \n ").split(b" ")
        ended = block.endswith(b"\n")
        yield words
    yield [] if ended else [rest, b"\n"]


class Numbering:
    """Gives words their ids in order of appearance, as lmplz does."""

    def __init__(self, skip_symbols: bool) -> None:
        # KenLM would read <UNK> back as a second <unk>.
        fixed = {b"\n": EOS_ID, b"<unk>": DROPPED if skip_symbols else UNK_ID, b"<UNK>": UNK_ID}
        fixed |= dict.fromkeys([b"", b"<s>", b"</s>"], DROPPED)
        self.fixed = len(fixed)
        self.ids = collections.defaultdict(itertools.count(UNK_ID + 1).__next__, fixed)

    def read(self, file: str) -> Iterator[np.ndarray]:
        """Every line, blank ones too, as blocks of ids."""
        for words in read_words(file):
            ids = np.fromiter(map(self.ids.__getitem__, words), np.int32, len(words))
            yield ids[ids != DROPPED]

    def finish(self, limit_file: str | None) -> tuple[Vocab, np.ndarray | None]:
        """The vocabulary, and which of its words `limit_file` lists."""
        spellings = [b"</s>", b"<unk>", *itertools.islice(self.ids, self.fixed, None)]
        self.ids.clear()
        if len(spellings) == 2:
            raise UserError("the text has no words; give it on standard input, or with --text")
        words = (word.decode(errors="surrogateescape") for word in spellings)
        vocab = Vocab([ARPA_NAMES.get(word, word) for word in words], np.zeros(len(spellings)))
        if not limit_file:
            return vocab, None
        listed = set(itertools.chain.from_iterable(read_words(limit_file)))
        return vocab, np.array([word in listed for word in spellings])


@command
def main() -> None:
    flags = parse_arguments(sys.argv[1:])
    check_flags(flags)
    recipe = Recipe(
        flags.order,
        prune=flags.prune,
        fallback=fallback_discounts(flags.discount_fallback),
        interpolate_unigrams=flags.interpolate_unigrams not in FALSE,
        vocab_pad=flags.vocab_pad,
    )
    prefix = Path(flags.temp_prefix or tempfile.gettempdir())
    folder = prefix if prefix.is_dir() else prefix.parent

    with open_workers() as workers, open_workspace(folder, workers) as workspace:
        estimator = Estimator(recipe, workspace, workers, flags.memory)
        numbering = Numbering(flags.skip_symbols)
        text = estimator.store_text(numbering.read(flags.text))
        vocab, allowed = numbering.finish(flags.limit_vocab_file)
        model = estimator.run(text, vocab, allowed)
        trie = model.trie(workspace)

        from nextword.counts.arpa import save_arpa, write_arpa  # loads Numba
        from nextword.counts.orders import collapse

        if flags.collapse_values:
            trie = collapse(trie)
        if flags.arpa == "-":
            write_arpa(trie, model.vocab, sys.stdout.buffer)
        else:
            save_arpa(trie, model.vocab, Path(flags.arpa))


if __name__ == "__main__":
    main()
