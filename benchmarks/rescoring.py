"""Word error rate after rescoring LibriSpeech 10-best lists, beside KenLM."""

import math
from pathlib import Path

import kenlm
import numpy as np
from common import arguments, medians, report, timed
from novels import prepare

from nextword.store.load import open_model
from nextword.tasks import rescore

FOLDS = 5


def cross_validated(tables: list[np.ndarray], errors: list[list[int]], ids: list[str]) -> int:
    """Errors with each speaker's lists ranked by weights fitted to other speakers."""
    speakers = sorted({id.split("-")[0] for id in ids})
    folds = np.array([speakers.index(id.split("-")[0]) % FOLDS for id in ids])
    total = 0
    for fold in range(FOLDS):
        others = np.flatnonzero(folds != fold)
        weights = rescore.fit_weights([tables[n] for n in others], [errors[n] for n in others])
        total += sum(
            errors[n][rescore.best_of(tables[n], weights)] for n in np.flatnonzero(folds == fold)
        )
    return total


def kenlm_features(model: kenlm.Model, hypotheses: list[rescore.Hypothesis]) -> np.ndarray:
    return np.array(
        [
            [
                score,
                model.score(text) * math.log(10),
                len(words),
                sum(w not in model for w in words),
            ]
            for text, score in hypotheses
            for words in [text.split()]
        ]
    )


def main() -> None:
    flags = arguments(__doc__, data="the folder of data sets", kenlm="holds lmplz and build_binary")
    prepare(flags.data)
    if not Path("novels.kenlm").exists():
        timed(
            [flags.kenlm / "lmplz", "-o", 5, "-S", "2G", "--text", "novels.txt", "--arpa", "k.arpa"]
        )
        timed([flags.kenlm / "build_binary", "k.arpa", "novels.kenlm"])
        Path("k.arpa").unlink()
    peer = kenlm.Model("novels.kenlm")
    models = {name: open_model(f"novels-{name}") for name in ("count", "rnn2")}

    for split in ("dev_clean", "dev_other"):
        nbest = rescore.read_nbest(str(flags.data / f"speech/{split}.nbest.tsv"))
        truth = rescore.read_references(str(flags.data / f"speech/{split}.ref.txt"), nbest)
        errors = [
            [rescore.word_errors(h.text, truth[id]) for h in own] for id, own in nbest.items()
        ]
        words = sum(len(truth[id].split()) for id in nbest)
        before = sum(own[0] for own in errors)
        report(f"{split}, recogniser alone", f"{100 * before / words:.2f}")
        tables = {"KenLM": [kenlm_features(peer, own) for own in nbest.values()]}
        tables |= {name: list(rescore.features(m, nbest.values())) for name, m in models.items()}
        after = {name: cross_validated(own, errors, list(nbest)) for name, own in tables.items()}
        for name, count in after.items():
            gain = (before - count) / (before - after["KenLM"])
            report(f"  {name}", f"{100 * count / words:.2f}, {gain:.2f} times KenLM's gain")

    rnn = models["rnn2"]
    texts = [h.text for own in list(nbest.values())[:100] for h in own]
    together, alone = rnn.encode_lines(texts), [rnn.encode_lines([text]) for text in texts]
    shared, batched, singly = medians(
        lambda: rnn.shared_logprobs(together),
        lambda: rnn.logprobs(together),
        lambda: list(map(rnn.logprobs, alone)),
        rounds=1,
    )
    report(
        "Sharing prefixes, against each hypothesis alone", f"{singly / shared:.2f} times as fast"
    )
    report("  against all hypotheses in batches", f"{batched / shared:.2f} times as fast")


if __name__ == "__main__":
    main()
