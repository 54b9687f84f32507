"""HTTP predict under wrk on the default recurrent model, beside an earlier release's server."""

import contextlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
from common import ROOT, arguments, report, script, timed

from nextword.text.ptb import ptb_file

ROUNDS, SECONDS = 3, 3
SLOW_GENERATION = {"beam_size": 20, "min_length": 300, "max_length": 300}
# wrk's script: post each line of a file in turn.
LUA = """
local requests, sent = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
"""


@contextlib.contextmanager
def serving(source: Path, model: Path) -> Iterator[tuple[str, psutil.Process]]:
    """The address and the process of a server that runs the code in `source`."""
    command = [sys.executable, "-m", "nextword", "serve", model, "--port", "0"]
    env = os.environ | {"PYTHONPATH": str(source)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as server:
        try:
            yield server.stderr.readline().split()[-1], psutil.Process(server.pid)
        finally:
            server.terminate()


def start_wrk(address: str, route: str, connections: int) -> subprocess.Popen:
    command = ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "--latency", "-s", "post.lua"]
    command += [f"{address}api/{route}", "--", f"{route}.jsonl"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def load_test(address: str, connections: int) -> tuple[float, str]:
    """Requests a second, and the median latency. Any failed request ends the benchmark."""
    output = start_wrk(address, "predict", connections).communicate()[0]
    if "Non-2xx" in output or "Socket errors" in output:
        sys.exit(output)
    rate = float(re.search(r"Requests/sec:\s*(\S+)", output)[1])
    return rate, re.search(r"50%\s+(\S+)", output)[1]


def write_requests() -> None:
    """The prompts are the first halves of the Penn Treebank's test sentences."""
    lines = [line.split() for line in Path(ptb_file("test")).read_text().splitlines()]
    prompts = [{"text": " ".join(words[: len(words) // 2 + 1])} for words in lines]
    Path("predict.jsonl").write_text("".join(json.dumps(body) + "\n" for body in prompts))
    Path("generate.jsonl").write_text(json.dumps(SLOW_GENERATION) + "\n")
    Path("post.lua").write_text(LUA)


def fuzz(address: str) -> None:
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{address}openapi.json"]
    command += ["--checks", "not_a_server_error", "--max-examples", 50, "--seed", 1]
    cases = timed(command).output.split("Test cases:")[1].split()[:4]
    report("schemathesis, any 5xx failing", " ".join(cases))


def main() -> None:
    flags = arguments(__doc__, release="a checkout of the earlier release", parts=("load", "fuzz"))
    model = Path("ptb-released").absolute()
    if not model.exists():  # trained by the earlier release, so that both can open it
        timed(script(flags.release / "lm_rnn.py", "--out", model))
    write_requests()
    with serving(flags.release, model) as (old, _), serving(ROOT, model) as (new, process):
        if "load" in flags.parts:
            rounds = [(load_test(old, 32), load_test(new, 32)) for _ in range(ROUNDS)]
            before, after = (sorted(runs)[ROUNDS // 2] for runs in zip(*rounds, strict=True))
            for name, (rate, median) in {"The earlier release": before, "This one": after}.items():
                report(f"{name}, 32 connections", f"{rate:,.0f} requests/s, median {median}")
            report("  ratio", f"{after[0] / before[0]:.2f}")
            report("One connection", f"median {load_test(new, 1)[1]}")
            with start_wrk(new, "generate", 1) as generation:
                report("  beside a slow generation", f"median {load_test(new, 1)[1]}")
                generation.communicate()
            report("Server memory", f"{process.memory_info().rss / 1e6:.0f} MB")
        if "fuzz" in flags.parts:
            fuzz(new)


if __name__ == "__main__":
    main()
