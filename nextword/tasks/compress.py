"""Make one small count model: merge a mixture, prune to a budget and quantise."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nextword import resources
from nextword.console import log
from nextword.counts.budget import parse_size
from nextword.counts.compact import compact, compact_bytes
from nextword.counts.trie import Trie
from nextword.decoding.sampling import sample_chains
from nextword.errors import UserError
from nextword.models.base import CELLS, Model, Sequences
from nextword.models.counts import CountModel
from nextword.models.mixture import Mixture
from nextword.store.counts import save_counts
from nextword.store.load import open_model
from nextword.store.outputs import check_model_folder, check_outputs, saving_model
from nextword.tasks.info import model_bytes
from nextword.tasks.score import evaluate
from nextword.text.documents import Reader, Unwrap, read_prose
from nextword.text.encoder import encode_text

if TYPE_CHECKING:  # these load Numba, so they are imported where they are used
    from nextword.counts.orders import Order

BYTES_PER_NGRAM = 70  # of memory, at the peak of merging or pruning
MANIFEST_SLACK = 1000  # bytes by which model.json may outgrow that of the unigrams alone
SAMPLE_TOKENS = 1000, 10_000  # the least and the most, where there is no held-out text
SAMPLE_CELLS = 10**9  # probabilities computed to draw them


def compress(
    path: str | Path,
    out: str | Path,
    *,
    max_size: str | int | None = None,
    max_ngrams: int | None = None,
    valid: str | Path | None = None,
    encoding: str = "utf-8",
    field: str | None = None,
    unwrap: Unwrap = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Save in `out` a quantised model of the count model, ARPA file or mixture of them at `path`.

    Returns the bytes, n-grams and perplexity `before` and `after`. Perplexity is on the text in
    `valid`, or else on text sampled from the model.
    """
    if max_size is not None and max_ngrams is not None:
        raise UserError("give --max-size or --max-ngrams, not both")
    max_bytes = None if max_size is None else parse_size(max_size, "--max-size")
    check_model_folder(Path(out), overwrite)
    check_outputs([out], [path, valid], overwrite)
    source = open_model(path)
    ngrams = _all_ngrams(source)
    if valid:
        text = read_prose([str(valid)], Reader(encoding, field, unwrap))
        ids = encode_text(str(valid), text, source.tokenizer, source.vocab)
    else:
        ids = _sample(source)

    limit, measure = max_ngrams, _ngrams
    if max_bytes is not None:
        limit, measure = _room_for_arrays(source, max_bytes), compact_bytes
    elif max_ngrams is not None and max_ngrams <= len(source.vocab):
        raise UserError(
            f"the vocabulary alone is {len(source.vocab) + 1:,} n-grams; raise --max-ngrams, "
            "or train with --vocab-max-size"
        )
    model = CountModel(source.vocab, source.tokenizer, compact(_within(source, limit, measure)))

    before, after = evaluate(source, ids), evaluate(model, ids)
    source_bytes = model_bytes(Path(path))
    with saving_model(Path(out), overwrite) as draft:
        scores = {"validation": after._asdict()} if valid else {}
        save_counts(draft, model.trie, model.vocab, model.tokenizer, scores=scores)
    return {
        "before": {"bytes": source_bytes, "ngrams": ngrams, "perplexity": before.perplexity},
        "after": {
            "bytes": model_bytes(Path(out)),
            "ngrams": _ngrams(model.trie),
            "perplexity": after.perplexity,
        },
        "tokens": len(ids),
        "sampled": not valid,
    }


def as_count_model(model: Model) -> CountModel:
    """The model itself, or the static interpolation of a mixture of count models."""
    if isinstance(model, CountModel):
        return model
    from nextword.counts.orders import pack

    return CountModel(model.vocab, model.tokenizer, pack(_orders(model)))


def _ngrams(trie: Trie) -> int:
    return sum(trie.sizes)


def _all_ngrams(model: Model) -> int:
    """Over all members. Refuses a model that cannot be made a back-off model."""
    if isinstance(model, CountModel):
        return _ngrams(model.trie)
    if not isinstance(model, Mixture):
        raise UserError(
            "this is or holds a neural model, which has no n-grams; give a count model, an ARPA "
            "file or a mixture of them, or shrink a network with export --format onnx --int8"
        )
    if model.cache.weight:
        raise UserError("a back-off model cannot hold this mixture's cache; mix without --cache")
    return sum(map(_all_ngrams, model.members))


def _orders(model: Model) -> "list[Order]":
    from nextword.counts.merge import Member, merge
    from nextword.counts.orders import pack, unpack

    needed, free = _all_ngrams(model) * BYTES_PER_NGRAM, resources.memory()
    if needed > free:
        raise UserError(
            f"merging or pruning this needs about {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB "
            "is free; first build a smaller model with lm_count.py --prune 0 0 1"
        )
    if isinstance(model, CountModel):
        return unpack(model.trie, normalise=True)
    assert isinstance(model, Mixture)
    members = []
    for n, member in enumerate(model.members):
        trie = as_count_model(member).trie
        members.append(
            Member(
                pack(unpack(trie, normalise=True)) if trie.is_compressed else trie,
                np.append(model.vocab.encode(member.vocab.words), np.int32(len(model.vocab))),
                np.append(model.own_ids[n], np.int32(len(member.vocab))),
                np.append(model.weights[n] * np.exp(model.log_shares[n]), np.float32(0)),
            )
        )
    return merge(members)


def _within(model: Model, limit: int | None, measure: Callable[[Trie], int]) -> Trie:
    """A plain trie of the model, pruned if its `measure` would be over `limit`."""
    trie = None
    if isinstance(model, CountModel) and not model.trie.is_compressed:
        trie = model.trie
        if limit is None or measure(trie) <= limit:
            return trie
    from nextword.counts.orders import pack
    from nextword.counts.prune import prune

    orders = _orders(model)
    if limit is None:
        return pack(orders)
    whole = measure(trie or pack(orders))
    if whole > limit:
        log.info("Pruning")
        orders = prune(orders, model.vocab.eos, lambda own: measure(pack(own)), whole, limit)
    return pack(orders)


def _room_for_arrays(model: Model, max_bytes: int) -> int:
    """What is left of `max_bytes` beside the vocabulary and the other files."""
    words = len(model.vocab) + 1
    empty = np.empty(0, np.float32)
    trie = Trie(np.arange(words), np.zeros(words, np.float32), empty, np.zeros(1, int), (words,))
    with tempfile.TemporaryDirectory() as folder:
        save_counts(Path(folder), compact(trie), model.vocab, model.tokenizer)
        least = model_bytes(Path(folder)) + MANIFEST_SLACK
    if least > max_bytes:
        raise UserError(
            f"the vocabulary alone takes {least:,} bytes; raise --max-size, "
            "or train with --vocab-max-size"
        )
    return max_bytes - least + compact_bytes(trie)


def _sample(model: Model) -> np.ndarray:
    """Sentences drawn from the model, the same every time."""
    least, most = SAMPLE_TOKENS
    tokens = min(max(SAMPLE_CELLS // len(model.vocab), least), most)
    rows = min(max(CELLS // len(model.vocab), 1), 16)
    columns = [ids for _, ids in sample_chains(model, rows, tokens // rows)]
    eos = model.vocab.eos
    # Each chain is cut after its last whole sentence. One that has none is ended where it stops.
    whole = [run[: len(run) - (run[::-1] == eos).argmax()] for run in np.transpose(columns)]
    return Sequences.of([np.append(run[:-1], eos) for run in whole]).ids
