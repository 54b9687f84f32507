"""Several networks that train side by side, each on its own loss, and then average their logits.

Each member has its own layers, and its own columns of the embedding tables. So the members' hidden
vectors, concatenated, give the sum of their logits, and an ensemble runs like any other network.
"""

import functools
from typing import Any

from nextword.engine import paddle
from nextword.training.layers import Layers, Network, NetworkBuilder


def ensemble(lm: NetworkBuilder) -> NetworkBuilder:
    """Make a script's `lm` build as many members as --ensemble asks for."""

    @functools.wraps(lm)
    def build(settings: Any, layers: Layers) -> Network:
        if settings.ensemble == 1:
            return lm(settings, layers)
        members = [lm(settings, layers.for_member(n)) for n in range(settings.ensemble)]
        hidden = paddle.concat([member.hidden for member in members], axis=1)
        if layers.mode != "train":  # in training, the loss takes each member's columns apart
            hidden /= settings.ensemble
        if members[0].memory is None:
            return Network(members[0].words, hidden)
        next_memory = paddle.concat([member.next_memory for member in members], axis=1)
        return Network(members[0].words, hidden, layers.feeds["memory"], next_memory)

    return build
