"""Typed text, read leniently: a model should not be stumped by a capital or a comma."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from nextword.console import log
from nextword.text.tokenizers import UNSPACED, Span, Tokenizer, make_tokenizer, pattern
from nextword.text.vocab import Vocab

LONGEST_UNSPACED_WORD = 8  # characters
MAX_NAMED = 20  # unknown words in a warning
WORD_TOKENIZER = make_tokenizer("words")


class HasVocab(Protocol):
    """A model, or anything else with its vocabulary and tokeniser."""

    @property
    def vocab(self) -> Vocab: ...

    @property
    def tokenizer(self) -> Tokenizer: ...


class Prompt(NamedTuple):
    """The ids of some text, and those of its words that the model lacks."""

    ids: list[int]
    unknown: list[str]

    def then(self, more: "Prompt") -> "Prompt":
        return Prompt(self.ids + more.ids, self.unknown + more.unknown)


def read_prompt(model: HasVocab, text: str) -> Prompt:
    """Tokenise `text`, trying other cases and splittings for what the model lacks."""
    vocab, tokenizer = model.vocab, model.tokenizer
    if tokenizer.open_vocabulary:
        tokens = [t for piece in tokenizer.pieces(text) for t in _familiar_spelling(model, piece)]
    else:
        tokens = tokenizer.tokens(text)
    if None not in (ids := list(map(vocab.ids.get, tokens))):
        return Prompt(ids, [])  # type: ignore[arg-type]
    words = [span.token for token in tokens for span in _as_known(model, Span(token, 0, 0))]
    return Prompt(list(map(vocab.lookup, words)), [w for w in words if w not in vocab.ids])


def read_spans(model: HasVocab, line: str) -> list[Span]:
    """As `read_prompt` reads a line, but with each token's place."""
    spans = model.tokenizer.spans(line.rstrip())
    return [part for span in spans for part in _as_known(model, span, line)]


def name_unknown(prompts: Iterable[Prompt]) -> None:
    """Warn of the words that the model lacks."""
    if words := list(dict.fromkeys(word for prompt in prompts for word in prompt.unknown)):
        more = f" and {len(words) - MAX_NAMED:,} more" if len(words) > MAX_NAMED else ""
        log.warning("Unknown to the model: %s%s", " ".join(words[:MAX_NAMED]), more)


def case_variants(text: str) -> tuple[str, ...]:
    """The forms in which to look for a word, in order of preference."""
    return text, text.lower(), text.upper(), text.capitalize()


def _known_case(vocab: Vocab, token: str) -> str | None:
    return next((form for form in case_variants(token) if form in vocab.ids), None)


def _familiar_spelling(model: HasVocab, piece: str) -> Sequence[str]:
    """Subwords can spell any case, but a model of one-case text knows nothing of the other."""
    vocab, tokenizer = model.vocab, model.tokenizer
    for form in case_variants(piece):
        tokens = tokenizer.piece_tokens(form)
        if all(vocab.counts[vocab.lookup(token)] for token in tokens):
            return tokens
    return tokenizer.piece_tokens(piece)


def _as_known(model: HasVocab, span: Span, text: str | None = None) -> Iterator[Span]:
    """One token as the model's words: in a case that it knows, or else taken apart.

    The parts have true offsets only if the `text` that `span` lies in is given.
    """
    vocab, (token, start, end) = model.vocab, span
    if known := _known_case(vocab, token):
        yield Span(known, start, end)
        return
    if not model.tokenizer.pretokenized or (token.isascii() and token.isalnum()):
        yield span
        return
    # The model's own text came tokenised, but this has not: split off punctuation, leaving out
    # any that the model never saw, and read unspaced scripts as the longest words it knows.
    parts, at = WORD_TOKENIZER.spans(token if text is None else text[start:end]), 0
    while at < len(parts):
        size, word = 1, parts[at].token
        if pattern(f"[{UNSPACED}]").match(word):
            for n in range(2, min(LONGEST_UNSPACED_WORD, len(parts) - at) + 1):
                if (longer := "".join(part.token for part in parts[at : at + n])) in vocab.ids:
                    size, word = n, longer
        known = _known_case(vocab, word)
        if known or len(parts) == 1 or any(map(str.isalnum, word)):
            yield Span(known or word, start + parts[at].start, start + parts[at + size - 1].end)
        at += size
