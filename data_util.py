"""Build a vocabulary, and describe a corpus. The training scripts get their data from here."""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from nextword.console import command, log, parse_settings
from nextword.errors import UserError
from nextword.models.base import Sequences
from nextword.models.neural import contexts
from nextword.options import Options, flag, option
from nextword.store.manifest import MANIFEST, RUN, open_folder
from nextword.store.outputs import check_outputs
from nextword.text import holdout
from nextword.text.corpus import Batch, Batches, Corpus, sentence_ends
from nextword.text.documents import Reader, Unwrap, read_prose
from nextword.text.encoded import EOS_TYPE, UNK_TYPE, Encoded, encode_corpus, spill
from nextword.text.encoder import encode_text
from nextword.text.ptb import ptb_file
from nextword.text.reading import training_files
from nextword.text.tokenizers import EOS, LABELS, UNK, Tokenizer, make_tokenizer, reuse_tokenizer
from nextword.text.vocab import Vocab, read_vocab

DEFAULT_NEURAL_VOCAB, MAX_NEURAL_VOCAB = 50_000, 1_000_000
MAX_IN_MEMORY = 1 << 24  # tokens; a longer training text is mapped from a file
HIGH_OOV_RATE = 0.05  # of validation tokens; above it, subwords are recommended
HIGH_DUPLICATE_RATE = 0.05  # of the tokens of --valid; above it, the user is told
MIN_EPOCH_STEPS = 16  # an epoch sweeps a shorter text several times
MIN_SEQUENCES_PER_ROW = 8  # in a short text, sequences are shortened to give so many
MAX_REREAD = 90  # tokens that a sequence may read again so as to begin where a sentence does
PTB_PROMPTS = ["among a group of", "the end of the", "the company said it"]


@dataclass(frozen=True)
class DataSettings(Options):
    """The flags that every training script has."""

    train: tuple[str, ...] = option((), "files, folders, wildcards or - (default: Penn Treebank)")
    valid: str | None = option(None, "validation text (default: a twentieth of the training text)")
    test: str | None = option(None, "test text, which is only scored at the end")
    encoding: str = option("utf-8", "of every text file")
    field: str | None = option(None, "the field or column of each record that holds its text")
    unwrap: Unwrap = option("auto", "rejoin hard-wrapped lines into paragraphs")
    tokenizer: str = option(
        "auto", "auto, space, words, char, zh-words, subword, a SentencePiece file or a model"
    )
    lowercase: bool | None = option(None, "lower-case all text")
    split_sentences: bool | None = option(None, "split lines into sentences")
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
        tokenizer = self.tokenizer if Path(self.tokenizer).exists() else None
        return [*self.train, self.valid, self.test, self.vocab_file, tokenizer]

    @property
    def outputs(self) -> list[str]:
        """The vocabulary file, if it is to be written."""
        return [self.vocab_file] if self.vocab_file and not Path(self.vocab_file).exists() else []


# The vocabulary


def build_vocab(
    words: list[str], counts: np.ndarray, max_size: int | None = None, min_count: int = 1
) -> Vocab:
    """Rank words by falling count, then by code point. Those cut off count as `<unk>`."""
    missing = [special for special in (UNK, EOS) if special not in words]
    words, counts = [*words, *missing], np.append(counts, [0] * len(missing)).astype(np.int64)
    unk, eos = words.index(UNK), words.index(EOS)
    alphabetical = np.array(sorted(range(len(words)), key=words.__getitem__))

    def ranked() -> np.ndarray:
        return alphabetical[np.argsort(-counts[alphabetical], kind="stable")]

    kept = counts >= min_count
    kept[[unk, eos]] = False
    if max_size:
        order = ranked()
        kept[order[kept[order]][max_size - 2 :]] = False
    kept[[unk, eos]] = True
    counts[unk] += counts[~kept].sum()
    order = ranked()
    order = order[kept[order]]
    return Vocab([words[index] for index in order.tolist()], counts[order])


def save_vocab(vocab: Vocab, path: str | Path, origin: str = "") -> None:
    """Write a vocabulary file. `origin` is that of the corpus it was built from."""
    vocab.save(Path(path), origin)


def load_vocab(path: str | Path) -> Vocab:
    """Read a vocabulary file, or a list of words."""
    return read_vocab(Path(path))[0]


