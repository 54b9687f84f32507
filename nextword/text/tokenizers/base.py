"""Raw text to tokens and back.

Text is first split into pieces, untouched, so that offsets point into the original. Each piece
is then normalised on its own, which a caller need do only once for each distinct piece.
"""

import functools
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nextword.errors import UserError

if TYPE_CHECKING:
    import regex

UNK, EOS = "<unk>", "<eos>"
SPACE = "▁"  # the character tokeniser's token for a gap between words
MAX_TOKEN = 10_000  # characters

MARKERS = {"<unk>": UNK, "<UNK>": UNK, "<s>": EOS, "</s>": EOS, "<eos>": EOS}
# An ARPA file's names for our tokens. There `<eos>` is a word like any other, so it is disguised.
ARPA_NAMES = {"</s>": EOS, "<UNK>": UNK, EOS: EOS + "\u2060"}
INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u00ad"))
PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")

# Scripts written without spaces, with their punctuation.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\u3001-\u303fー\uff00-\uffef"
LETTER = rf"[[\w\u00ad\ufeff\u200b]--[{UNSPACED}]]"
GAP = r"\s\x1c-\x1f"  # what str.split splits at
WORD = rf"{LETTER}+(?:(?:['’\-]|(?<=\d)[.,:](?=\d)){LETTER}+)*"
TITLE = r"(?:Mrs?|Ms|Dr|St|Prof|Jr|Sr|vs|etc)\.|(?:\p{L}\p{M}*\.){2,}"
SYMBOL = rf"(?![{GAP}])\X"
EDGE = rf"[{GAP}{UNSPACED}]|</?s>|<eos>"  # a gap beside one of these is not between two words
MASKS = {  # always applied in this order, since an address may hold a number
    "urls": ("<url>", r"(?i:https?://|www\.)[!#-;=?-~]*[a-zA-Z0-9/=_]"),
    "emails": ("<email>", rf"(?:{LETTER}|[.+\-]){{1,64}}@(?:[a-zA-Z0-9\-]+\.)+[a-zA-Z]{{2,}}"),
    "numbers": ("<number>", r"\+?\d(?:[ \-]?\d){4,}"),
}
DROPS = {"digits": r"\d", "punctuation": r"\p{P}", "control": r"[\p{Cc}\p{Cf}]"}
SENTENCE_END = (
    rf"(?<=[.!?]['\"’”)]{{0,4}})(?<!\b(?:{TITLE}|\p{{Lu}}\p{{M}}*\.))[^\S\n]+(?=['\"‘“(]*\p{{Lu}})"
    r"|(?<=[。！？][”’」』）]{0,4})(?=[^。！？”’」』）\n])"
)
PIECES = {
    "words": rf"\b(?:{TITLE})|{WORD}|\.{{2,}}|-{{2,}}|{SYMBOL}",
    "char": rf"{SYMBOL}|(?<!^|{EDGE})[[{GAP}]--\n]+(?!$|{EDGE})",
    "zh-words": rf"\p{{Han}}+|{WORD}|{SYMBOL}",
}


@functools.cache
def pattern(source: str) -> "regex.Pattern[str]":
    import regex  # only on demand: already tokenised text starts sooner without it

    return regex.compile(source, regex.VERSION1)


class Span(NamedTuple):
    token: str
    start: int
    end: int


