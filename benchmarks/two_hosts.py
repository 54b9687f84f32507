"""One training job on two hosts, played by two network namespaces. Needs root and iproute2.

Counts the bytes that cross the link in each step, then kills a worker and resumes the job.
"""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from common import ROOT, arguments, report

from nextword.files import remove

HOSTS = {"nextword-a": "10.77.0.1", "nextword-b": "10.77.0.2"}
FIRST, SECOND = HOSTS
SHORT, LONG = 20, 100  # steps; the difference between two runs leaves out the start-up


def ip(command: str) -> str:
    return subprocess.check_output(["ip", *command.split()], text=True)


@contextlib.contextmanager
def network() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for host in HOSTS:
            ip(f"netns add {host}")
            undo.callback(ip, f"netns delete {host}")
        ip(f"link add wire netns {FIRST} type veth peer name wire netns {SECOND}")
        for host, address in HOSTS.items():
            ip(f"-n {host} address add {address}/24 dev wire")
            ip(f"-n {host} link set wire up")
            ip(f"-n {host} link set lo up")
        yield


def bytes_sent() -> int:
    return json.loads(ip(f"-n {FIRST} -json -stats link show wire"))[0]["stats64"]["tx"]["bytes"]


def launch(name: str, *flags: object) -> list[subprocess.Popen]:
    """The same command on each host, in a folder of its own."""
    jobs = []
    for rank, (host, address) in enumerate(HOSTS.items()):
        Path(host).mkdir(exist_ok=True)
        command = ["ip", "netns", "exec", host, "env", "GLOO_SOCKET_IFNAME=wire", sys.executable]
        command += ["-m", "paddle.distributed.launch", "--master", f"{HOSTS[FIRST]}:8090"]
        command += ["--nnodes", 2, "--rank", rank, "--host", address, "--nproc_per_node", 1]
        command += ["--", ROOT / name, "--out", "model", *flags]
        with open(f"{host}/output.txt", "w") as out:
            jobs.append(subprocess.Popen(map(str, command), cwd=host, stdout=out, stderr=out))
    return jobs


def finish(jobs: list[subprocess.Popen]) -> dict:
    if sum(abs(job.wait()) for job in jobs):
        sys.exit(f"the job failed; see output.txt in {' and '.join(HOSTS)}")
    return json.loads(Path(FIRST, "model/run.json").read_text())


def traffic(name: str, *flags: object) -> None:
    sent = []
    for steps in (SHORT, LONG):
        before = bytes_sent()
        record = finish(launch(name, "--steps", steps, "--overwrite", *flags))
        sent.append(bytes_sent() - before)
    each, speed = (sent[1] - sent[0]) / (LONG - SHORT), record["passes"][-1]["tokens_per_second"]
    label = " ".join(map(str, (name, *flags)))
    report(label, f"{each / 1e6:.2f} MB from each host in a step; {speed:,} tokens/s")


def kill_and_resume() -> None:
    remove(Path(FIRST, "model"))
    flags = ["--passes", 2, "--hidden", 64]
    jobs = launch("lm_rnn.py", *flags)
    while not Path(FIRST, "model/checkpoint.npz").exists() and jobs[0].poll() is None:
        time.sleep(0.1)
    psutil.Process(jobs[1].pid).children()[0].kill()
    began = time.monotonic()
    codes = [job.wait() for job in jobs]
    report("A worker killed", f"exit codes {codes} after {time.monotonic() - began:.0f} s")
    report("  the other's last words", Path(FIRST, "log/workerlog.0").read_text().splitlines()[-1])
    score = finish(launch("lm_rnn.py", *flags, "--resume"))["scores"]["validation"]["perplexity"]
    said = Path(FIRST, "output.txt").read_text().splitlines()
    report(f"  {next(line for line in said if 'Resuming' in line)}", f"validation {score:.1f}")
    report("  saved on the second host", str(Path(SECOND, "model").exists()))


if __name__ == "__main__":
    arguments(__doc__)
    with network():
        traffic("lm_rnn.py")
        traffic("lm_ngram.py")
        traffic("lm_rnn.py", "--preset", "best")
        kill_and_resume()
