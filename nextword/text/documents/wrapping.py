"""Rejoin hard-wrapped prose.

Wrapping leaves a trace that verse, lists and sentence-a-line text do not: most lines stop between
two words of a sentence, at nearly the same column. That is tested on a batch of text as a whole,
and then on each paragraph, which finds the wrapped messages in a mixed archive.
"""

import functools
import itertools
import re
import unicodedata
from typing import Literal, NamedTuple

import numpy as np

Unwrap = Literal["auto", "yes", "no"]

MIN_WIDTH, MAX_WIDTH = 28, 140  # columns
VERSE_WIDTH = 55  # lines of verse are seldom longer, so narrower text needs stronger evidence
SHORTEST, LONGEST = 0.78, 1.12  # wrapped lines, relative to the usual width
MIN_WRAPPED_SHARE = 0.4  # of line breaks; about 0.7 in wrapped books
MAX_LINES_PER_SENTENCE = 12  # text with fewer full stops is not prose
FEW_BREAKS = 50  # a batch with fewer, such as a file's last, is judged like the one before
MAX_INDENT = 40

# Kinds of character, as bits.
LETTER, CONTINUES, STOP, CLOSER, WIDE, DASH, MARKER = (1 << bit for bit in range(7))
STOPS = ".!?:…。！？।؟"
NEWLINE, SPACE, TAB, QUOTE = b"\n \t>"
LIST_ITEM = re.compile(r"[-*+•·–]\s|[|#]|[-=*_]{3}|\(?\d{1,3}[.)、]\s|\(?[a-z]\)\s")
SINGLE_SPACING = re.compile(r"\n(?<=[^\n]\n)[^\n]")  # a line straight after another
NEXT_WORD = re.compile(r"\S{0,80}")
SENTENCE_END = re.compile(r"[.!?][\"'’”)]*(?: *\n| +[^a-z\s<])|[。！？।؟]")


class Breaks(NamedTuple):
    """Each line end that has text on both sides, unless a quotation opens after it."""

    start: np.ndarray  # where the text of the line before it begins
    end: np.ndarray  # and ends
    resume: np.ndarray  # where the text of the next line begins
    columns: np.ndarray  # the length of the line before it
    indents: np.ndarray  # whether the next line is indented further
    before: np.ndarray  # the kind of character on each side
    after: np.ndarray
    paragraph: np.ndarray


class Unwrapper:
    """Rejoins the successive batches of one file, and counts the line breaks that it removes."""

    def __init__(self, mode: Unwrap) -> None:
        self.mode, self.joined, self._width = mode, 0, 0

    def unwrap(self, texts: list[str], separately: bool = False) -> list[str]:
        """The texts rejoined. With `separately`, no text has a bearing on another."""
        if self.mode == "no":
            return texts
        if self.mode == "auto":
            texts = self._rejoin_double_spaced(texts)
        return self._rejoin(texts, separately)

    def _rejoin_double_spaced(self, texts: list[str]) -> list[str]:
        """Such a text is judged alone, as if it were single-spaced."""
        numbers = [number for number, text in enumerate(texts) if _is_double_spaced(text)]
        single = [texts[number].replace("\n\n", "\n") for number in numbers]
        texts = list(texts)
        for number, before, after in zip(numbers, single, self._rejoin(single, True), strict=True):
            if after != before:
                texts[number] = after.replace("\n", "\n\n")
        return texts

    def _rejoin(self, texts: list[str], separately: bool) -> list[str]:
        if not any("\n" in text for text in texts):
            return texts
        text = "\n\n".join([*texts, ""])
        codec, dtype = ("ascii", np.uint8) if text.isascii() else ("utf-32-le", np.uint32)
        codes = np.frombuffer(text.encode(codec), dtype)
        breaks = _find_breaks(codes)
        starts = np.cumsum([0, *(len(own) + 2 for own in texts)])
        if self.mode == "yes":
            soft = np.ones(len(breaks.end), bool)
        else:
            widths = self._widths(text, breaks, starts, separately)
            if not widths.any():
                return texts
            soft = _is_soft(text, breaks, widths)
        for at in np.flatnonzero(soft & (breaks.after & MARKER > 0)):
            soft[at] = not LIST_ITEM.match(text, breaks.resume[at])
        self.joined += int(soft.sum())
        codes, removed = _join(codes, breaks, soft)
        text = codes.tobytes().decode(codec)
        starts = (starts - removed.searchsorted(starts)).tolist()
        return [text[start : end - 2] for start, end in itertools.pairwise(starts)]

    def _widths(
        self, text: str, breaks: Breaks, starts: np.ndarray, separately: bool
    ) -> np.ndarray:
        """For each break, the width to which the text around it is wrapped, or 0."""
        if separately:
            widths = _wrap_widths(text, breaks, starts.searchsorted(breaks.end), MIN_WIDTH)
        elif self._width and len(breaks.end) < FEW_BREAKS:
            widths = np.full(len(breaks.end), self._width)
        else:
            widths = _wrap_widths(text, breaks, np.zeros(len(breaks.end), int), MIN_WIDTH)
            self._width = int(widths.max(initial=0))
        own = _wrap_widths(text, breaks, breaks.paragraph, VERSE_WIDTH)
        return np.where((widths == 0) | ((own > 0) & (own < widths)), own, widths)


