"""Saving and opening count models."""

from pathlib import Path
from typing import Any

from nextword.counts.trie import Trie, open_trie
from nextword.models.counts import CountModel
from nextword.store.manifest import SavedModel, write_manifest
from nextword.text.tokenizers import Tokenizer, make_tokenizer
from nextword.text.vocab import Vocab


def save_counts(folder: Path, trie: Trie, vocab: Vocab, tokenizer: Tokenizer, **facts: Any) -> None:
    """Fill the empty `folder`."""
    trie.save(folder)
    write_manifest(folder, "counts", vocab, tokenizer, sizes=trie.sizes, **facts)


def open_counts(saved: SavedModel) -> CountModel:
    trie = open_trie(saved.folder, saved.manifest["sizes"])
    return CountModel(saved.vocab, saved.tokenizer, trie)


def open_arpa(path: Path) -> CountModel:
    from nextword.counts.arpa import read_arpa

    trie, vocab = read_arpa(str(path))
    return CountModel(vocab, make_tokenizer("kenlm"), trie)
