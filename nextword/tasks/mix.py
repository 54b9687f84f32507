"""Save a mixture of models, with weights that are given or fitted to held-out text."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextword.console import log
from nextword.errors import UserError
from nextword.models.base import Sequences
from nextword.models.caches import Cache, NeuralCache, Recent
from nextword.models.mixture import Mixture
from nextword.store.load import open_model
from nextword.store.mixtures import save_mixture
from nextword.store.outputs import check_model_folder, check_outputs, saving_model
from nextword.tasks.score import Perplexity, perplexity
from nextword.text.documents import Reader, Unwrap, read_prose
from nextword.text.encoder import encode_text

DECAYS = (0.9, 0.97, 0.99, 0.995, 0.998)
SHARPNESSES = (6.0, 10.0, 15.0)
EM_ROUNDS = 100
UNKNOWN_SHARE = 0.5  # before fitting. It costs an unknown word of either kind at most one bit


class Fit(NamedTuple):
    """A fitted mixture. Fits sort by the log-probability of the held-out text."""

    logprob: float
    weights: list[float]
    unknown_shares: list[float]
    cache: Cache | NeuralCache


def mix(
    paths: Sequence[str | Path],
    tune: str | Path | None = None,
    out: str | Path | None = None,
    *,
    weights: Sequence[float] | None = None,
    cache: bool = False,
    stream: bool = False,
    encoding: str = "utf-8",
    field: str | None = None,
    unwrap: Unwrap = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Save a mixture of the models at `paths` in `out`; return its weights and held-out score.

    Give `weights`, or a text to `tune` them on. That is read as a stream if there is a `cache`,
    which would otherwise have little in it.
    """
    if out is None or not paths or (tune is None) == (weights is None):
        raise UserError("a mixture needs models, --out, and either --tune or --weights")
    if weights is not None:
        weights = _normalised(weights, len(paths))
        if cache or stream:
            raise UserError("--cache and --stream are for fitting; use --tune, not --weights")
    check_model_folder(Path(out), overwrite)
    check_outputs([out], [*paths, tune], overwrite)
    members = [open_model(path) for path in paths]
    shares = [UNKNOWN_SHARE] * len(members)
    mixture = Mixture(members, weights or [1 / len(members)] * len(members), Cache(), shares)
    facts = {"weights": weights, "unknown_shares": shares, "cache": Cache()._asdict(), "scores": {}}
    if tune is not None:
        text = read_prose([str(tune)], Reader(encoding, field, unwrap))
        ids = encode_text(str(tune), text, mixture.tokenizer, mixture.vocab)
        facts = _tune(mixture, ids, cache, stream or cache)
    with saving_model(Path(out), overwrite) as draft:
        save_mixture(draft, mixture, list(map(Path, paths)), **facts)
    return facts


def _normalised(weights: Sequence[float], count: int) -> list[float]:
    if len(weights) != count or min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise UserError(
            f"--weights needs {count} numbers, one for each model: 0 or more, not all 0"
        )
    return [weight / sum(weights) for weight in weights]


def _tune(mixture: Mixture, ids: np.ndarray, cache: bool, stream: bool) -> dict[str, Any]:
    """What the manifest says of the best mixture for `ids`."""
    sequences = Sequences.of([ids]) if stream else Sequences.sentences(ids, mixture.vocab.eos)
    log.info(f"Scoring {len(ids):,} tokens with each model")
    probs = mixture.member_probs(sequences, None)
    lacked = np.array([mixture.lacked_by(n) for n in range(len(probs))])
    unknown = ids == mixture.vocab.unk
    kinds = lacked[:, ids], np.outer(lacked.any(axis=1), unknown)

    caches: list[Cache | NeuralCache] = [Cache(0.1, d) for d in DECAYS] if cache else [Cache()]
    keys: Any = None
    if cache and mixture.networks:
        caches += [NeuralCache(0.5, 0.99, sharpness) for sharpness in SHARPNESSES]
        keys = mixture.keys(sequences, [mixture.start()])
    empty = [Recent()] * len(sequences.ends)
    best = max(_fit(probs, *kinds, own, own.recall(sequences, keys, empty)) for own in caches)

    total = best.logprob if probs.any(axis=0).all() else -math.inf
    result = Perplexity(perplexity(total, len(ids)), len(ids), int(unknown.sum()))
    return {
        "weights": best.weights,
        "unknown_shares": best.unknown_shares,
        "cache": best.cache._asdict(),
        "scores": {"validation": result._asdict() | {"stream": stream}},
    }


def _fit(
    probs: np.ndarray,
    lacked: np.ndarray,
    unknown: np.ndarray,
    cache: Cache | NeuralCache,
    recalled: np.ndarray,
) -> Fit:
    """Expectation-maximisation, from each member's `probs` under UNKNOWN_SHARE.

    Like them, the masks are [members, tokens]. They mark the tokens whose probability comes out
    of a member's <unk>: those that only other members have, and those that none has.
    """
    possible = probs.any(axis=0)
    if not possible.any():
        raise UserError("these models give the --tune text no probability; add a smoothed one")
    probs, lacked, unknown = probs[:, possible], lacked[:, possible], unknown[:, possible]
    cached, handed_out = recalled[:, possible]
    weights, cache_weight = np.full(len(probs), 1 / len(probs)), cache.weight
    shares = np.full(len(probs), UNKNOWN_SHARE)
    lacked_at, unknown_at = np.nonzero(lacked), np.nonzero(unknown)
    for _ in range(EM_ROUNDS):
        models, left = weights @ probs, 1 - cache_weight * handed_out
        total = left * models + cache_weight * cached
        scale = left / total
        # Each member's expected count of each kind of token, with half a token as a prior.
        to_lacked, to_unknown = (
            0.5 + weights * np.bincount(at[0], probs[at] * scale[at[1]], len(probs))
            for at in (lacked_at, unknown_at)
        )
        weights *= probs @ scale
        weights /= weights.sum()
        cache_weight *= np.mean((cached + (1 - handed_out) * models) / total)
        before, shares = shares, to_lacked / (to_lacked + to_unknown)
        probs[lacked_at] *= (shares / before)[lacked_at[0]]
        probs[unknown_at] *= ((1 - shares) / (1 - before))[unknown_at[0]]
    total = (1 - cache_weight * handed_out) * (weights @ probs) + cache_weight * cached
    fitted = cache._replace(weight=float(cache_weight))
    return Fit(float(np.log(total).sum()), weights.tolist(), shares.tolist(), fitted)
