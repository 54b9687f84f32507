"""What a training script prints when it has finished."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextword.console import shell_line
from nextword.decoding.beam import beam_search
from nextword.decoding.rules import Rules
from nextword.models.base import Model
from nextword.store.load import open_model
from nextword.store.manifest import RUN, find_model, read_record
from nextword.tasks.predict import top_words
from nextword.tasks.prompts import read_prompt


def print_summary(path: Path, prompts: Sequence[str] = ()) -> None:
    """Scores, sample predictions and the command to try next."""
    model, folder = open_model(path), find_model(path)
    record = read_record(path / RUN, "scores")
    print(f"Best model: {folder}")
    print_scores(record["scores"])
    print(f"Learning curve: {path / 'curve.png'}")
    print_samples(model, path, prompts)


def print_scores(scores: dict[str, dict[str, Any]]) -> None:
    for name, score in scores.items():
        stream = score.get("stream_perplexity")
        print(
            f"{name.capitalize()} perplexity: {score['perplexity']:.2f} with each line afresh"
            + (f", {stream:.2f} as a stream" if stream else "")
            + f" ({score['tokens']:,} tokens, {score['oov']:,} unknown)"
        )


def print_samples(model: Model, path: Path, prompts: Sequence[str]) -> None:
    if not prompts:  # the likeliest ways for a line to begin
        openings = top_words(model, model.next_logprobs([model.start()]), 3)[0]
        prompts = [word for word, _ in openings]
    states = model.advance(
        [model.start()] * len(prompts), [read_prompt(model, p).ids for p in prompts]
    )
    for prompt, words in zip(
        prompts, top_words(model, model.next_logprobs(states), 4), strict=True
    ):
        print(f"  {prompt} → " + "  ".join(f"{w} {np.exp(logprob):.0%}" for w, logprob in words))
    for beam in beam_search(model, states[:1], 5, Rules(model, max_length=20))[0][:1]:
        print(f"  {prompts[0]} … {model.tokenizer.join(model.vocab.decode(beam.ids))}")
    print_try_next(path, prompts[0])


def print_try_next(path: Path, prompt: str) -> None:
    script = ["python", "infer.py"] if sys.argv[0].endswith(".py") else ["nextword-infer"]
    words = ["--"] * prompt.startswith("-") + prompt.split()
    print("Try next:", shell_line([*script, "--model", str(path), "--beam-size", "5", *words]))
