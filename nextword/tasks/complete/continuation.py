"""Generation from the end of a text box, whose last word may be half typed."""

from collections.abc import Iterator

from nextword.models.base import Model
from nextword.tasks.complete import edits
from nextword.tasks.complete.prose import as_training_lines, needs_line_end
from nextword.tasks.context import Context
from nextword.tasks.generate import GenerationConfig, write
from nextword.tasks.words import lexicon

LONGEST_PROMPT = 1000  # characters


def continue_text(model: Model, text: str, config: GenerationConfig) -> Iterator[str]:
    """Pieces to append to `text`: the rest of its last word, then the rest of the sentence.

    After a finished sentence they make a new one, on the same line.
    """
    text = text[-LONGEST_PROMPT:]
    place, known = edits.find_place(model, text, len(text), False), lexicon(model)
    is_half_typed = not known.forms(place.prefix) and known.beginning(place.prefix)
    prefix = place.prefix if is_half_typed else ""
    prompt = as_training_lines(model, text[: len(text) - len(prefix)])
    context = Context.empty(model).extend(prompt)
    starts_line = not prefix and needs_line_end(context)
    if starts_line:
        context = context.extend("\n")
    pieces = next(write(context, config, 1, prefix), iter(()))
    if starts_line and (first := next(pieces, "")):
        yield edits.gap_before(model, text, first) + first
    yield from pieces
