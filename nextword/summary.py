"""What a training script prints when it has finished."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nextword.console import shell_line
from nextword.models.base import Model
from nextword.store.load import open_model
from nextword.store.manifest import RUN, find_model, read_record
from nextword.tasks.context import Context, read_contexts
from nextword.tasks.generate import GenerationConfig, search
from nextword.tasks.predict import predict, predict_batch


def print_summary(path: Path, prompts: Sequence[str] = ()) -> None:
    """Scores, sample predictions and the command to try next."""
    model, folder = open_model(path), find_model(path)
    record = read_record(path / RUN, "scores")
    print(f"Best model: {folder}")
    print_scores(record["scores"])
    print(f"Learning curve: {path / 'curve.png'}")
    print_samples(model, path, prompts)


def print_scores(scores: dict[str, dict[str, Any]]) -> None:
    """The perplexity of each held-out text."""
    for name, score in scores.items():
        stream = score.get("stream_perplexity")
        print(
            f"{name.capitalize()} perplexity: {score['perplexity']:.2f} line by line"
            + (f", {stream:.2f} as a stream" if stream else "")
            + f" ({score['tokens']:,} tokens, {score['oov']:,} unknown)"
        )


def print_samples(model: Model, path: Path, prompts: Sequence[str]) -> None:
    """The next words after each prompt, and the likeliest ending of the first."""
    if not prompts:  # the likeliest words for a line to begin with
        openings = [word for word, _ in predict(Context.empty(model), top=20)]
        prompts = sorted(openings, key=lambda word: not word[:1].isalnum())[:3] or [""]
    contexts = read_contexts(model, prompts)
    for prompt, words in zip(prompts, predict_batch(contexts, top=4), strict=True):
        print(f"  {prompt} → " + "  ".join(f"{word} {prob:.0%}" for word, prob in words))
    [endings] = search(contexts[:1], GenerationConfig(beam_size=5, max_length=20))
    for ending in endings[:1]:
        print(f"  {prompts[0]} … {''.join(ending.pieces).lstrip(' ')}")
    print_try_next(path, prompts[0])


def print_try_next(path: Path, prompt: str) -> None:
    """A command that uses the model."""
    script = ["python", "infer.py"] if sys.argv[0].endswith(".py") else ["nextword-infer"]
    words = prompt.split()
    if prompt.startswith("-"):
        words.insert(0, "--")
    print("Try next:", shell_line([*script, "--model", str(path), "--beam-size", "5", *words]))
