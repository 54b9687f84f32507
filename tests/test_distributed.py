"""Several workers, started by Paddle's own launcher on this machine."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import HASHED, ROOT, SMALL, farm

import lm_ngram
import lm_rnn
from nextword.engine import paddle
from nextword.options import flag
from nextword.training.distributed import explaining_lost_workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Paddle has gloo on Linux only")


def launch(script, **settings):
    command = [sys.executable, "-m", "paddle.distributed.launch", "--nproc_per_node", "2"]
    command += ["--", script]  # or the launcher takes --train for a flag of its own
    command += [part for name, value in settings.items() for part in (flag(name), str(value))]
    env = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(
        [part for part in command if part != "True"],
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def finish(job):
    output = job.communicate(timeout=120)[0]
    assert job.returncode == 0, output
    return output


def last_weights(folder):
    return dict(np.load(max(Path(folder).glob("pass-*")) / "weights.npz"))


@pytest.mark.parametrize(
    ("module", "changes"),
    [
        (lm_rnn, dict(clip=0.5, l2=1e-3)),
        (lm_rnn, HASHED | dict(hashed_dropout=0.0, replicas=2)),
        (lm_rnn, HASHED | dict(hashed_dropout=0.0, replicas=2, ensemble=2)),
        (lm_rnn, dict(layout="sentences", cell="lstm", optimizer="adagrad")),
        (lm_ngram, dict(batch_size=64)),
    ],
)
def test_two_workers_give_the_model_of_one_with_twice_the_batch(corpus, module, changes):
    same = SMALL | dict(train=corpus, samples=0, dropout=0.0, learning_rate=0.003) | changes
    output = finish(launch(module.__file__, **same))
    [folder] = Path("models").iterdir()
    assert "with 2 workers" in output and output.count("Best model") == 1
    assert "Best model" not in Path("log/workerlog.1").read_text()

    alone = module.train(module.Settings(**same | dict(batch_size=2 * same["batch_size"])))
    two, one = last_weights(folder), last_weights(alone)
    for name, expected in one.items():
        assert np.allclose(two[name], expected, atol=1e-3), name


def test_a_killed_worker_ends_the_job_and_resume_reaches_the_same_model():
    lines = farm(3000).splitlines()  # with enough words for the softmax to be sampled
    Path("text.txt").write_text("".join(f"{s} w{n % 700}\n" for n, s in enumerate(lines)))
    same = SMALL | dict(train="text.txt", passes=6, dropout=0.1)
    finish(launch(lm_rnn.__file__, out="whole", **same))

    job = launch(lm_rnn.__file__, out="broken", **same)
    while not Path("broken/checkpoint.npz").exists() and job.poll() is None:
        time.sleep(0.01)
    workers = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    os.kill(int(workers[1]), signal.SIGKILL)
    job.communicate(timeout=60)
    said = Path("log/workerlog.0").read_text()
    assert job.returncode and "Traceback" not in said
    assert "another worker has stopped" in said and "--resume" in said

    assert "Resuming at step" in finish(launch(lm_rnn.__file__, out="broken", resume=True, **same))
    assert json.loads(Path("broken/run.json").read_text())["finished"]
    whole, resumed = last_weights("whole"), last_weights("broken")
    assert all(np.array_equal(resumed[name], whole[name]) for name in whole)


def test_the_others_wait_while_the_leader_is_busy_for_longer_than_gloo_allows():
    Path("job.py").write_text(
        "import time\n"
        "from nextword.training.distributed import Workers, is_leader\n"
        "workers = Workers('cpu')\n"
        "with workers.keep_alive():\n"
        "    time.sleep(32 * is_leader())\n"
        "assert workers.broadcast(is_leader() and ['你好', 1.5]) == ['你好', 1.5]\n",
        encoding="utf-8",
    )
    finish(launch("job.py"))


def test_only_a_broken_connection_is_reported_as_a_lost_worker(monkeypatch):
    monkeypatch.setattr(paddle.distributed, "get_world_size", lambda: 2)
    with pytest.raises(RuntimeError, match="out of memory"), explaining_lost_workers():
        raise RuntimeError("out of memory")


def test_the_device_chooses_the_backend():
    Path("job.py").write_text(
        "import os\n"
        "os.environ['PADDLE_DISTRI_BACKEND'] = 'nccl'\n"  # as Paddle's GPU build would choose
        "from nextword.training.distributed import Workers\n"
        "assert Workers('cpu').sum(1) == 2\n"
    )
    finish(launch("job.py"))
