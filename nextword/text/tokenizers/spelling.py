"""What the character and subword tokenisers share: a word may take several tokens."""

import dataclasses
import functools
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from nextword.text.tokenizers.base import Sample, Span, Tokenizer, learnt
from nextword.text.tokenizers.patterns import LETTER, MARKERS, WORD, pattern
from nextword.text.tokenizers.words import WordTokenizer

T = TypeVar("T", bound="SpellingTokenizer")

WORDS_FILE = "words.txt"
WORDS_SAMPLE = 20_000_000  # characters from which words are counted and subwords learnt
MAX_WORDS = 200_000
MAX_WORD_LENGTH = 40  # characters; longer runs of letters are identifiers or noise


@dataclass(frozen=True)
class SpellingTokenizer(Tokenizer):
    """It keeps the words of its training text, so that tasks can offer whole words."""

    word_list: str = learnt("")  # `word⇥count` on each line, commonest first

    spells_words = True

    @functools.cached_property
    def word_counts(self) -> dict[str, int]:
        """The words of the training text in scripts that have spaces, commonest first."""
        fields = self.word_list.split()
        return dict(zip(fields[::2], map(int, fields[1::2]), strict=True))

    def _with_words(self: T, counts: Mapping[str, int]) -> T:
        merged = Counter(self.word_counts) | Counter(counts)
        ranked = sorted(sorted(merged), key=merged.__getitem__, reverse=True)[:MAX_WORDS]
        rows = "".join(f"{word}\t{merged[word]}\n" for word in ranked)
        return dataclasses.replace(self, word_list=rows)

    def train(self: T, sample: Sample, vocab_size: int | None = None) -> T:
        trained = super().train(sample, vocab_size)
        chunks = trained._count_chunks(sample(WORDS_SAMPLE))
        words: Counter[str] = Counter()
        find_words = pattern("|".join([*self._masks, f"({WORD})"])).findall
        for chunk, count in chunks.items():
            for word in find_words(chunk):
                if 0 < len(word) <= MAX_WORD_LENGTH:
                    words[word] += count
        return trained._with_words(words)._train_on_chunks(chunks, vocab_size)

    def merged(self: T, other: Any) -> T:
        return self if other.word_list == self.word_list else self._with_words(other.word_counts)

    def save(self, folder: Path) -> dict[str, Any]:
        if self.word_list:
            (folder / WORDS_FILE).write_bytes(self.word_list.encode())
        return super().save(folder) | {"has_words": bool(self.word_list)}

    @classmethod
    def load(cls: type[T], folder: Path, has_words: bool = False, **fields: Any) -> T:
        word_list = (folder / WORDS_FILE).read_bytes().decode() if has_words else ""
        return cls(word_list=word_list, **fields)

    def word_spans(self, text: str) -> list[Span]:
        return self._word_tokenizer.spans(text)

    @abstractmethod
    def spell(self, words: Sequence[str], after_space: bool) -> list[Sequence[str]]:
        """The tokens for each of some normalised words or marks."""

    @abstractmethod
    def surface(self, token: str) -> str:
        """The text that a token stands for; U+FFFD if it is part of a character."""

    def continues_word(self, tokens: Sequence[str]) -> list[bool]:
        """For each token, whether it would lengthen a word that it came straight after."""
        match = pattern(rf"['’\-]?{LETTER}|[.,:]\d|\ufffd").match
        return [bool(match(self.surface(token))) for token in tokens]

    def is_open_ended(self, text: str) -> bool:
        """Whether `text` ends in a letter or digit that another could follow within a word."""
        return bool(pattern(rf"{LETTER}|\ufffd").match(text[-1:]))

    def has_letters(self, text: str) -> bool:
        """Whether `text` holds part of a word in a script that has spaces."""
        return bool(pattern(rf"{LETTER}|\ufffd").search(text))

    def _train_on_chunks(self: T, chunks: Counter[str], vocab_size: int | None) -> T:
        return self

    def _count_chunks(self, text: str) -> Counter[str]:
        """The runs of `text` between white space, normalised."""
        for step in self._cleaning(text):
            text = step.apply(text)
        chunks: Counter[str] = Counter()
        for chunk, count in Counter(text.split()).items():
            chunks[self.normalise(chunk)] += count
        return Counter({c: n for c, n in chunks.items() if c and c not in MARKERS})

    @functools.cached_property
    def _word_tokenizer(self) -> WordTokenizer:
        fields = dataclasses.fields(Tokenizer)
        return WordTokenizer(**{field.name: getattr(self, field.name) for field in fields})
