"""The word at the caret: where it lies, and how a suggestion must be written to take its place."""

from typing import NamedTuple

from nextword.models.base import Model
from nextword.tasks.complete.prose import (
    LETTER,
    LONGEST_WORD,
    UNSPACED_LETTER,
    WORD,
    ends_inside_address,
    ends_sentence,
    is_unspaced,
    letter_case,
)
from nextword.tasks.words import lexicon
from nextword.text.tokenizers import pattern

NEARBY = 300  # characters before a word that can bear on its case and spacing
SHORTEST_SHOUT = 6  # capitals in a line with no small letters, which then goes on in capitals
POSSESSIVE = ("'s", "’s", "'S", "’S")
_HALF_TYPED = rf"(?r){WORD}(?:(?<!s)['’])?"  # matched backwards from the caret
_REST_OF_WORD = rf"['’]?{WORD}"
_COMPOUND = rf"(?r)(?:{WORD}-)+"
_TAKES_A_SPACE_BEFORE = rf"{LETTER}|[(\[“‘$£€]"


class Place(NamedTuple):
    """The word `prefix + rest` begins at `start`, and the caret lies between its two parts."""

    start: int
    prefix: str
    rest: str
    before: str  # a little of the text before the word
    after: str  # and of the rest of its line


def find_place(model: Model, text: str, caret: int, finished: bool) -> Place:
    """With `finished`, the letters before the caret are a whole word, and the next is wanted."""
    start, end = caret, caret
    typed = pattern(_HALF_TYPED).match(text, max(0, caret - LONGEST_WORD), caret)
    if typed and not finished:
        start = typed.start() + _elision_length(model, typed[0])
    if start < caret and (rest := pattern(_REST_OF_WORD).match(text, caret, caret + LONGEST_WORD)):
        end = rest.end()
    before = text[max(0, start - NEARBY) : start]
    after = text[end : end + LONGEST_WORD].partition("\n")[0]
    return Place(start, text[start:caret], text[caret:end], before, after)


def _elision_length(model: Model, typed: str) -> int:
    """The length of an opening such as the French l', if the model has it as a word."""
    opening = pattern(rf"{LETTER}+['’]").match(typed)
    return opening.end() if opening and lexicon(model).forms(opening[0]) else 0


def possible_stem(model: Model, place: Place) -> str:
    """The text before the word that may, with it, make one longer word of the model's.

    That is `e-` in `e-mail`, or the last Chinese word, which may be only half typed.
    """
    if place.before.endswith("-"):
        compound = pattern(_COMPOUND).match(place.before)
        return compound[0] if compound else ""
    if place.prefix or model.tokenizer.character_level or not is_unspaced(place.before[-1:]):
        return ""
    run = pattern(rf"(?r){UNSPACED_LETTER}{{1,4}}").match(place.before)
    stems = (run[0][at:] for at in range(len(run[0]))) if run else ()
    return next((stem for stem in stems if lexicon(model).beginning(stem)), "")


def starts_sentence(place: Place) -> bool:
    before = place.before.rstrip(" \"'“‘(")
    return not before or ends_sentence(before)


def in_case(model: Model, word: str, place: Place) -> str:
    """`word` with the capitals and the apostrophe that the writer's typing calls for."""
    prefix, fold = place.prefix, model.tokenizer.fold
    if "’" in prefix or ("’" in place.before and "'" not in prefix):
        word = word.replace("'", "’")
    line = place.before.rpartition("\n")[2] + prefix
    if prefix.isupper() and line.isupper() and sum(map(str.isupper, line)) >= SHORTEST_SHOUT:
        return word.upper()
    if prefix and word.startswith(prefix):
        return word
    if len(prefix) > 1 and prefix.isupper() and prefix[1].isalpha():
        return word.upper()
    if prefix[:1].isupper():
        # The typed capital is kept if it fits, since `str.upper` would not give the Turkish İ.
        return (prefix[0] if fold(prefix[0]) == fold(word[0]) else word[0].upper()) + word[1:]
    uses_capitals = letter_case(lexicon(model)) == "mixed" or place.before != place.before.lower()
    if not prefix and uses_capitals and word.islower() and starts_sentence(place):
        return word[0].upper() + word[1:]
    return word


def as_edit(model: Model, words: str, place: Place) -> tuple[str, int, int]:
    """The text that puts `words` in the place, with its spaces, and the span that it replaces."""
    caret, fold = place.start + len(place.prefix), model.tokenizer.fold
    end, after = caret + len(place.rest), place.after
    if place.rest and not fold(words).endswith(fold(place.rest)) and _is_next_word(model, place):
        end, after = caret, place.rest
    elif place.rest.endswith(POSSESSIVE) and not pattern("['’]").search(words):
        end, after = end - 2, place.rest[-2:]
    elif is_unspaced(words[-1]):  # with no gap to end the word, what follows may be its own end
        end += max(size for size in range(len(after) + 1) if words.endswith(after[:size]))
    if not place.prefix:
        words = gap_before(model, place.before, words) + words
    if pattern(_TAKES_A_SPACE_BEFORE).match(after) and not is_unspaced(words[-1]):
        words += " "
    return words, place.start, end


def gap_before(model: Model, text: str, word: str) -> str:
    """A space, if `word` needs one to follow `text`."""
    is_spaced = model.tokenizer.space_between(text, word) and not ends_inside_address(text)
    return " " if is_spaced else ""


def _is_next_word(model: Model, place: Place) -> bool:
    """Whether the writer is typing in front of a word, as in `the bi|door`, and not inside one."""
    known = lexicon(model).forms
    return (
        place.rest[0].isalpha() and bool(known(place.rest)) and not known(place.prefix + place.rest)
    )
