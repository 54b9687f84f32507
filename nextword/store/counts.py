"""Saving and opening count models. docs/count-models.md describes the files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nextword.counts.trie import (
    COLUMNS,
    Packed,
    Parents,
    Quantised,
    SparseBackoffs,
    SparseFirst,
    Trie,
)
from nextword.models.counts import CountModel
from nextword.store.manifest import SavedModel, write_manifest
from nextword.text.tokenizers import Tokenizer, make_tokenizer
from nextword.text.vocab import Vocab

if TYPE_CHECKING:
    from nextword.counts.workspace import Stored


def save_counts(folder: Path, trie: Trie, vocab: Vocab, tokenizer: Tokenizer, **facts: Any) -> None:
    """Fill the empty `folder`."""
    if trie.is_compressed:
        parts = {
            "words": trie.words,
            "logprobs": trie.logprobs,
            "parents": trie.first.parents,
            "backoffs": trie.backoffs.weights,
            "first": trie.first.offsets,
        }
        arrays = {
            f"{name}.{field}": array
            for name, part in parts.items()
            for field, array in part._asdict().items()
        }
    else:
        arrays = dict(zip(COLUMNS, trie.columns, strict=True))
    for name, array in arrays.items():
        save_array(folder, name, [array])
    layout = {"sizes": trie.sizes, "compressed": trie.is_compressed}
    write_manifest(folder, "counts", vocab, tokenizer, **layout, **facts)


def save_array(folder: Path, name: str, pieces: Sequence["Stored"]) -> None:
    """Write the concatenation of `pieces` as a .npy file, holding one of them at a time."""
    shape = (sum(map(len, pieces)), *pieces[0].shape[1:])
    header = {"descr": pieces[0].dtype.str, "fortran_order": False, "shape": shape}
    with open(folder / f"{name}.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for piece in pieces:
            file.write(np.ascontiguousarray(piece, pieces[0].dtype).reshape(-1).data)


def open_trie(folder: Path, sizes: Sequence[int], compressed: bool = False) -> Trie:
    """Memory-map a saved trie."""

    def array(name: str) -> np.ndarray:
        return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))

    def part(name: str, kind: Any) -> Any:
        return kind(*(array(f"{name}.{field}") for field in kind._fields))

    if not compressed:
        return Trie(**{name: array(name) for name in COLUMNS}, sizes=tuple(sizes))
    parents = part("parents", Parents)
    return Trie(
        part("words", Packed),
        part("logprobs", Quantised),
        SparseBackoffs(parents, part("backoffs", Quantised)),
        SparseFirst(parents, part("first", Packed)),
        tuple(sizes),
    )


def open_counts(saved: SavedModel) -> CountModel:
    """The model in a folder of kind `counts`."""
    compressed = saved.manifest.get("compressed", False)
    trie = open_trie(saved.folder, saved.manifest["sizes"], compressed)
    return CountModel(saved.vocab, saved.tokenizer, trie)


def open_arpa(path: Path) -> CountModel:
    """The model in an ARPA file, which splits text as KenLM does."""
    from nextword.counts.arpa import read_arpa

    trie, vocab = read_arpa(str(path))
    return CountModel(vocab, make_tokenizer("kenlm"), trie)
