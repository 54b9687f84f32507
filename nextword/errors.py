"""The one exception for users' mistakes."""

import contextlib
from collections.abc import Iterator


class UserError(Exception):
    """Something the user can put right. The message is one line: the cause, then the remedy."""


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional feature."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f'this needs {error.name}, from the {extra} extra; run pip install ".[{extra}]" '
            "in nextword's source folder, or add that extra to the wheel or URL you installed"
        ) from None
