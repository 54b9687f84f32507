"""Text as people type it: where its words and sentences lie, whatever a model's tokeniser does."""

import functools
import math

from nextword.models.base import Model
from nextword.tasks.context import Context
from nextword.tasks.words import Lexicon, lexicon
from nextword.text.tokenizers import TITLE, UNSPACED, pattern
from nextword.text.vocab import Vocab

LETTER = rf"[\w--[{UNSPACED}]]"
UNSPACED_LETTER = rf"[\w&&[{UNSPACED}]]"
WORD = rf"{LETTER}+(?:['’]{LETTER}+)*"
TOKEN = rf"{WORD}|\n\s*|\S\p{{M}}*"  # so each Chinese character and each mark is a token
LONGEST_WORD = 60  # characters
NEARLY_ALL = 0.99

SENTENCE_MARKS = (".", "!", "?", "。", "！", "？")
_CLOSERS = r"['\"’”)\]」』）]{0,3}"
_SENTENCE_END = rf"(?:[.!?](?<!\b(?:{TITLE}|\p{{Lu}}\.)|\.\.)|[。！？]){_CLOSERS}"
_UNFINISHED_ADDRESS = r"(?r)(?:@|://|\bwww\.)(?:[\w\-]+\.)?"
_WRAPPED_LINE = 50  # characters; a shorter line was probably ended on purpose
_SOFT_BREAK = (
    rf"\n(?<=\S[^\S\n]?\n)(?<![.!?:。！？：]{_CLOSERS}[^\S\n]?\n)"
    rf"(?:(?=[^\S\n]*\p{{Ll}})|(?<=[^\n]{{{_WRAPPED_LINE}}}\n)(?![^\S\n]*[\n\-*•]))"
)


def is_unspaced(text: str) -> bool:
    """Whether `text` begins with a letter of a script that has no spaces, such as Chinese."""
    return not text.isascii() and bool(pattern(UNSPACED_LETTER).match(text))


def ends_sentence(text: str) -> bool:
    """Whether `text` ends with a sentence's closing mark, white space apart."""
    end = text[-LONGEST_WORD:]
    return bool(pattern(rf"{_SENTENCE_END}\s*$").search(end)) and not ends_inside_address(end)


def ends_inside_address(text: str) -> bool:
    """Whether `text` ends in an e-mail or web address that has yet to be finished."""
    return bool(pattern(_UNFINISHED_ADDRESS).match(text[-LONGEST_WORD:]))


def as_training_lines(model: Model, text: str) -> str:
    """`text` with its line ends where the model's training text would have had them.

    A hard-wrapped sentence is rejoined and, for a model of one sentence a line, a finished sentence
    ends its line. Only white space is exchanged, so every offset still holds.
    """
    text = pattern(_SOFT_BREAK).sub(" ", text)
    if has_sentence_lines(model.vocab):
        text = pattern(rf"{_SENTENCE_END}\K (?!\s*\n| *\p{{Ll}})").sub("\n", text)
    return text


def needs_line_end(context: Context) -> bool:
    """Whether the text stops at a mark after which the model expects `<eos>`, and not a word."""
    model, text = context.model, context.text
    if text[-1:].isspace() or not ends_sentence(text):
        return False
    if not lexicon(model).forms(text[-1]):
        return has_sentence_lines(model.vocab)
    return context.next_word().line_end > math.log(0.5)


@functools.lru_cache(8)
def has_sentence_lines(vocab: Vocab) -> bool:
    """Whether most sentences of the training text ended a line. An ARPA file is taken to be so."""
    marks = [id for id, word in enumerate(vocab.words) if word.endswith(SENTENCE_MARKS)]
    return bool(2 * vocab.counts[vocab.eos] >= vocab.counts[marks].sum())


@functools.lru_cache(8)
def letter_case(known: Lexicon) -> str:
    """`lower` or `upper`, if nearly all of the model's words are in that case; or `mixed`."""
    words = [word for word in known.counts if word.lower() != word.upper()]
    for case, is_in_case in {"lower": str.islower, "upper": str.isupper}.items():
        if sum(map(is_in_case, words)) >= NEARLY_ALL * len(words):
            return case
    return "mixed"
