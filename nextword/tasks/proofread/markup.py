"""Hide what is not prose: code, markup and addresses. Any text may turn out to be Markdown.

Characters are replaced one for one, so offsets still point into the original.
"""

import functools
from typing import TYPE_CHECKING

from nextword.text.documents.markup import FRONT_MATTER
from nextword.text.reading import LINE_ENDS
from nextword.text.tokenizers import pattern

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

HIDDEN = "\ufffc"  # stands in the sentence as one unknown word
CONTEXT_LINES = 100  # of an unfinished block, kept from one piece of a text for the next

IN_PARAGRAPH = r"(?:[^\r\n]|(?>\r\n|\r|\n)(?![ \t]*[\r\n]))"
# A text that is not known to be Markdown may have stray backticks, so there a span is short.
SPAN_BODY = {True: r"(?s:.+?)", False: r"[^\n]+?|(?:[^\n]*+\n){1,2}?[^\n]*?"}
CODE_SPAN = r"(?<!`)(?<!(?<!\\)\\)(?P<ticks>`++)(?:{})(?<!`)(?P=ticks)(?!`)"
OPEN_CODE_SPAN = r"`(?:{})\Z"  # the next piece of the text may close it
# Each of these may run over several lines, and may be left open by a piece of the text.
REGIONS = [
    r"<(?P<element>(?i:pre|script|style))(?:\s[^<>]{0,2000})?>"
    r"(?s:.*?)(?:</(?i:(?P=element))\s*>|(?P<open>\Z))",
    r"<(?P<element>(?i:code|kbd|samp|tt))(?:\s[^<>]{0,2000})?>"
    r"(?s:.{0,2000}?)(?:</(?i:(?P=element))\s*>|(?P<open>\Z))",
    r"<!--(?s:.*?)(?:-->|(?P<open>\Z))",
    rf"\$\${IN_PARAGRAPH}{{1,2000}}?(?:\$\$|(?P<open>\Z))",
    r"(?<![\w$])\$(?![\s\d])[^$\r\n]{1,200}(?<!\s)\$(?!\w)",  # inline mathematics
    r"\{[{%][^\r\n]{0,200}?[%}]\}",  # template fields
]
TAGS = [
    r"</?[A-Za-z][\w:-]*+(?:\s[^<>]{0,2000})?/?>",
    r"&#?\w+;",
    r"\p{Cs}",  # half a surrogate pair, which JSON can hold and no tokeniser can read
    r"\]\([^()\r\n]*+(?:\([^()\r\n]*+\)[^()\r\n]*+)*+\)|\]\[[^\[\]\r\n]*+\]",  # a link's target
    r"(?m:^ {0,3}\[[^\[\]\r\n]++\]:(?= *\S+ *(?:[\"'(].*)?\r?$).*)",  # a link's definition
    r"\[[^\[\]\r\n]{1,100}+\](?:\[\]|(?![(\[]))",  # what may be the label of one
]
# Addresses, paths, identifiers, calls, flags and the like: a run of characters with one of these.
RUN = r"[[!-~\p{Latin}\p{M}]--[\ufffc]]"
CODE_SIGN = (
    r"[@_\\=#~^]|\w/|/\w|::|\w[:|+*]\w|[a-zA-Z][(\[{]|[$%:{][a-zA-Z]|(?<![\w-])--?[a-zA-Z]"
    r"|(?<![\w.])\.[a-z]|[a-zA-Z]\.(?!(?<=(?<![\w.])\p{L}\p{Ll}+\.)\p{Lu}\p{Ll}*\b(?![.(]\w))\p{L}"
)
NOT_PROSE = rf"(?<!{RUN})(?={RUN}*?(?:{CODE_SIGN})){RUN}+"
EMPHASIS = r"(?<![\w/\\.])_(?=\p{L})([^_\r\n]{1,200})_(?!\w)"
# In a file that is not known to be Markdown, an indented block like this is a paragraph.
INDENTED_PROSE = r"\s*(?:<\w|[\"'“‘]?[\p{Lu}\p{Han}][^=(){}\[\]<>_$#|\\]*\Z)"


class Masker:
    """Masks one text, given in pieces of whole lines. Remembers what each piece leaves open."""

    def __init__(self, markdown: bool = False) -> None:
        self.markdown = markdown
        self.open_blocks = ""  # lines that put a Markdown parser in the state that we reached
        self.open_region = ""  # the start of a region that has not ended

    def mask(self, text: str) -> str:
        """`text`, with `HIDDEN` for code and addresses, and spaces for tags."""
        masked = self._mask_regions(self._mask_blocks(text))
        masked = pattern("|".join(TAGS)).sub(lambda tag: _filled(tag[0], " "), masked)
        if "_" in masked:
            masked = pattern(EMPHASIS).sub(r" \1 ", masked)
        return _hidden(NOT_PROSE, masked)

    def _mask_blocks(self, text: str) -> str:
        """Mask front matter, and Markdown's fenced, indented and inline code."""
        source = self.open_blocks + text
        matter = FRONT_MATTER.match(source)
        if matter:
            source = _filled(matter[0], " ") + source[matter.end() :]
        lines = LINE_ENDS.split(source)
        blocks = [block for block in _parser().parse(source.removeprefix("\ufeff")) if block.map]
        if matter and not matter["closed"]:
            self.open_blocks = matter[0]
        else:
            self.open_blocks = _open_blocks(lines, blocks)
        for block in blocks:
            span = slice(*block.map or ())
            if self._is_code(block):
                lines[span] = [_filled(line, " ") for line in lines[span]]
            elif block.type in ("inline", "html_block") and "`" in block.content:
                body = SPAN_BODY[self.markdown]
                masked = _hidden(CODE_SPAN.format(body), "".join(lines[span]))
                if not "".join(lines[span.stop : span.stop + 1]):
                    masked = _hidden(OPEN_CODE_SPAN.format(body), masked)
                lines[span] = LINE_ENDS.split(masked)[: len(lines[span])]
        return "".join(lines)[len(source) - len(text) :]

    def _is_code(self, block: "Token") -> bool:
        if block.type == "code_block" and not self.markdown:
            return not pattern(INDENTED_PROSE).match(block.content)
        return block.type in ("code_block", "fence")

    def _mask_regions(self, text: str) -> str:
        source, self.open_region = self.open_region + text, ""
        parts, done = [], 0
        for region in pattern("|".join(REGIONS)).finditer(source):
            parts += [source[done : region.start()], _filled(region[0], HIDDEN)]
            done = region.end()
            if region["open"] is not None:
                self.open_region = LINE_ENDS.split(region[0], 1)[0]
        return ("".join(parts) + source[done:])[len(source) - len(text) :]


def _open_blocks(lines: list[str], blocks: "list[Token]") -> str:
    """The first line of each block that may go on, and the last few lines within them."""
    last = max((block.map[0] for block in blocks if block.map), default=0)
    firsts = {block.map[0] for block in blocks if block.map and block.map[1] > last}
    recent = range(max(last, len(lines) - 1 - CONTEXT_LINES), len(lines))
    return "".join(lines[number] for number in sorted({*firsts, *recent}))


def _hidden(source: str, text: str) -> str:
    return pattern(source).sub(lambda match: _filled(match[0], HIDDEN), text)


def _filled(text: str, filler: str) -> str:
    """As many of `filler` as `text` has characters, with its line ends kept."""
    return pattern(r"[^\r\n]+").sub(lambda line: filler * len(line[0]), text)


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").disable("inline")  # it gives no offsets within a line
