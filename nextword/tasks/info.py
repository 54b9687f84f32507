"""What a model is, what it was trained on, and how good it is."""

from pathlib import Path
from typing import Any

from nextword.models.base import Model
from nextword.store.load import open_model
from nextword.store.manifest import RUN, find_model, members, open_folder, own_files, read_record

KINDS = {
    "rnn": "recurrent network",
    "ngram": "feed-forward n-gram network",
    "counts": "count model",
    "mixture": "mixture",
    "onnx": "neural network, exported to ONNX",
}
SHOWN = ("text", "settings", "step", "scores", "sizes", "compressed", "weights", "cache", "int8")


def model_bytes(path: Path) -> int:
    """The size of a model's own files. Whatever else its folder holds is not counted."""
    files = [path] if path.is_file() else own_files(find_model(path))
    return sum(file.stat().st_size for file in files)


def info(path: Path, opened: Model | None = None) -> dict[str, Any]:
    """What `nextword info` prints. An ARPA file that is already `opened` is not read again."""
    if path.is_file():
        model: Any = opened or open_model(path)
        return {
            "kind": "ARPA file",
            "tokenizer": str(model.tokenizer),
            "vocabulary": len(model.vocab),
            "bytes": model_bytes(path),
            "sizes": list(model.trie.sizes),
        }
    folder, manifest, vocab, tokenizer = open_folder(path)
    facts = {
        "kind": KINDS[manifest["kind"]],
        "tokenizer": str(tokenizer),
        "vocabulary": len(vocab),
        "bytes": model_bytes(folder),
    }
    facts |= {name: manifest[name] for name in SHOWN if name in manifest}
    if parts := members(folder, manifest):
        facts["members"] = [info(member) for member in parts]
    if (folder.parent / RUN).exists():
        run = read_record(folder.parent / RUN, "losses", "passes", "best", "scores")
        validation = [[saved["step"], saved["perplexity"]] for saved in run["passes"]]
        facts["curve"] = {"training_loss": run["losses"], "validation_perplexity": validation}
        if run["best"] == folder.name and run["scores"]:
            facts["scores"] = run["scores"]
    return facts
