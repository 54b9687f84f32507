"""The whole words that a model knows, and their ids."""

import functools
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from nextword.tasks.prompts import read_prompt
from nextword.text.tokenizers import EOS, LABELS, SPACE, UNK, SpellingTokenizer, Tokenizer, pattern
from nextword.text.vocab import Vocab

Spelling: TypeAlias = tuple[int, ...]  # the ids of one word

INVISIBLE = r"[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]*"
NOT_WORDS = {UNK, EOS, *LABELS.values()}


class Lexicon:
    """The words of a model in which each is one token. Its tables are built on first use."""

    closed = True  # a word outside `counts` is `<unk>`

    def __init__(self, vocab: Vocab, tokenizer: Tokenizer) -> None:
        self.vocab, self.tokenizer = vocab, tokenizer
        self.continues_word = np.zeros(len(vocab), bool)  # the tokens that can lengthen a word

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        """Each word or mark that may be offered, with its count in the training text."""
        counts = dict(zip(self.vocab.words, self.vocab.counts.tolist(), strict=True))
        for token in self.vocab.decode(self.hidden):
            del counts[token]
        return counts

    @functools.cached_property
    def hidden(self) -> np.ndarray:
        """The ids never to offer as words: `<unk>`, `<eos>` and tokens that show nothing."""
        vocab = self.vocab
        odd = [id for id, token in enumerate(vocab.words) if not token.isprintable()]
        invisible = [id for id in odd if pattern(INVISIBLE).fullmatch(vocab.words[id])]
        return np.array([vocab.unk, vocab.eos, *invisible])

    @functools.cached_property
    def unwritable(self) -> np.ndarray:
        """The ids never to generate."""
        return self.hidden[self.hidden != self.vocab.eos]

    @functools.cached_property
    def marks(self) -> np.ndarray:
        """The ids of tokens that are not words proper: punctuation, symbols and labels."""
        return np.flatnonzero([not is_word(token) for token in self.vocab.words])

    def ids(self, text: str, after_space: bool = True, line_start: bool = False) -> list[int]:
        """The ids of a word, a mark or a short run of text, read leniently as prompts are."""
        return read_prompt(self, text).ids

    def ids_after(self, previous: str, word: str) -> list[int]:
        """The ids of `word` after the word `previous`, which is empty at the start of a line."""
        if self.closed or not previous:
            return self.ids(word, line_start=not previous)
        return self.ids(word, self.tokenizer.space_between(previous, word))

    def beginning(self, prefix: str) -> list[str]:
        """The words that begin with `prefix` in any case, in alphabetical order."""
        return self._alphabetical[1][self._range(prefix)]

    def token_ids_beginning(self, prefix: str) -> np.ndarray:
        """The ids of `beginning(prefix)`, where each word is a token."""
        return self._alphabetical_ids[self._range(prefix)]

    def forms(self, word: str) -> list[str]:
        """The known words that differ from `word` only in case, commonest first."""
        keys, words = self._alphabetical
        key = self.tokenizer.fold(word)
        return words[bisect_left(keys, key) : bisect_left(keys, key + "\0")]

    def _range(self, prefix: str) -> slice:
        keys, key = self._alphabetical[0], self.tokenizer.fold(prefix)
        return slice(bisect_left(keys, key), bisect_left(keys, key + "\U0010ffff"))

    @functools.cached_property
    def _alphabetical(self) -> tuple[list[str], list[str]]:
        """The case-folded words in order, and the words themselves."""
        words = sorted(self.counts, key=self.counts.__getitem__, reverse=True)
        keys = list(map(self.tokenizer.fold, words))
        order = sorted(range(len(words)), key=keys.__getitem__)
        return [keys[at] for at in order], [words[at] for at in order]

    @functools.cached_property
    def _alphabetical_ids(self) -> np.ndarray:
        return self.vocab.encode(self._alphabetical[1]).astype(np.intp)


class SpelledLexicon(Lexicon):
    """The words of a subword or character model: those of its training text, and each token
    that stands alone, such as a mark or a Han character."""

    closed = False
    tokenizer: SpellingTokenizer

    def __init__(self, vocab: Vocab, tokenizer: Tokenizer) -> None:
        super().__init__(vocab, tokenizer)
        self.surfaces = list(map(self.tokenizer.surface, vocab.words))
        self.continues_word = np.array(self.tokenizer.continues_word(vocab.words))
        self._spellings: dict[tuple[str, bool], Spelling] = {}

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter(self.tokenizer.word_counts)
        for word, ids in self.single_tokens.items():
            counts[word] = int(self.vocab.counts[ids].sum())
        return dict(counts)

    @functools.cached_property
    def unwritable(self) -> np.ndarray:
        """Also the tokens that training never saw, most of which are stray bytes."""
        unseen = self.vocab.counts == 0
        unseen[self.hidden] = True
        unseen[self.vocab.eos] = False
        return np.flatnonzero(unseen)

    def ids(self, text: str, after_space: bool = True, line_start: bool = False) -> list[int]:
        if self.tokenizer.character_level:
            ids = read_prompt(self, text).ids
            spaced = after_space and not line_start and self.tokenizer.spell([text], True)[0]
            return [self.vocab.lookup(SPACE), *ids] if spaced and spaced[0] == SPACE else ids
        if after_space or line_start:
            return read_prompt(self, text).ids
        [tokens] = self.tokenizer.spell([self.tokenizer.normalise(text)], after_space=False)
        return list(map(self.vocab.lookup, tokens))

    def spellings(self, word: str, after_word: bool) -> list[Spelling]:
        """The ways to write a normalised word: after a space, and attached to what came before.

        Straight after another word it cannot be attached, unless it is a mark or is Chinese.
        """
        if word in self.single_tokens:
            return [(id,) for id in self.single_tokens[word]] + self._with_gap_token(word)
        found = [self._spelling(word, after_space=True)]
        if not (after_word and self.tokenizer.is_open_ended(word[:1])):
            found.append(self._spelling(word, after_space=False))
        return [ids for ids in dict.fromkeys(found) if ids and self.vocab.unk not in ids]

    def _with_gap_token(self, word: str) -> list[Spelling]:
        spaced = self._spelling(word, after_space=True)
        return [spaced] if len(spaced) > 1 and self.vocab.unk not in spaced else []

    def _spelling(self, word: str, after_space: bool) -> Spelling:
        found = self._spellings.get((word, after_space))
        if found is None:
            [tokens] = self.tokenizer.spell([word], after_space)
            found = tuple(map(self.vocab.lookup, tokens))
            if word in self.counts:
                self._spellings[word, after_space] = found
        return found

    def text(self, ids: Sequence[int]) -> str:
        """What `ids` spell."""
        return self.tokenizer.join(self.vocab.decode(ids))

    @functools.cached_property
    def single_tokens(self) -> dict[str, list[int]]:
        """The words that are complete in one token, with or without a space before them."""
        ids: dict[str, list[int]] = {}
        unwritable = set(self.unwritable.tolist())
        for id, surface in enumerate(self.surfaces):
            word = surface.strip()
            stands_alone = word in NOT_WORDS or not self.tokenizer.has_letters(word)
            if word and stands_alone and id not in unwritable:
                ids.setdefault(word, []).append(id)
        return ids


def is_word(token: str) -> bool:
    """Whether `token` is a word or a number, and not a mark or a label."""
    return token not in NOT_WORDS and any(map(str.isalnum, token))