def _is_double_spaced(text: str) -> bool:
    """Whether a blank line follows every line, and the lines are short enough to be wrapped."""
    return not SINGLE_SPACING.search(text) and len(text) < MAX_WIDTH * text.count("\n\n")


@functools.cache
def _kind(code: int) -> int:
    character = chr(code)
    category = unicodedata.category(character)
    tests = {
        LETTER: category[0] in "LMN",
        CONTINUES: category in ("Ll", "Lo"),  # no capital, so probably no new sentence
        STOP: character in STOPS,
        CLOSER: category in ("Pe", "Pf") or character in "\"'",
        WIDE: unicodedata.east_asian_width(character) in "WF" and not "가" <= character <= "힣",
        DASH: character in "-—",
        MARKER: character in "-*+•·–|#=_(0123456789abcdef",  # may begin a list item
    }
    return sum(bit for bit, holds in tests.items() if holds)


def _kinds(codes: np.ndarray) -> np.ndarray:
    table = np.bincount(codes, minlength=1)
    present = np.flatnonzero(table)
    table[present] = [_kind(code) for code in present.tolist()]
    return table[codes]


def _skip_margins(codes: np.ndarray, places: np.ndarray, step: int) -> tuple[np.ndarray, ...]:
    """Move each place past blanks and, forwards, past an e-mail's `>` marks, which are counted."""
    places, moving, depths = places.copy(), np.arange(len(places)), np.zeros(len(places), int)
    for _ in range(MAX_INDENT):
        found = codes[places[moving]]
        is_quote = (found == QUOTE) & (step > 0)
        depths[moving[is_quote]] += 1
        moving = moving[(found == SPACE) | (found == TAB) | is_quote]
        if not len(moving):
            break
        places[moving] += step
    return places, depths


def _find_breaks(codes: np.ndarray) -> Breaks:
    ends = np.flatnonzero(codes == NEWLINE)
    starts = np.append(0, ends[:-1] + 1)
    first, depth = _skip_margins(codes, starts, 1)
    last, _ = _skip_margins(codes, ends - 1, -1)
    blank, indent = first > last, first - starts
    # An unquoted line may go on from a quoted one, which a mail program has wrapped again.
    opens_quote = (depth[1:] > 0) & (depth[1:] != depth[:-1])
    new_paragraph = blank[:-1] | blank[1:] | opens_quote
    lines = np.flatnonzero(~new_paragraph)
    before, after = _kinds(codes[last[lines]]), _kinds(codes[first[lines + 1]])
    closed = np.flatnonzero(before & CLOSER)  # as in: he said, "Go."
    before[closed] |= _kinds(codes[last[lines[closed]] - 1]) & STOP
    # A line with Chinese at an edge has two columns a character; with more, it takes no space.
    wide = sum(kinds & WIDE > 0 for kinds in (before, after, _kinds(codes[first[lines]])))
    before = np.where(wide > 1, before | WIDE, before & ~WIDE)
    columns = (last + 1 - starts)[lines] * np.where(wide, 2, 1)
    dashes = np.flatnonzero(before & DASH)  # one that stands alone takes a space after it
    before[dashes[codes[last[lines[dashes]] - 1] == SPACE]] &= ~DASH
    return Breaks(
        start=first[lines],
        end=last[lines] + 1,
        resume=first[lines + 1],
        columns=columns,
        indents=indent[lines + 1] > indent[lines],
        before=before,
        after=after,
        paragraph=np.cumsum(new_paragraph)[lines],
    )


