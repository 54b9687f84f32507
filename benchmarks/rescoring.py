"""Word error rate after rescoring LibriSpeech 10-best lists, beside KenLM."""

import lzma
import math
from pathlib import Path

import kenlm
import numpy as np
from common import arguments, medians, report, script, timed

from nextword.store.load import open_model
from nextword.tasks import rescore
from nextword.tasks.nbest import Hypothesis, read_nbest, read_references
from nextword.tasks.weights import fit_weights
from nextword.tasks.wer import word_errors

FOLDS = 5
HELD_OUT = 6000  # the novels' last lines, which other benchmarks test on
MODELS = {  # in the order of their columns
    "rescoring-rnn": ["lm_rnn.py", "--hidden", 320, "--samples", 400, "--hashed-order", 1],
    "rescoring-5gram": ["lm_count.py", "--order", 5],
    "rescoring-2gram": ["lm_count.py", "--order", 2],
}


def train(data: Path, tools: Path) -> None:
    """Make the models that the working folder lacks."""
    if not Path("novels.txt").exists():
        lines = lzma.decompress((data / "speech/novels.txt.xz").read_bytes()).decode().splitlines()
        Path("novels.txt").write_text("\n".join(lines[:-HELD_OUT]) + "\n")
    for out, command in MODELS.items():
        if not Path(out).exists():
            run = timed(script(*command, "--train", "novels.txt", "--out", out))
            report(f"Trained {out}", f"{run.seconds:.0f} s")
    if not Path("novels.kenlm").exists():
        timed([tools / "lmplz", "-o", 5, "-S", "2G", "--text", "novels.txt", "--arpa", "k.arpa"])
        timed([tools / "build_binary", "k.arpa", "novels.kenlm"])
        Path("k.arpa").unlink()


def cross_validated(tables: list[np.ndarray], errors: list[list[int]], ids: list[str]) -> int:
    """Errors with each speaker's lists ranked by weights fitted to other speakers."""
    speakers = sorted({id.split("-")[0] for id in ids})
    folds = np.array([speakers.index(id.split("-")[0]) % FOLDS for id in ids])
    total = 0
    for fold in range(FOLDS):
        others = np.flatnonzero(folds != fold)
        weights = [1, *fit_weights([tables[n] for n in others], [errors[n] for n in others])]
        total += sum(
            errors[n][(tables[n] @ weights).argmax()] for n in np.flatnonzero(folds == fold)
        )
    return total


def kenlm_features(model: kenlm.Model, hypotheses: list[Hypothesis]) -> np.ndarray:
    rows = []
    for text, score in hypotheses:
        unknown = sum(word not in model for word in text.split())
        rows.append([score, model.score(text) * math.log(10), len(text.split()), unknown])
    return np.array(rows)


def main() -> None:
    flags = arguments(__doc__, data="the folder of data sets", kenlm="holds lmplz and build_binary")
    train(flags.data, flags.kenlm)
    peer = kenlm.Model("novels.kenlm")
    rnn, *counts = map(open_model, MODELS)

    for split in ("dev_clean", "dev_other"):
        nbest = read_nbest(str(flags.data / f"speech/{split}.nbest.tsv"))
        truth = read_references(str(flags.data / f"speech/{split}.ref.txt"), nbest)
        errors = [[word_errors(h.text, truth[id]) for h in own] for id, own in nbest.items()]
        words = sum(len(truth[id].split()) for id in nbest)
        before = sum(own[0] for own in errors)
        report(f"{split}, recogniser alone", f"{100 * before / words:.2f}")
        full = list(rescore.features(rnn, nbest.values(), counts))
        systems = {
            "KenLM": [kenlm_features(peer, own) for own in nbest.values()],
            "Our 5-gram model": list(rescore.features(counts[0], nbest.values())),
            "Our network, without the unigram weight": [table[:, :4] for table in full],
            "Our network": [table[:, :5] for table in full],
            "  with the 5-gram model": [table[:, :6] for table in full],
            "  with the 5-gram and bigram models": full,
        }
        after = {name: cross_validated(own, errors, list(nbest)) for name, own in systems.items()}
        for name, count in after.items():
            gain = (before - count) / (before - after["KenLM"])
            report(f"  {name}", f"{100 * count / words:.2f}, {gain:.2f} times KenLM's gain")

    together = rnn.encode_lines([h.text for own in list(nbest.values())[:50] for h in own])
    shared, batched = medians(
        lambda: rnn.shared_logprobs(together), lambda: rnn.logprobs(together), rounds=1
    )
    report("Sharing prefixes, against plain batches", f"{batched / shared:.2f} times as fast")


if __name__ == "__main__":
    main()