@dataclass(frozen=True)
class Tokenizer:
    """`kind` is space, words, char or zh-words; or kenlm, which splits at ASCII white space and
    changes nothing, for ARPA files."""

    kind: str = "space"
    lowercase: bool = False
    split_sentences: bool = False
    drop: tuple[str, ...] = ()
    mask: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "mask", tuple(name for name in MASKS if name in self.mask))
        object.__setattr__(self, "drop", tuple(name for name in DROPS if name in self.drop))

    def __str__(self) -> str:
        options = [name for name in ("lowercase", "split_sentences") if getattr(self, name)]
        options += [f"no {name}" for name in self.drop] + [f"masked {name}" for name in self.mask]
        return " + ".join([self.kind, *options])

    def save(self, folder: Path) -> dict[str, Any]:
        """Write any files that the tokeniser needs, and return its entry for model.json."""
        return asdict(self)

    def pieces(self, text: str) -> list[str]:
        """Split `text`, with `<eos>` for each line end. `normalise` makes a piece a token."""
        if self.kind == "space" and not (self.split_sentences or self.mask):
            return text.replace("\n", f" {EOS} ").split()
        if self.kind == "kenlm" and text.isascii() and text.isprintable():
            return text.split()
        if self.kind != "zh-words" and not self.split_sentences:
            return self._pattern.findall(text)
        return [span.token for span in self._piece_spans(text)]

    def normalise(self, piece: str) -> str:
        """The token that `piece` stands for, or an empty string if it is dropped."""
        if piece == "\n":
            return EOS
        if self.kind == "kenlm":
            return EOS if piece == "<s>" else ARPA_NAMES.get(piece, piece)
        if piece.isspace():
            return SPACE
        token = piece if piece.isascii() else self._plain(piece)
        if token in MARKERS:
            return MARKERS[token]
        for name in self.mask:
            token = pattern(MASKS[name][1]).sub(MASKS[name][0], token)
        if len(token) > MAX_TOKEN:
            raise UserError(
                f"the text has a token of over {MAX_TOKEN:,} characters ({token[:20]!r}...); "
                "remove it, or use --tokenizer char for text without spaces"
            )
        if self.drop and token not in (MASKS[name][0] for name in self.mask):
            token = pattern("|".join(DROPS[name] for name in self.drop)).sub("", token)
        token = token.lower() if self.lowercase else token
        return MARKERS.get(token, token)

    def tokens(self, text: str) -> list[str]:
        return [token for token in map(self.normalise, self.pieces(text)) if token]

    def spans(self, text: str) -> list[Span]:
        """The tokens, each with its place in `text`."""
        spans = (Span(self.normalise(p), start, end) for p, start, end in self._piece_spans(text))
        return [span for span in spans if span.token]

    def last_break(self, text: str) -> int:
        """A late place in `text` such that nothing typed after it changes the tokens before it."""
        if self.split_sentences or self.mask:
            return text.rfind("\n") + 1
        if self.kind == "char":
            chinese = pattern(r"(?r)\p{Han}").search(text)
            return max(text.rfind("\n") + 1, chinese.start() if chinese else 0)
        return max(map(text.rfind, " \n")) + 1

    def join(self, tokens: Iterable[str]) -> str:
        """Tokens as natural text."""
        return "".join(self.spaced(tokens))

    def spaced(self, tokens: Iterable[str]) -> Iterator[str]:
        """Each token as it is written, with the space before it if it takes one."""
        if self.kind == "char":
            yield from ({SPACE: " ", EOS: "\n"}.get(token, token) for token in tokens)
            return
        quotes: set[str] = set()
        glued, previous, plain = True, "", self.kind in ("space", "kenlm")
        for token in tokens:
            left = right = not token.isascii() and bool(pattern(f"[{UNSPACED}]").search(token))
            if token == EOS:
                token, left, right, quotes = "\n", True, True, set()
            elif plain or left:  # what other marks mean in text tokenised elsewhere is not known
                left = left or token in (",", ".", ";", ":", "!", "?")
            elif token == "'" and token not in quotes and previous.endswith("s"):
                left = True  # the boys' toys
            elif token in ("'", '"'):
                left, right = token in quotes, token not in quotes
                quotes ^= {token}
            else:
                left = bool(pattern(r"[,.;:!?%…\p{Pe}\p{Pf}]+|--+|[—/]").fullmatch(token))
                right = bool(pattern(r"[$£€¿¡\p{Ps}\p{Pi}]|--+|[—/]").fullmatch(token))
            yield token if glued or left else " " + token
            glued, previous = right, token

    def rules(self) -> dict[str, object]:
        """All that a caller in another language needs. docs/onnx.md explains each entry."""
        spaces = self.kind == "space" and not self.mask
        return {
            "kind": self.kind,
            "sentence_end": SENTENCE_END if self.split_sentences else None,
            "pieces": rf"\n|[^{GAP}]+" if spaces else self._pattern.pattern,
            "remove": [chr(code) for code in INVISIBLE],
            "normal_form": "NFC",
            "replace": {chr(a): chr(b) for a, b in PLAIN_QUOTES.items() if self.kind == "words"},
            "markers": MARKERS,
            "masks": dict(MASKS[name] for name in self.mask),
            "drop": [DROPS[name] for name in self.drop],
            "lowercase": self.lowercase,
            "space_token": SPACE,
        }

    @functools.cached_property
    def _pattern(self) -> "regex.Pattern[str]":
        whole = [MASKS[name][1] for name in self.mask]
        if self.kind == "kenlm":
            return pattern(r"\n|[^ \t-\r]+")
        if self.kind == "space":  # a piece still runs to the next gap
            return pattern(rf"\n|(?:{'|'.join([*whole, f'[^{GAP}]'])})+")
        labels = [MASKS[name][0] for name in self.mask]
        return pattern("|".join([r"\n", *MARKERS, *labels, *whole, PIECES[self.kind]]))

    def _plain(self, piece: str) -> str:
        token = unicodedata.normalize("NFC", piece.translate(INVISIBLE))
        return token.translate(PLAIN_QUOTES) if self.kind == "words" else token

    def _piece_spans(self, text: str) -> Iterator[Span]:
        start = 0
        for gap in pattern(SENTENCE_END).finditer(text) if self.split_sentences else ():
            yield from self._sentence_spans(text[start : gap.start()], start)
            yield Span(EOS, *gap.span())
            start = gap.end()
        yield from self._sentence_spans(text[start:], start)

    def _sentence_spans(self, text: str, offset: int) -> Iterator[Span]:
        for match in self._pattern.finditer(text):
            piece, at = match[0], offset + match.start()
            for word in _chinese_words(piece) if self.kind == "zh-words" else (piece,):
                yield Span(word, at, at + len(word))
                at += len(word)


def _chinese_words(piece: str) -> list[str]:
    import rjieba  # loads its dictionary, which takes a tenth of a second

    return rjieba.cut(piece) if pattern(r"\p{Han}").match(piece) else [piece]


def guess_kind(sample: str) -> tuple[str, str]:
    """The tokeniser that suits `sample`, and why."""
    words = len(sample.split())
    if not sample.isascii():
        runs = pattern(rf"[[{UNSPACED}]&&\w]+").findall(sample)
        unspaced = sum(map(len, runs))
        if unspaced > words / 2:
            gaps = len(pattern(rf"[{UNSPACED}][^\S\n]+(?=[{UNSPACED}])").findall(sample))
            if gaps > unspaced / 4:
                return "space", "words are already separated"
            return "char", "the text has no spaces between words"
    attached = len(pattern(r"[\w'’\"”][,;:!?](?=['’\"”)]*\s)|\w\.['’\"”)]*\s*\n").findall(sample))
    detached = len(pattern(r"\s[,;:!?.](?=\s)").findall(sample))
    if attached > max(detached, words / 100):
        return "words", "punctuation is attached to words"
    return "space", "words are already separated"