def choose_vocab(
    settings: DataSettings, text: Encoded, counts: np.ndarray, origin: str, neural: bool
) -> Vocab:
    """The vocabulary of --vocab-file if that exists, and otherwise the text's commonest words."""
    path, tokenizer = settings.vocab_file, text.tokenizer
    if path and Path(path).exists():
        vocab, its_origin = read_vocab(Path(path), settings.encoding)
        if its_origin != origin and tokenizer.mask:
            # Any word that masking removed from the text may be a part of a private detail.
            seen = {UNK, EOS} | {text.types[index] for index in np.flatnonzero(counts)}
            words = [word for word in vocab.words if word in seen]
            log.warning(
                f"{path} is from other text or other settings; with --mask, its "
                f"{len(vocab) - len(words):,} words that the masked text lacks are left out"
            )
            vocab = _with_words([*words, *(label for label in LABELS.values() if label in seen)])
        elif its_origin != origin:
            log.warning(f"{path} is from other text or other settings; using it as it is")
    elif tokenizer.open_vocabulary:
        vocab = build_vocab(text.types, counts)
    else:
        size = settings.vocab_max_size or (DEFAULT_NEURAL_VOCAB if neural else None)
        vocab = build_vocab(text.types, counts, size, settings.min_count)
    if tokenizer.open_vocabulary:  # every subword has an id, so that no text is unknown
        vocab = _with_words([*vocab.words, *tokenizer.inventory])
    return vocab


def _with_words(words: list[str]) -> Vocab:
    distinct = list(dict.fromkeys(words))
    return Vocab(distinct, np.zeros(len(distinct), np.int64))


# The corpus


def load_corpus(
    settings: DataSettings, neural: bool = True, base: tuple[Vocab, Tokenizer] | None = None
) -> Corpus:
    """Read, filter and encode the text.

    For a `neural` model, text is held out and the vocabulary is capped, unless `settings` say
    how. `base` is from a model to fine-tune: its tokeniser is kept, and its words keep their ids.
    """
    s = settings if settings.train else _penn_treebank(settings)
    check_outputs(["-"], [name for name in s.inputs if name and not Path(name).is_dir()])
    reader = Reader(s.encoding, s.field, s.unwrap)
    valid_text, test_text = (
        list(read_prose([name], reader.without_notes())) if name else None
        for name in (s.valid, s.test)
    )
    files = training_files(s.train, others=[s.valid, s.test, s.vocab_file])
    tokenizer = choose_tokenizer(s, base[1] if base else None)
    text = encode_corpus(files, reader, tokenizer, s.vocab_max_size)
    tokenizer, notes = text.tokenizer, list(text.notes)

    left_out = filter_lengths(text.ids, s.min_sentence_length, s.max_sentence_length, notes)
    split = holdout.hold_out(text.ids, text.documents, left_out) if neural and not s.valid else None
    if split:
        left_out = split.left_out
        notes += split.notes
    counts = np.zeros(len(text.types), np.int64)
    for part in holdout.outside(text.ids, left_out):
        counts += np.bincount(part, minlength=len(counts))
    if not counts.any():
        raise UserError(
            "the length filters leave no sentence to train on; "
            "lower --min-sentence-length or raise --max-sentence-length"
        )

    decided_by = (text.fingerprint, str(tokenizer), s.vocab_max_size, s.min_count)
    origin = hashlib.sha256(repr(decided_by).encode() + left_out.tobytes()).hexdigest()[:16]
    vocab = choose_vocab(s, text, counts, origin, neural)
    if base:
        vocab = _with_words(base[0].words + vocab.words)
    if len(vocab) == 2:
        raise UserError("no word is left in the vocabulary; lower --min-count, or use more text")
    if neural and len(vocab) > MAX_NEURAL_VOCAB:
        raise UserError(
            f"a neural model holds at most {MAX_NEURAL_VOCAB:,} words; set --vocab-max-size"
        )
    id_of_type = vocab.encode(text.types).astype(np.min_scalar_type(len(vocab)))
    vocab = Vocab(vocab.words, np.bincount(id_of_type, counts, len(vocab)))
    notes.append(
        f"Vocabulary: {len(vocab):,} {'subwords' if tokenizer.open_vocabulary else 'words'}"
    )
    if base:
        notes[-1] += f", {len(vocab) - len(base[0]):,} of them new to the model"
    if cut := np.count_nonzero(counts[id_of_type == vocab.unk]) - bool(counts[UNK_TYPE]):
        notes[-1] += f"; {cut:,} more are left out, as <unk>"

    parts = (id_of_type.take(part) for part in holdout.outside(text.ids, left_out))
    in_memory = len(text.ids) <= MAX_IN_MEMORY
    train = np.concatenate(list(parts)) if in_memory else spill(parts, id_of_type.dtype)
    train[-1] = vocab.eos  # in case the end of an enormous line was held out
    valid = test = None
    if split:
        valid = id_of_type[split.valid].astype(np.int32)
    if s.valid and valid_text is not None:
        valid = encode_text(s.valid, valid_text, tokenizer, vocab)
    if s.test and test_text is not None:
        test = encode_text(s.test, test_text, tokenizer, vocab)
    if valid is not None and settings.train:
        notes += _validation_advice(s, valid, train, vocab, tokenizer)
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


