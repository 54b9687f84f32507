"""What every script and command shares: flags in, results and messages out."""

import argparse
import contextlib
import functools
import gc
import io
import json
import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from nextword.errors import UserError
from nextword.options import Options, add_flags, from_flags

T = TypeVar("T")
S = TypeVar("S", bound=Options)

log = logging.getLogger("nextword")
STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see {self.prog} --help")


def typed(argument: str) -> str:
    """Text from the command line. Bytes that the locale could not decode are read as UTF-8."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def parse_settings(
    settings: type[S], about: str | None, presets: Mapping[str, Mapping[str, Any]] = {}
) -> S:
    """Read `settings` from the command line. Flags override the preset."""
    parser = Parser(description=about)
    if presets:
        parser.add_argument("--preset", choices=presets, help="start from a named recipe")
    add_flags(parser, settings)
    flags = parser.parse_args()
    return from_flags(settings, flags, presets.get(getattr(flags, "preset", ""), {}))


def command(main: Callable[[], None]) -> Callable[[], None]:
    """Make `main` an entry point: UTF-8 in any locale, and one line for each mistake."""

    @functools.wraps(main)
    def run() -> None:
        sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115  (it was closed)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="surrogateescape")
        log.handlers, log.propagate = [logging.StreamHandler()], False
        log.setLevel(logging.INFO)
        try:
            if sys.stdout is None:
                raise UserError("standard output is closed; redirect it to a file or /dev/null")
            with on_stop_signal(_interrupt):
                main()
                sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has all it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except UserError as error:
            _fail(str(error))
        except OSError as error:
            path = error.filename2 or error.filename  # of a copy or a move, where it was going
            where = f"{path}: " if path else ""
            _fail(f"{where}{error.strerror or error}; check the path, its permissions and space")
        except MemoryError:
            _fail("out of memory; use less text, a smaller vocabulary or a smaller model")
        except KeyboardInterrupt as stop:
            sys.exit(128 + (stop.args[0] if stop.args else signal.SIGINT))
        gc.freeze()  # or the interpreter's last collections take 0.4 s over Paddle's objects

    return run


@contextlib.contextmanager
def on_stop_signal(handler: Callable[[int], None]) -> Iterator[None]:
    """Call `handler` on Ctrl-C, SIGTERM or a closed terminal, unless ignored, as under nohup."""
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, lambda number, _: handler(number))
    try:
        yield
    finally:
        for number, action in previous.items():
            signal.signal(number, action)


def _interrupt(number: int) -> None:
    """Unwind as Ctrl-C does, so that drafts and temporary files are removed."""
    raise KeyboardInterrupt(number)


def _fail(message: str) -> NoReturn:
    log.error("error: %s", " ".join(message.splitlines()))
    sys.exit(2)


def progress(items: Iterable[T], unit: str, total: int | None = None) -> Iterable[T]:
    """A count on the terminal, once a job has taken a second."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, unit=f" {unit}", total=total, delay=1, leave=False)


def plain(value: Any) -> Any:
    """A result as JSON's types. JSON has no infinity, so that becomes null."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [inner if type(inner) is str else plain(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def shell_line(words: Sequence[str]) -> str:
    """A command to show the user, quoted so that its words stay words."""
    import shlex
    import subprocess

    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
