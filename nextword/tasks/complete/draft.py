"""Keeps the text before the caret at the end of a history, following each edit to it."""

import bisect

from rapidfuzz.distance import Prefix

from nextword.tasks.complete.history import NEW_TEXT, History
from nextword.tasks.complete.prose import TOKEN
from nextword.text.tokenizers import pattern

WINDOW = 500_000  # characters; between one and two windows before the caret are learnt from
UNSETTLED_TOKENS = 3  # that more typing can join into one, as in don + ' + t


class Draft:
    """The tokens that this adds to `history` stay there only while they are in the text."""

    def __init__(self, history: History) -> None:
        self.history, self.text = history, ""
        self.ends: list[int] = []  # of each token in the text
        history.extend([NEW_TEXT])
        self.first_token = len(history)

    def update(self, text: str, end: int) -> None:
        """Follow `text[:end]`, reading only what differs from the last time."""
        text = text[max(0, end // WINDOW - 1) * WINDOW : end]
        if text == self.text:
            return
        shared = len(self.text)
        if not text.startswith(self.text):
            shared = Prefix.similarity(text, self.text)
        kept = max(0, bisect.bisect_right(self.ends, shared) - UNSETTLED_TOKENS)
        self.history.truncate(self.first_token + kept)
        del self.ends[kept:]
        matches = list(pattern(TOKEN).finditer(text, self.ends[-1] if self.ends else 0))
        self.history.extend(match[0] for match in matches)
        self.ends += [match.end() for match in matches]
        self.text = text

    def remove(self) -> None:
        """Leave the history as it was before this draft."""
        self.history.truncate(self.first_token - 1)
