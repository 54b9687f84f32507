"""The one exception for users' mistakes."""


class UserError(Exception):
    """Something the user can put right. The message is one line: the cause, then the remedy."""
