"""The tokeniser protocol, and the steps that all kinds share.

Text is cleaned, then split into pieces by one regular expression. Each piece then becomes tokens
on its own, so a caller can do that once for each distinct piece.
"""

import dataclasses
import functools
import hashlib
import itertools
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias, TypeVar

from nextword.text.tokenizers import cleaning
from nextword.text.tokenizers.cleaning import DROPS, INVISIBLE, LABELS, MASKS, REVISION
from nextword.text.tokenizers.patterns import EOS, MARKERS, SENTENCE_END, SPACE, WORD, pattern
from nextword.text.tokenizers.spacing import Line, learn_spacing

if TYPE_CHECKING:
    import regex

T = TypeVar("T", bound="Tokenizer")
Sample: TypeAlias = Callable[[int], str]  # about this many characters from all through a corpus

OPTIONS = ("lowercase", "split_sentences", "drop", "mask")
CONVENTIONS_SAMPLE = 400_000  # characters from which spacing, case and quotation marks are learnt
SPACING_CONTEXT = 2000  # characters of a line in which an open quotation is looked for
# Texts that end in an apostrophe, but not inside a word.
CLOSED_QUOTATION = r"(?<!\w)['‘](?:[^'’\n]|(?<=\w)['’](?=\w))*+['’]\Z"
PLURAL_POSSESSIVE = r"\ws['’]\Z"


class Span(NamedTuple):
    """A token, and its place in the original text."""

    token: str
    start: int
    end: int


def learnt(default: Any) -> Any:
    """A field that `train` sets. Tokenisers that differ only in these are interchangeable."""
    return field(default_factory=lambda: default, compare=False, repr=False)


