"""Typed text, read leniently: a model should not be stumped by a capital or a comma."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from operator import contains
from typing import NamedTuple

from nextword.console import log
from nextword.models.base import Model
from nextword.text.tokenizers import UNSPACED, Span, make_tokenizer, pattern
from nextword.text.vocab import Vocab

LONGEST_WORD = 8  # characters, in a script without spaces


class Prompt(NamedTuple):
    ids: list[int]
    unknown: list[str]

    def then(self, more: "Prompt") -> "Prompt":
        return Prompt(self.ids + more.ids, self.unknown + more.unknown)


def read_prompt(model: Model, text: str) -> Prompt:
    vocab, tokens = model.vocab, model.tokenizer.tokens(text)
    if None not in (ids := list(map(vocab.ids.get, tokens))):
        return Prompt(ids, [])  # type: ignore[arg-type]
    words = [span.token for token in tokens for span in as_known(model, Span(token, 0, 0))]
    return Prompt(list(map(vocab.lookup, words)), [w for w in words if w not in vocab.ids])


def read_spans(model: Model, line: str) -> list[Span]:
    """As `read_prompt` reads a line, but with each token's place."""
    spans = model.tokenizer.spans(line.rstrip())
    return [part for span in spans for part in as_known(model, span, line)]


def name_unknown(prompts: Iterable[Prompt]) -> None:
    if words := list(dict.fromkeys(word for prompt in prompts for word in prompt.unknown)):
        more = f" and {len(words) - 20:,} more" if len(words) > 20 else ""
        log.warning("Unknown to the model: %s%s", " ".join(words[:20]), more)


def known_case(vocab: Vocab, token: str) -> str | None:
    forms = token, token.lower(), token.upper(), token.capitalize()
    return next((form for form in forms if form in vocab.ids), None)


def as_known(model: Model, span: Span, text: str | None = None) -> Iterator[Span]:
    """One token as the model's words: in a case that it knows, or else taken apart.

    The parts have true offsets only if the `text` that `span` lies in is given.
    """
    vocab, (token, start, end) = model.vocab, span
    if known := known_case(vocab, token):
        yield Span(known, start, end)
        return
    if model.tokenizer.kind not in ("space", "kenlm") or (token.isascii() and token.isalnum()):
        yield span
        return
    # The model's own text came tokenised, but this has not: split off punctuation, leaving out
    # any that the model never saw, and read unspaced scripts as the longest words it knows.
    parts, at = make_tokenizer("words").spans(token if text is None else text[start:end]), 0
    while at < len(parts):
        size, word = 1, parts[at].token
        if pattern(f"[{UNSPACED}]").match(word):
            for n in range(2, min(LONGEST_WORD, len(parts) - at) + 1):
                if (longer := "".join(part.token for part in parts[at : at + n])) in vocab.ids:
                    size, word = n, longer
        known = known_case(vocab, word)
        if known or len(parts) == 1 or any(map(str.isalnum, word)):
            yield Span(known or word, start + parts[at].start, start + parts[at + size - 1].end)
        at += size


@functools.lru_cache(8)
def by_lower_case(vocab: Vocab) -> dict[str, list[int]]:
    ids: dict[str, list[int]] = {}
    for id, word in enumerate(vocab.words):
        ids.setdefault(word.lower(), []).append(id)
    return ids


class Bans:
    """Words and phrases never to offer, in any case."""

    def __init__(self, model: Model, texts: Iterable[str]) -> None:
        self.words: list[int] = []
        self.phrases: list[list[list[int]]] = []  # for each of its tokens, the ids that spell it
        for text in [texts] if isinstance(texts, str) else texts:
            ids = by_lower_case(model.vocab)
            tokens = [token.lower() for token in model.tokenizer.tokens(text)]
            if not all(token in ids for token in tokens):
                prompt = read_prompt(model, text)
                tokens = [] if prompt.unknown else model.vocab.decode(prompt.ids)
            phrase = [ids[token.lower()] for token in tokens]
            if len(phrase) == 1:
                self.words += phrase[0]
            elif phrase:
                self.phrases.append(phrase)

    def after(self, said: Sequence[int]) -> list[int]:
        """The ids that may not come next."""
        banned = list(self.words)
        for *lead, last in self.phrases:
            if len(said) >= len(lead) and all(map(contains, lead, said[-len(lead) :])):
                banned += last
        return banned
