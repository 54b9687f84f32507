"""Where spaces go between words and marks, learnt from the training text.

The model is a decision list over the gap between two tokens. It starts from defaults by Unicode
category, and gains a rule wherever that corrects more gaps in the training text than it spoils.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nextword.text.tokenizers.patterns import EOS, UNSPACED, pattern

QUOTES = ("'", '"')  # these both open and close
WORD_SHAPES = ("a", "A", "0", "s")  # lower case, upper case, a digit; and a possible plural
UNSPACED_SHAPE = "中"
ATTACHES_LEFT = r"[,.;:!?%…\p{Pe}\p{Pf}]+|--+|[—/]"
ATTACHES_RIGHT = r"[$£€¿¡\p{Ps}\p{Pi}]|--+|[—/]"


class Gap(NamedTuple):
    """What is known of the place between two tokens, which are given by their shapes."""

    left: str
    left_closes: bool  # it is a mark attached to what came before it
    right: str
    in_quotation: bool  # `right` is a quotation mark, and one like it is open
    after: str  # the token after `right`, if that is a quotation mark

    def keys(self) -> list[str]:
        """The names of the rules that could apply, from the general to the specific."""
        left = self.left + (" closing" if self.left_closes else "")
        pair = f"{left} | {self.right}"
        quoted = pair + (" quoted" if self.in_quotation else " unquoted")
        # Only a mark has a rule for one side alone.
        after_left = pair if self.left in WORD_SHAPES else f"{left} |"
        before_right = pair if self.right in WORD_SHAPES else f"| {self.right}"
        return [before_right, after_left, pair, quoted, f"{quoted} | {self.after}"]

    def attached_by_default(self) -> bool:
        left, right = self.left, self.right
        if pattern(f"[{UNSPACED}]").search(left + right) or _matches(ATTACHES_RIGHT, left):
            return True
        if left in QUOTES and not self.left_closes:
            return True
        if right in QUOTES:
            possessive = left == "s" and right == "'"  # the boys' toys
            return self.in_quotation or possessive or self.after == EOS
        return _matches(ATTACHES_LEFT, right)

    def attached(self, rules: Mapping[str, bool]) -> bool:
        if self.left in WORD_SHAPES and self.right in WORD_SHAPES:
            return False
        key = next((key for key in reversed(self.keys()) if key in rules), None)
        return rules[key] if key else self.attached_by_default()


def _matches(source: str, token: str) -> bool:
    return bool(pattern(source).fullmatch(token))


@functools.lru_cache(1 << 16)
def _shapes(token: str) -> tuple[str, str]:
    """How a token begins and ends. A mark stands for itself, and a word for its class."""
    if token == EOS or not any(map(str.isalnum, token)):
        return token, token
    if not token.isascii() and pattern(f"[{UNSPACED}]").search(token):
        return UNSPACED_SHAPE, UNSPACED_SHAPE
    first = "0" if token[0].isdigit() else "A" if token[0].isupper() else "a"
    last = "0" if token[-1].isdigit() else "s" if token[-1] == "s" else "a"
    return first, last


class Line:
    """The line written so far, as far as it bears on the next gap."""

    def __init__(self) -> None:
        self.left, self.left_closes = EOS, False
        self.open_quotes: set[str] = set()

    def gap(self, token: str, following: str = "") -> Gap | None:
        """The gap before `token`, or None at either end of a line."""
        if EOS in (self.left, token):
            return None
        after = _shapes(following)[0] if token in QUOTES else ""
        left = "a" if self.left == "s" and token != "'" else self.left
        return Gap(left, self.left_closes, _shapes(token)[0], token in self.open_quotes, after)

    def add(self, token: str, attached: bool) -> None:
        shape = _shapes(token)[1]
        closes = attached and self.left != EOS and shape not in WORD_SHAPES
        if token in QUOTES:
            if closes and token not in self.open_quotes:
                after_opener = self.left in QUOTES and not self.left_closes
                closes = not (after_opener or _matches(ATTACHES_RIGHT, self.left))
            if closes:
                self.open_quotes.discard(token)
            else:
                self.open_quotes.add(token)
        elif token == EOS:
            self.open_quotes.clear()
        self.left, self.left_closes = shape, closes

    def read(self, spans: Sequence[tuple[str, int, int]]) -> list[tuple[Gap, bool]]:
        """Add tokens as some text spaces them. Returns each gap, and whether it has no space."""
        gaps, previous_end = [], -1
        for at, (token, start, end) in enumerate(spans):
            following = spans[at + 1][0] if at + 1 < len(spans) else EOS
            if gap := self.gap(token, following):
                gaps.append((gap, start == previous_end))
            self.add(token, start == previous_end)
            previous_end = end
        return gaps

    def write(self, tokens: Iterable[str], rules: Mapping[str, bool]) -> Iterator[str]:
        """Add tokens, and yield each with the space before it if it takes one."""
        for token, following in _with_lookahead(tokens):
            gap = self.gap(token, following)
            attached = gap is None or gap.attached(rules)
            self.add(token, attached)
            if token == EOS:
                yield "\n"
            else:
                yield token if attached else " " + token


def _with_lookahead(tokens: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each token and, for a quotation mark, the next. Only those marks are held back."""
    held = ""
    for token in tokens:
        if held:
            yield held, token
        held = token if token in QUOTES else ""
        if not held:
            yield token, ""
    if held:
        yield held, EOS


def learn_spacing(spans: Sequence[tuple[str, int, int]]) -> dict[str, bool]:
    """Rules, by the name that `Gap.keys` gives them, that say whether two tokens are attached."""
    examples = Counter(Line().read(spans))
    rules: dict[str, bool] = {}
    for keys in zip(*(gap.keys() for gap, _ in examples), strict=True):
        gains: Counter[tuple[str, bool]] = Counter()
        for key, ((gap, attached), count) in zip(keys, examples.items(), strict=True):
            if gap.attached(rules) == attached:
                gains[key, not attached] -= count
            else:
                gains[key, attached] += count
        rules |= {key: attached for (key, attached), gain in gains.items() if gain > 0}
    return rules