def choose_tokenizer(s: DataSettings, inherited: Tokenizer | None) -> Tokenizer:
    """The tokeniser that the flags ask for. One that comes from a model cannot be changed."""
    from_model = any(Path(s.tokenizer, name).exists() for name in (MANIFEST, RUN))
    name = "auto" if from_model else s.tokenizer
    tokenizer = make_tokenizer(name, bool(s.lowercase), bool(s.split_sentences), s.drop, s.mask)
    if from_model:
        tokenizer = reuse_tokenizer(open_folder(Path(s.tokenizer)).tokenizer, tokenizer)
    if inherited:
        tokenizer = reuse_tokenizer(inherited, tokenizer)
    for setting in ("lowercase", "split_sentences"):
        if getattr(s, setting) is False and getattr(tokenizer, setting):
            raise UserError(
                f"the model has the tokeniser `{tokenizer}`, which cannot change; "
                f"leave out {flag('no_' + setting)}, or train a new model"
            )
    return tokenizer


def filter_lengths(
    ids: np.ndarray, shortest: int, longest: int | None, notes: list[str]
) -> np.ndarray:
    """The [start, end) of each sentence that is too short or too long to train on."""
    if shortest <= 1 and not longest:
        return holdout.NO_RANGES
    ends = sentence_ends(ids, EOS_TYPE)
    lengths = np.diff(ends, prepend=0)  # with the `<eos>`
    short, long = lengths - 1 < shortest, lengths - 1 > (longest or math.inf)
    if (short | long).any():
        notes.append(
            f"Length filters leave out {short.sum():,} short and {long.sum():,} long sentences "
            f"of {len(lengths):,} ({lengths[short | long].sum():,} tokens)"
        )
    return np.column_stack([ends - lengths, ends])[short | long]


def _validation_advice(
    s: DataSettings, valid: np.ndarray, train: np.ndarray, vocab: Vocab, tokenizer: Tokenizer
) -> Iterator[str]:
    oov_rate = np.mean(valid[valid != vocab.eos] == vocab.unk)
    has_words = not (tokenizer.open_vocabulary or tokenizer.character_level)
    if s.tokenizer == "auto" and has_words and oov_rate > HIGH_OOV_RATE:
        remedy = "--tokenizer subword" + (", or a lower --min-count" if s.min_count > 1 else "")
        yield f"{oov_rate:.0%} of the validation words are unknown; try {remedy}"
    if s.valid and len(train) <= MAX_IN_MEMORY:
        rate = holdout.duplicate_share(valid, train, vocab.eos)
        if rate > HIGH_DUPLICATE_RATE:
            yield f"{rate:.0%} of {s.valid} repeats lines of the training text, and so looks easy"


# Batches

# Where each row's sequence starts, and a mask of [length, rows] for the targets that count.
Located = tuple[np.ndarray, np.ndarray]
# What tells layouts apart: (sequences' indices, a generator, is this the run's first sweep?)
Locate = Callable[[np.ndarray, np.random.Generator, bool], Located]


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
    """Batches of `steps` × `rows` tokens, in which each input is the `context` words before."""
    if layout == "stream":
        return stream_batches(corpus, rows, steps, passage, context, seed)
    if layout == "sentences":
        return sentence_batches(corpus, rows, steps, context, seed)
    return window_batches(corpus, rows, steps, stride, context, seed)


