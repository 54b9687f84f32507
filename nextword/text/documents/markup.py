"""The prose of HTML, Markdown and subtitles: a line for each paragraph, heading or utterance."""

import html
import itertools
import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from typing import Any

from nextword.errors import UserError
from nextword.text.documents.fields import count_words

NOT_PROSE = set(
    "button footer math nav noscript pre rp rt script select style svg template textarea "
    "title".split()
)
INLINE = set(
    "a abbr b bdi bdo big cite code data del dfn em font i img ins kbd mark nobr q ruby s samp "
    "small span strike strong sub sup time tt u var wbr".split()
)
CELLS = ("td", "th")
MIN_CELL_WORDS = 6  # a shorter table cell is data, unless it ends like a sentence
ENDS_SENTENCE = re.compile(r"[.!?…。！？।][\"'’”」)]*$")
FRONT_MATTER = re.compile(r"\A(---|\+\+\+)[ \t]*\n[\w\"'-]+ ?[:=].*?\n\1[ \t]*\n", re.DOTALL)
FENCE = re.compile(r" {0,3}(```+|~~~+)(.*)")
MARKDOWN_PART = 100_000  # characters parsed at once
VERSE_LINE = 50  # characters


class _Prose(HTMLParser):
    """Collects the lines of a page as it is fed."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.parts: list[str] = []
        self.skipped, self.depth, self.in_cell = "", 0, False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self.depth:
            self.depth += tag == self.skipped
        elif tag in NOT_PROSE or dict(attrs).get("role") == "navigation":
            self.skipped, self.depth = tag, 1
        elif tag not in INLINE:
            self.end_line()
            self.in_cell = tag in CELLS

    def handle_endtag(self, tag: str) -> None:
        if self.depth:
            self.depth -= tag == self.skipped or (self.skipped in ("rp", "rt") and tag == "ruby")
        elif tag not in INLINE:
            self.end_line()
            self.in_cell = False

    def handle_data(self, data: str) -> None:
        if not self.depth:
            self.parts.append(data)

    def end_line(self) -> None:
        line, self.parts = " ".join("".join(self.parts).split()), []
        if self.in_cell and count_words(line) < MIN_CELL_WORDS and not ENDS_SENTENCE.search(line):
            return
        if line:
            self.lines.append(line + "\n")

    def take(self) -> str:
        text, self.lines = "".join(self.lines), []
        return text


def html_prose(blocks: Iterable[str], name: str) -> Iterator[str]:
    """What a browser shows, less navigation, footers, code blocks and tables of data."""
    parser = _Prose()
    try:
        for block in blocks:
            parser.feed(block)
            yield parser.take()
        parser.close()
    except AssertionError as error:  # how the parser reports a malformed declaration
        raise UserError(f"{name}, line {parser.getpos()[0]}: {error}; mend or remove it") from None
    parser.end_line()
    yield parser.take()


def markdown_prose(lines: Iterable[str], name: str) -> Iterator[str]:
    """The prose of the page that this Markdown makes."""
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    links: dict[str, Any] = {}

    def pages() -> Iterator[str]:
        for part in _markdown_parts(lines):
            tokens = markdown.parse(FRONT_MATTER.sub("", part), links)
            for token in tokens:
                if token.children and _has_deliberate_lines(token.content):
                    for child in token.children:
                        child.type = "hardbreak" if child.type == "softbreak" else child.type
            yield markdown.renderer.render(tokens, markdown.options, links)

    return html_prose(pages(), name)


def _markdown_parts(lines: Iterable[str]) -> Iterator[str]:
    """A long file in parts, cut between blocks."""
    part: list[str] = []
    size, fence = 0, ""
    for line in lines:
        if size > MARKDOWN_PART and not fence and part[-1].isspace() and line[:1].isalnum():
            yield "".join(part)
            part, size = [], 0
        if mark := FENCE.match(line):
            if not fence and "`" not in mark[2]:
                fence = mark[1]
            elif mark[1].startswith(fence) and not mark[2].strip():
                fence = ""
        part.append(line + "\n")
        size += len(line)
    yield "".join(part)


def _has_deliberate_lines(paragraph: str) -> bool:
    """Markdown joins a paragraph's lines, but verse and a sentence a line are kept apart."""
    lines = [line.strip() for line in paragraph.split("\n")]
    return all(
        ENDS_SENTENCE.search(line) or (len(line) < VERSE_LINE and following[:1].isupper())
        for line, following in itertools.pairwise(lines)
    )


def subtitle_prose(text: str, format: str, name: str) -> str:
    """A line for each cue, or for each sentence that runs over several. `format` is pysubs2's."""
    import pysubs2

    if format == "vtt":  # pysubs2 would read notes and cue names as speech
        cues = re.findall(r"(?m)^(.*-->.*\n)((?:.+\n)*)", text)
        text = "\n".join(times + re.sub(r"<[\d:.]+>", "", words) for times, words in cues)
    try:
        events = pysubs2.SSAFile.from_string(text, format)
    except (pysubs2.Pysubs2Error, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{name} is not a valid subtitle file ({error}); mend it") from None
    if text.strip() and not events:
        raise UserError(f"{name} has no subtitles in it; if it is plain text, name it .txt")

    utterances: list[str] = []
    shown: list[str] = []
    for event in events:
        if event.is_comment or event.is_drawing:
            continue
        lines = [" ".join(line.split()) for line in html.unescape(event.plaintext).split("\n")]
        lines = [line for line in lines if line]
        rolled = format == "vtt" and lines[:1] == shown[-1:]  # live captions repeat the last line
        speakers = re.split(r"(?m)^[-–] ?(?=\D)", "\n".join(lines[1:] if rolled else lines))
        utterances += [" ".join(words.split()) for words in speakers if words.strip()]
        shown = lines or shown

    punctuated = sum(bool(ENDS_SENTENCE.search(u)) for u in utterances) > len(utterances) / 10
    parts = []
    for utterance, following in zip(utterances, [*utterances[1:], ""], strict=False):
        goes_on = punctuated and following[:1].islower() and not ENDS_SENTENCE.search(utterance)
        parts.append(utterance + (" " if goes_on else "\n"))
    return "".join(parts)
