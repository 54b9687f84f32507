"""Language models that you train on your own text, in minutes, on an ordinary CPU."""

from nextword.errors import UserError
from nextword.models.saved import load

__all__ = ["UserError", "load"]
