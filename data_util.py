"""Build a vocabulary, and describe a corpus. The training scripts get their data from here."""

import dataclasses
import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from nextword.console import command, log, parse_settings
from nextword.errors import UserError
from nextword.models.base import Sequences
from nextword.models.neural import contexts
from nextword.options import Options, option
from nextword.text.corpus import Batch, Batches, Corpus
from nextword.text.documents import Reader, Unwrap, read_prose
from nextword.text.encoded import encode_corpus
from nextword.text.ptb import ptb_file
from nextword.text.tokenizers import EOS, UNK, Tokenizer, make_tokenizer
from nextword.text.vocab import Vocab, encode_text, read_vocab

MAX_VOCAB = 1_000_000  # for neural models
USUAL_VOCAB = 50_000
CHUNK = 1 << 22  # tokens handled at once, to bound memory
MIN_PASS = 16  # steps; a pass reads a shorter text several times
REACH = 90  # tokens that a passage may read again so as to begin where a sentence does
PTB_PROMPTS = ["among a group of", "the end of the", "the company said it"]


@dataclass(frozen=True)
class DataSettings(Options):
    train: tuple[str, ...] = option((), "files, folders, wildcards or - (default: Penn Treebank)")
    valid: str | None = option(None, "held-out text, on which choices are made")
    test: str | None = option(None, "text that is only scored, at the end")
    encoding: str = option("utf-8", "of every text file")
    field: str | None = option(None, "the field or column of each record that holds its text")
    unwrap: Unwrap = option("auto", "rejoin hard-wrapped lines into paragraphs")
    tokenizer: Literal["auto", "space", "words", "char", "zh-words"] = option(
        "auto", "how text is split; stored with the model"
    )
    lowercase: bool = option(False, "lower-case all text")
    split_sentences: bool = option(False, "split lines into sentences")
    drop: tuple[Literal["digits", "punctuation", "control"], ...] = option((), "clean these out")
    mask: tuple[Literal["numbers", "emails", "urls"], ...] = option(
        (), "put a label in their place"
    )
    vocab_file: str | None = option(None, "read the vocabulary from here, or save it if absent")
    vocab_max_size: int | None = option(None, "keep this many words, <unk> and <eos> included", 3)
    min_count: int = option(1, "words seen less often become <unk>", 1)
    min_sentence_length: int = option(1, "leave shorter sentences out of training")
    max_sentence_length: int | None = option(None, "leave longer sentences out of training", 1)

    @property
    def inputs(self) -> list[str | None]:
        """All that is read, for `check_outputs`."""
        return [*self.train, self.valid, self.test, self.vocab_file]

    @property
    def outputs(self) -> list[str]:
        """The vocabulary file, if it is to be written."""
        return [self.vocab_file] if self.vocab_file and not Path(self.vocab_file).exists() else []


def build_vocab(
    words: list[str], counts: np.ndarray, max_size: int | None = None, min_count: int = 1
) -> Vocab:
    """Rank words by falling count, then by code point. Those cut off count as `<unk>`."""
    tally = {UNK: 0, EOS: 0} | dict(zip(words, counts.tolist(), strict=True))
    ranked = sorted(sorted(tally), key=tally.__getitem__, reverse=True)
    kept = [word for word in ranked if word not in (UNK, EOS) and tally[word] >= min_count]
    kept = [*kept[: max_size and max_size - 2], EOS]
    tally[UNK] = int(counts.sum()) - sum(map(tally.__getitem__, kept))
    kept = sorted(sorted([*kept, UNK]), key=tally.__getitem__, reverse=True)
    return Vocab(kept, [tally[word] for word in kept])


def save_vocab(vocab: Vocab, path: str | Path, origin: str = "") -> None:
    vocab.save(Path(path), origin)


def load_vocab(path: str | Path) -> Vocab:
    return read_vocab(Path(path))[0]


