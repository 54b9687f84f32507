"""The commands for speech recognition."""

from argparse import Namespace
from pathlib import Path

from nextword.cli.flags import Commands, Input, Output
from nextword.console import log, progress, to_json
from nextword.files import write_json
from nextword.store.load import open_model


def add_commands(commands: Commands) -> None:
    parser = commands.add(rescore)
    add = parser.add_argument
    add("nbest", type=Input, help="id⇥rank⇥score⇥text lines, or Moses, Marian or fairseq output")
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source(
        "--tune", type=Input, nargs=2, metavar=("NBEST", "REF"), help="fit the weights to this list"
    )
    source("--weights", type=Input, metavar="FILE", help="weights that --save-weights kept")
    add("--save-weights", type=Output, metavar="FILE")
    add("--ref", type=Input, help="transcripts, to report word error rate before and after")
    add("--overwrite", action="store_true")


def rescore(flags: Namespace) -> None:
    """Pick the best of each n-best list, and print `id text`."""
    from nextword.tasks import rescore as task
    from nextword.tasks.nbest import read_nbest, read_references
    from nextword.tasks.wer import error_rate

    nbest = read_nbest(flags.nbest, flags.encoding)
    references = flags.ref and read_references(flags.ref, nbest, flags.encoding)
    if flags.tune:
        development = read_nbest(flags.tune[0], flags.encoding)
        truth = read_references(flags.tune[1], development, flags.encoding)
        model = open_model(flags.model)
        weights = task.tune(model, development, truth, lambda lists: progress(lists, "lists"))
        log.info("Weights: model %.4g, length %.4g, unknown %.4g", *weights)
    else:
        weights, model = task.read_weights(flags.weights), open_model(flags.model)
    if flags.save_weights:
        write_json(Path(flags.save_weights), weights._asdict())

    best = {}
    for id, text in progress(task.rescore(model, nbest, weights), "lists", len(nbest)):
        best[id] = text
        print(to_json({"id": id, "text": text}) if flags.json else f"{id} {text}")
    if references:
        first = {id: max(own, key=lambda h: h.score).text for id, own in nbest.items()}
        rates = (100 * error_rate(texts, references) for texts in (first, best))
        log.info("Word error rate: %.2f%% before, %.2f%% after", *rates)
