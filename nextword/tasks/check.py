"""Proofreading: find the tokens that are likelier to be slips than to be meant.

A correction's score is the natural log of the odds that it was meant: what the sentence gains in
log-probability, less the cost of the slip.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from nextword.errors import UserError
from nextword.models.base import Model, Sequences, State, Stop
from nextword.tasks.predict import largest
from nextword.tasks.prompts import read_spans
from nextword.tasks.score import in_batches
from nextword.tasks.typos import NONE, Slips, Typos, is_chinese
from nextword.text.reading import LINE_ENDS, read_lines
from nextword.text.tokenizers import EOS, TITLE, Span, pattern

THRESHOLD = 1.0
AHEAD = 4  # following tokens that judge a candidate
TRIED = 8  # candidates for one token, chosen by the tokens before it
HOPE = 10.0  # the most that the following tokens are expected to add to a score
LATER_HOPE = 3.0  # the same, for those after the first
# Web and e-mail addresses, paths, handles, code, and anything with a digit in it.
NOT_PROSE = r"(?<![!-~])(?=[!-~]*(?:[\d@_\\=#]|://|[a-zA-Z]\.[a-zA-Z]|/[!-~]*/))[!-~]+"
OPENING = rf"(?r)(?:^|[.!?:](?<!\b(?:{TITLE})))\W*$"  # what comes before a sentence's first word
CAPITAL = 3.0  # how much likelier an unknown word is to be new, for opening with a capital


class Correction(NamedTuple):
    word: str
    score: float


class Finding(NamedTuple):
    start: int  # in characters of the line as given
    end: int
    word: str
    corrections: list[Correction]  # best first


class Place(NamedTuple):
    line: int
    span: Span
    slips: Slips = NONE


class Trial(NamedTuple):
    """The candidates for one token, with their scores from the tokens before it."""

    at: int
    state: State
    written: np.ndarray  # the token and those that follow it
    ids: np.ndarray
    scores: np.ndarray


class Checker:
    def __init__(self, model: Model) -> None:
        self.model, self.typos = model, Typos(model.vocab)
        # How often text has a word that the model lacks. A count model's `<unk>` does not say.
        counts = model.vocab.counts
        rare = max(counts[model.vocab.unk], np.count_nonzero(counts == 1))
        self.new_word = math.log(rare / counts.sum() if rare else 0.01)

    def check(
        self, lines: Iterable[str], threshold: float | None = None, allow: Iterable[str] = ()
    ) -> Iterator[tuple[str, list[Finding]]]:
        """Each line with its findings, in order of place."""
        threshold = THRESHOLD if threshold is None else threshold
        allowed = {word.lower() for word in ([allow] if isinstance(allow, str) else allow)}
        for batch in in_batches(lines, 256):
            yield from zip(batch, self._find(batch, threshold, allowed), strict=True)

    def check_text(self, text: str, threshold: float | None, allow: Iterable[str]) -> list[Finding]:
        """The findings in a text of any number of lines, with offsets into the whole."""
        findings, offset = [], 0
        for line, found in self.check(LINE_ENDS.split(text), threshold, allow):
            findings += [f._replace(start=f.start + offset, end=f.end + offset) for f in found]
            offset += len(line)
        return findings

    def tune(self, pairs: Sequence[tuple[str, str]], allow: Iterable[str] = ()) -> float:
        """The threshold with the best F1 of whole lines put right, on (written, correct) pairs.

        The correct sides are checked too, so that changing good text is paid for.
        """
        wrong = sum(written != correct for written, correct in pairs)
        if not wrong:
            raise UserError("no pair has an error in it; give lines of written⇥correct text")
        pairs = list(dict.fromkeys([*pairs, *((correct, correct) for _, correct in pairs)]))
        checked = list(self.check((written for written, _ in pairs), -4, allow))

        def f1(threshold: float) -> float:
            changed = right = 0
            for (line, found), (_, correct) in zip(checked, pairs, strict=True):
                result = fix(line, [f for f in found if f.corrections[0].score > threshold])
                changed, right = changed + (result != line), right + (line != result == correct)
            return 2 * right / (changed + wrong)

        return max(
            sorted(np.arange(-4, 12, 0.25).tolist(), key=lambda t: abs(t - THRESHOLD)), key=f1
        )

    def _find(self, lines: list[str], threshold: float, allowed: set[str]) -> list[list[Finding]]:
        model = self.model
        spans = [[_trimmed(line, s) for s in read_spans(model, line)] for line in lines]
        slips = self.typos.slips({span.token for own in spans for span in own})
        places = []
        for number, (line, own) in enumerate(zip(lines, spans, strict=True)):
            guarded = _guarded(line, own, allowed, model.tokenizer.kind == "char")
            for span, safe in zip(own, guarded, strict=True):
                places.append(Place(number, span, NONE if safe else slips.get(span.token, NONE)))
            places.append(Place(number, Span(EOS, 0, 0)))
        ids = model.vocab.encode(place.span.token for place in places)
        sequences = Sequences(ids, np.cumsum([len(own) + 1 for own in spans]))

        # An unknown token competes as a new word with just that spelling.
        unknown = [
            int(at) for at in np.flatnonzero(ids == model.vocab.unk) if len(places[at].slips[0])
        ]
        spelt = self.typos.spelling([places[at].span.token for at in unknown]) if unknown else ()
        as_new = {at: self.new_word + logprob for at, logprob in zip(unknown, spelt, strict=True)}
        for at in unknown:
            number, (_, start, end), _ = places[at]
            as_new[at] += CAPITAL * lines[number][start:end].istitle()
        found: list[list[tuple[int, Finding]]] = [[] for _ in lines]
        for stop in model.walk(sequences):
            for at, scores in self._judge(stop, sequences, places, as_new, threshold):
                number, (_, start, end), _ = places[at]
                word = lines[number][start:end]
                cased: dict[str, float] = {}
                for id, score in scores:
                    cased.setdefault(_cased_like(word, model.vocab.words[id]), score)
                corrections = list(itertools.starmap(Correction, cased.items()))[:5]
                found[number].append((at, Finding(start, end, word, corrections)))
        return [_strongest(own, as_new) for own in found]

    def _judge(
        self,
        stop: Stop,
        sequences: Sequences,
        places: list[Place],
        as_new: dict[int, float],
        threshold: float,
    ) -> Iterator[tuple[int, list[tuple[int, float]]]]:
        """The positions of `stop` that have a candidate over the threshold, with ids and scores."""
        trials = []
        for at, state, logprobs in zip(*stop, strict=True):
            ids, costs = places[at].slips
            if not len(ids):
                continue
            written = as_new.get(at, max(logprobs[sequences.ids[at]], -100))
            so_far = logprobs[ids] - costs - written
            best = largest(np.where(so_far + HOPE > threshold, so_far, -np.inf), TRIED)
            if len(best):
                end = min(at + 1 + AHEAD, sequences.ends[places[at].line])
                trials.append(Trial(at, state, sequences.ids[at:end], ids[best], so_far[best]))
        # The very next token settles nearly every trial, for a quarter of the work.
        trials = [trial for trial, _ in self._over(threshold - LATER_HOPE, trials, 1)]
        for trial, scores in self._over(threshold, trials, AHEAD):
            yield trial.at, [(trial.ids[n], float(scores[n])) for n in largest(scores, TRIED)]

    def _over(
        self, bar: float, trials: list[Trial], ahead: int
    ) -> Iterator[tuple[Trial, np.ndarray]]:
        """The trials with a score over `bar` once `ahead` more tokens are read, and the scores."""
        runs, states = [], []
        for _, state, written, ids, _ in trials:
            runs += [[id, *written[1 : 1 + ahead]] for id in (written[0], *ids)]
            states += [state] * (len(ids) + 1)
        tried = Sequences.of(runs)
        logprobs = np.maximum(self.model.logprobs(tried, states), -100)
        logprobs[tried.starts] = 0
        following = iter(np.add.reduceat(logprobs, tried.starts))
        for trial in trials:
            original = next(following)
            scores = trial.scores + np.fromiter(following, float, len(trial.ids)) - original
            if scores.max() > bar:
                yield trial, scores


def _trimmed(line: str, span: Span) -> Span:
    """Without any punctuation around it that the tokeniser dropped, and that a fix must keep."""
    word = pattern(r"\w(?:.*\w)?").search(line, span.start, span.end)
    return Span(span.token, *word.span()) if word and span.token.isalpha() else span


def _guarded(line: str, spans: list[Span], allowed: set[str], by_character: bool) -> Iterator[bool]:
    """For each token, whether it must be left alone: a name, a number, an allowed word."""
    safe, shouting = np.zeros(len(line) + 1, bool), line.isupper()
    for match in pattern(NOT_PROSE).finditer(line):
        safe[match.start() : match.end()] = True
    for word in filter(is_chinese, allowed):
        at = -1
        while (at := line.find(word, at + 1)) >= 0:
            safe[at : at + len(word)] = True
    for token, start, end in spans:
        word, name = line[start:end], False
        if not shouting and word.lower() != word:
            opening = pattern(OPENING).search(line[max(0, start - 40) : start])
            name = not opening or not word[1:].islower()
        letter = by_character and not is_chinese(token)
        yield name or letter or word.lower() in allowed or bool(safe[start:end].any())


def _cased_like(written: str, word: str) -> str:
    if written.isupper() and len(written) > 1:
        return word.upper()
    if word.isupper() and word.split("'")[0] != "I":  # from a model that is all in capitals
        word = word.lower()
    elif word.split("'")[0] in ("I", "i"):
        word = word.capitalize()
    return word[0].upper() + word[1:] if written[0].isupper() else word


def _strongest(found: list[tuple[int, Finding]], unknown: dict[int, float]) -> list[Finding]:
    """An error makes its neighbours look wrong too: keep only the strongest of such a group."""
    kept: dict[int, Finding] = {}
    for at, finding in sorted(found, key=lambda pair: -pair[1].corrections[0].score):
        if at in unknown or not any(near in kept for near in range(at - 2, at + 3)):
            kept[at] = finding
    return sorted(kept.values())


def fix(line: str, findings: Iterable[Finding]) -> str:
    """The line with each finding's best correction, and every other character as it was."""
    parts, done = [], 0
    for start, end, _, corrections in findings:
        parts += [line[done:start], corrections[0].word]
        done = end
    return "".join(parts) + line[done:]


def read_pairs(name: str, encoding: str = "utf-8") -> list[tuple[str, str]]:
    pairs = []
    for number, line in enumerate(read_lines(name, encoding), 1):
        sides = [" ".join(side.split()) for side in normalize("NFC", line).strip().split("\t")]
        if len(sides) == 2:
            pairs.append((sides[0], sides[1]))
        elif line.strip():
            raise UserError(
                f"{name}, line {number}: expected the text as written, a tab, and its correction"
            )
    return pairs
