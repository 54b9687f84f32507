"""What is removed from text, or masked in it, before it is split.

A model must go on reading text as it did in training, so the rules have revisions.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nextword.text.tokenizers.patterns import LETTER, UNSPACED, WHITESPACE, pattern

REVISION = 2  # of the rules that new models get; saved formats 1 and 2 have revision 1

_ZERO_WIDTH = "\ufeff\u200b\u00ad"
_DIRECTIONAL = "\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
INVISIBLE = {1: _ZERO_WIDTH, 2: _ZERO_WIDTH + _DIRECTIONAL + "\u2060"}

DROPS = {"digits": r"\d", "punctuation": r"\p{P}", "control": r"[\p{Cc}\p{Cf}]"}
LABELS = {"urls": "<url>", "emails": "<email>", "numbers": "<number>"}

# A run in an unspaced script may be the sentence around an address. It counts as part of the
# address only where the address would otherwise lack a part.
_UNSPACED_RUN = rf"[\w&&[{UNSPACED}]]"
_DOMAIN_PART = rf"(?:[{LETTER}\-]{{1,63}}+|{_UNSPACED_RUN}{{1,63}}+)"
_URL_CHARACTER = rf'[^{WHITESPACE}{UNSPACED}<>"“”«»]'
_URL = (
    rf"(?:(?i:https?://|www\.|(?<!{LETTER})[a-z]{{2,12}}://)"
    rf"|(?<!{LETTER})(?:[{LETTER}\-]{{1,63}}+\.){{1,8}}[a-z]{{2,12}}/)"
    rf"(?:{_URL_CHARACTER}|(?<=[/=_#?&:.\-]){_UNSPACED_RUN}++)+(?<=[\w/=])"
)
_EMAIL = (
    rf"(?:(?<!{LETTER}){LETTER}[{LETTER}.+\-'’%&=#$*~^!]{{0,254}}+|{_UNSPACED_RUN}{{1,32}}+)[@＠]"
    rf"(?:(?:{_DOMAIN_PART}\.){{1,8}}{_DOMAIN_PART}|[a-zA-Z][a-zA-Z0-9\-]+)"
)
_BLANKS = r"[^\S\n]*+"
_DIGIT_SEPARATOR = rf"(?:[./]|\)?{_BLANKS}[\p{{Pd}}−]?{_BLANKS}\(?)"
_PRICE = rf"\d{{1,4}}\.\d\d?(?!{_DIGIT_SEPARATOR}\d)"
_NUMBER = rf"(?!{_PRICE})(?:\((?=\+?\d{{1,5}}\)))?\+?\d(?:{_DIGIT_SEPARATOR}\d){{4,}}"
_MASK_HINT = r"[@＠/]|[wW]{3}\.|\d(?:\W*+\d){4}"

MASKS = {  # in order of precedence, since an address may hold a number
    1: {
        "urls": r"(?i:https?://|www\.)[!#-;=?-~]*[a-zA-Z0-9/=_]",
        "emails": rf"(?:{LETTER}|[.+\-]){{1,64}}@(?:[a-zA-Z0-9\-]+\.)+[a-zA-Z]{{2,}}",
        "numbers": r"\+?\d(?:[ \-]?\d){4,}",
    },
    2: {"urls": _URL, "emails": _EMAIL, "numbers": _NUMBER},
}


class Substitution(NamedTuple):
    """Replace each match of `source` by what `replace` makes of it."""

    source: str
    replace: Callable[[Any], str]
    hint: str = ""  # a quicker pattern, found in every line that `source` matches in

    def apply(self, text: str) -> str:
        substitute = functools.partial(pattern(self.source).sub, self.replace)
        if not self.hint:
            return substitute(text)
        may_match = pattern(self.hint).search
        return "\n".join(substitute(line) if may_match(line) else line for line in text.split("\n"))


REMOVE_INVISIBLE = Substitution(f"[{INVISIBLE[REVISION]}]+", lambda match: "")


@functools.cache
def masking(names: tuple[str, ...]) -> Substitution:
    """Put labels in place of the named kinds of private detail, in one scan from the left."""
    source = "|".join(f"(?P<{name}>{MASKS[REVISION][name]})" for name in names)
    return Substitution(source, lambda match: LABELS[match.lastgroup], _MASK_HINT)


def original_offsets(text: str, steps: Sequence[Substitution]) -> list[tuple[int, int]]:
    """For each character that `steps` make of `text`, the start and end of where it came from."""
    origins = [(at, at + 1) for at in range(len(text))]
    for step in steps:
        rewritten, done = [], 0
        for match in pattern(step.source).finditer(text):
            start, end = match.span()
            rewritten += origins[done:start]
            rewritten += [(origins[start][0], origins[end - 1][1])] * len(step.replace(match))
            done = end
        text, origins = step.apply(text), rewritten + origins[done:]
    return origins
