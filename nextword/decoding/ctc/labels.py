"""An acoustic model's labels, and its output as log-probabilities of them."""

import json
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextword.errors import UserError
from nextword.text.reading import read_lines

Labels = Sequence[str] | Mapping[str, int] | str | os.PathLike

BLANK, SPACE = 0, 1  # the first two of an alphabet's `texts`
BLANK_NAMES = re.compile(r"|[<\[](pad|blank|blk|ctc_blank|b|eps|epsilon)[>\]]|_|ε", re.IGNORECASE)
SILENT_NAMES = re.compile(r"<.+>|\[.+\]|⁇")  # <unk>, </s>, [UNK], [noise] and so on
WORDPIECE = re.compile(r"##\w")  # continues a word; the other labels then begin one
SPACE_NAMES = re.compile(r"\||▁|\s|[<\[]space[>\]]", re.IGNORECASE)
NUMBERED_LABEL = re.compile(r"\s*(\S*)\s+(\d{1,8})\s*")
KALDI_SYMBOL = re.compile(r"#\d+")  # for disambiguation in a graph; no acoustic model has it
FRAMES_WITH_A_BLANK = 50  # in so many, any CTC model finds the blank likeliest at least once


class Alphabet:
    """`texts` holds what each distinct label writes: nothing, a space, then the rest. A label that
    begins a word begins with a space. Labels that write the same text count as one."""

    def __init__(self, labels: Labels) -> None:
        names = _names(read_labels(labels) if isinstance(labels, str | os.PathLike) else labels)
        self.names_blank = any(map(BLANK_NAMES.fullmatch, names))
        written = [_written(name) for name in names]
        if any(WORDPIECE.match(text) for text in written):
            written = [t[2:] if WORDPIECE.match(t) else t and " " + t.strip() for t in written]
        if not self.names_blank:  # NeMo leaves the blank, which is last, out of its list
            written.append("")
        columns: dict[str, list[int]] = {"": [], " ": []}
        for column, text in enumerate(written):
            columns.setdefault(text, []).append(column)
        self.texts, self.width = list(columns), len(written)
        self._first_columns = np.array([own[0] if own else 0 for own in columns.values()])
        self._merged = {at: own for at, own in enumerate(columns.values()) if len(own) != 1}
        letters = "".join(self.texts)
        self.has_upper, self.has_lower = letters != letters.lower(), letters != letters.upper()

    def logprobs(self, logits: Any, name: str = "the logits") -> np.ndarray:
        """[frames, texts], from logits, log-probabilities or probabilities."""
        scores = self._matrix(logits, name)
        highest = scores.max(1, keepdims=True)
        if not np.isfinite(highest).all():
            frame = np.flatnonzero(~np.isfinite(highest))[0]
            raise UserError(
                f"{name}: frame {frame} holds NaN or infinity; check the audio, and run the "
                "acoustic model in float32"
            )
        may_lack_blank = not self.names_blank and len(scores) >= FRAMES_WITH_A_BLANK
        if may_lack_blank and not (scores[:, -1:] == highest).any():
            raise UserError(
                f"{name}: no label is named as the blank, and the last column is never likeliest; "
                "put <blank> in its place among the labels"
            )
        if scores.min(initial=0) >= 0 and (abs(scores.sum(1) - 1) < 0.01).all():
            with np.errstate(divide="ignore"):
                scores = np.log(scores)
        else:
            scores = scores - highest
            scores -= np.log(np.exp(scores).sum(1, keepdims=True))
        logprobs = scores.take(self._first_columns, 1)
        for at, columns in self._merged.items():
            logprobs[:, at] = np.logaddexp.reduce(scores[:, columns], 1)
        return logprobs

    def greedy(self, logits: Any) -> str:
        """The likeliest label of each frame, less repeats and blanks: no language model."""
        best = self.logprobs(logits).argmax(1)
        changes = best[np.diff(best, prepend=BLANK) != 0]
        return " ".join("".join(self.texts[label] for label in changes).split())

    def _matrix(self, logits: Any, name: str) -> np.ndarray:
        columns = self.width
        try:
            scores = np.asarray(logits, np.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"{name}: expected an array of numbers ({error})") from None
        if scores.shape == (0,):
            return scores.reshape(0, columns)
        if scores.ndim == 3 and len(scores) == 1:
            scores = scores[0]
        if scores.ndim == 2 and scores.shape[1] == columns:
            return scores
        if scores.ndim != 2:
            advice = "give one utterance at a time, with a score for every label"
        elif len(scores) == columns:
            advice = "transpose it"
        elif not self.names_blank and scores.shape[1] == columns - 1:
            advice = "no label is the blank, so name it <blank> among the labels"
        else:
            advice = "give this acoustic model's own labels, added tokens included"
        raise UserError(f"{name}: the shape is {scores.shape}, not (frames, {columns}); {advice}")


def read_labels(path: str | os.PathLike) -> Any:
    """A JSON list, a Hugging Face vocab.json, or a text file with a label on each line."""
    lines = list(read_lines(os.fspath(path)))
    if Path(path).suffix.lower() == ".json":
        try:
            return json.loads("\n".join(lines))
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path} is not JSON ({error}); give the model's vocab.json") from None
    lines = list(filter(None, lines))
    numbered = [row for row in map(NUMBERED_LABEL.fullmatch, lines) if row]
    if len(numbered) == len(lines):  # tokens.txt of icefall and WeNet
        return {
            row[1] or " ": int(row[2]) for row in numbered if not KALDI_SYMBOL.fullmatch(row[1])
        }
    # SentencePiece's .vocab has a score after each piece.
    return [(line.split() or [" "])[0] for line in lines]


def _names(labels: Any) -> list[str]:
    """The labels in the order of their columns."""
    if isinstance(labels, Mapping) and all(isinstance(id, int) for id in labels.values()):
        if sorted(labels.values()) != list(range(len(labels))):
            raise UserError("the labels' ids must run from 0 without a gap; add the missing ones")
        labels = sorted(labels, key=labels.__getitem__)
    is_list = isinstance(labels, Sequence | np.ndarray) and not isinstance(labels, str)
    if not is_list or not len(labels) or not all(isinstance(label, str) for label in labels):
        raise UserError("the labels must be a list of strings, or a mapping from label to column")
    return list(labels)


def _written(name: str) -> str:
    if SPACE_NAMES.fullmatch(name):
        return " "
    if BLANK_NAMES.fullmatch(name) or SILENT_NAMES.fullmatch(name):
        return ""
    return unicodedata.normalize("NFC", name).replace("▁", " ")
