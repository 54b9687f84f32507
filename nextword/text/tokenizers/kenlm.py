"""The tokeniser of an ARPA file, which reads text as KenLM does."""

from nextword.text.tokenizers.cleaning import Substitution
from nextword.text.tokenizers.patterns import EOS, UNK
from nextword.text.tokenizers.space import SpaceTokenizer

BOS = "<s>"
# An ARPA file's names for our tokens. There `<eos>` is a word like any other, so it is disguised.
ARPA_NAMES = {"</s>": EOS, "<UNK>": UNK, EOS: EOS + "\u2060"}


class KenlmTokenizer(SpaceTokenizer):
    """Splits at ASCII white space, and changes nothing."""

    kind = "kenlm"
    verbatim = True

    def normalise(self, piece: str) -> str:
        return EOS if piece in ("\n", BOS) else ARPA_NAMES.get(piece, piece)

    def _piece_pattern(self) -> str:
        return r"[^ \t-\r]"

    def _split(self, text: str) -> list[str]:
        if text.isascii() and text.isprintable():
            return text.split()
        return self._splitter.findall(text)

    def _cleaning(self, text: str) -> list[Substitution]:
        return []
