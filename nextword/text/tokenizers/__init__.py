"""Tokenisers: raw text to tokens and back."""

from pathlib import Path
from typing import Any

from nextword.text.tokenizers.base import (
    ARPA_NAMES,
    EOS,
    SPACE,
    TITLE,
    UNK,
    UNSPACED,
    Span,
    Tokenizer,
    guess_kind,
    pattern,
)

__all__ = [
    "ARPA_NAMES",
    "EOS",
    "SPACE",
    "TITLE",
    "UNK",
    "UNSPACED",
    "Span",
    "Tokenizer",
    "guess_kind",
    "load_tokenizer",
    "make_tokenizer",
    "pattern",
]


def make_tokenizer(kind: str = "space", *args: Any, **options: Any) -> Tokenizer:
    """The tokeniser of this kind, with the options that `Tokenizer` lists."""
    return Tokenizer(kind, *args, **options)


def load_tokenizer(folder: Path, record: dict[str, Any]) -> Tokenizer:
    """Undo `Tokenizer.save`. Raises ValueError for a kind or an option that is not known."""
    if record["kind"] not in ("space", "words", "char", "zh-words", "kenlm"):
        raise ValueError(f"unknown tokeniser {record['kind']!r}")
    return make_tokenizer(**record)
