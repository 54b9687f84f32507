"""Estimate a Kneser-Ney model and write it as ARPA, in place of KenLM's lmplz.

nextword-lmplz -o 5 <text >lm.arpa
"""

import collections
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nextword.console import Parser, command
from nextword.counts.arpa import save_arpa, write_arpa
from nextword.counts.build import FALLBACK, check_memory, estimate
from nextword.counts.trie import MAX_ORDER
from nextword.errors import UserError
from nextword.store.outputs import check_outputs
from nextword.text.reading import read_bytes
from nextword.text.tokenizers import ARPA_NAMES, EOS
from nextword.text.vocab import DROPPED, Vocab

GAPS = bytes.maketrans(b"\0\t\r", b"   ")  # with the space, all that lmplz splits words at


def read_words(file: str) -> Iterator[list[bytes]]:
    """Words as bytes, in any encoding, with a line feed for each line end."""
    rest, ended = b"", True
    for block in read_bytes(file):
        *words, rest = (rest + block).translate(GAPS).replace(b"\n", b" \n ").split(b" ")
        ended = block.endswith(b"\n")
        yield words
    yield [] if ended else [rest, b"\n"]


def read_corpus(file: str, order: int, skip_symbols: bool) -> tuple[np.ndarray, list[bytes]]:
    """Every line, blank ones too, as ids; and the word for each id."""
    fixed = {b"\n": 0, b"<unk>": DROPPED if skip_symbols else 1}
    fixed |= dict.fromkeys([b"", b"<s>", b"</s>"], DROPPED)
    ids = collections.defaultdict(itertools.count(2).__next__, fixed)
    parts, tokens = [], 0
    for words in read_words(file):
        part = np.fromiter(map(ids.__getitem__, words), np.int32, len(words))
        parts.append(part[part != DROPPED])
        tokens += len(parts[-1])
        if len(parts) % 64 == 0:
            check_memory(tokens, order)
    if len(ids) == len(fixed):
        raise UserError("the text has no words; give it on standard input, or with --text")
    return np.concatenate(parts), [b"</s>", b"<unk>", *list(ids)[len(fixed) :]]


@command
def main() -> None:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("-o", "--order", type=int, required=True, choices=range(1, MAX_ORDER + 1), metavar="N")
    add("--text", default="-", help="read this file, not standard input")
    add("--arpa", help="write this file, not standard output")
    add("--prune", type=int, nargs="+", default=[], help="drop n-grams seen this often or less")
    add("--limit_vocab_file", help="drop n-grams with words that are not in this file")
    add("--discount_fallback", type=float, nargs="*", help="for small text (default: 0.5 1 1.5)")
    add("--skip_symbols", action="store_true", help="leave <unk> out, as <s> and </s> always are")
    add("-S", "--memory", "-T", "--temp_prefix", "--vocab_estimate", help="accepted and ignored")
    add("--verbose_header", action="store_true", help="accepted and ignored")
    add("--interpolate_unigrams", nargs="?", choices=["1"], help="always on, as by default")
    flags = parser.parse_args()
    given = flags.discount_fallback or list(FALLBACK)
    fallback = given + given[-1:] * (3 - len(given))
    if len(fallback) > 3 or not all(0 <= d <= n for n, d in enumerate(fallback, 1)):
        raise UserError("--discount_fallback takes up to three values, the nth from 0 to n")

    limit = flags.limit_vocab_file
    check_outputs([flags.arpa or "-"], [flags.text, limit], overwrite=True)
    listed = set(itertools.chain.from_iterable(read_words(limit))) if limit else None
    ids, spellings = read_corpus(flags.text, flags.order, flags.skip_symbols)
    words = [word.decode(errors="surrogateescape") for word in spellings]
    if "<UNK>" in words:  # KenLM would read it back as a second <unk>
        ids[ids == words.index("<UNK>")] = 1
    vocab = Vocab(
        [EOS if w == "</s>" else ARPA_NAMES[w] if w == EOS else w for w in words],
        np.zeros(len(words)),
    )
    allowed = np.array([w != b"<UNK>" and (listed is None or w in listed) for w in spellings])
    trie, vocab = estimate(
        ids, vocab, flags.order, prune=flags.prune, allowed=allowed, fallback=fallback
    )
    if flags.arpa:
        save_arpa(trie, vocab, Path(flags.arpa))
    else:
        write_arpa(trie, vocab, sys.stdout.buffer)


if __name__ == "__main__":
    main()