def stream_batches(
    corpus: Corpus, rows: int, steps: int, passage: int, context: int = 1, seed: int = 0
) -> Batches:
    """Truncated BPTT. Each row reads about `passage` tokens over several batches, carrying its
    hidden state, and begins at a sentence's start if one is near."""
    size, ends = len(corpus.train), sentence_ends(corpus.train, corpus.vocab.eos)
    segments = max(1, min(round(passage / steps), size // (MIN_SEQUENCES_PER_ROW * rows * steps)))
    length = segments * steps
    reach = min(length, MAX_REREAD)

    cuts = [0]
    while cuts[-1] < size:
        end = cuts[-1] + length
        sentence = ends[max(int(ends.searchsorted(end, "right")) - 1, 0)]
        cuts.append(sentence if 0 <= end - sentence < reach else end)
    starts = np.array(cuts[:-1])

    def locate(chosen: np.ndarray, rng: np.random.Generator, first_sweep: bool) -> Located:
        # Later sweeps rotate the cuts round the text, so that any sentence may start a sequence.
        shift = 0 if first_sweep else rng.integers(size)
        at = (starts[chosen] + shift) % size
        sentence = ends[ends.searchsorted(at, "right") - 1] % size
        return np.where(at - sentence < reach, sentence, at), np.ones((length, len(chosen)), bool)

    batches = _batches(corpus, locate, len(starts), rows, steps, segments, context, seed)
    return batches._replace(carries_state=True)


def sentence_batches(
    corpus: Corpus, rows: int, steps: int, context: int = 1, seed: int = 0
) -> Batches:
    """Each row is one sentence, padded; one that is longer than `steps` takes several rows."""
    ends = sentence_ends(corpus.train, corpus.vocab.eos).tolist()
    cuts = [at for start, end in itertools.pairwise([0, *ends]) for at in range(start, end, steps)]
    starts, lengths = np.array(cuts), np.diff(cuts, append=ends[-1])

    def locate(chosen: np.ndarray, rng: np.random.Generator, first_sweep: bool) -> Located:
        return starts[chosen], np.arange(lengths[chosen].max())[:, None] < lengths[chosen]

    return _batches(corpus, locate, len(starts), rows, steps, 1, context, seed)


def window_batches(
    corpus: Corpus, rows: int, steps: int, stride: int = 1, context: int = 1, seed: int = 0
) -> Batches:
    """Each row is a sliding window, one at every `stride`-th token. Only its last step predicts."""
    count = max(len(corpus.train) - steps, 0) // stride + 1

    def locate(chosen: np.ndarray, rng: np.random.Generator, first_sweep: bool) -> Located:
        mask = np.zeros((steps, len(chosen)), bool)
        mask[-1] = True
        return chosen * stride, mask

    return _batches(corpus, locate, count, rows, steps, 1, context, seed)


def test_data(corpus: Corpus, split: Literal["valid", "test"] = "test") -> Sequences:
    """Every sentence of held-out text, unfiltered, as `Model.logprobs` takes them."""
    ids = corpus.valid if split == "valid" else corpus.test
    if ids is None:
        raise UserError(f"there is no {split} text; give --{split}")
    return Sequences.sentences(ids, corpus.vocab.eos)


def _batches(
    corpus: Corpus,
    locate: Locate,
    count: int,
    rows: int,
    steps: int,
    segments: int,
    context: int,
    seed: int,
) -> Batches:
    """Shuffle `count` sequences into groups of `rows`, and cut each group into `segments` batches.

    Every random draw is seeded by its place in the run, so that a resumed run can skip to a batch.
    """
    ids, vocab = corpus.train, corpus.vocab
    rows = min(rows, count)
    groups = count // rows
    sweeps = math.ceil(MIN_EPOCH_STEPS / (groups * segments))
    dropout, counts = _unk_dropout(corpus)

    def read(epoch: int, skip: int) -> Iterator[Batch]:
        for turn in range(skip // segments, sweeps * groups):
            sweep, group = divmod(turn, groups)
            rng = np.random.default_rng((seed, epoch, sweep))
            chosen = _shuffle(np.arange(rows) + group * rows, count, rng)
            starts, mask = locate(chosen, rng, epoch == sweep == 0)
            words = ids.take(starts + np.arange(-context, len(mask))[:, None], mode="wrap")
            if dropout is not None:
                draws = np.random.default_rng((seed, epoch, turn, 1)).random(words.shape)
                words[draws < dropout[words]] = vocab.unk
            inputs, targets = contexts(words[:-1], context, vocab.eos), words[context:]
            for segment in range(max(0, skip - turn * segments), segments):
                at = slice(segment * steps, (segment + 1) * steps)
                yield Batch(inputs[:, at], targets[at], mask[at], np.full(rows, segment == 0))

    return Batches(read, sweeps * groups * segments, counts, carries_state=False)


def _shuffle(places: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Part of a permutation of range(count), found without storing it.

    A step near the golden section spreads any run of places evenly over the text.
    """
    step = int(count * rng.uniform(0.61, 0.63)) + 1
    while math.gcd(step, count) != 1:
        step += 1
    return (places * step + rng.integers(count)) % count


def _unk_dropout(corpus: Corpus) -> tuple[np.ndarray | None, np.ndarray]:
    """For each word, the chance that training sees `<unk>` in its place; and the counts then.

    Where (nearly) every training word fits the vocabulary, nothing would teach the model that
    new words occur. They turn up about as often as words seen once (Good-Turing), so the rarest
    words give `<unk>` half an occurrence each, up to a tenth of the text.
    """
    vocab, counts = corpus.vocab, corpus.vocab.counts.astype(np.float64)
    is_word = np.ones(len(vocab), bool)
    is_word[[vocab.unk, vocab.eos]] = False
    fewest = counts[is_word & (counts > 0)].min(initial=math.inf)
    rarest = is_word & (counts == fewest)
    if corpus.tokenizer.open_vocabulary or counts[vocab.unk] >= rarest.sum() / 2:
        return None, counts
    given = np.where(rarest, min(0.5, 0.1 * counts.sum() / rarest.sum()), 0.0)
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