def load_corpus(
    settings: DataSettings, neural: bool = True, base: tuple[Vocab, Tokenizer] | None = None
) -> Corpus:
    """Read, filter and encode the text.

    For a `neural` model, text is held out and the vocabulary is capped, unless `settings` say
    how. `base` is from a model being adapted: its tokeniser is kept, and its words keep their ids.
    """
    s = settings if settings.train else _penn_treebank(settings)
    reader = Reader(s.encoding, s.field, s.unwrap)
    others = [list(read_prose([n], reader.afresh())) if n else None for n in (s.valid, s.test)]
    asked = make_tokenizer(s.tokenizer, s.lowercase, s.split_sentences, s.drop, s.mask)
    rules = _same_tokenizer(asked, base[1]) if base else asked
    ids, types, tokenizer, text, reason = encode_corpus(s.train, reader, rules)
    notes = [f"Tokeniser: {tokenizer.kind}" + (reason and f", since {reason}")]

    held = _hold_out(ids) if neural and not s.valid else []
    keep = _filter_lengths(ids, s.min_sentence_length, s.max_sentence_length, notes)
    for start, end in held:
        keep[start:end] = False
    counts = np.zeros(len(types), np.int64)
    for part in _kept(ids, keep):
        counts += np.bincount(part, minlength=len(types))
    if not counts.any():
        raise UserError(
            "the length filters leave no sentence to train on; "
            "lower --min-sentence-length or raise --max-sentence-length"
        )

    limits = (s.vocab_max_size, s.min_count, s.min_sentence_length, s.max_sentence_length)
    origin = hashlib.sha256(repr((text, limits, held)).encode()).hexdigest()[:16]
    vocab = _choose_vocab(s, types, counts, origin, neural, base[0] if base else None)
    recode = vocab.encode(types).astype(np.min_scalar_type(len(vocab)))
    vocab = Vocab(vocab.words, np.bincount(recode, counts, len(vocab)))
    cut = np.count_nonzero(counts[2:][recode[2:] == vocab.unk])
    notes.append(
        f"Vocabulary: {len(vocab):,} words"
        + (f", {len(vocab) - len(base[0]):,} of them new to the model" if base else "")
        + (f"; {cut:,} more are left out, as <unk>" if cut else "")
    )
    train = np.concatenate([recode[part] for part in _kept(ids, keep)])
    train[-1] = vocab.eos

    valid, test = (
        None if blocks is None else encode_text(str(name), blocks, tokenizer, vocab)
        for name, blocks in zip((s.valid, s.test), others, strict=True)
    )
    if held:
        pieces = [np.append(np.trim_zeros(ids[start:end]), 0) for start, end in held]
        valid = recode[np.concatenate(pieces)].astype(np.int32)
    if s.vocab_file and not Path(s.vocab_file).exists():
        save_vocab(vocab, s.vocab_file, origin)
    return Corpus(vocab, tokenizer, train, valid, test, origin, tuple(notes))


def _penn_treebank(settings: DataSettings) -> DataSettings:
    return dataclasses.replace(
        settings,
        train=(ptb_file("train"),),
        valid=settings.valid or ptb_file("valid"),
        test=settings.test or ptb_file("test"),
        tokenizer="space" if settings.tokenizer == "auto" else settings.tokenizer,
    )


def _same_tokenizer(asked: Tokenizer, kept: Tokenizer) -> Tokenizer:
    for name, value in vars(asked).items():
        if value and value not in ("auto", getattr(kept, name)):
            raise UserError(
                f"the model to adapt has the tokeniser `{kept}`, which cannot change; "
                "leave out the tokeniser flags, or train afresh"
            )
    return kept


def _kept(ids: np.ndarray, keep: np.ndarray) -> Iterator[np.ndarray]:
    return (ids[at : at + CHUNK][keep[at : at + CHUNK]] for at in range(0, len(ids), CHUNK))


