"""To be deleted once its callers pass `max_length` to `beam_search`."""

from typing import Any


class Rules:
    def __init__(self, model: Any, max_length: int, no_repeat: int = 0) -> None:
        self.max_length = max_length
