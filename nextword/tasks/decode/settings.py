"""The decoder's settings, apart from it so that the command's flags need no compiler."""

from dataclasses import dataclass

from nextword.options import Options, option

MAX_BEAM = 1024


@dataclass(frozen=True)
class DecodeSettings(Options):
    """The limits of the search, and the strength of hotwords."""

    beam_size: int = option(64, "prefixes kept after each frame", 1, MAX_BEAM)
    beam_threshold: float = option(12.0, "drop prefixes this many nats below the best", 0.1, 1000)
    hotword_weight: float = option(4.0, "added to the score for each word of a hotword", 0, 1000)
