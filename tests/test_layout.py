"""The rules of docs/architecture.md."""

import ast
import re

import pytest
from conftest import ROOT

BASE = "errors resources compiled files options console cluster"
LAYERS = [
    *BASE.split(),
    *"engine text counts models runtime store decoding tasks training summary".split(),
    *"api kenlm lmplz ctc web cli __init__ __main__".split(),
]
SOURCES = sorted((ROOT / "nextword").rglob("*.py"))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    for path in SOURCES:
        own = path.relative_to(ROOT / "nextword").parts[0].removesuffix(".py")
        assert own in LAYERS
        if own == layer:
            used = {name.split(".")[1] for name in imported(path) if name.startswith("nextword.")}
            assert used <= set(LAYERS[: LAYERS.index(own) + 1]), path


def test_paddles_private_calls_are_in_one_file():
    private = re.compile(r"paddle\.(_[A-Za-z]|base\b)|ir_backward|_executor_cache|\._dropout_state")
    users = [p.name for p in [*SOURCES, *ROOT.glob("*.py")] if private.search(p.read_text("utf-8"))]
    assert users == ["private.py"]
