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
# As in a browser, these break the line, and any other tag, known or not, does not.
BLOCKS = set(
    "address article aside blockquote body br caption center dd details dialog div dl dt fieldset "
    "figcaption figure form h1 h2 h3 h4 h5 h6 header hr legend li main menu ol p section summary "
    "table tbody td tfoot th thead tr ul".split()
)
VOID = set("area base br col embed hr img input link meta source track wbr".split())
CLOSED_BY_SIBLING = set("dd dt li option p td th tr".split())
CELLS = ("td", "th")
MAX_UNCLOSED = 1000  # elements that one end tag may close
MIN_CELL_WORDS = 6  # a shorter table cell is data, unless it ends like a sentence
ENDS_SENTENCE = re.compile(r"[.!?…。！？।][\"'’”」)]*$")
FRONT_MATTER = re.compile(  # if it is not `closed`, it runs to the text's end
    r"""\A\ufeff?\s*(?P<rule>(?P<yaml>---)|\+\+\+)[ \t]*\r?\n
    (?:\#[^\n]*\n)* (?:[\w"'.-]+\ ){0,2}[\w"'.-]+\ ?[:=]  # comments, then a key
    (?:(?(yaml)(?!\n[ \t\r]*\n\w[^\n:]*$)).)*?            # in YAML, no paragraph without a key
    (?:(?P<closed>\n(?:(?P=rule)|\.\.\.)[ \t\r]*$)|\Z)
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
EXTENSIONS = re.compile(  # common syntax that CommonMark would take for prose
    r"""\[\^[^\]\s]{1,40}\]:?            # a footnote's mark
    | (?<=[-*+]\ )\[[ xX]\](?=\ )        # a task's box
    | \[![A-Z]+\] | ^:::.*               # an alert or an admonition
    | ^\$\$(?:.+\n|\n){0,40}?.*\$\$\ *$  # display mathematics
    | \{\{[<%].{0,200}?[>%]\}\}          # a shortcode
    | \ \{\#[\w-]+\}$                    # a heading's id
    """,
    re.MULTILINE | re.VERBOSE,
)
TAG = re.compile(r"<([\w:-]+)")
FENCE = re.compile(r" {0,3}(```+|~~~+)(.*)")
MARKDOWN_PART = 100_000  # characters parsed at once
VERSE_LINE = 50  # characters


class _Prose(HTMLParser):
    """Collects the lines of a page as it is fed."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.parts: list[str] = []
        self.open: list[str] = []  # the elements that enclose this point, outermost first
        self.skip_from: int | None = None  # the place among them of one that holds no prose
        self.in_cell = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in CLOSED_BY_SIBLING and self.open[-1:] == [tag]:
            self.handle_endtag(tag)
        elif tag == "main" and self.skip_from is not None:  # a <nav> was left unclosed
            self.handle_endtag(self.open[self.skip_from])
        if self.skip_from is None and tag in BLOCKS:
            self.end_line()
            self.in_cell = tag in CELLS
        if tag not in VOID:
            if self.skip_from is None and _holds_no_prose(tag, dict(attrs)):
                self.skip_from = len(self.open)
            self.open.append(tag)

    def handle_endtag(self, tag: str) -> None:
        """Also closes whatever was left open inside the element."""
        if tag in self.open[-MAX_UNCLOSED:]:
            while self.open.pop() != tag:
                pass
        if self.skip_from is not None and len(self.open) <= self.skip_from:
            self.skip_from = None
        if self.skip_from is None and tag in BLOCKS:
            self.end_line()
            self.in_cell = False

    def handle_data(self, data: str) -> None:
        if self.skip_from is None:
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


def _holds_no_prose(tag: str, attributes: dict[str, str | None]) -> bool:
    style = (attributes.get("style") or "").replace(" ", "")
    is_hidden = "hidden" in attributes or "display:none" in style
    return tag in NOT_PROSE or attributes.get("role") == "navigation" or is_hidden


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
            matter = FRONT_MATTER.match(part)
            body = part[matter.end() :] if matter and matter["closed"] else part
            tokens = markdown.parse(EXTENSIONS.sub("", body), links)
            for token in tokens:
                keep_lines = bool(token.children) and _has_deliberate_lines(token.content)
                for child in token.children or ():
                    if child.type == "softbreak" and keep_lines:
                        child.type = "hardbreak"
                    elif child.type == "html_inline" and _is_mention(child.content, token.content):
                        child.type = "text"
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


def _is_mention(tag: str, paragraph: str) -> bool:
    """Whether a tag is written about, as in "the <title> tag": its paragraph never closes it."""
    name = TAG.match(tag)
    return bool(
        name
        and name[1].lower() not in VOID | BLOCKS
        and "/>" not in tag
        and f"</{name[1]}" not in paragraph
    )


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
