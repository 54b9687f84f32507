"""Generation from the end of a text box, whose last word may be half typed."""

from collections.abc import Iterator

from nextword.models.base import Model
from nextword.tasks.complete import caret
from nextword.tasks.complete.prose import as_prompt
from nextword.tasks.context import Context
from nextword.tasks.generate import GenerationConfig, write
from nextword.tasks.words import lexicon

LONGEST_PROMPT = 1000  # characters


def continue_text(model: Model, text: str, config: GenerationConfig) -> Iterator[str]:
    """Pieces to append to `text`: the rest of its last word, then the rest of the sentence.

    After a finished sentence they make a new one, on the same line.
    """
    text = text[-LONGEST_PROMPT:]
    place, known = caret.find_place(model, text, len(text), False), lexicon(model)
    is_half_typed = not known.forms(place.prefix) and known.beginning(place.prefix)
    prefix = place.prefix if is_half_typed else ""
    context = Context.empty(model).extend(as_prompt(model, text[: len(text) - len(prefix)]))
    pieces = next(write(context, config, 1, prefix), iter(()))
    if len(context.text) > len(text) and (first := next(pieces, "")):  # it was given a line end
        yield caret.gap_before(model, text, first) + first
    yield from pieces
