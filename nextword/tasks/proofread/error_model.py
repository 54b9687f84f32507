"""The error model: how likely each misspelling is, given the word that was meant."""

import functools
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nextword.errors import UserError
from nextword.files import write_json
from nextword.tasks.proofread.spelling_rules import (
    COSTS,
    LONGEST_PIECE,
    default_rules,
    sound_keys,
    unaccented,
)
from nextword.text.reading import read_text

FORMAT = 1
THRESHOLD = 1.0
PLAIN_EDITS = ("omission", "insertion", "substitution", "transposition")


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The default costs, with any that were learnt from pairs. Costs are in nats.

    `edits` and `confusions` map what was typed to what was meant to its cost: the one for
    substrings of a word, the other for whole words and Chinese characters.
    """

    threshold: float = THRESHOLD  # the log-odds that a suggestion must pass
    edits: dict[str, dict[str, float]] = field(default_factory=dict)
    confusions: dict[str, dict[str, float]] = field(default_factory=dict)

    def costs(self, typed: str, words: Sequence[str]) -> np.ndarray:
        """The cost of writing `typed` for each of `words`. All are in lower case."""
        from nextword.tasks.proofread.edit_distance import distances

        ends = np.cumsum([len(word) + 2 for word in words], dtype=np.int64)
        costs = distances(_codes(words), ends, _codes([typed]), *self._tables)
        first, sounds = _outline(typed)
        costs += [
            (COSTS["first letter"] if own_first != first else 0)
            + (COSTS["other sounds"] if own_sounds != sounds else 0)
            for own_first, own_sounds in map(_outline, words)
        ]
        if learnt := self.confusions.get(typed):
            costs = np.minimum(costs, [learnt.get(word, np.inf) for word in words])
        return costs

    def save(self, path: str | Path) -> None:
        """Write the model as JSON, in place of any file at `path`."""
        fields = dict(threshold=self.threshold, edits=self.edits, confusions=self.confusions)
        write_json(Path(path), {"format": FORMAT, **fields})

    @classmethod
    def load(cls, path: str | Path) -> "ErrorModel":
        """Read what `save` wrote."""
        text = "".join(read_text([str(path)]))
        try:
            saved = json.loads(text)
            if saved["format"] > FORMAT:
                raise UserError(f"{path} was saved by a newer nextword; upgrade to read it")
            edits = _table(saved["edits"], rf"\S{{0,{LONGEST_PIECE}}}")
            return cls(_finite(saved["threshold"]), edits, _table(saved["confusions"], r"\S+"))
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
            raise UserError(
                f"{path} is not an error model; make one with --tune and --save-error-model"
            ) from None

    @functools.cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        from nextword.tasks.proofread.edit_distance import piece_key

        rules = default_rules()
        for typed, row in self.edits.items():
            rules |= {(meant, typed): cost for meant, cost in row.items()}
        pieces = sorted({"", *(piece for rule in rules for piece in rule)}, key=piece_key)
        places = {piece: at for at, piece in enumerate(pieces)}
        table = np.full((len(pieces), len(pieces)), np.inf, np.float32)
        for (meant, typed), cost in rules.items():
            table[places[meant], places[typed]] = cost
        keys = np.array(list(map(piece_key, pieces)), np.int64)
        return keys, table, np.array([COSTS[kind] for kind in PLAIN_EDITS])


@functools.lru_cache(1 << 17)
def _outline(word: str) -> tuple[str, str]:
    """The first letter and the consonant sounds, which most misspellings keep."""
    return unaccented(word[0]), sound_keys([word])[0]


def _codes(words: Sequence[str]) -> np.ndarray:
    text = "^" + "$^".join(words) + "$"
    return np.frombuffer(text.encode("utf-32-le", "replace"), "<u4")


def _table(saved: dict, key_pattern: str) -> dict[str, dict[str, float]]:
    keys = [key for typed, row in saved.items() for key in (typed, *row)]
    if not all(re.fullmatch(key_pattern, key) for key in keys):
        raise ValueError("a malformed key")
    return {typed: {key: _finite(row[key]) for key in row} for typed, row in saved.items()}


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("a cost that is not finite")
    return value
