import json
import os
import random
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest

ROOT = Path(__file__).parent.parent
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the test networks are too small for threads
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("quick")

SMALL = dict(hidden=24, embedding=24, passes=2, batch_size=8, learning_rate=0.03)
HASHED = dict(hashed_order=3, hashed_buckets=101, hashed_embedding=8, hashed_dropout=0.1)
SOUNDS = {"cat": "purrs", "dog": "barks", "owl": "hoots", "cow": "moos", "bee": "hums"}


def farm(lines, seed=0):
    """A tiny language in which the verb depends on the animal, two or three words back."""
    rng = random.Random(seed)
    text = ""
    for _ in range(lines):
        animal = rng.choice(list(SOUNDS))
        size, when = rng.choice(["", "big ", "small "]), rng.choice(["often", "never"])
        text += f"the {size}{animal} {when} {SOUNDS[animal]}{rng.choice(['', ' at night'])}\n"
    return text


def script(name, *args, env=None, **how):
    target = ["-m", name] if name.startswith("nextword") else [str(ROOT / f"{name}.py")]
    command = [sys.executable, *target, *map(str, args)]
    env = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=env, **how)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["NEXTWORD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "farm.txt"
    path.write_text(farm(3000))
    return path


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    """The run folder of each small neural model, trained on first use."""
    import lm_ngram
    import lm_rnn

    root = tmp_path_factory.mktemp("模型")
    deep = dict(layers=2, embedding=16, passes=3, dropout=0.0, shortcut=False, schedule="decay")
    recipes = {
        "gru": (lm_rnn, {}),
        "lstm": (lm_rnn, deep | dict(cell="lstm", learning_rate=0.01, table_rate=0.3)),
        "untied": (lm_rnn, deep | dict(cell="gru", tied=False, samples=0)),
        "shortcut": (lm_rnn, dict(shortcut=True, embedding=16, learning_rate=0.01)),
        "hashed": (lm_rnn, HASHED | dict(replicas=2)),
        "ensemble": (lm_rnn, HASHED | dict(ensemble=2, replicas=2)),
        "ngram": (lm_ngram, dict(batch_size=64, learning_rate=0.005)),
        "hashed-ngram": (lm_ngram, HASHED | dict(batch_size=64, learning_rate=0.005)),
        "ngram-ensemble": (lm_ngram, HASHED | dict(ensemble=3, batch_size=64, steps=30)),
        "bigram": (lm_ngram, HASHED | dict(order=2, layers=2, activation="sigmoid", batch_size=64)),
    }

    def folder(name):
        module, changes = recipes[name]
        if not (root / name).exists():
            module.train(module.Settings(train=corpus, out=root / name, **SMALL | changes))
        return root / name

    return folder


@pytest.fixture(scope="session")
def models(trained, corpus, tmp_path_factory):
    """The path of a model of any kind, made on first use."""
    import lm_count
    import nextword

    root = tmp_path_factory.mktemp("kinds")
    (root / "other.txt").write_text(farm(300, 1).replace("cow", "yak") + "a rare line\n")
    (root / "tune.txt").write_text(farm(60, 2) + "the yak often moos\n" * 9)

    def count(out, text=corpus, **settings):
        lm_count.train(lm_count.Settings(train=text, out=out, **settings))

    def export(out, source, int8=False):
        from nextword.store.networks import export_onnx

        export_onnx(trained(source), out, int8)

    makers = {
        "counts": lambda out: count(out, order=4),
        "pruned": lambda out: count(out, root / "other.txt", prune=(1, 2, 4)),
        "unigram": lambda out: count(out, order=1),
        "arpa": lambda out: count(root / "source", root / "other.txt", order=3, arpa=out),
        "mixture": lambda out: nextword.mix(
            [path("gru"), path("arpa")], root / "tune.txt", out, cache=True
        ),
        "onnx-gru": lambda out: export(out, "gru"),
        "onnx-lstm": lambda out: export(out, "lstm"),
        "onnx-untied": lambda out: export(out, "untied"),
        "onnx-shortcut": lambda out: export(out, "shortcut"),
        "onnx-ensemble": lambda out: export(out, "ensemble"),
        "onnx-hashed": lambda out: export(out, "hashed"),
        "onnx-int8-hashed": lambda out: export(out, "hashed", int8=True),
        "onnx-ngram": lambda out: export(out, "ngram"),
        "onnx-int8-ngram": lambda out: export(out, "ngram", int8=True),
        "onnx-int8": lambda out: export(out, "gru", int8=True),
    }

    def path(name):
        if name not in makers:
            return trained(name)
        if not (root / name).exists():
            makers[name](root / name)
        return root / name

    return path


@pytest.fixture
def run(monkeypatch, capfdbinary, models):
    """Run a `nextword` command in this process, and return its output and its messages."""
    from nextword.cli import main as cli
    from nextword.console import log

    def run(verb, name, *args, status=0):
        model = name if Path(name).exists() else models(name)
        capfdbinary.readouterr()
        monkeypatch.setattr(sys, "argv", ["nextword", verb, str(model), *map(str, args)])
        for attribute in ("handlers", "propagate", "level"):
            monkeypatch.setattr(log, attribute, getattr(log, attribute))
        code = 0
        try:
            cli.main()
        except SystemExit as stop:
            code = stop.code
        out, err = (text.decode(errors="surrogateescape") for text in capfdbinary.readouterr())
        assert code == status, err
        return ([json.loads(s) for s in out.splitlines()] if "--json" in args else out), err

    return run
