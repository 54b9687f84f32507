"""The HTTP API on loopback, with the default recurrent model: latency, load and bad requests."""

import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from common import arguments, report, script, timed

from nextword.text.ptb import ptb_file


async def client(port: int, route: str, bodies: itertools.cycle, seconds: float) -> list[float]:
    """Requests one after another on one connection; any answer but 200 ends the benchmark."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    waits, end = [], time.perf_counter() + seconds
    while (began := time.perf_counter()) < end:
        body = json.dumps(next(bodies))
        head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        writer.write(f"POST /api/{route} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        answer = await reader.readuntil(b"\r\n\r\n")
        if not answer.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(answer)
        if b"chunked" in answer:
            await reader.readuntil(b"0\r\n\r\n")
        else:
            await reader.readexactly(int(answer.split(b"content-length: ")[1].split()[0]))
        waits.append(time.perf_counter() - began)
    writer.close()
    return waits


async def measure(port: int, server: psutil.Process) -> None:
    lines = [line.split() for line in Path(ptb_file("test")).read_text().splitlines()]
    prompts = itertools.cycle({"text": " ".join(words[: len(words) // 2 + 1])} for words in lines)
    waits = await client(port, "predict", prompts, 3)
    report("One client", f"median {statistics.median(waits) * 1000:.2f} ms")

    slow = itertools.cycle([{"beam_size": 20, "min_length": 300, "max_length": 300}])
    waits, _ = await asyncio.gather(
        client(port, "predict", prompts, 3), client(port, "generate", slow, 3)
    )
    report("  beside a slow generation", f"median {statistics.median(waits) * 1000:.2f} ms")

    crowd = asyncio.gather(*(client(port, "predict", prompts, 60) for _ in range(32)))
    memory = []
    for _ in range(3):
        await asyncio.sleep(19.9)
        memory.append(f"{server.memory_info().rss / 1e6:.0f}")
    report("32 clients for a minute", f"{sum(map(len, await crowd)) / 60:.0f} requests/s, no error")
    report("  server memory every 20 s", ", ".join(memory) + " MB")


def main() -> None:
    arguments(__doc__)
    if not Path("ptb-rnn").exists():
        timed(script("lm_rnn.py", "--out", "ptb-rnn"))
    command = [sys.executable, "-m", "nextword", "serve", "ptb-rnn", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().split()[-1]
            asyncio.run(measure(int(address.split(":")[-1][:-1]), psutil.Process(server.pid)))
            fuzz = [Path(sys.executable).with_name("schemathesis"), "run", f"{address}openapi.json"]
            fuzz += ["--checks", "not_a_server_error", "--max-examples", 150, "--seed", 1]
            summary = timed(fuzz).output
            report(
                "schemathesis, any 5xx failing",
                " ".join(summary.split("Test cases:")[1].split()[:4]),
            )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
