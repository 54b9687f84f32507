"""Fit a mixture's weights to held-out text, and save it as a model."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextword.console import log
from nextword.errors import UserError
from nextword.models.base import Sequences
from nextword.models.caches import Cache, KeyedCache, Recent
from nextword.models.mixture import Mixture
from nextword.store.counts import save_counts
from nextword.store.load import open_model
from nextword.store.manifest import write_manifest
from nextword.store.mixtures import copy_model
from nextword.store.outputs import check_model_folder, check_outputs, saving_model
from nextword.tasks.score import Perplexity, perplexity
from nextword.text.reading import read_text
from nextword.text.tokenizers import make_tokenizer
from nextword.text.vocab import encode_text

DECAYS = (0.9, 0.97, 0.99, 0.995, 0.998)
SHARPNESSES = (6.0, 10.0, 15.0)
ROUNDS = 100


def mix(
    paths: Sequence[str | Path],
    tune: str | Path,
    out: str | Path,
    *,
    cache: bool = False,
    stream: bool = False,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Save the best mixture of the models at `paths`; return its weights and held-out score.

    `tune` is read as a stream if there is a `cache`, which would otherwise have little in it.
    """
    check_model_folder(Path(out), overwrite)
    check_outputs([out], [*paths, tune], overwrite)
    members = [open_model(path) for path in paths]
    rules = [make_tokenizer() if m.tokenizer.kind == "kenlm" else m.tokenizer for m in members]
    for path, theirs in zip(paths, rules, strict=True):
        if theirs != rules[0]:
            raise UserError(
                f"{paths[0]} and {path} have different tokenisers ({rules[0]}, and {theirs}); "
                "train them with the same tokeniser options"
            )
    mixture = Mixture(members, [1 / len(members)] * len(members))
    ids = encode_text(str(tune), read_text([str(tune)], encoding), mixture.tokenizer, mixture.vocab)
    stream = stream or cache
    sequences = Sequences.of([ids]) if stream else Sequences.sentences(ids, mixture.vocab.eos)
    log.info(f"Scoring {len(ids):,} tokens with each model")
    probs = mixture.member_probs(sequences, None)
    tries: list[Cache | KeyedCache] = [Cache(0.1, d) for d in DECAYS] if cache else [Cache()]
    keys: Any = None
    if cache and mixture.networks:
        tries += [KeyedCache(0.5, 0.99, sharpness) for sharpness in SHARPNESSES]
        keys = mixture.keys(sequences, [mixture.start()])
    empty = [Recent()] * len(sequences.ends)
    logprob, weights, best = max(_fit(probs, c, c.recall(sequences, keys, empty)) for c in tries)
    total = logprob if probs.any(0).all() else -math.inf
    result = Perplexity(
        perplexity(total, len(ids)), len(ids), int((ids == mixture.vocab.unk).sum())
    )
    scores = {"validation": result._asdict() | {"stream": stream}}
    facts = {"weights": weights, "cache": best._asdict(), "scores": scores}
    with saving_model(Path(out), overwrite) as draft:
        for number, (path, member) in enumerate(zip(paths, members, strict=True), 1):
            folder = draft / f"member-{number}"
            folder.mkdir()
            if Path(path).is_dir():
                copy_model(Path(path), folder)
            else:
                save_counts(folder, member.trie, member.vocab, member.tokenizer)  # type: ignore[attr-defined]
        write_manifest(draft, "mixture", mixture.vocab, mixture.tokenizer, **facts)
    return facts


def _fit(
    probs: np.ndarray, cache: Cache | KeyedCache, recalled: np.ndarray
) -> tuple[float, list[float], Cache | KeyedCache]:
    """Expectation-maximisation. Returns the log-likelihood, and the weights that give it."""
    possible = probs.any(0)
    if not possible.any():
        raise UserError("these models give the --tune text no probability; add a smoothed one")
    own, everyone = recalled[:, possible]
    probs, weights, share = probs[:, possible], np.full(len(probs), 1 / len(probs)), cache.weight
    for _ in range(ROUNDS):
        models = weights @ probs
        total = (1 - share * everyone) * models + share * own
        weights *= probs @ ((1 - share * everyone) / total)
        weights /= weights.sum()
        share *= np.mean((own + (1 - everyone) * models) / total)
    return float(np.log(total).sum()), weights.tolist(), cache._replace(weight=float(share))
