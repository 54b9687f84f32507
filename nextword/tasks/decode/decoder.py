"""The decoder that `model.decoder(labels)` returns. See docs/speech.md."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nextword.decoding.ctc.kernels import Scoring
from nextword.decoding.ctc.labels import Alphabet, Labels
from nextword.decoding.ctc.search import Search, SearchSpace, Word, label_table
from nextword.errors import UserError
from nextword.models.base import Model
from nextword.tasks.batching import batched
from nextword.tasks.decode.fusion import Fusion, FusionWeights, History
from nextword.tasks.decode.hotwords import Hotwords
from nextword.tasks.decode.settings import MAX_BEAM, DecodeSettings
from nextword.tasks.decode.spoken import LETTER_LOGPROB, UNKNOWN_LOGPROB, SpokenLexicon
from nextword.tasks.weights import fit_weights
from nextword.tasks.wer import word_errors

BATCH_CELLS = 1 << 25  # logits in one batch
CELLS_PER_PREFIX = 1 << 11  # what a place in a beam counts for, which bounds short utterances
TUNING_ROUNDS, TUNING_NBEST = 3, 20


class Transcript(NamedTuple):
    """A hypothesis. `score` is what ranks it; the other two are natural log-probabilities."""

    text: str
    score: float
    acoustic: float
    logprob: float
    words: list[Word]


class Decoder:
    """CTC prefix beam search with shallow fusion. Threads may share it."""

    def __init__(
        self,
        model: Model,
        labels: Labels,
        weights: Sequence[float] = FusionWeights(),
        hotwords: Iterable[str] = (),
        **settings: Any,
    ) -> None:
        if len(weights) != len(FusionWeights()) or not all(map(math.isfinite, weights)):
            raise UserError("the weights must be three finite numbers: model, length and unknown")
        self.settings, self.weights = DecodeSettings(**settings), FusionWeights(*weights)
        self.alphabet = Alphabet(labels)
        self.lexicon = SpokenLexicon(model, self.alphabet)
        self.hotwords = Hotwords([hotwords] if isinstance(hotwords, str) else list(hotwords))
        self._labels = label_table(self.alphabet)
        self._lookahead = self.lexicon.lookahead(self.hotwords.words, self.settings.hotword_weight)

    def decode(self, logits: Any) -> str:
        """The best text for one utterance's [frames, labels] scores."""
        return self.nbest(logits, 1)[0].text

    def decode_batch(self, utterances: Iterable[Any]) -> list[str]:
        """The best text for each utterance. A network's steps are batched across them."""
        return [transcripts[0].text for transcripts in self.nbest_batch(utterances, 1)]

    def nbest(self, logits: Any, count: int = 10) -> list[Transcript]:
        """Up to `count` distinct transcripts, best first, with word timings."""
        return next(self.nbest_batch([logits], count))

    def nbest_batch(self, utterances: Iterable[Any], count: int = 10) -> Iterator[list[Transcript]]:
        """`nbest` for each utterance, yielded as each batch of them is finished."""
        for ranked in self._search(utterances, count):
            yield [transcript for transcript, _ in ranked]

    def stream(self, count: int = 1) -> "Stream":
        """Begin an utterance whose logits arrive in chunks."""
        return Stream(self, count)

    def tune(self, utterances: Mapping[str, Any], references: Mapping[str, str]) -> FusionWeights:
        """Fit `weights` for the fewest word errors on a development set, and return them.

        As in minimum error rate training, each round decodes with the weights so far, and fits new
        ones to the hypotheses of all rounds. They are kept only if they decode the set no worse.
        """
        if missing := utterances.keys() - references.keys():
            raise UserError(f"there is no reference for {min(missing)}; give one for every id")
        if not utterances:
            raise UserError("there is nothing to tune on; give logits and their references")
        features: dict[str, dict[str, list[float]]] = {id: {} for id in utterances}
        trial = copy.copy(self)
        for _ in range(TUNING_ROUNDS):
            for id, ranked in zip(utterances, trial._search(utterances, TUNING_NBEST), strict=True):
                for transcript, history in ranked:
                    weighted = [history.logprob, history.length, history.unknown]
                    rest = transcript.score - float(np.dot(trial.weights, weighted))
                    features[id][transcript.text] = [rest, *weighted]
            errors = [
                [word_errors(text, references[id]) for text in own] for id, own in features.items()
            ]
            tables = [np.array(list(own.values())) for own in features.values()]
            trial.weights = FusionWeights(*fit_weights(tables, errors, self.weights))
        if trial._errors(utterances, references) <= self._errors(utterances, references):
            self.weights = trial.weights
        return self.weights

    def _errors(self, utterances: Mapping[str, Any], references: Mapping[str, str]) -> int:
        texts = zip(utterances, self.decode_batch(utterances), strict=True)
        return sum(word_errors(text, references[id]) for id, text in texts)

    def _search(self, utterances: Any, count: int) -> Iterator[list[tuple[Transcript, History]]]:
        space = self._space(count)
        named = utterances.items() if isinstance(utterances, Mapping) else enumerate(utterances)
        logprobs = (self.alphabet.logprobs(logits, f"utterance {id}") for id, logits in named)
        beam_cells = space.beam_size * CELLS_PER_PREFIX
        for batch in batched(logprobs, BATCH_CELLS, lambda own: max(own.size, beam_cells)):
            search = Search(space, len(batch))
            search.feed(batch)
            yield from _finish(search, count)

    def _space(self, count: int) -> SearchSpace:
        if not 1 <= count <= MAX_BEAM:
            raise UserError(f"cannot give {count} hypotheses; ask for 1 to {MAX_BEAM:,}")
        settings, lexicon = self.settings, self.lexicon
        model, length, unknown = map(float, self.weights)
        scoring = Scoring(
            model,
            length,
            unknown if lexicon.words.closed else 0.0,
            UNKNOWN_LOGPROB,
            LETTER_LOGPROB,
            float(settings.beam_threshold),
            count,
        )
        fusion = Fusion(lexicon, self.weights, self.hotwords, settings.hotword_weight)
        width = max(settings.beam_size, count)
        return SearchSpace(self.alphabet, self._labels, self._lookahead, scoring, width, fusion)


