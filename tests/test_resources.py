"""Limits, as the kernel's cgroup documentation lays their files out."""

import os
from pathlib import Path

import pytest
from conftest import script

from nextword import resources

GB = 10**9


@pytest.fixture
def machine(monkeypatch):
    """Sixteen cores, with the cgroup files given."""

    def machine(membership, files):
        Path("cgroup").write_text(membership)
        for name, text in files.items():
            Path("fs", name).parent.mkdir(parents=True, exist_ok=True)
            Path("fs", name).write_text(text)

    monkeypatch.setattr(resources, "MEMBERSHIP", Path("cgroup"))
    monkeypatch.setattr(resources, "CGROUPS", Path("fs"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS")
    return machine


def test_a_nested_group_has_the_least_of_its_ancestors_limits(machine):
    files = {"pod/cpu.max": "250000 100000", "pod/job/cpu.max": "max 100000"}
    files |= {"pod/memory.max": str(GB), "pod/job/memory.max": "max"}
    machine("0::/pod/job\n", files | {"pod/memory.stat": f"anon {GB // 4}\nfile {GB // 2}\n"})
    assert (resources.cores(), resources.memory()) == (3, GB * 3 // 4)


def test_a_groups_name_may_hold_a_space(machine):
    machine("0::/night jobs\n", {"night jobs/cpu.max": "200000 100000"})
    assert resources.cores() == 2


@pytest.mark.parametrize("mounted", ["docker/abc/", ""], ids=["host", "container"])
def test_cgroups_version_1(machine, mounted):
    files = {"cpu/{}cpu.cfs_quota_us": "50000", "cpu/{}cpu.cfs_period_us": "100000"}
    files |= {"memory/{}memory.limit_in_bytes": str(GB // 2)}
    membership = "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n"
    machine(membership, {name.format(mounted): text for name, text in files.items()})
    assert (resources.cores(), resources.memory()) == (1, GB // 2)


def test_no_quota_and_omp_num_threads(machine, monkeypatch):
    machine("4:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"})
    assert resources.cores() == 16
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert resources.cores() == 3


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads in /proc")
def test_onnx_runtime_keeps_to_omp_num_threads(models):
    Path("job.py").write_text(
        "import os, sys, nextword, onnxruntime\n"
        "before = len(os.listdir('/proc/self/task'))\n"
        "model = nextword.load(sys.argv[1])\n"
        "model.eval('the cat')\n"
        "print(len(os.listdir('/proc/self/task')) - before)\n"
    )
    run = script(str(Path("job").absolute()), models("onnx-gru"), env={"OMP_NUM_THREADS": "1"})
    assert run.stdout == "0\n", run.stderr


def test_compiled_code_runs_where_it_cannot_be_cached():
    from nextword.compiled import compiled

    assert compiled(eval("lambda x: x + 1"))(1) == 2  # with no source file, Numba has no cache
