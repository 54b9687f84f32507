"""Each client's completion session. They live in memory, and only their owners know their ids."""

import secrets
import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException

from nextword.errors import UserError
from nextword.tasks.complete import Session

MAX_SESSIONS = 256
MAX_SESSION_CHARACTERS = 2_000_000  # its text and all that it has learnt
MAX_CHARACTERS = 20_000_000  # of all sessions together, which take about 15 bytes for each


@dataclass
class Client:
    """A session, with the text that it was last sent. Hold `lock` while using it."""

    session: Session
    text: str = ""
    learnt: int = 0  # characters
    lock: threading.Lock = field(default_factory=threading.Lock)

    def edit(self, keep: int, more: str) -> str:
        """The first `keep` characters of the last text, and then `more`."""
        if keep > len(self.text):
            raise UserError(f"keep is {keep}, but the session has {len(self.text)} characters")
        _check_size(self.learnt + keep + len(more))
        self.text = self.text[:keep] + more
        return self.text

    def learn(self, text: str) -> None:
        _check_size(self.learnt + len(self.text) + len(text))
        self.session.learn(text)
        self.learnt += len(text)


def _check_size(characters: int) -> None:
    if characters > MAX_SESSION_CHARACTERS:
        raise UserError(f"a session holds {MAX_SESSION_CHARACTERS:,} characters; start another")


class Sessions:
    """When there are too many, or they hold too much, the longest unused ones end."""

    def __init__(self) -> None:
        self.clients: OrderedDict[str, Client] = OrderedDict()

    def open(self, session: Session) -> str:
        id = secrets.token_urlsafe()
        self.clients[id] = Client(session)
        self._make_room()
        return id

    def __getitem__(self, id: str) -> Client:
        if id not in self.clients:
            raise HTTPException(410, "that session has ended; start another at /api/sessions")
        self.clients.move_to_end(id)
        self._make_room()
        return self.clients[id]

    def _make_room(self) -> None:
        characters = sum(len(client.text) + client.learnt for client in self.clients.values())
        while len(self.clients) > MAX_SESSIONS or characters > MAX_CHARACTERS:
            _, client = self.clients.popitem(last=False)
            characters -= len(client.text) + client.learnt
