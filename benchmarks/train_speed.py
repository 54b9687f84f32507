"""The three commands on the Penn Treebank, beside PyTorch's word language model example."""

import json
import statistics
import sys
from pathlib import Path

from common import arguments, cold, medians, report, script, timed


def train(name: str, seed: int, work: Path) -> tuple[float, dict, dict]:
    how = cold(work)
    run = timed(script(name, "--seed", seed), **how)
    [path] = Path(how["cwd"]).glob("models/*/run.json")
    record = json.loads(path.read_text())
    report(f"{name}, seed {seed}", f"{run.seconds:.1f} s, {run.megabytes:.0f} MB")
    for split, score in record["scores"].items():
        stream = (
            f", stream {score['stream_perplexity']:.1f}" if "stream_perplexity" in score else ""
        )
        report(f"  {split} perplexity", f"afresh {score['perplexity']:.1f}{stream}")
    return run.seconds, record, how


def main() -> None:
    work = arguments(__doc__).work
    peer = timed(script("benchmarks/torch_example.py", 6))
    curve = [json.loads(line)["valid"] for line in peer.output.splitlines()]
    report("PyTorch example, six passes", f"{peer.seconds:.0f} s, {peer.megabytes:.0f} MB")
    report("  validation perplexity, stream", " ".join(f"{score:.1f}" for score in curve))

    seconds, records, folders = zip(*(train("lm_rnn.py", s, work) for s in (1, 2, 3)), strict=True)
    report("lm_rnn.py, median", f"{peer.seconds / statistics.median(seconds):.1f} times sooner")
    report("lm_ngram.py", f"{peer.seconds / train('lm_ngram.py', 1, work)[0]:.1f} times sooner")

    port = json.loads(timed(script("benchmarks/torch_recipe.py"), **cold(work)).output)
    ours = statistics.median(record["passes"][-1]["tokens_per_second"] for record in records)
    theirs = port["tokens_per_second"]
    report("Our recipe in PyTorch", f"{theirs:,.0f} tokens/s, validation {port['valid']:.1f}")
    report("Our recipe in Paddle", f"{ours:,.0f} tokens/s, {ours / theirs:.2f} times as many")

    infer, paddle = medians(
        lambda: timed(script("infer.py", "among", "a", "group", "of"), **folders[0]),
        lambda: timed([sys.executable, "-c", "import paddle"]),
        rounds=5,
    )
    report("infer.py", f"{infer:.2f} s, {infer - paddle:+.2f} s on importing Paddle")


if __name__ == "__main__":
    main()
