"""The one training loop."""

import contextlib
import dataclasses
import hashlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from nextword.console import log
from nextword.errors import UserError
from nextword.store.manifest import saved_settings
from nextword.text.corpus import Batches, Corpus
from nextword.training import runs
from nextword.training.keeper import Keeper, guard
from nextword.training.plan import Family, open_base, settle
from nextword.training.progress import Progress
from nextword.training.settings import TrainSettings
from nextword.training.team import Team, leads
from nextword.training.trainer import Trainer

CHECKPOINT_EVERY = 60  # seconds


def fit(family: Family, asked: TrainSettings, load_corpus: Callable[..., Corpus]) -> Path:
    """Train a network to the end, and return the run's folder, which only the leader touches."""
    began, team = time.monotonic(), Team(asked.device)
    if asked.batch_size:  # from here on, the whole team's
        asked = dataclasses.replace(asked, batch_size=asked.batch_size * team.size)
    with team.patiently():
        base = open_base(family, asked)
        corpus = load_corpus(asked, base=base and (base.vocab, base.tokenizer))
    log.info("%s", corpus.describe())
    identity = _identity(family, asked, corpus)
    if team.any(team.tell(identity) != identity):
        raise UserError("the workers have different text or settings; give them all the same")

    with contextlib.ExitStack() as claim:
        found = None
        if leads():
            folder = claim.enter_context(runs.claim_folder(asked, family.kind, identity))
            found = str(folder), runs.read_run(folder, identity) if asked.resume else None
        name, fields = team.tell(found)
        if not fields:
            settled = settle(family, asked, corpus, base, began, team)
            fields = {"identity": identity, "settings": saved_settings(settled)}
        folder, record = Path(name), runs.Record(**fields)
        if record.finished:
            return folder

        settings = dataclasses.replace(asked, **record.settings)
        batches = family.batches(settings, corpus)
        with team.patiently():
            trainer = Trainer(family.lm, settings, batches.counts, team)
            keeper = Keeper(family, trainer, corpus, folder, record, base) if leads() else None
        trainer.follow_leader()
        if record.step:
            log.info(f"Resuming at step {record.step:,}")
        log.info(
            f"Training in {folder}: width {settings.hidden}, {settings.steps:,} steps in "
            f"{settings.passes} pass{'es' * (settings.passes != 1)}, on {trainer.workspace.place}"
            + f" with {team.size} workers"
            * (team.size > 1)
        )
        with _deferred_interrupt() as interrupted:
            _train(trainer, batches, corpus, record, keeper, interrupted)
        if keeper:
            keeper.finish(stream=batches.carries_state)
    return folder


def _identity(family: Family, asked: TrainSettings, corpus: Corpus) -> str:
    """Settings at their defaults are left out, so that a new setting orphans no unfinished run."""
    given = {k: v for k, v in saved_settings(asked).items() if v != getattr(type(asked), k)}
    facts = family.kind, sorted(given.items()), bool(asked.init_from), corpus.origin
    valid = b"" if corpus.valid is None else corpus.valid.tobytes()
    return hashlib.sha256(repr((facts, corpus.vocab.words)).encode() + valid).hexdigest()[:16]


def _train(
    trainer: Trainer,
    batches: Batches,
    corpus: Corpus,
    record: runs.Record,
    keeper: Keeper | None,
    interrupted: list[int],
) -> None:
    s, team, saved = trainer.settings, trainer.team, time.monotonic()
    if any(s.on_target(scored["perplexity"]) for scored in record.passes):
        return
    progress = Progress(record.step, s.steps, s.log_every, corpus.vocab)
    with progress.bar:
        for number, batch in batches.between(record.step, s.steps):
            mark = time.monotonic()
            result = trainer.step(batch, record.step, s.steps)
            guard(result.loss, record)
            record.step += 1
            progress.update(record.step, result, time.monotonic() - mark)
            if record.step % max(1, s.steps // 200) == 0 or not record.losses:
                record.losses.append((record.step, round(progress.loss, 4)))

            ended, reached = record.step % batches.per_pass == 0 or record.step == s.steps, False
            if ended or (s.check_every and record.step % s.check_every == 0):
                with team.patiently():
                    reached = bool(keeper and keeper.validate(number, ended, progress))
                reached = team.any(reached)
            stopping, due = team.sum(
                [len(interrupted), time.monotonic() - saved > CHECKPOINT_EVERY]
            )
            if ended or reached or stopping or due:
                snapshot = trainer.snapshot()
                with team.patiently():
                    if keeper:
                        keeper.checkpoint(snapshot)
                saved = time.monotonic()
            if stopping:
                progress.say(f"Saved at step {record.step:,}. Add --resume to go on.")
                raise KeyboardInterrupt
            if reached:
                return
    if s.target_cost is not None:
        raise UserError(
            f"the held-out cost never fell under {s.target_cost}, though the passes are saved; "
            "raise --target-cost or --passes"
        )


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[list[int]]:
    """Note a first Ctrl-C or SIGTERM in the list yielded, to act on between steps."""
    seen: list[int] = []

    def note(number: int, _: object) -> None:
        if seen:
            raise KeyboardInterrupt
        seen.append(number)

    ours = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if ours}
    try:
        yield seen
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
