"""Work spread over threads, processes and a Dask cluster."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import ROOT
from test_counts import zipf_text

import lm_count
from nextword import UserError, cluster, resources
from nextword.cluster import Workers, open_workers
from nextword.counts.workspace import open_workspace


@pytest.mark.parametrize("processes", [False, True])
def test_results_come_in_order_and_parts_are_taken_as_needed(processes, monkeypatch):
    monkeypatch.setattr(resources, "cores", lambda: 2)
    parts = iter(range(-1000, 0))
    with open_workers(processes=processes) as workers:
        results = workers.map(abs, parts)
        assert [next(results) for _ in range(3)] == [1000, 999, 998]
    assert next(parts) < -990


def test_a_process_that_dies_is_reported(monkeypatch):
    monkeypatch.setattr(resources, "cores", lambda: 2)
    with pytest.raises(UserError, match="worker process died"), open_workers(None, True) as workers:
        assert list(workers.map(os.getenv, ["OPENBLAS_NUM_THREADS"])) == ["1"]
        list(workers.map(os._exit, [1]))


def test_a_bad_address_is_explained():
    pytest.importorskip("distributed")
    with pytest.raises(UserError, match="no Dask scheduler"), open_workers("nonsense://scheduler"):
        pass


def test_a_killed_jobs_shared_folder_is_removed_and_a_running_jobs_is_not():
    Path(".nextword-spill-dead").mkdir()
    Path(".nextword-spill-dead/lock").touch()
    workers = Workers(is_remote=True)
    with open_workspace(Path(), workers) as first, open_workspace(Path(), workers) as second:
        assert {*os.listdir()} == {first.folder.name, second.folder.name}
    assert not os.listdir()


@pytest.fixture
def hosts():
    """Two (command prefix, address) pairs: new network namespaces where we may make them."""
    names = [f"nextword-{os.getpid()}-{side}" for side in "ab"]

    def ip(command, check=True):
        return subprocess.run(["ip", *command.split()], check=check, capture_output=True).returncode

    with contextlib.ExitStack() as undo:
        for name in names:
            if not shutil.which("ip") or ip(f"netns add {name}", check=False):
                yield [([], "127.0.0.1")] * 2
                return
            undo.callback(ip, f"netns delete {name}")
        ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 10.77.1.{number}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        yield [(["ip", "netns", "exec", n], f"10.77.1.{i}") for i, n in enumerate(names, 1)]


def test_two_hosts_build_the_same_model_though_a_worker_is_killed(hosts):
    pytest.importorskip("distributed")
    ids, vocab = zipf_text(400_000, 5000)
    Path("text.txt").write_text(" ".join(vocab.decode(ids.tolist())).replace("<eos>", "\n"))
    lm_count.train(lm_count.Settings(train="text.txt", out="alone", prune=(0, 0, 1)))
    env = os.environ | {"PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": os.getcwd()}

    with contextlib.ExitStack() as running:

        def start(host, *arguments):
            command = [*host[0], sys.executable, *map(str, arguments)]
            process = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
            running.enter_context(process)
            running.callback(process.kill)
            return process

        def start_dask(host, role, ready, *flags):
            address = "--host", host[1], "--no-dashboard", "--dashboard-address", f"{host[1]}:0"
            process = start(host, "-m", "dask", role, "--scheduler-file", "at", *address, *flags)
            assert any(ready in line for line in process.stderr)
            return process

        start_dask(hosts[0], "scheduler", "Scheduler at", "--port", 0)
        flags = "--nthreads", 1, "--no-nanny"
        workers = [start_dask(host, "worker", "Registered to", *flags) for host in hosts]
        address = json.loads(Path("at").read_text())["address"]
        flags = "--train", "text.txt", "--prune", 0, 0, 1, "--memory", "8MB", "--out", "spread"
        job = start(hosts[0], ROOT / "lm_count.py", *flags, "--cluster", address)
        assert any(line.startswith("Distribute") for line in job.stderr)
        while job.poll() is None and len(list(Path().glob(".nextword-spill-*/words/*"))) < 6:
            time.sleep(0.002)
        assert job.poll() is None
        workers[0].kill()  # in the middle of counting; the rest is done on the other host
        assert job.wait(cluster.WORKER_SECONDS) == 0, job.stderr.read()

    for file in Path("alone").iterdir():
        assert file.read_bytes() == Path("spread", file.name).read_bytes(), file.name
    assert not list(Path().glob(".nextword*"))
