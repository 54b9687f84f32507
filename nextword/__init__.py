"""Language models that you train on your own text, in minutes, on an ordinary CPU."""

from nextword.api import LanguageModel, load
from nextword.errors import UserError
from nextword.tasks.compress import compress
from nextword.tasks.mix import mix

__all__ = ["LanguageModel", "UserError", "compress", "load", "mix"]
