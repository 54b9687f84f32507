"""The subword tokeniser, on SentencePiece."""

import codecs
import dataclasses
import functools
import io
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nextword.errors import UserError
from nextword.text.tokenizers.base import Span
from nextword.text.tokenizers.patterns import (
    EOS,
    MARKERS,
    SPACE,
    UNK,
    UNSPACED,
    WORD,
    pattern,
)
from nextword.text.tokenizers.space import WhitespaceTokenizer
from nextword.text.tokenizers.spelling import SpellingTokenizer

MODEL_FILE = "sentencepiece.model"
BYTE_TOKENS = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
MAX_MODEL_BYTES = 100_000_000  # the largest published models have 5 MB
MAX_TRAINING_PART = 100  # characters; a longer run is cut up for training
CHARACTER_COVERAGE = 0.9999  # rarer characters are spelled in bytes
SIZE_FACTOR = 6  # a network learns sooner from fewer, longer tokens; count models hardly care
MIN_SIZE, MAX_SIZE = 500, 32_000
# SentencePiece treats the start of its input specially, in a way that depends on the model. So
# input is put after this private-use character, whose own tokens are then left off.
GUARD = "\ue000"


def suitable_size(characters: int) -> int:
    """The number of subwords for a text of this length. It grows as the text's vocabulary does
    (Heaps' law), and is about 19,000 for ten million characters."""
    return min(max(round(SIZE_FACTOR * math.sqrt(characters)), MIN_SIZE), MAX_SIZE)


