"""Words and phrases never to offer or write, in any case."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from nextword.decoding.processors import MAX_WORD_TOKENS, Processor
from nextword.tasks.prompts import case_variants, read_prompt
from nextword.tasks.words import Lexicon, SpelledLexicon
from nextword.tasks.words.lexicon import Spelling

Phrase: TypeAlias = tuple[str, ...]  # case-folded words


def make_bans(lexicon: Lexicon, texts: Iterable[str]) -> "Bans":
    """The bans on `texts`, for a model with this lexicon."""
    texts = [texts] if isinstance(texts, str) else texts
    if isinstance(lexicon, SpelledLexicon):
        return SubwordBans(lexicon, texts)
    return Bans(lexicon, texts)


class Bans:
    """The last word of a banned phrase may not follow its lead: the words before, if any."""

    def __init__(self, lexicon: Lexicon, texts: Iterable[str]) -> None:
        self.lexicon = lexicon
        self.phrases = {phrase for phrase in map(self._read, texts) if phrase}
        self.window = max(map(len, self.phrases), default=0)  # ids that can hold any phrase
        self.words: dict[Phrase, set[str]] = defaultdict(set)  # what may not follow each lead
        for phrase in self.phrases:
            self.words[phrase[:-1]].add(phrase[-1])

    def after(self, history: Sequence[int]) -> set[str]:
        """The case-folded words that may not follow these ids."""
        leads = self._leads(self._recent_words(history))
        return set().union(*(self.words[lead] for lead in leads))

    def processor(self, prompt: Sequence[int]) -> Processor:
        """A logits processor that enforces the bans on what follows `prompt`."""
        ids = {lead: self._token_ids(words) for lead, words in self.words.items()}

        def process(generated: Sequence[int], scores: np.ndarray) -> None:
            for lead in self._leads(self._recent_words(self._history(prompt, generated))):
                scores[ids[lead]] = -np.inf

        return process

    def _read(self, text: str) -> Phrase:
        lexicon = self.lexicon
        words = lexicon.tokenizer.tokens(text)
        if not all(map(lexicon.forms, words)):
            prompt = read_prompt(lexicon, text)
            words = [] if prompt.unknown else lexicon.vocab.decode(prompt.ids)
        return tuple(map(lexicon.tokenizer.fold, words))

    def _token_ids(self, words: Iterable[str]) -> np.ndarray:
        """The tokens that are one of `words`."""
        return self.lexicon.vocab.encode(f for word in words for f in self.lexicon.forms(word))

    def _history(self, prompt: Sequence[int], generated: Sequence[int]) -> list[int]:
        size = self.window + 1
        return [*prompt[-size:], *generated[-size:]][-size:]

    def _recent_words(self, history: Sequence[int]) -> Phrase:
        tokens = self.lexicon.vocab.decode(history[-self.window - 1 :])
        return tuple(map(self.lexicon.tokenizer.fold, tokens))

    def _leads(self, words: Phrase) -> list[Phrase]:
        """The leads with which `words` end, the empty one among them."""
        return [words[at:] for at in range(len(words) + 1) if words[at:] in self.words]


class SubwordBans(Bans):
    """Bans on whole words, however they are spelled: banning `cat` leaves `category`.

    A word that has been spelled as far as a banned one must go on to a longer one. So that the
    model is seldom driven into that corner, the token that would complete a banned word keeps only
    the share of its probability that went to longer words in the training text.
    """

    lexicon: SpelledLexicon

    def __init__(self, lexicon: SpelledLexicon, texts: Iterable[str]) -> None:
        super().__init__(lexicon, texts)
        self.window *= MAX_WORD_TOKENS
        # One token may hold several Han characters or marks, and a phrase may end inside it.
        last_words = {phrase[-1] for phrase in self.phrases if not self._is_open_ended(phrase[-1])}
        for token in lexicon.single_tokens:
            if any(word in token for word in last_words):
                self._ban_where_a_phrase_ends_in(token)

    def processor(self, prompt: Sequence[int]) -> Processor:
        lexicon, ban_single_tokens = self.lexicon, super().processor(prompt)
        penalties = self._penalties()
        adds_letters = np.array([text.lstrip("'-")[:1].isalnum() for text in lexicon.surfaces])
        adds_letters &= lexicon.continues_word

        def process(generated: Sequence[int], scores: np.ndarray) -> None:
            ban_single_tokens(generated, scores)
            history = self._history(prompt, generated)
            words, begun = self._recent_words(history), self._word_begun(history)
            for lead in self._leads(words):
                for id, penalty in penalties.get((lead, ()), {}).items():
                    if not (begun and lexicon.continues_word[id]):
                        scores[id] += penalty
            if not begun:
                return
            for lead in self._leads(self._recent_words(history[: -len(begun)])):
                for id, penalty in penalties.get((lead, begun), {}).items():
                    scores[id] += penalty
            if generated and self._ends_in_banned_word(words):
                known = self._next_in_known_words(words[-1], begun)
                kept = scores[known]
                scores[slice(None) if known else ~adds_letters] = -np.inf
                scores[known] = kept

        return process

    def _read(self, text: str) -> Phrase:
        tokenizer = self.lexicon.tokenizer
        words = [tokenizer.fold(span.token) for span in tokenizer.word_spans(text)]
        # A title's full stop is a mark of its own in subwords.
        return tuple(part for word in words for part in _without_final_stop(word))

    def _token_ids(self, words: Iterable[str]) -> np.ndarray:
        tokens = self.lexicon.single_tokens
        return np.array([id for word in words for id in tokens.get(word, ())], np.intp)

    def _recent_words(self, history: Sequence[int]) -> Phrase:
        return self._read(self.lexicon.text(history[-self.window - 1 :]))

    def _ends_in_banned_word(self, words: Phrase) -> bool:
        return bool(words) and any(words[-1] in self.words[x] for x in self._leads(words[:-1]))

    def _is_open_ended(self, text: str) -> bool:
        return self.lexicon.tokenizer.is_open_ended(text)

    def _ban_where_a_phrase_ends_in(self, token: str) -> None:
        inside = self._read(token)
        for end in range(1, len(inside) + 1):
            for phrase in self.phrases:
                overlap = min(end, len(phrase))
                if phrase[-overlap:] == inside[end - overlap : end]:
                    self.words[phrase[:-overlap]].add(token)

    def _word_begun(self, history: Sequence[int]) -> Spelling:
        """The last ids, if they spell a word that could go on."""
        surfaces, start = self.lexicon.surfaces, len(history)
        while start and self.lexicon.continues_word[history[start - 1]]:
            start -= 1
        if start and surfaces[history[start - 1]].startswith(" "):
            before = surfaces[history[start - 1]]
            if before == " " or self._is_open_ended(before):
                start -= 1
        return tuple(history[start:])

    def _penalties(self) -> dict[tuple[Phrase, Spelling], dict[int, float]]:
        """By lead and the ids of a word so far: the ids that complete a banned word, and what
        to add to their scores."""
        lexicon = self.lexicon
        penalties: dict[tuple[Phrase, Spelling], dict[int, float]] = defaultdict(dict)
        for *lead, word in self.phrases:
            for form in {*case_variants(word), *lexicon.forms(word)}:
                for ids in lexicon.spellings(form, after_word=False):
                    penalties[tuple(lead), ids[:-1]][ids[-1]] = self._log_share_of_longer(form, ids)
        return penalties

    def _next_in_known_words(self, word: str, ids: Spelling) -> list[int]:
        """The ids that go on from `word`, spelled as `ids`, towards a longer known word."""
        lexicon = self.lexicon
        longer = (w for w in lexicon.beginning(word) if w[len(word) : len(word) + 1].isalpha())
        spellings = (own for other in longer for own in lexicon.spellings(other, after_word=False))
        return [own[len(ids)] for own in spellings if own[: len(ids)] == ids and own != ids]

    def _log_share_of_longer(self, word: str, ids: Spelling) -> float:
        lexicon = self.lexicon
        longer = sum(
            lexicon.counts[other]
            for other in lexicon.beginning(word)
            if len(other) > len(word)
            and any(own[: len(ids)] == ids for own in lexicon.spellings(other, after_word=False))
        )
        return math.log(longer / (longer + lexicon.counts.get(word, 0))) if longer else -math.inf


def _without_final_stop(word: str) -> Phrase:
    if len(word) > 1 and word.endswith(".") and word[0].isalpha():
        return word[:-1], "."
    return (word,)
