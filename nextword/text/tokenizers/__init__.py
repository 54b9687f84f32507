"""Tokenisers: raw text to tokens and back. `base.Tokenizer` is the protocol."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nextword.errors import UserError
from nextword.text.tokenizers.auto import AUTO_SAMPLE, AutoTokenizer, guess_kind
from nextword.text.tokenizers.base import Sample, Span, Tokenizer
from nextword.text.tokenizers.char import CharTokenizer
from nextword.text.tokenizers.chinese import ChineseWordTokenizer
from nextword.text.tokenizers.cleaning import LABELS, REVISION
from nextword.text.tokenizers.kenlm import ARPA_NAMES, BOS, KenlmTokenizer
from nextword.text.tokenizers.patterns import EOS, SPACE, TITLE, UNK, UNSPACED, pattern
from nextword.text.tokenizers.space import SpaceTokenizer
from nextword.text.tokenizers.spelling import SpellingTokenizer
from nextword.text.tokenizers.subword import SubwordTokenizer
from nextword.text.tokenizers.words import WordTokenizer

__all__ = [
    "ARPA_NAMES",
    "BOS",
    "EOS",
    "LABELS",
    "SPACE",
    "TITLE",
    "UNK",
    "UNSPACED",
    "Span",
    "SpellingTokenizer",
    "Tokenizer",
    "common_tokenizer",
    "guess_kind",
    "load_tokenizer",
    "make_tokenizer",
    "pattern",
    "reuse_tokenizer",
    "train_tokenizer",
]

KINDS: dict[str, type[Tokenizer]] = {
    "space": SpaceTokenizer,
    "words": WordTokenizer,
    "char": CharTokenizer,
    "zh-words": ChineseWordTokenizer,
    "subword": SubwordTokenizer,
    "kenlm": KenlmTokenizer,
}


def make_tokenizer(
    name: str = "space",
    lowercase: bool = False,
    split_sentences: bool = False,
    drop: tuple[str, ...] = (),
    mask: tuple[str, ...] = (),
) -> Tokenizer:
    """An untrained tokeniser. `name` is a kind, `auto` or the path of a SentencePiece model."""
    options: dict[str, Any] = dict(
        lowercase=lowercase, split_sentences=split_sentences, drop=drop, mask=mask
    )
    if name == "auto":
        return AutoTokenizer(**options)
    if name in KINDS:
        return KINDS[name](**options)
    if Path(name).is_file():
        return SubwordTokenizer.from_file(Path(name), **options)
    raise UserError(
        f"--tokenizer cannot be {name!r}; it must be auto, space, words, char, zh-words, subword, "
        "or the path of a SentencePiece file or a model"
    )


def train_tokenizer(
    asked: Tokenizer, sample: Sample, vocab_size: int | None = None
) -> tuple[Tokenizer, str]:
    """Train a tokeniser on a corpus. Also returns the reason for its kind, if that was `auto`."""
    reason = ""
    if isinstance(asked, AutoTokenizer):
        kind, reason = guess_kind(sample(AUTO_SAMPLE))
        asked = make_tokenizer(kind, **asked.options)
    return asked.train(sample, vocab_size), reason


def reuse_tokenizer(kept: Tokenizer, asked: Tokenizer) -> Tokenizer:
    """A saved model's tokeniser, for training on other text, unless the flags `asked` differ."""
    same_kind = asked.kind in ("auto", kept.kind)
    if isinstance(asked, SubwordTokenizer) and isinstance(kept, SubwordTokenizer):
        same_kind = asked.model in (b"", kept.model)
    conflicts = [
        name for name, value in asked.options.items() if value and value != kept.options[name]
    ]
    if conflicts or not same_kind:
        raise UserError(
            f"the model's tokeniser is `{kept}`, which cannot change; "
            "leave out the tokeniser flags, or train from scratch"
        )
    return dataclasses.replace(kept, revision=REVISION)


def common_tokenizer(tokenizers: Sequence[Tokenizer]) -> Tokenizer:
    """The tokeniser for a mixture of models. An ARPA file goes with a `space` model."""
    common = next((t for t in tokenizers if not t.verbatim), tokenizers[0])
    for other in tokenizers:
        if other != common and not (other.verbatim and common.plain):
            if str(other) == str(common):
                raise UserError(
                    "the models have different subwords; train the second with --tokenizer "
                    "and the path of the first"
                )
            raise UserError(
                f"the models have different tokenisers ({common}, and {other}); "
                "train the others with --tokenizer and the path of the first"
            )
        common = common.merged(other)
    return common


def load_tokenizer(folder: Path, record: dict[str, Any]) -> Tokenizer:
    """Undo `Tokenizer.save`. Raises ValueError for a kind or a revision that is not known."""
    fields = {"revision": 1, **record}
    kind = fields.pop("kind")
    if kind not in KINDS:
        raise ValueError(f"unknown tokeniser {kind!r}")
    if fields["revision"] not in range(1, REVISION + 1):
        raise ValueError(f"unknown tokeniser revision {fields['revision']!r}")
    return KINDS[kind].load(folder, **fields)
