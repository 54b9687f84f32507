"""Word error rate and speed of CTC decoding, beside pyctcdecode with KenLM, on one core.

Both sides are trained on the same text, tuned on dev and measured on test. The second set is used
if synthetic_speech.py has made it in the working folder.
"""

import itertools
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import spoken
from common import ROOT, arguments, report, script, timed

import nextword
from nextword.tasks.nbest import read_references
from nextword.tasks.wer import error_rate, word_errors

FRAMES_PER_SECOND = 50
PEER_GRID = dict(
    alpha=(0.3, 0.5, 0.7, 0.9),
    beta=(-4.5, -3.0, -1.5, 0.0, 1.5, 3.0),
    unk_score_offset=(-5.0, -10.0, -15.0),
)
ROUNDS, RESAMPLES = 3, 5000
Run = Callable[[], tuple[dict[str, str], float]]  # decodes the test split: texts and CPU seconds


def train(domain: Path, corpora: Path, kenlm: Path) -> None:
    """Make the models that the working folder lacks."""
    if not Path("both.txt").exists():
        general = "".join(sentence + "\n" for sentence in spoken.general_text(corpora))
        Path("general.txt").write_text(general)
        Path("both.txt").write_text(general + domain.read_text())
    counts, rnn = script("lm_count.py", "--train"), script("lm_rnn.py", "--train")
    for *command, out in [
        [*counts, "both.txt", "--order", 4, "--out", "both-count"],
        [*counts, "general.txt", "--order", 4, "--out", "general-count"],
        [*counts, domain, "--order", 3, "--out", "domain-count"],
        [*rnn, "general.txt", "--vocab-max-size", 20_000, "--out", "general-rnn"],
        [*rnn, domain, "--init-from", "general-rnn", "--passes", 1, "--out", "domain-rnn"],
        [kenlm / "lmplz", "-o", 4, "-S", "1G", "--text", "both.txt", "--arpa", "both.arpa"],
        [kenlm / "build_binary", "both.arpa", "both.bin"],
    ]:
        if not Path(out).exists():
            timed([*command, out])


def load(folder: Path, split: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    utterances = dict(np.load(folder / f"{split}.npz"))
    return utterances, read_references(str(folder / f"{split}.ref.txt"), utterances)


def tuned_peer(folder: Path, python: str) -> Run:
    command = [python, ROOT / "benchmarks/ctc_peer.py", folder, "both.bin", "both.txt"]
    peer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def decode(split: str, weights: dict[str, float]) -> tuple[dict[str, str], float]:
        print(json.dumps({"split": split, **weights}), file=peer.stdin, flush=True)
        return json.loads(peer.stdout.readline())

    saved, references = Path(f"{folder.name}-peer.json"), load(folder, "dev")[1]
    if not saved.exists():
        rows = itertools.product(*PEER_GRID.values())
        grid = [dict(zip(PEER_GRID, row, strict=True)) for row in rows]
        best = min(grid, key=lambda weights: error_rate(decode("dev", weights)[0], references))
        saved.write_text(json.dumps(best))
    return lambda: decode("test", json.loads(saved.read_text()))


def tuned_decoder(folder: Path, members: list[str]) -> Run:
    (dev, references), (test, _) = load(folder, "dev"), load(folder, "test")
    path = members[0] if len(members) == 1 else "+".join([folder.name, *members])
    if not Path(path).exists():
        Path("dev.txt").write_text("\n".join(references.values()) + "\n")
        nextword.mix(members, "dev.txt", path)
    decoder = nextword.load(path).decoder(folder / "labels.json")
    decoder.tune(dev, references)

    def decode() -> tuple[dict[str, str], float]:
        began = time.process_time()
        return dict(zip(test, decoder.decode_batch(test), strict=True)), time.process_time() - began

    return decode


def compare(folder: Path, python: str, systems: dict[str, list[str]]) -> None:
    """Report each system, with 95% intervals from a paired bootstrap over utterances."""
    test, references = load(folder, "test")
    runs = {"pyctcdecode, KenLM": tuned_peer(folder, python)}
    runs |= {name: tuned_decoder(folder, members) for name, members in systems.items()}
    rounds = [{name: run() for name, run in runs.items()} for _ in range(ROUNDS)]
    samples = np.random.default_rng(0).integers(len(test), size=(RESAMPLES, len(test)))
    samples[0] = np.arange(len(test))
    words = np.array([len(references[id].split()) for id in test])[samples].sum(1)

    def rates(texts: dict[str, str]) -> np.ndarray:
        errors = np.array([word_errors(texts[id], references[id]) for id in test])
        return 100 * errors[samples].sum(1) / words

    def interval(values: np.ndarray) -> str:
        return "{:.2f} ({:.2f} to {:.2f})".format(values[0], *np.percentile(values, [2.5, 97.5]))

    alphabet = nextword.load("both-count").decoder(folder / "labels.json").alphabet
    greedy = rates({id: alphabet.greedy(logits) for id, logits in test.items()})
    peer_gain = greedy - rates(rounds[0]["pyctcdecode, KenLM"][0])
    audio = sum(map(len, test.values())) / FRAMES_PER_SECOND
    report(f"{folder.name}: {words[0]:,} words, {audio:.0f} s; greedy", interval(greedy))
    for name in runs:
        own, seconds = rates(rounds[0][name][0]), statistics.median(r[name][1] for r in rounds)
        report(f"  {name}", interval(own))
        report("    gain, as a multiple of pyctcdecode's", interval((greedy - own) / peer_gain))
        report("    speed", f"{seconds:.2f} s, {audio / seconds:,.0f} times real time")


def main() -> None:
    flags = arguments(
        __doc__,
        data="the folder of data sets",
        corpora="holds mail.train.jsonl and novels/",
        kenlm="holds lmplz and build_binary",
        peer="a virtual environment with pyctcdecode and kenlm",
    )
    python = str(flags.peer / "bin/python")
    train(flags.data / "ctc/domain.txt", flags.corpora, flags.kenlm)
    counts = ["domain-count", "general-count"]
    systems = {"Kneser-Ney": ["both-count"], "Two count models, mixed": counts}
    compare(flags.data / "ctc", python, systems | {"With the network": ["domain-rnn", *counts]})
    if Path("synthetic/test.npz").exists():
        systems = {"Kneser-Ney": ["both-count"], "With the network": ["general-rnn", "both-count"]}
        compare(Path("synthetic"), python, systems)


if __name__ == "__main__":
    main()
