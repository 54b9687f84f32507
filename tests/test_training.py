import errno
import json
import os
import shutil
import signal
import time
from pathlib import Path

import filelock
import numpy as np
import pytest
from conftest import HASHED, SMALL, SOUNDS, farm

import lm_ngram
import lm_rnn
import nextword
from nextword import UserError
from nextword.console import STOP_SIGNALS, parse_settings
from nextword.engine import paddle
from nextword.engine.executor import choose_gpu
from nextword.engine.replicas import available_replicas
from nextword.store.load import open_model
from nextword.store.manifest import find_model
from nextword.training.folder import read_checkpoint
from nextword.training.inference import InferenceModel
from nextword.training.run import Run


def train(corpus, module=lm_rnn, **changes):
    return module.train(module.Settings(train=corpus, **SMALL | changes))


def record(folder):
    return json.loads((folder / "run.json").read_text())


def same_weights(a, b):
    a, b = (np.load(f / record(f)["passes"][-1]["name"] / "weights.npz") for f in (a, b))
    return all(np.array_equal(a[name], b[name]) for name in a)


def next_words(folder, *prefixes):
    return [nextword.load(folder).predict(prefix, 1)[0].word for prefix in prefixes]


def at_step(monkeypatch, when, act):
    """Call `act` with the loss of one training step, once. It may return another loss."""
    real = Run.record

    def record(self, loss, *others):
        if self._step.number == when:
            monkeypatch.setattr(Run, "record", real)
            loss = act(loss) or loss
        real(self, loss, *others)

    monkeypatch.setattr(Run, "record", record)


def crash(_):
    raise SystemExit


@pytest.mark.parametrize("name", ["gru", "lstm", "untied", "ngram"])
def test_a_network_learns_what_came_two_words_back(trained, name):
    prefixes = [f"the {animal} never" for animal in SOUNDS]
    assert next_words(trained(name), *prefixes) == list(SOUNDS.values())


def test_the_seed_decides_the_model_and_each_run_gets_a_folder(corpus, trained):
    same, other = train(corpus), train(corpus, seed=2)
    assert [same, other] == [Path("models/rnn-1"), Path("models/rnn-2")]
    assert same_weights(same, trained("gru"))
    assert not same_weights(other, same)


