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
SPACE_NAMES = re.compile(r"\||▁|\s|[<\[]space[>\]]", re.IGNORECASE)


class Alphabet:
    """`texts` holds what each distinct label writes: nothing, a space, then the rest. A label that
    begins a word begins with a space. Labels that write the same text count as one."""

    def __init__(self, labels: Labels) -> None:
        names = _names(read_labels(labels) if isinstance(labels, str | os.PathLike) else labels)
        self.names = names
        self.names_blank = any(map(BLANK_NAMES.fullmatch, names))
        written = [_written(name) for name in names]
        if not self.names_blank:  # NeMo leaves the blank, which is last, out of its list
            written.append("")
        self.texts = list(dict.fromkeys(["", " ", *written]))
        index = {text: number for number, text in enumerate(self.texts)}
        self.text_of_column = np.array([index[text] for text in written])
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
        are_probs = scores.min(initial=0) >= 0 and (abs(scores.sum(1) - 1) < 0.01).all()
        probs = scores if are_probs else np.exp(scores - highest)
        merged = np.zeros((len(self.texts), len(probs)))
        np.add.at(merged, self.text_of_column, probs.T)
        with np.errstate(divide="ignore"):
            return np.log(merged / merged.sum(0)).T.astype(np.float32, order="C")

    def greedy(self, logits: Any) -> str:
        """The likeliest label of each frame, less repeats and blanks: no language model."""
        best = self.logprobs(logits).argmax(1)
        changes = best[np.diff(best, prepend=BLANK) != 0]
        return " ".join("".join(self.texts[label] for label in changes).split())

    def _matrix(self, logits: Any, name: str) -> np.ndarray:
        columns = len(self.text_of_column)
        try:
            scores = np.asarray(logits, np.float64)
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
        elif not self.names_blank and scores.shape[1] == len(self.names):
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
    rows = [line.split() or [" "] for line in lines if line]
    if all(len(row) == 2 and row[1].isdecimal() and len(row[1]) < 9 for row in rows):
        return {label: int(column) for label, column in rows}  # tokens.txt of icefall and WeNet
    return [row[0] for row in rows]  # SentencePiece's .vocab has a score after each piece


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
