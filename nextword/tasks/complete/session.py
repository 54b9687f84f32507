"""One user's completions, and the words and phrases that they have taught."""

import threading
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import regex

from nextword.errors import UserError
from nextword.models.base import Model
from nextword.tasks.complete import edits
from nextword.tasks.complete.draft import Draft
from nextword.tasks.complete.history import NEW_TEXT, History
from nextword.tasks.complete.profile import Profile
from nextword.tasks.complete.prose import LETTER, is_unspaced
from nextword.tasks.complete.suggester import Suggester

MAX_TOP = 1000


class Completion(NamedTuple):
    """Put `text` in place of the characters from `start` to `end`."""

    text: str
    start: int
    end: int
    prob: float


class Session:
    """Learns in memory and, given a `profile` folder, on disk. The model itself never changes."""

    def __init__(self, model: Model, profile: str | Path | None = None) -> None:
        self.model, self._profile = model, Profile(profile)
        self._is_shared = profile is not None  # so other writers may change it at any time
        self._history = History(self.model.tokenizer.fold)
        self._draft = Draft(self._history)
        self._suggester = Suggester(model)
        self._lock = threading.Lock()

    def complete(
        self, text: str, top: int = 3, caret: int | None = None, finished: bool = False
    ) -> list[Completion]:
        """Up to `top` edits at `caret`, by default the end. One may be a phrase.

        `finished` says that the word before the caret is whole, as when it has just been accepted.
        """
        caret = len(text) if caret is None else caret
        if not 0 <= caret <= len(text):
            raise UserError(f"the caret cannot be at {caret}; it must be from 0 to {len(text)}")
        if not 1 <= top <= MAX_TOP:
            raise UserError(f"--top cannot be {top}; it must be from 1 to {MAX_TOP}")
        place = edits.find_place(self.model, text, caret, finished)
        with self._lock:
            if self._is_shared:
                self._read_profile()
            self._draft.update(text, place.start)
            offers = self._suggester.suggest(self._history, text, place, top)
        return [Completion(*edits.as_edit(self.model, word, place), p) for word, p in offers]

    def learn(self, text: str | Iterable[str]) -> None:
        """Take in a finished text, or several."""
        texts = [_storable(one) for one in ([text] if isinstance(text, str) else text)]
        with self._lock:
            self._profile.add(filter(str.strip, texts))
            self._read_profile()

    def forget(self, word: str) -> bool:
        """Erase a word or phrase, in any case, from all that was learnt. False if it was absent."""
        if not word.strip():
            raise UserError("there is nothing to forget; give a word")
        uses = _pattern_for(_storable(word).strip())
        with self._lock:
            was_known = self._profile.rewrite(lambda text: uses.sub(NEW_TEXT, text))
            self._read_profile()
        return was_known

    def _read_profile(self) -> None:
        texts, replaces_all = self._profile.changes()
        if texts or replaces_all:
            self._draft.remove()
            if replaces_all:
                self._history = History(self.model.tokenizer.fold)
            for text in texts:
                self._history.add_text(text)
            self._draft = Draft(self._history)


def _storable(text: str) -> str:
    """In composed form, and without the lone surrogates that UTF-8 cannot hold."""
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def _pattern_for(words: str) -> "regex.Pattern[str]":
    """Matches `words` in any case and with any white space, but not inside a longer word."""
    body = r"\s+".join(map(regex.escape, words.replace("’", "'").split())).replace("'", "['’]")
    before = "" if is_unspaced(words[0]) else f"(?<!{LETTER})"
    after = "" if is_unspaced(words[-1]) else f"(?!{LETTER})"
    return regex.compile(before + body + after, regex.VERSION1 | regex.IGNORECASE)