def _next_word_fits(text: str, breaks: Breaks, at: np.ndarray, widths: np.ndarray) -> np.ndarray:
    matches = (NEXT_WORD.match(text, place) for place in breaks.resume[at].tolist())
    lengths = np.array([len(match[0]) for match in matches if match], int)
    lengths[breaks.after[at] & WIDE > 0] = 2
    return breaks.columns[at] + 1 + lengths <= widths[at]


def _wrap_widths(text: str, breaks: Breaks, group: np.ndarray, narrowest: int) -> np.ndarray:
    """For each break, the width to which its group is wrapped, or 0. Groups are in order."""
    columns, sizes = breaks.columns, np.bincount(group)
    in_sentence = (breaks.before & LETTER > 0) & (breaks.after & CONTINUES > 0)
    counts = np.bincount(group[in_sentence], minlength=len(sizes))
    needed = np.maximum(MIN_WRAPPED_SHARE * sizes, 2)
    if not (counts >= needed).any():
        return np.zeros(len(group), int)

    # A group's width is the upper quartile of the lengths of its lines that stop in a sentence.
    by_length = columns[in_sentence][np.lexsort((columns[in_sentence], group[in_sentence]))]
    width = by_length.take(np.cumsum(counts) - counts + counts * 3 // 4, mode="clip")
    widths = width[group]
    evidence = in_sentence & (SHORTEST * widths <= columns) & (columns <= LONGEST * widths)
    plausible = (narrowest <= width) & (width <= MAX_WIDTH)
    plausible &= np.bincount(group, evidence) >= needed
    narrow = np.flatnonzero(evidence & plausible[group] & (widths < VERSE_WIDTH))
    evidence[narrow] = ~_next_word_fits(text, breaks, narrow, widths)
    evidence[narrow] &= columns[narrow] <= widths[narrow] + 2
    plausible &= np.bincount(group, evidence) >= needed

    ends = np.cumsum(sizes)
    for number in np.flatnonzero(plausible):
        first, last = ends[number] - sizes[number], ends[number] - 1
        end = text.index("\n", breaks.resume[last]) + 1
        stops = SENTENCE_END.finditer(text, breaks.start[first], end)
        wanted = range(sizes[number] // MAX_LINES_PER_SENTENCE + 1)
        plausible[number] = all(next(stops, None) for _ in wanted)
    return np.where(plausible[group], widths, 0)


def _is_soft(text: str, breaks: Breaks, widths: np.ndarray) -> np.ndarray:
    """Which breaks the wrapping made, as against the writer."""
    stops, wrapped = breaks.before & STOP > 0, widths > 0
    soft = wrapped & ~stops & (breaks.after & CONTINUES > 0) & (breaks.columns > widths / 2)
    # Otherwise the line must be full. Even so, a sentence's end is a paragraph's if an indent
    # follows, if the line was never wrapped, or among several lines that are each a sentence.
    sizes = np.bincount(breaks.paragraph)
    listed = (np.bincount(breaks.paragraph, stops) == sizes) & (sizes > 1)
    ends_paragraph = stops & (
        breaks.indents | (breaks.columns > LONGEST * widths) | listed[breaks.paragraph]
    )
    doubtful = np.flatnonzero(wrapped & ~soft & ~ends_paragraph)
    soft[doubtful] = ~_next_word_fits(text, breaks, doubtful, widths)
    return soft


def _join(codes: np.ndarray, breaks: Breaks, soft: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The text with a space or nothing for each soft break, and the places that were removed."""
    before, end = breaks.before[soft], breaks.end[soft]
    spaced = before & (DASH | WIDE) == 0
    codes = codes.copy()
    codes[end] = SPACE
    first = end + spaced
    lengths = breaks.resume[soft] - first
    removed = np.repeat(first - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    return np.delete(codes, removed), removed
