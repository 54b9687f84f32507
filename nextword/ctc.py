"""Any of our models as pyctcdecode's language model.

decoder = BeamSearchDecoderCTC(Alphabet.build_alphabet(labels), CtcModel("models/rnn-1"))
"""

from pathlib import Path
from typing import Any

from nextword import kenlm
from nextword.errors import UserError, needs_extra
from nextword.tasks.words import lexicon

with needs_extra("ctc"):
    from pyctcdecode.language_model import AbstractLanguageModel

AVERAGE_WORD_LENGTH = 6  # pyctcdecode's own model charges more for a longer unknown start


class CtcModel(AbstractLanguageModel):
    """The parameters mean what they do in pyctcdecode: each word adds `alpha` times its natural
    log-probability, and `beta`; an unknown word's log10 score is moved by `unk_score_offset`.
    Without `score_boundary`, the start and the end of the sentence are not scored."""

    def __init__(
        self,
        path: str | Path,
        alpha: float = 0.5,
        beta: float = 1.5,
        unk_score_offset: float = -10.0,
        score_boundary: bool = True,
    ) -> None:
        self.model = kenlm.Model(path)
        self.alpha, self.beta, self.unk_score_offset = alpha, beta, unk_score_offset
        self.score_boundary = score_boundary

    @property
    def order(self) -> int:
        return self.model.order

    def reset_params(self, **params: Any) -> None:
        for name in params.keys() & {"alpha", "beta", "unk_score_offset", "score_boundary"}:
            setattr(self, name, params[name])

    def get_start_state(self) -> kenlm.State:
        state = kenlm.State()
        if self.score_boundary:
            self.model.BeginSentenceWrite(state)
        else:
            self.model.NullContextWrite(state)
        return state

    def score_partial_token(self, partial_token: str) -> float:
        words, tokenizer = lexicon(self.model.core), self.model.core.tokenizer
        tokens = tokenizer.tokens(partial_token) if words.closed else []
        if not tokens or len(words.token_ids_beginning(tokens[-1])):
            return 0.0
        return self.unk_score_offset * max(1, len(partial_token) / AVERAGE_WORD_LENGTH)

    def score(
        self, prev_state: kenlm.State, word: str, is_last_word: bool = False
    ) -> tuple[float, kenlm.State]:
        log10, _, unknown = self.model.BaseFullScore(prev_state, word, state := kenlm.State())
        log10 += self.unk_score_offset * unknown
        if is_last_word and self.score_boundary:
            log10 += self.model.BaseScore(state, "</s>", kenlm.State())
        return self.alpha * log10 * kenlm.LN10 + self.beta, state

    def save_to_dir(self, filepath: str) -> None:
        raise UserError(
            "pyctcdecode's load_from_dir opens only KenLM's models, so this decoder cannot be "
            "saved; keep the model's folder and make the CtcModel again, or export a count model "
            "with `nextword export --format arpa` and use build_ctcdecoder"
        )