@pytest.mark.parametrize(
    ("module", "changes"),
    [
        (lm_rnn, dict(passes=4, dropout=0.2, cell="lstm", average=0.9)),
        (lm_rnn, HASHED | dict(passes=4, replicas=2)),
        (lm_rnn, HASHED | dict(passes=4, ensemble=2, tied=False, clip=0.5)),
        (lm_ngram, dict(passes=4, batch_size=128, optimizer="adagrad", samples=0)),
    ],
)
def test_a_stopped_run_resumes_to_the_same_model(corpus, monkeypatch, module, changes):
    whole = train(corpus, module, out="whole", **changes)
    at_step(monkeypatch, 20, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(corpus, module, **changes)
    [folder] = Path("models").iterdir()
    assert read_checkpoint(folder)[0]["step"] == 21

    at_step(monkeypatch, record(whole)["passes"][1]["step"] + 5, crash)
    with pytest.raises(SystemExit):
        train(corpus, module, resume=True, **changes)
    assert train(corpus, module, resume=True, **changes) == folder
    assert same_weights(folder, whole)
    assert record(folder)["scores"] == record(whole)["scores"]
    with pytest.raises(UserError, match="no unfinished run"):
        train(corpus, module, resume=True, **changes)


@pytest.mark.parametrize(
    ("module", "changes"),
    [
        (lm_rnn, HASHED | dict(samples=3, dropout=0.2)),
        (lm_rnn, dict(layout="sentences", cell="lstm", clip=0.5, error_rate=True)),
        (lm_ngram, HASHED | dict(samples=0, batch_size=64)),
    ],
)
def test_the_number_of_replicas_changes_only_the_rounding(corpus, module, changes):
    same = changes | dict(steps=20, learning_rate=0.003)
    one, three = (find_model(train(corpus, module, replicas=n, **same)) for n in (1, 3))
    with np.load(one / "weights.npz") as expected, np.load(three / "weights.npz") as found:
        for name in expected:
            assert np.allclose(found[name], expected[name], atol=1e-3), name


@pytest.mark.parametrize("samples", [0, 3])
def test_the_error_rate_is_that_of_the_words_logged_beside_it(caplog, samples):
    """Each word has one successor, so a trained network guesses right."""
    Path("cycle.txt").write_text("one two three four five\n" * 300)
    settings = dict(samples=samples, replicas=2, steps=120, log_every=60, error_rate=True)
    with caplog.at_level("INFO", "nextword"):
        train("cycle.txt", **settings)
    logged = [line.split(":")[1].split() for line in caplog.messages if line.startswith("  ")]
    assert float(logged[0][0].rstrip("%")) > 50 and logged[1] != logged[2]
    rate, predicted, true = logged[-3:]
    assert float(rate[0].rstrip("%")) < 1 and predicted == true and len(true) == 12


def test_scores_do_not_depend_on_the_cores_that_share_them(corpus, monkeypatch):
    monkeypatch.setattr("nextword.engine.replicas.THREADS", 3)
    Path("test.txt").write_text(text := farm(2, seed=5))
    folder = train(corpus, test="test.txt", valid="test.txt", **HASHED)
    model = nextword.load(folder)
    for score in record(folder)["scores"].values():
        assert score["perplexity"] == pytest.approx(model.eval(text).perplexity, rel=1e-4)
        as_stream = model.eval(text, stream=True).perplexity
        assert score["stream_perplexity"] == pytest.approx(as_stream, rel=1e-4)


def test_resuming_needs_the_same_text_and_settings(corpus, trained):
    Path("other.txt").write_text(farm(3000, seed=1))
    for text, changes in [(corpus, dict(seed=5)), ("other.txt", {})]:
        with pytest.raises(UserError, match="other text or other settings"):
            train(text, out=trained("gru"), resume=True, **changes)


def test_a_full_disk_loses_nothing(corpus, trained, monkeypatch):
    def full(file, **_):
        raise OSError(errno.ENOSPC, "No space left on device")

    end_of_first = record(trained("gru"))["passes"][0]["step"]
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        at_step(patch, end_of_first, lambda _: patch.setattr(np, "savez", full))
        train(corpus, out="run")
    assert [path.name for path in Path("run").glob("*pass*")] == ["pass-001"]
    assert next_words("run", "the cat never purrs at") == ["night"]
    assert same_weights(train(corpus, out="run", resume=True), trained("gru"))


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_pass(corpus, trained, monkeypatch):
    later = record(trained("gru"))["passes"][0]["step"] + 3
    at_step(monkeypatch, later, lambda _: float("nan"))
    with pytest.raises(UserError, match=r"diverged.*pass-001 is kept.*--learning-rate"):
        train(corpus, out="run")
    assert find_model(Path("run")).name == "pass-001"


def test_a_wild_rate_is_caught(corpus):
    with pytest.raises(UserError, match="diverged"):
        train(corpus, table_rate=1e30)


def test_a_target_cost_stops_early_or_fails_clearly(corpus):
    folder = train(corpus, target_cost=2.0, check_every=5, passes=20)
    [saved] = record(folder)["passes"]
    assert saved["step"] % 5 == 0 and np.log(saved["perplexity"]) < 2.0
    with pytest.raises(UserError, match=r"never fell under 0\.1"):
        train(corpus, target_cost=0.1)


def test_a_second_run_cannot_damage_the_first(corpus, trained):
    shutil.copytree(trained("gru"), "run")
    Path("run/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        train(corpus, out="run")
    with filelock.FileLock("run/.lock"), pytest.raises(UserError, match="another run"):
        train(corpus, out="run", overwrite=True)
    with pytest.raises(UserError, match="no such file"):
        train("missing.txt", out="run", overwrite=True)
    with pytest.raises(UserError, match="something other than a run"):
        train(corpus, out="run/pass-001", overwrite=True)
    with pytest.raises(UserError, match="diverged"):
        train(corpus, out="run", overwrite=True, table_rate=1e30)
    assert same_weights(Path("run"), trained("gru"))

    train(corpus, out="run", overwrite=True, passes=1)
    assert not Path("run/pass-002").exists() and Path("run/notes.txt").exists()


@pytest.mark.parametrize("module", [lm_rnn, lm_ngram])
def test_four_short_lines_train_with_no_other_setting(module):
    Path("text.txt").write_text(
        "rain falls softly\nwind blows hard\nsnow lies deep\nfog rolls in\n"
    )
    folder = module.train(module.Settings(train="text.txt"))
    assert next_words(folder, "rain", "wind blows", "fog") == ["falls", "hard", "rolls"]


def test_unk_gets_about_the_rate_of_new_words_when_every_word_fits():
    lines = farm(1500).splitlines()
    Path("text.txt").write_text("".join(f"{s} near place{n}\n" for n, s in enumerate(lines)))
    model = open_model(train("text.txt"))
    assert model.vocab.counts[model.vocab.unk] == 0
    states = model.advance(
        [model.start()], [model.vocab.encode(["the", "cat", "often", "purrs", "near"])]
    )
    assert 0.25 < np.exp(model.next_logprobs(states)[0, model.vocab.unk]) < 0.9


def test_a_model_adapts_to_new_text_and_keeps_its_words(trained):
    Path("new.txt").write_text("the hen often clucks\nthe hen never clucks\n" * 20)
    old = open_model(trained("gru"))
    folder = lm_rnn.train(lm_rnn.Settings(train="new.txt", init_from=trained("gru"), passes=3))
    assert open_model(folder).vocab.words == [*old.vocab.words, "clucks", "hen"]
    assert next_words(folder, "the hen often", "the dog often barks at") == ["clucks", "night"]
    assert json.loads((folder / "run.json").read_text())["settings"]["table_decay"] == 0
    with pytest.raises(UserError, match="has hidden 24, which cannot change"):
        train("new.txt", init_from=trained("gru"), hidden=64)
    with pytest.raises(UserError, match="tokeniser is `space`, which cannot change"):
        train("new.txt", init_from=trained("gru"), mask="emails")
    with pytest.raises(UserError, match=r"not an lm_ngram\.py model"):
        train("new.txt", lm_ngram, init_from=trained("gru"))


def test_fine_tuning_an_ensemble_starts_from_all_its_members(corpus, trained):
    still = dict(learning_rate=0.0, table_rate=0.0, steps=1)
    folder = lm_rnn.train(lm_rnn.Settings(train=corpus, init_from=trained("ensemble"), **still))
    before, after = (nextword.load(f).score("the owl hoots") for f in (trained("ensemble"), folder))
    assert after.token_logprobs == pytest.approx(before.token_logprobs, abs=1e-5)


@pytest.mark.parametrize("schedule", [None, "decay"])
@pytest.mark.parametrize("later", [0.05, 0.2])
def test_minutes_are_filled_by_a_number_of_steps_that_repeats_the_model(
    corpus, monkeypatch, later, schedule
):
    now, real = [0.0], Run.record

    def slow_step(self, *results):
        now[0] += 0.1 if now[0] < 40 else later  # seconds, as other work comes or goes
        real(self, *results)

    with monkeypatch.context() as patch:  # on this clock, only the steps take any time
        patch.setattr(time, "monotonic", lambda: now[0])
        patch.setattr(Run, "record", slow_step)
        timed = train(corpus, minutes=1, passes=None, batch_size=16, schedule=schedule)
    assert 57 < now[0] < 61
    settings = record(timed)["settings"]
    assert same_weights(timed, lm_rnn.train(lm_rnn.Settings(train=corpus, **settings)))


@pytest.mark.parametrize("module", [lm_rnn, lm_ngram])
def test_every_preset_runs(corpus, module):
    for preset in module.PRESETS.values():
        settings = module.Settings(train=corpus, **preset | dict(steps=12))
        assert record(module.train(settings))["finished"]


def test_the_word2vec_preset_starts_from_guessing_and_learns(corpus):
    preset = lm_ngram.PRESETS["word2vec"] | dict(target_cost=0, passes=1)
    saved = record(lm_ngram.train(lm_ngram.Settings(train=corpus, **preset)))
    assert saved["losses"][0][1] > 2.7  # ln(19) is 2.94, and the unigram model costs 2.65
    assert saved["scores"]["validation"]["perplexity"] < 4


def test_the_word2vec_preset_has_the_tutorials_feeds(corpus):
    folder = lm_ngram.train(lm_ngram.Settings(train=corpus, **lm_ngram.PRESETS["word2vec"]))
    step = open_model(folder, use_paddle=True).programs.step
    assert [feed.name for feed in step.feeds] == ["firstw", "secondw", "thirdw", "fourthw"]


def test_a_missing_gpu_and_paddle_2_are_explained(corpus, monkeypatch):
    monkeypatch.setattr(paddle.device, "is_compiled_with_cuda", lambda: False)
    with pytest.raises(UserError, match=r"CPU build.*requirements-gpu"):
        train(corpus, device="gpu")
    monkeypatch.setattr(paddle, "__version__", "2.6.2")
    with pytest.raises(UserError, match="needs Paddle 3"):
        train(corpus)
    assert not Path("models").exists()


@pytest.mark.parametrize("typed", [dict(cell="gru"), dict(layers=1)])
def test_a_flag_typed_at_its_default_is_not_taken_for_an_absent_one(corpus, trained, typed):
    with pytest.raises(UserError, match="cannot change"):
        lm_rnn.train(lm_rnn.Settings(train=corpus, init_from=trained("lstm"), **typed))


def test_a_flag_can_turn_off_what_a_preset_turns_on(monkeypatch):
    monkeypatch.setattr("sys.argv", ["lm_rnn.py", "--preset", "best", "--no-shortcut"])
    settings = parse_settings(lm_rnn.Settings, "", lm_rnn.PRESETS)
    assert (settings.shortcut, settings.cell) == (False, "lstm")


@pytest.mark.parametrize("number", STOP_SIGNALS, ids=lambda number: number.name)
def test_an_overwritten_run_stays_until_a_new_epoch_is_saved(corpus, trained, monkeypatch, number):
    shutil.copytree(trained("lstm"), "run")
    before = nextword.load("run").score("the cat never purrs")
    at_step(monkeypatch, 1, lambda _: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt):
        train(corpus, out="run", overwrite=True)
    assert nextword.load("run").score("the cat never purrs") == before

    train(corpus, out="run", resume=True, log_every=10, layers=1, error_rate=True)
    assert same_weights(Path("run"), trained("gru"))
    assert not Path("run/pass-003").exists()


def test_an_overwritten_run_survives_a_full_disk(corpus, trained, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    shutil.copytree(trained("lstm"), "run")
    monkeypatch.setattr(InferenceModel, "save", full)
    with pytest.raises(OSError, match="No space"):
        train(corpus, out="run", overwrite=True)
    assert same_weights(Path("run"), trained("lstm"))


def test_a_run_never_replaces_its_input_or_a_file_of_the_users(corpus, trained):
    shutil.copytree(trained("gru"), "run")
    for name, path in [("init_from", "run/pass-002"), ("vocab_file", "run/pass-001/vocab.txt")]:
        with pytest.raises(UserError, match="would replace an input"):
            train(corpus, out="run", overwrite=True, **{name: path})
    Path("run/pass-002/notes.txt").write_text("mine")
    with pytest.raises(UserError, match=r"notes\.txt"):
        train(corpus, out="run", overwrite=True)


def test_each_worker_takes_its_own_gpu_and_runs_one_replica_on_it(monkeypatch):
    monkeypatch.setattr(paddle.device, "is_compiled_with_cuda", lambda: True)
    monkeypatch.setattr(paddle.device.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("FLAGS_selected_gpus", "2")
    assert (choose_gpu("auto"), choose_gpu("cpu")) == (2, None)
    assert available_replicas("gpu") == 1
