"""Build a count-based n-gram model (Kneser-Ney), from your text or from the Penn Treebank."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import data_util
from nextword.cluster import open_workers
from nextword.console import command, log, parse_settings
from nextword.counts.budget import parse_size
from nextword.counts.build import Estimator, Recipe
from nextword.counts.trie import MAX_ORDER, Trie
from nextword.counts.workspace import open_workspace
from nextword.models.counts import CountModel
from nextword.options import option
from nextword.store.counts import open_trie, save_array
from nextword.store.manifest import MANIFEST, VOCAB, read_record, saved_settings, write_manifest
from nextword.store.outputs import check_model_folder, check_outputs, saving_model
from nextword.store.runs import new_folder
from nextword.summary import print_scores, print_try_next
from nextword.tasks.score import evaluate
from nextword.text.corpus import Corpus, chunks
from nextword.text.vocab import Vocab


@dataclass(frozen=True)
class Settings(data_util.DataSettings):
    order: int = option(5, "the longest n-gram", 1, MAX_ORDER)
    smoothing: Literal["kneser-ney", "mle"] = option("kneser-ney", "mle: plain frequencies")
    prune: tuple[int, ...] = option((), "for each order, drop n-grams seen this often or less")
    out: str | None = option(None, "folder to save in (default: a new one under models/)")
    arpa: str | None = option(None, "also write the model to this ARPA file")
    overwrite: bool = option(False, "replace the model in --out, and the --arpa file")
    memory: str | None = option(None, "memory budget, such as 2G (default: most of what is free)")
    cluster: str | None = option(None, "the address of a Dask scheduler to run on")
    temp_dir: str | None = option(None, "for spilled data; a cluster shares it (default: by --out)")


def train(settings: Settings = Settings()) -> Path:
    """Count, estimate and save. Returns the folder that `nextword.load` opens."""
    recipe = Recipe(settings.order, settings.smoothing == "kneser-ney", settings.prune)
    memory = parse_size(settings.memory, "--memory") if settings.memory else None
    if settings.out:
        check_model_folder(Path(settings.out), settings.overwrite)
    check_outputs(
        [settings.out, settings.arpa, *settings.outputs], settings.inputs, settings.overwrite
    )

    with (
        open_workers(settings.cluster) as workers,
        open_workspace(spill_folder(settings), workers) as workspace,
    ):
        corpus = data_util.load_corpus(settings, neural=False)
        log.info("%s", corpus.describe())
        estimator = Estimator(recipe, workspace, workers, memory)
        text = estimator.store_text(ids for _, ids in chunks(corpus.train))
        pieces, sizes, vocab = estimator.run(text, corpus.vocab)

        folder = Path(settings.out) if settings.out else new_folder("count")
        with saving_model(folder, settings.overwrite) as draft:
            for column in list(pieces):
                save_array(draft, column, pieces.pop(column))
                workspace.discard(column)
            scores = score(open_trie(draft, sizes), vocab, corpus)
            facts = dict(settings=saved_settings(settings), text=corpus.facts(), scores=scores)
            write_manifest(draft, "counts", vocab, corpus.tokenizer, sizes=sizes, **facts)

    if settings.arpa:
        from nextword.counts.arpa import save_arpa  # loads Numba, which counting does not need

        save_arpa(open_trie(folder, sizes), vocab, Path(settings.arpa), corpus.tokenizer)
    return folder


def spill_folder(settings: Settings) -> Path:
    """By default, on the model's own disk: the system's temporary folder may be held in memory."""
    if settings.temp_dir:
        return Path(settings.temp_dir)
    out = Path(settings.out or "models").resolve()
    return next(folder for folder in (out, *out.parents) if folder.is_dir())


def score(trie: Trie, vocab: Vocab, corpus: Corpus) -> dict[str, Any]:
    """The perplexity of whichever held-out texts were given."""
    texts = {"validation": corpus.valid, "test": corpus.test}
    scores = {}
    for name, ids in texts.items():
        if ids is not None:
            own_ids = vocab.encode(corpus.vocab.words)[ids]  # pruning may have removed words
            scores[name] = evaluate(CountModel(vocab, corpus.tokenizer, trie), own_ids)._asdict()
    return scores


@command
def main() -> None:
    settings = parse_settings(Settings, __doc__)
    folder = train(settings)
    print(f"Model: {folder}")
    print_scores(read_record(folder / MANIFEST)["scores"])
    words = data_util.load_vocab(folder / VOCAB).words
    commonest = next((word for word in words if word.isalpha()), "the")
    print_try_next(folder, commonest if settings.train else data_util.PTB_PROMPTS[0])


if __name__ == "__main__":
    main()
