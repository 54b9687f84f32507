"""Text that a model has read, kept so that more can be typed after it."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from nextword.models.base import Model, State
from nextword.tasks.prompts import Prompt, read_prompt
from nextword.tasks.words import NextWord, lexicon, next_words
from nextword.text.tokenizers import SPACE

Checkpoint: TypeAlias = tuple[list[int], State]  # some ids, and the state after them

NOTHING = Prompt([], [])


class Context(NamedTuple):
    """It never changes, so it can be kept and branched from."""

    model: Model
    text: str
    prompt: Prompt
    state: State
    # More typing may change the last tokens. So these are kept too: the length of the part of the
    # text that it cannot change, with that part's tokens; and an earlier state.
    stable: tuple[int, Prompt]
    checkpoint: Checkpoint

    @classmethod
    def empty(cls, model: Model) -> "Context":
        return cls(model, "", NOTHING, model.start(), (0, NOTHING), ([], model.start()))

    def extend(self, more: str) -> "Context":
        """This context with more characters typed. The model reads only what is new."""
        return self._with_text(self.text + more)

    def shorten(self, characters: int) -> "Context":
        """This context without its last characters."""
        text = self.text[: len(self.text) - characters]
        if len(text) < self.stable[0] or self.model.tokenizer.character_level:
            return self._replace(stable=(0, NOTHING))._with_text(text)
        return self._with_text(text)

    def next_word(self) -> NextWord:
        """The distribution of the next whole word."""
        return next_words(self.model, [self.state], [self.prompt.ids])[0]

    def split_unfinished(self) -> tuple["Context", str]:
        """Token healing. If the text ends in the start of a known word, as `l'` is of `l'école`,
        the context before it and that start; otherwise this context and nothing."""
        tokenizer = self.model.tokenizer
        stem = tokenizer.unfinished_word(self.text)
        if stem and not tokenizer.character_level:
            words = lexicon(self.model).beginning(stem)
            if words and not lexicon(self.model).forms(stem):
                return self.shorten(len(stem)), stem
        return self, ""

    def _with_text(self, text: str) -> "Context":
        model, (at, stable) = self.model, self.stable
        cut = at + model.tokenizer.last_break(text[at:])
        ended = text[at:cut]
        if ended.rstrip(" ") == self.text[at:] and not model.tokenizer.character_level:
            stable = self.prompt  # the last word typed has just been ended
        elif ended:
            stable = stable.then(read_prompt(model, ended))
        prompt = stable.then(_read_end(model, text[cut:]))
        ids, state, checkpoint = prompt.ids, self.state, self.checkpoint
        if ids != self.prompt.ids:
            read, state = checkpoint = self._latest_checkpoint(ids)
            if self.text and len(read) < len(stable.ids):
                [state] = model.advance([state], [stable.ids[len(read) :]])
                read, state = checkpoint = stable.ids, state
            [state] = model.advance([state], [ids[len(read) :]])
        return Context(model, text, prompt, state, (cut, stable), checkpoint)

    def _latest_checkpoint(self, ids: list[int]) -> Checkpoint:
        """The longest start of `ids` whose state is at hand."""
        for checkpoint in (self.prompt.ids, self.state), self.checkpoint:
            if ids[: len(checkpoint[0])] == checkpoint[0]:
                return checkpoint
        return [], self.model.start()


def read_contexts(model: Model, texts: Sequence[str]) -> list[Context]:
    """A context for each text, from one call of the model."""
    start, prompts = model.start(), [_read_end(model, text) for text in texts]
    states = model.advance([start] * len(texts), [prompt.ids for prompt in prompts])
    return [
        Context(model, text, prompt, state, (0, NOTHING), ([], start))
        for text, prompt, state in zip(texts, prompts, states, strict=True)
    ]


def _read_end(model: Model, text: str) -> Prompt:
    """Read the end of a prompt. To a character model, a space there begins the next word."""
    prompt = read_prompt(model, text)
    tokenizer = model.tokenizer
    ends_in_space = tokenizer.character_level and text[-1:].isspace() and SPACE in model.vocab.ids
    if ends_in_space and tokenizer.tokens(text + "a")[-2:-1] == [SPACE]:
        return prompt.then(Prompt([model.vocab.ids[SPACE]], []))
    return prompt