class Stream:
    """One utterance, decoded as it arrives. The result does not depend on where chunks are cut."""

    def __init__(self, decoder: Decoder, count: int) -> None:
        self.search, self.count = Search(decoder._space(count), 1), count

    def feed(self, logits: Any) -> str:
        """Take the next frames, and return the best text so far. Later frames may change it."""
        self.search.feed([self.search.space.alphabet.logprobs(logits)])
        return self.search.partial_text(0)

    def finish(self) -> list[Transcript]:
        """End the utterance, and return its transcripts, best first."""
        return [transcript for transcript, _ in next(_finish(self.search, self.count))]


def _finish(search: Search, count: int) -> Iterator[list[tuple[Transcript, History]]]:
    """The best distinct transcripts of each utterance, with the end of the sentence scored."""
    search.finish()
    beams = [search.prefixes(utterance) for utterance in range(len(search.beams))]
    ended = iter(search.space.scorer.finish([prefix.history for beam in beams for prefix in beam]))
    for beam in beams:
        prefixes = [prefix._replace(history=next(ended)) for prefix in beam]
        best: dict[str, tuple[Transcript, History]] = {}
        for history, acoustic, step in sorted(
            prefixes, key=lambda p: -p.acoustic - p.history.score
        ):
            text, words = search.align(step)
            transcript = Transcript(
                text, acoustic + history.score, acoustic, history.logprob, words
            )
            best.setdefault(text, (transcript, history))
            if len(best) == count:
                break
        yield list(best.values())