@dataclass(frozen=True)
class Tokenizer(ABC):
    """Raw text to tokens and back. A tokeniser never changes: `train` returns a new one."""

    lowercase: bool = False
    split_sentences: bool = False
    drop: tuple[str, ...] = ()
    mask: tuple[str, ...] = ()

    revision: int = learnt(REVISION)
    turkish_case: bool = learnt(False)  # the lower case of I is ı
    low_quotes: bool = learnt(False)  # quotations open with „, so “ and ” are not made straight
    spacing: Mapping[str, bool] = learnt({})

    kind: ClassVar[str]  # its name in flags and in model.json
    pretokenized: ClassVar[bool] = False  # its text was split into tokens by someone else
    verbatim: ClassVar[bool] = False  # it changes nothing, as befits an ARPA file
    spells_words: ClassVar[bool] = False  # a word may take several tokens
    character_level: ClassVar[bool] = False
    open_vocabulary: ClassVar[bool] = False  # its `inventory` can spell any text
    straightens_quotes: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "lowercase", bool(self.lowercase))
        object.__setattr__(self, "split_sentences", bool(self.split_sentences))
        object.__setattr__(self, "mask", tuple(name for name in LABELS if name in self.mask))
        object.__setattr__(self, "drop", tuple(name for name in DROPS if name in self.drop))

    def __str__(self) -> str:
        options = [name for name in ("lowercase", "split_sentences") if getattr(self, name)]
        options += [f"no {name}" for name in self.drop] + [f"masked {name}" for name in self.mask]
        return " + ".join([self.kind, *options])

    # Properties

    @property
    def options(self) -> dict[str, Any]:
        """The settings that a user chooses."""
        return {name: getattr(self, name) for name in OPTIONS}

    @property
    def fingerprint(self) -> str:
        """A digest of all that it holds."""
        return hashlib.sha256(repr((self.kind, dataclasses.astuple(self))).encode()).hexdigest()

    @property
    def splits_at_spaces(self) -> bool:
        """Whether tokens(a + " " + b) == tokens(a) + tokens(b) for all a and b."""
        return not (self.character_level or self.split_sentences or "numbers" in self.mask)

    @property
    def plain(self) -> bool:
        """Whether printable ASCII between spaces is a token as it stands, markers aside."""
        return self.pretokenized and not any(self.options.values())

    @property
    def inventory(self) -> Sequence[str]:
        """The tokens that a vocabulary must hold, whether or not the training text has them."""
        return ()

    # Training, saving and loading

    def train(self: T, sample: Sample, vocab_size: int | None = None) -> T:
        """This tokeniser, with what it needs to know of a corpus. What it knew is kept."""
        text = sample(CONVENTIONS_SAMPLE)
        trained = dataclasses.replace(
            self,
            revision=REVISION,
            turkish_case=self.turkish_case or text.count("ı") > text.count("i") / 10,
            low_quotes=self.low_quotes or text.count("„") > text.count("“") / 2,
        )
        if self.pretokenized:
            return trained
        spacing = learn_spacing(trained.word_spans(text))
        return dataclasses.replace(trained, spacing={**spacing, **self.spacing})

    def merged(self: T, other: Any) -> T:
        """This tokeniser, also knowing the words that an equal one has learnt."""
        return self

    def save(self, folder: Path) -> dict[str, Any]:
        """Write any files that the tokeniser needs, and return its entry for model.json."""
        fields = dataclasses.fields(Tokenizer)
        return {"kind": self.kind} | {field.name: getattr(self, field.name) for field in fields}

    @classmethod
    def load(cls: type[T], folder: Path, **fields: Any) -> T:
        """Undo `save`."""
        return cls(**fields)

    def rules(self) -> dict[str, object]:
        """All that a caller in another language needs. docs/onnx.md explains each entry."""
        return {
            "kind": self.kind,
            "clean_first": self.revision > 1,
            "sentence_end": SENTENCE_END if self.split_sentences else None,
            "pieces": self._splitter_source(list(self._masks.values())),
            "remove": list(INVISIBLE[self.revision]),
            "normal_form": "NFC",
            "replace": self._replacements,
            "markers": MARKERS,
            "masks": self._masks,
            "drop": [DROPS[name] for name in self.drop],
            "lowercase": self.lowercase,
            "space_token": SPACE,
        }

    # Text to tokens

    def tokens(self, text: str) -> list[str]:
        """The tokens of `text`, with `<eos>` for each line end."""
        return list(itertools.chain.from_iterable(map(self.piece_tokens, self.pieces(text))))

    def pieces(self, text: str) -> list[str]:
        """Clean and split `text`. `piece_tokens` turns each piece into tokens."""
        for step in self._cleaning(text):
            text = step.apply(text)
        if self.split_sentences:
            return [span.token for span in self._piece_spans(text)]
        return self._split(text)

    def piece_tokens(self, piece: str) -> Sequence[str]:
        """The tokens for one of `pieces`: none if it is dropped."""
        token = self.normalise(piece)
        return (token,) if token else ()

    def split_chunks(self, chunks: Sequence[str]) -> list[str]:
        """Parts that tokenise independently, with one for `<eos>` after each chunk's.

        For encoding in bulk, if `splits_at_spaces`. Chunks are printable, with no space or `<`.
        """
        return self.pieces("\n".join([*chunks, ""]))

    def part_tokens(self, parts: Sequence[str]) -> list[Sequence[str]]:
        """The tokens for each of `split_chunks`."""
        return [self.piece_tokens(part) for part in parts]

    def normalise(self, piece: str) -> str:
        """A piece after Unicode normalisation, masks, drops and lower-casing."""
        if piece.isspace():
            return EOS if piece == "\n" else SPACE
        if not piece.isascii():
            piece = unicodedata.normalize("NFC", piece.translate(self._invisible))
        if piece in MARKERS:
            return MARKERS[piece]
        if self.mask:
            piece = self.masked(piece)
        if self._replacements:
            piece = piece.translate(self._translation)
        if self.drop and piece not in self._masks:
            piece = pattern("|".join(DROPS[name] for name in self.drop)).sub("", piece)
            if self.revision > 1:  # dropping marks may have joined digits into a long number
                piece = self.masked(piece)
        if self.lowercase:
            piece = piece.lower()
        return MARKERS.get(piece, piece)

    def masked(self, text: str) -> str:
        """`text` with a label in place of each detail that `mask` names."""
        if self.revision > 1:
            return cleaning.masking(self.mask).apply(text) if self.mask else text
        for label, source in self._masks.items():
            text = pattern(source).sub(label, text)
        return text

    def spans(self, text: str) -> list[Span]:
        """The tokens, each with its place in `text`."""
        steps, cleaned = self._cleaning(text), text
        for step in steps:
            cleaned = step.apply(cleaned)
        spans = [span for piece in self._piece_spans(cleaned) for span in self._token_spans(piece)]
        if cleaned == text:
            return spans
        origins = [*cleaning.original_offsets(text, steps), (len(text), len(text))]
        return [
            Span(token, origins[start][0], origins[end - 1][1] if end > start else origins[end][0])
            for token, start, end in spans
        ]

    def word_spans(self, text: str) -> list[Span]:
        """Whole words and marks, each with its place in `text`."""
        return self.spans(text)

    def last_break(self, text: str) -> int:
        """A late place in `text` such that nothing typed after it changes the tokens before it."""
        if self.split_sentences or self.mask:
            return text.rfind("\n") + 1
        return max(text.rfind(" "), text.rfind("\n")) + 1

    def unfinished_word(self, text: str) -> str:
        """The end of `text` if it could begin a longer word, as `l'` and `well-` could."""
        if not text.endswith(("'", "’", "-")):
            return ""
        tail = text[-SPACING_CONTEXT:]
        is_finished = pattern(f"{CLOSED_QUOTATION}|{PLURAL_POSSESSIVE}").search(tail)
        word = pattern(rf"(?r){WORD}.\Z").match(tail)
        return word[0] if word and not is_finished else ""

    def fold(self, word: str) -> str:
        """A key under which a word's cases and spellings of the apostrophe are the same."""
        if self.turkish_case:
            word = word.replace("I", "ı")
        if word.isascii():
            return word.lower()
        word = unicodedata.normalize("NFC", word.translate(self._invisible))
        return word.lower().replace("i\u0307", "i").replace("’", "'")

    # Tokens to text

    def join(self, tokens: Iterable[str]) -> str:
        """Tokens as natural text."""
        return "".join(self.spaced(tokens))

    def spaced(self, tokens: Iterable[str], after: str = "") -> Iterator[str]:
        """Each token as it is written after the text `after`, with any space before it."""
        pieces = self._write(tokens, after)
        if after[-1:].isspace():
            yield from (piece.lstrip(" ") for piece in itertools.islice(pieces, 1))
        yield from pieces

    def space_between(self, text: str, word: str) -> bool:
        """Whether a space must be added to `text` before `word` is."""
        if not text or text[-1].isspace() or self.unfinished_word(text):
            return False
        first = [span.token for span in self.word_spans(word)[:1]]
        gap = self._line(text).gap(first[0]) if first else None
        return gap is not None and not gap.attached(self.spacing)

    # What a kind defines or overrides

    @abstractmethod
    def _piece_pattern(self) -> str:
        """The regular expression for a piece of this kind."""

    def _split(self, text: str) -> list[str]:
        return self._splitter.findall(text)

    def _sentence_spans(self, text: str, offset: int) -> Iterator[Span]:
        for match in self._splitter.finditer(text):
            yield Span(match[0], offset + match.start(), offset + match.end())

    def _token_spans(self, piece: Span) -> Iterable[Span]:
        return [Span(token, piece.start, piece.end) for token in self.piece_tokens(piece.token)]

    def _write(self, tokens: Iterable[str], after: str) -> Iterator[str]:
        return self._line(after).write(tokens, self.spacing)

    def _splitter_source(self, kept_whole: list[str]) -> str:
        """The regular expression for any piece. It never splits a match of `kept_whole`."""
        return "|".join([r"\n", *MARKERS, *self._masks, *kept_whole, self._piece_pattern()])

    # Shared steps

    @functools.cached_property
    def _splitter(self) -> "regex.Pattern[str]":
        still_unmasked = list(self._masks.values()) if self.revision == 1 else []
        return pattern(self._splitter_source(still_unmasked))

    def _cleaning(self, text: str) -> list[cleaning.Substitution]:
        """Revision 1 cleans each piece, but not the text before it is split."""
        steps = []
        if self.revision > 1 and not text.isascii():
            steps.append(cleaning.REMOVE_INVISIBLE)
        if self.revision > 1 and self.mask:
            steps.append(cleaning.masking(self.mask))
        return steps

    def _piece_spans(self, text: str) -> Iterator[Span]:
        start = 0
        for gap in pattern(SENTENCE_END).finditer(text) if self.split_sentences else ():
            yield from self._sentence_spans(text[start : gap.start()], start)
            yield Span(EOS, *gap.span())
            start = gap.end()
        yield from self._sentence_spans(text[start:], start)

    def _line(self, text: str) -> Line:
        line = Line()
        line.read(self.word_spans(text[-SPACING_CONTEXT:].rpartition("\n")[2]))
        return line

    @functools.cached_property
    def _masks(self) -> dict[str, str]:
        return {LABELS[name]: MASKS[self.revision][name] for name in self.mask}

    @functools.cached_property
    def _invisible(self) -> dict[int, None]:
        return dict.fromkeys(map(ord, INVISIBLE[self.revision]))

    @functools.cached_property
    def _replacements(self) -> dict[str, str]:
        replacements: dict[str, str] = {}
        if self.straightens_quotes:
            replacements |= {"‘": "'", "’": "'"}
        if self.straightens_quotes and not self.low_quotes:
            replacements |= {"“": '"', "”": '"'}
        if self.lowercase and self.revision > 1:
            replacements["İ"] = "i"  # str.lower would add a combining dot
        if self.lowercase and self.turkish_case:
            replacements["I"] = "ı"
        return replacements

    @functools.cached_property
    def _translation(self) -> dict[int, str]:
        return {ord(old): new for old, new in self._replacements.items()}
