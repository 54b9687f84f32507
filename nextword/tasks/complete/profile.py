"""The texts that a session has learnt, in an SQLite database.

SQLite's transactions are what make a profile safe against a kill and against two writers.
"""

import contextlib
import os
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nextword.errors import UserError

FILE_NAME = "profile.sqlite3"
FORMAT = 1
LOCK_WAIT_SECONDS = 60


class Changes(NamedTuple):
    """What has been stored since the last look."""

    texts: list[str]
    replaces_all: bool  # something was forgotten, so these are all the texts there are


class Profile:
    """Kept in `folder` or, without one, in memory. Other processes may share the folder."""

    def __init__(self, folder: str | Path | None) -> None:
        self.path = ":memory:" if folder is None else _private_file(Path(folder))
        self.last_row = self.rewrites = 0
        with self._explained():
            self.database = sqlite3.connect(
                self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            weakref.finalize(self, self.database.close)
            self.database.execute("PRAGMA secure_delete = ON")  # overwrite what is forgotten
            self.database.execute("PRAGMA temp_store = MEMORY")
            if self._format() == 0:
                self._create_tables()
            if self._format() > FORMAT:
                raise UserError(f"{self.path} was saved by a newer nextword; upgrade to read it")

    def add(self, texts: Iterable[str]) -> None:
        """Store all of `texts` or, if anything goes wrong, none."""
        with self._transaction("IMMEDIATE") as database:
            database.executemany("INSERT INTO texts (text) VALUES (?)", zip(texts))

    def rewrite(self, change: Callable[[str], str]) -> bool:
        """Apply `change` to every text. Returns whether it altered any."""
        with self._transaction("IMMEDIATE") as database:
            rows = database.execute("SELECT id, text FROM texts")
            changed = [(new, id) for id, text in rows if (new := change(text)) != text]
            database.executemany("UPDATE texts SET text = ? WHERE id = ?", changed)
            if changed:
                database.execute("UPDATE state SET rewrites = rewrites + 1")
        return bool(changed)

    def changes(self) -> Changes:
        """The texts that any writer has stored since the last call."""
        with self._transaction("DEFERRED") as database:
            [rewrites] = database.execute("SELECT rewrites FROM state").fetchone()
            replaces_all = rewrites != self.rewrites
            after = 0 if replaces_all else self.last_row
            query = "SELECT id, text FROM texts WHERE id > ? ORDER BY id"
            rows = database.execute(query, [after]).fetchall()
        self.rewrites = rewrites
        if rows:
            self.last_row = rows[-1][0]
        return Changes([text for _, text in rows], replaces_all)

    def _format(self) -> int:
        return self.database.execute("PRAGMA user_version").fetchone()[0]

    def _create_tables(self) -> None:
        with self._transaction("IMMEDIATE") as database:
            if self._format() == 0:  # another process may have got here first
                database.execute("CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT NOT NULL)")
                database.execute("CREATE TABLE state (rewrites INTEGER NOT NULL)")
                database.execute("INSERT INTO state VALUES (0)")
                database.execute(f"PRAGMA user_version = {FORMAT}")

    @contextlib.contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        with self._explained(), self.database:  # commits, or rolls back
            self.database.execute(f"BEGIN {mode}")
            yield self.database

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"cannot use the profile {self.path} ({error}); check its permissions and the "
                "disk's space or, if it is damaged, restore or delete it"
            ) from None


def _private_file(folder: Path) -> str:
    """The database's path. Only the owner may read what this makes; SQLite's journal follows."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and a profile is a folder; choose another name")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder.absolute() / FILE_NAME
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    return str(path)