@dataclass(frozen=True)
class SubwordTokenizer(SpellingTokenizer, WhitespaceTokenizer):
    """Each run of text between white space is encoded on its own, beginning with `▁`."""

    model: bytes = field(default=b"", repr=False)  # SentencePiece's; empty until trained
    imported: bool = False  # it was trained elsewhere, so text is not first split into words

    kind = "subword"
    open_vocabulary = True

    @classmethod
    def from_file(cls, path: Path, **options: Any) -> "SubwordTokenizer":
        """A tokeniser that uses an existing SentencePiece model."""
        with open(path, "rb") as file:
            tokenizer = cls(model=file.read(MAX_MODEL_BYTES), imported=True, **options)
        try:
            pieces = tokenizer.inventory
        except (RuntimeError, ValueError, UserError):
            raise UserError(
                f"{path} is not a SentencePiece model; give its .model file, not its .vocab file"
            ) from None
        if sum(p.endswith(SPACE) for p in pieces) > sum(p.startswith(SPACE) for p in pieces):
            raise UserError(f"{path} marks the ends of words; use a model that marks their starts")
        return tokenizer

    @property
    def straightens_quotes(self) -> bool:  # type: ignore[override]
        return not self.imported

    @functools.cached_property
    def inventory(self) -> Sequence[str]:
        processor = self._processor
        ids = [id for id in range(len(processor)) if not processor.is_control(id)]
        pieces = processor.id_to_piece([id for id in ids if not processor.is_unknown(id)])
        return [piece for piece in pieces if piece.split() == [piece] and piece not in MARKERS]

    def save(self, folder: Path) -> dict[str, Any]:
        (folder / MODEL_FILE).write_bytes(self.model)
        return super().save(folder) | {"imported": self.imported}

    @classmethod
    def load(cls, folder: Path, has_words: bool = False, **fields: Any) -> "SubwordTokenizer":
        return super().load(folder, has_words, model=(folder / MODEL_FILE).read_bytes(), **fields)

    def rules(self) -> dict[str, object]:
        parts = None if self.imported else self._part_pattern
        return super().rules() | {"sentencepiece": MODEL_FILE, "parts": parts}

    def piece_tokens(self, piece: str) -> Sequence[str]:
        chunk = self.normalise(piece)
        if chunk in (EOS, UNK):
            return (chunk,)
        return self._spell(chunk, after_space=True)

    def split_chunks(self, chunks: Sequence[str]) -> list[str]:
        if self.imported or self.mask or self.drop:
            return super().split_chunks(chunks)
        runs = itertools.groupby(chunks, str.isascii)  # ASCII is normalised far more quickly
        text = "".join(self.normalise(" " + "\n ".join(run) + "\n") for _, run in runs)
        return pattern(rf"\n| ?(?:{self._part_pattern})").findall(text)

    def part_tokens(self, parts: Sequence[str]) -> list[Sequence[str]]:
        if self.imported or self.mask or self.drop:
            return super().part_tokens(parts)
        encoded = self._processor.encode_as_pieces([GUARD + part for part in parts])
        pairs, skip = zip(parts, encoded, strict=True), self._guard_length
        return [[EOS] if part == "\n" else tokens[skip:] for part, tokens in pairs]

    def spell(self, words: Sequence[str], after_space: bool) -> list[Sequence[str]]:
        return [self._spell(word, after_space) for word in words]

    def surface(self, token: str) -> str:
        if token in BYTE_TOKENS:
            return BYTE_TOKENS[token].decode(errors="replace")
        return "\n" if token == EOS else token.replace(SPACE, " ")

    def _spell(self, chunk: str, after_space: bool) -> list[str]:
        tokens = []
        for part in self._parts(chunk, after_space):
            tokens += self._encode(part)
        return tokens

    def _parts(self, chunk: str, after_space: bool) -> list[str]:
        """What no subword may cross: a word, a label or a run of marks."""
        if not chunk:
            return []
        parts = [chunk]
        if not (self.imported or (chunk.isascii() and chunk.isalnum())):
            parts = pattern(self._part_pattern).findall(chunk)
        if after_space:
            parts[0] = " " + parts[0]
        return parts

    @functools.cached_property
    def _part_pattern(self) -> str:
        return "|".join([*self._masks, WORD, rf"[\w&&[{UNSPACED}]]+", r"[^\w<\n]+", "."])

    @functools.cached_property
    def _processor(self) -> Any:
        import sentencepiece

        if not self.model:
            raise UserError("this subword tokeniser has not been trained")
        return sentencepiece.SentencePieceProcessor(model_proto=self.model, num_threads=1)

    @functools.cached_property
    def _guard_length(self) -> int:
        return len(self._processor.encode_as_pieces(GUARD))

    def _encode(self, part: str) -> list[str]:
        data = (GUARD + part).encode(errors="replace")  # a lone surrogate would be refused
        return self._processor.encode_as_pieces(data.decode())[self._guard_length :]

    def _train_on_chunks(self, chunks: Counter[str], vocab_size: int | None) -> "SubwordTokenizer":
        if self.model:
            return self
        parts: Counter[str] = Counter()
        for chunk, count in chunks.items():
            for part in self._parts(chunk.replace(GUARD, ""), after_space=True):
                if part.lstrip() in self._masks:
                    continue
                for at in range(0, len(part), MAX_TRAINING_PART):
                    parts[part[at : at + MAX_TRAINING_PART]] += count
        if not parts:
            raise UserError("the text has no words to train on; give a file with text in it")
        return dataclasses.replace(self, model=_train_model(parts, vocab_size, list(self._masks)))

    def _token_spans(self, piece: Span) -> Iterable[Span]:
        tokens = self.piece_tokens(piece.token)
        spans, start = [], piece.start
        for at, (token, text) in enumerate(zip(tokens, self._write(tokens, ""), strict=True), 1):
            end = piece.end if at == len(tokens) else min(start + len(text), piece.end)
            spans.append(Span(token, start, end))
            start = end
        return spans

    def _write(self, tokens: Iterable[str], after: str) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
        line_start = after[-1:] in ("", "\n")
        for token in tokens:
            text = decoder.decode(BYTE_TOKENS.get(token) or self.surface(token).encode())
            if token == UNK:  # typed, it stood between spaces
                text = " " + text
            yield text.removeprefix(" ") if line_start else text
            line_start = token == EOS


def _train_model(parts: Counter[str], size: int | None, labels: list[str]) -> bytes:
    """Learn byte-pair merges from counted words."""
    import sentencepiece

    characters = len(set("".join(parts)) | {" "})
    required = len(BYTE_TOKENS) + characters + len(labels) + 2  # with <unk> and <eos>
    if size is None:
        size = required + suitable_size(sum(len(part) * count for part, count in parts.items()))
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{part}\t{count}" for part, count in sorted(parts.items())),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=size - 1,  # <eos> is ours
            hard_vocab_limit=False,
            byte_fallback=True,
            character_coverage=CHARACTER_COVERAGE,
            user_defined_symbols=labels,
            bos_id=-1,
            eos_id=-1,
            # The text is already normalised and split.
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            split_by_unicode_script=False,
            split_by_number=False,
            num_threads=1,
            minloglevel=2,
        )
    except (RuntimeError, ValueError):
        if size >= required:
            raise
        raise UserError(
            f"{size:,} subwords cannot hold the bytes and this text's characters; "
            f"raise --vocab-max-size to {required:,} or more"
        ) from None
    return model.getvalue()
