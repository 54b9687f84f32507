"""Chooses what to offer at the caret: the likeliest words, the user's names, and a phrase."""

from nextword.models.base import Model
from nextword.tasks.complete import edits
from nextword.tasks.complete.edits import Place
from nextword.tasks.complete.history import History
from nextword.tasks.complete.prose import (
    LETTER,
    TOKEN,
    as_training_lines,
    is_unspaced,
    needs_line_end,
)
from nextword.tasks.complete.ranking import Guess, Prediction, Ranker
from nextword.tasks.context import Context
from nextword.text.tokenizers import pattern

CONTEXT_STEP = 400  # characters; the model reads between one and two steps before the word
PHRASE_PROB = 0.5  # a phrase is offered while it is likelier than not
LONGEST_PHRASE = 8  # words
NAME_LETTERS = 2  # after which a name that the user has written is sure to be offered
RECENT_NAME = 300  # tokens


class Suggester:
    """Keeps what the model has read of the text, so that the next keystroke costs little."""

    def __init__(self, model: Model) -> None:
        self.model, self.fold = model, model.tokenizer.fold
        self._predictions: dict[str, Prediction] = {}  # by their texts

    def suggest(self, history: History, text: str, place: Place, top: int) -> list[Guess]:
        """`history` ends where the place begins. Guesses come in the case that suits it."""
        ranker = Ranker(self._read_before(text, place.start, bool(place.prefix)), history)
        free_capital = place.prefix[:1].isupper() and edits.starts_sentence(place)
        guesses = ranker.rank(place.prefix, top, free_capital)
        if stem := edits.possible_stem(self.model, place):
            endings = self._endings(text, place, stem, top)
            guesses = self._merged(guesses, endings, ranker.forecast.model_share)
        if not guesses:
            return []

        def written(guess: Guess) -> Guess:
            return Guess(edits.in_case(self.model, guess.word, place), guess.prob)

        best, typed = written(next(iter(guesses.values()))), self.fold(place.prefix)
        is_mid_text = any(map(str.isalnum, place.rest + place.after))
        phrase = [] if is_mid_text or top == 1 else self._phrase(ranker, best)
        if typed in guesses and written(guesses[typed]).word == place.prefix:
            del guesses[typed]  # the edit would change nothing
        names = self._names(ranker, guesses, place.prefix)[: top - 1]
        others = [key for key in guesses if key not in names]
        phrase = phrase[: top - len(names) - bool(others)]
        chosen = {*names, *others[: top - len(names) - len(phrase)]}
        words = [written(guess) for key, guess in guesses.items() if key in chosen]
        return sorted(words + phrase, key=lambda guess: -guess.prob)

    def _endings(self, text: str, place: Place, stem: str, top: int) -> list[Guess]:
        """The rest of the model's words that begin with `stem`, which is just before the place."""
        prediction = self._read_before(text, place.start - len(stem), is_word_begun=True)
        longer = Ranker(prediction, History(self.fold)).rank(stem + place.prefix, top)
        return [
            Guess(word[len(stem) :], prob)
            for key, (word, prob) in longer.items()
            if key.startswith(self.fold(stem)) and len(word) > len(stem)
        ]

    def _merged(
        self, guesses: dict[str, Guess], endings: list[Guess], share: float
    ) -> dict[str, Guess]:
        """The endings get up to `share` of the probability, and the guesses the rest."""
        rest = 1 - share * sum(prob for _, prob in endings)
        merged = {key: Guess(word, rest * prob) for key, (word, prob) in guesses.items()}
        for word, prob in endings:
            key = self.fold(word)
            merged[key] = Guess(word, share * prob + (merged[key].prob if key in merged else 0))
        return dict(sorted(merged.items(), key=lambda item: -item[1].prob))

    def _names(self, ranker: Ranker, guesses: dict[str, Guess], prefix: str) -> list[str]:
        """The user's names that get a place however unlikely: the latest, and any recent ones."""
        if len(prefix) < NAME_LETTERS:
            return []
        history, typed = ranker.history, self.fold(prefix)
        ages = sorted(
            (len(history) - history.uses[key][-1], key)
            for key in guesses
            if key.startswith(typed) and ranker.is_name(key)
        )
        return [key for n, (age, key) in enumerate(ages) if n == 0 or age <= RECENT_NAME]

    def _phrase(self, ranker: Ranker, first: Guess) -> list[Guess]:
        """The likeliest words after `first`, by greedy search, if any are likely enough."""
        phrase, prob = first
        prompt = ranker.prediction.context.text
        for _ in range(LONGEST_PHRASE - 1):
            if prob < PHRASE_PROB:
                break
            gap = "" if is_unspaced(phrase[-1]) else " "
            following = self._read(prompt + phrase + gap, keep=prompt)
            ranker = Ranker(following, ranker.history, pattern(TOKEN).findall(self.fold(phrase)))
            word, chance = next(iter(ranker.rank("", 1).values()), Guess("", 0))
            if prob * chance < PHRASE_PROB:
                break
            phrase += edits.gap_before(self.model, phrase, word) + word
            prob *= chance
        return [] if phrase == first.word else [Guess(phrase, prob)]

    def _read_before(self, text: str, end: int, is_word_begun: bool) -> Prediction:
        """After the last part of `text[:end]`, whose start moves only now and then."""
        start = max(0, end // CONTEXT_STEP - 1) * CONTEXT_STEP
        prompt = text[start:end]
        if start:
            prompt = pattern(rf"^{LETTER}*\s*").sub("", prompt)
        prompt = as_training_lines(self.model, prompt)
        prediction = self._read(prompt)
        if is_word_begun:
            return prediction
        if needs_line_end(prediction.context):
            return self._read(prompt + "\n", keep=prompt)
        return self._read(prompt + edits.gap_before(self.model, prompt, "a"), keep=prompt)

    def _read(self, prompt: str, keep: str | None = None) -> Prediction:
        """Have the model read `prompt`, going on from the longest part that it has read already.

        Only the predictions whose texts continue `keep`, by default the prompt, are kept.
        """
        if prompt not in self._predictions:
            known = max(
                (text for text in self._predictions if prompt.startswith(text)), default=None
            )
            context = (
                Context.empty(self.model) if known is None else self._predictions[known].context
            )
            prediction = Prediction(context.extend(prompt[len(context.text) :]))
            keep = prompt if keep is None else keep
            kept = [item for item in self._predictions.items() if item[0].startswith(keep)]
            self._predictions = dict(kept[:1] + kept[1:][-LONGEST_PHRASE:]) | {prompt: prediction}
        return self._predictions[prompt]
