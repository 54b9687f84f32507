"""The commands for speech recognition."""

import dataclasses
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nextword.cli.flags import Commands, Input, Output, listed
from nextword.console import Parser, log, progress, to_json
from nextword.files import write_json
from nextword.options import add_flags, from_flags
from nextword.store.load import open_model
from nextword.tasks.decode.settings import DecodeSettings
from nextword.tasks.nbest import read_nbest, read_references
from nextword.tasks.weights import read_weights


def add_commands(commands: Commands) -> None:
    """Add `decode` and `rescore`."""
    parser = commands.add(decode)
    add = parser.add_argument
    add("logits", type=Input, help="an .npz file with a [frames, labels] array for each id")
    add("--labels", type=Input, required=True, metavar="FILE", help="a JSON list, or vocab.json")
    add("--hotwords", type=Input, metavar="FILE", help="words or phrases to favour, one a line")
    add("--nbest", type=int, metavar="N", help="print N hypotheses for each id, as rescore reads")
    add_flags(parser, DecodeSettings)
    _add_weight_flags(parser, "LOGITS", required=False)

    parser = commands.add(rescore)
    add = parser.add_argument
    add("nbest", type=Input, help="id⇥rank⇥score⇥text lines, or Moses, Marian or fairseq output")
    add("--others", type=Input, nargs="+", default=[], metavar="MODEL", help="each gets a weight")
    _add_weight_flags(parser, "NBEST", required=True)


def _add_weight_flags(parser: Parser, development: str, required: bool) -> None:
    add = parser.add_mutually_exclusive_group(required=required).add_argument
    add("--tune", type=Input, nargs=2, metavar=(development, "REF"), help="fit the weights to this")
    add("--weights", type=Input, metavar="FILE", help="weights that --save-weights kept")
    add = parser.add_argument
    add("--save-weights", type=Output, metavar="FILE", help="keep the weights, as JSON")
    add("--ref", type=Input, help="transcripts, to report word error rate before and after")
    add("--overwrite", action="store_true", help="replace the file of --save-weights")


def decode(flags: Namespace) -> None:
    """Turn a CTC acoustic model's logits into text, and print `id text`."""
    from nextword.decoding.ctc.logits import LogitsFile
    from nextword.tasks.decode.decoder import Decoder
    from nextword.tasks.decode.fusion import FusionWeights

    utterances = LogitsFile(flags.logits)
    references = flags.ref and read_references(flags.ref, utterances, flags.encoding)
    saved = read_weights(flags.weights, FusionWeights._fields, "decode") if flags.weights else {}
    decoder = Decoder(
        open_model(flags.model),
        flags.labels,
        FusionWeights(**saved),
        listed(flags.hotwords, flags),
        **dataclasses.asdict(from_flags(DecodeSettings, flags)),
    )
    if flags.tune:
        development = LogitsFile(flags.tune[0])
        decoder.tune(development, read_references(flags.tune[1], development, flags.encoding))
    _report_weights(decoder.weights._asdict(), flags)

    best = {}
    lists = decoder.nbest_batch(utterances, 1 if flags.nbest is None else flags.nbest)
    for id, ranked in zip(utterances, progress(lists, "utterances", len(utterances)), strict=True):
        best[id] = ranked[0].text
        for rank, transcript in enumerate(ranked, 1):
            if flags.json:
                print(to_json({"id": id, "rank": rank, **transcript._asdict()}))
            elif flags.nbest:
                print(f"{id}\t{rank}\t{transcript.score:.4f}\t{transcript.text}")
            else:
                print(id, transcript.text)
    if references:
        greedy = {id: decoder.alphabet.greedy(logits) for id, logits in utterances.items()}
        _report_error_rates(greedy, best, references)


def rescore(flags: Namespace) -> None:
    """Pick the best of each n-best list, and print `id text`."""
    from nextword.tasks import rescore as task

    nbest = read_nbest(flags.nbest, flags.encoding)
    references = flags.ref and read_references(flags.ref, nbest, flags.encoding)
    model, *others = map(open_model, [flags.model, *flags.others])
    if flags.tune:
        development = read_nbest(flags.tune[0], flags.encoding)
        truth = read_references(flags.tune[1], development, flags.encoding)
        weights = task.tune(
            model, development, truth, others, lambda lists: progress(lists, "lists")
        )
    else:
        weights = task.Weights(**read_weights(flags.weights, task.Weights._fields, "rescore"))
    _report_weights(weights._asdict(), flags)

    best = {}
    for id, text in progress(task.rescore(model, nbest, weights, others), "lists", len(nbest)):
        best[id] = text
        print(to_json({"id": id, "text": text}) if flags.json else f"{id} {text}")
    if references:
        first = {id: max(own, key=lambda h: h.score).text for id, own in nbest.items()}
        _report_error_rates(first, best, references)


def _report_weights(weights: Mapping[str, Any], flags: Namespace) -> None:
    if flags.tune:
        shown = (f"{name} {w:.4g}" for name, own in weights.items() for w in np.ravel(own))
        log.info("Weights: %s", ", ".join(shown))
    if flags.save_weights:
        write_json(Path(flags.save_weights), {**weights, "task": flags.run.__name__})


def _report_error_rates(
    before: Mapping[str, str], after: Mapping[str, str], references: Mapping[str, str]
) -> None:
    from nextword.tasks.wer import error_rate

    rates = (100 * error_rate(texts, references) for texts in (before, after))
    log.info("Word error rate: %.2f%% before, %.2f%% after", *rates)
