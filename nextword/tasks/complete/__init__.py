"""Autocomplete for a text box, which learns its user's words. See docs/completion.md."""

from nextword.tasks.complete.continuation import continue_text
from nextword.tasks.complete.session import Completion, Session

__all__ = ["Completion", "Session", "continue_text"]