def _filter_lengths(
    ids: np.ndarray, shortest: int, longest: int | None, notes: list[str]
) -> np.ndarray:
    """Mark the tokens of the sentences that pass. Here, as in the cache, `<eos>` is 0."""
    if shortest <= 1 and not longest:
        return np.ones(len(ids), bool)
    lengths = Sequences.sentences(ids, 0).lengths
    short, long = lengths - 1 < shortest, lengths - 1 > (longest or math.inf)
    if (short | long).any():
        notes.append(
            f"Length filters leave out {short.sum():,} short and {long.sum():,} long sentences "
            f"of {len(lengths):,} ({lengths[short | long].sum():,} tokens)"
        )
    return np.repeat(~(short | long), lengths)


def _hold_out(ids: np.ndarray) -> list[tuple[int, int]]:
    """A twentieth of the text, up to 50,000 tokens, as runs of sentences from all through it."""
    if len(ids) < 2000:
        return []
    total = min(len(ids) // 20, 50_000)
    runs = min(total // 100, 50)
    size = total // runs

    def sentence_start(at: int) -> int:
        ends = np.flatnonzero(ids[at : at + 4 * size] == 0)
        return at + (int(ends[0]) + 1 if len(ends) else 0)

    starts = [sentence_start((2 * run + 1) * len(ids) // (2 * runs)) for run in range(runs)]
    return [(start, sentence_start(start + size)) for start in starts]


def _choose_vocab(
    s: DataSettings,
    types: list[str],
    counts: np.ndarray,
    origin: str,
    neural: bool,
    base: Vocab | None,
) -> Vocab:
    if s.vocab_file and Path(s.vocab_file).exists():
        vocab, its_origin = read_vocab(Path(s.vocab_file), s.encoding)
        if its_origin != origin:
            log.warning(f"{s.vocab_file} is from other text or other settings; using it as it is")
    else:
        size = s.vocab_max_size or (USUAL_VOCAB if neural else None)
        vocab = build_vocab(types, counts, size, s.min_count)
    if base:
        words = list(dict.fromkeys(base.words + vocab.words))
        vocab = Vocab(words, np.zeros(len(words), np.int64))
    if len(vocab) == 2:
        raise UserError("no word is left in the vocabulary; lower --min-count, or use more text")
    if neural and len(vocab) > MAX_VOCAB:
        raise UserError(f"a neural model holds at most {MAX_VOCAB:,} words; set --vocab-max-size")
    return vocab


def train_data(
    corpus: Corpus,
    layout: Literal["stream", "sentences", "windows"],
    rows: int,
    steps: int,
    *,
    passage: int = 0,
    stride: int = 1,
    context: int = 1,
    seed: int = 0,
) -> Batches:
    """Batches of `steps` × `rows` tokens. Each row reads one piece of text from a fresh state:

    stream:    about `passage` tokens from a sentence's start if one is near, over several batches
    sentences: one sentence, or as much of it as fits
    windows:   a window at every `stride`-th token, of which only the last position predicts
    """
    ids, vocab = corpus.train, corpus.vocab
    ends = np.flatnonzero(ids == vocab.eos) + 1
    windows = 1  # batches for each piece
    if layout == "stream":
        windows = max(1, min(round(passage / steps), len(ids) // (8 * rows * steps)))
    length = windows * steps
    if layout == "windows":
        count = max(len(ids) - steps, 0) // stride + 1
    else:
        cuts = _cut(ends, length, every_sentence=layout == "sentences")
        count = len(cuts) - 1
    rows = min(rows, count)
    groups = count // rows
    readings = -(-MIN_PASS // (groups * windows))
    unknown, counts = _chance_of_unknown(vocab)

    def pieces(number: int, reading: int, group: int) -> tuple[np.ndarray, np.ndarray]:
        """Where each row's piece starts, and which of its targets count."""
        rng = np.random.default_rng((seed, number, reading))
        chosen = _shuffle(np.arange(rows) + group * rows, count, rng)
        mask = np.ones((length, rows), bool)
        if layout == "windows":
            mask[:-1] = False
            return chosen * stride, mask
        if layout == "sentences":
            lengths = cuts[chosen + 1] - cuts[chosen]
            return cuts[chosen], np.arange(lengths.max())[:, None] < lengths
        # Later readings turn the cuts round the text, so that any sentence may start a passage.
        at = (cuts[chosen] + (rng.integers(len(ids)) if number or reading else 0)) % len(ids)
        start = ends[ends.searchsorted(at, "right") - 1] % len(ids)
        return np.where(at - start < min(length, REACH), start, at), mask

    def read(number: int, skip: int) -> Iterator[Batch]:
        for turn in range(skip // windows, readings * groups):
            first, mask = pieces(number, *divmod(turn, groups))
            words = ids.take(first + np.arange(-context, len(mask))[:, None], mode="wrap")
            if unknown is not None:
                draws = np.random.default_rng((seed, number, turn, 1)).random(words.shape)
                words[draws < unknown[words]] = vocab.unk
            inputs, targets = contexts(words[:-1], context, vocab.eos), words[context:]
            for window in range(max(0, skip - turn * windows), windows):
                at = slice(window * steps, (window + 1) * steps)
                yield Batch(inputs[:, at], targets[at], mask[at], np.full(rows, window == 0))

    return Batches(read, readings * groups * windows, counts, layout == "stream")


def test_data(corpus: Corpus, split: Literal["valid", "test"] = "test") -> Sequences:
    """Every sentence of held-out text, unfiltered, as `Model.logprobs` takes them."""
    ids = corpus.valid if split == "valid" else corpus.test
    if ids is None:
        raise UserError(f"there is no {split} text; give --{split}")
    return Sequences.sentences(ids, corpus.vocab.eos)


def _cut(ends: np.ndarray, length: int, every_sentence: bool) -> np.ndarray:
    """Where pieces of at most `length` tokens begin, and the text's end."""
    cuts = [0]
    while (at := cuts[-1]) < ends[-1]:
        if every_sentence:
            cuts.append(min(at + length, ends[ends.searchsorted(at, "right")]))
        else:
            last = ends[max(int(ends.searchsorted(at + length, "right")) - 1, 0)]
            cuts.append(last if 0 <= at + length - last < min(length, REACH) else at + length)
    return np.array(cuts)


def _shuffle(places: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Part of a permutation of range(count), found without storing it.

    A step near the golden section spreads any run of places evenly over the text.
    """
    step = int(count * rng.uniform(0.61, 0.63)) + 1
    while math.gcd(step, count) != 1:
        step += 1
    return (places * step + rng.integers(count)) % count


def _chance_of_unknown(vocab: Vocab) -> tuple[np.ndarray | None, np.ndarray]:
    """For each word, the chance that training sees `<unk>` in its place; and the counts then.

    Where (nearly) every training word fits the vocabulary, nothing would teach the model that
    new words occur. They turn up about as often as words seen once (Good-Turing), so the rarest
    words give `<unk>` half an occurrence each, up to a tenth of the text.
    """
    counts = vocab.counts.astype(np.float64)
    real = np.ones(len(vocab), bool)
    real[[vocab.unk, vocab.eos]] = False
    fewest = counts[real & (counts > 0)].min(initial=math.inf)
    rarest = real & (counts == fewest)
    if counts[vocab.unk] >= rarest.sum() / 2:
        return None, counts
    given = rarest * min(0.5, 0.1 * counts.sum() / rarest.sum())
    counts -= given
    counts[vocab.unk] += given.sum()
    return given / fewest, counts


@command
def main() -> None:
    settings = parse_settings(DataSettings, __doc__)
    corpus = load_corpus(settings)
    path = Path(settings.vocab_file or f"data/vocab-{corpus.origin[:8]}.txt")
    if not path.exists():
        save_vocab(corpus.vocab, path, corpus.origin)
    print(corpus.describe())
    print("Commonest:", *corpus.vocab.words[:10])
    print("Vocabulary file:", path)


if __name__ == "__main__":
    main()
