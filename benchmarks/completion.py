"""Keystroke savings and latency of `complete`, beside Debian's Presage trained on the same text."""

import ctypes
import ctypes.util
import json
import random
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from common import arguments, report

import nextword

ON_OFFER = 3
SAMPLE_SIZE, SHORTEST, LONGEST = 80, 200, 800  # messages, and their characters
REPEAT_LENGTH = 8  # words
LONG_TEXT = 600_000  # characters
WORD = re.compile(r"[A-Za-z]+(?:'[A-Za-z]+)*")

Suggest = Callable[[str, int], list[str]]  # the text so far and a count, to whole words


class Typed(NamedTuple):
    keys_saved: int
    seconds: list[float]  # of each request


def type_message(message: str, suggest: Suggest, before: str = "") -> Typed:
    """A typist sees three new words before each letter. One key takes a word and its space."""
    saved, seconds = 0, []
    for word in WORD.finditer(message):
        seen: list[str] = []
        for caret in range(*word.span()):
            text = before + message[:caret]
            began = time.perf_counter()
            offered = suggest(text, len(seen) + ON_OFFER)
            seconds.append(time.perf_counter() - began)
            seen += [other.lower() for other in offered if other.lower() not in seen][:ON_OFFER]
            if word[0].lower() in seen:
                rest = message[caret : word.end() + 1]
                saved += word.end() - caret - (0 if rest.endswith(" ") else 1)
                break
    return Typed(saved, seconds)


def words_from(session) -> Suggest:
    """A phrase takes up its place on offer, but the typist never takes it."""
    return lambda text, count: [edit.text.strip() for edit in session.complete(text, count)]


def presage(train: Path) -> Suggest:
    """Presage's smoothed trigram predictor, through its C interface."""
    database = Path(f"presage-{train.stem}.db").absolute()
    if not database.exists():
        Path("presage.txt").write_text("\n".join(read_messages(train)), "utf-8")
        for order in "123":
            command = ["text2ngram", "-n", order, "-l", "-f", "sqlite", "-a", "-o", "draft.db"]
            subprocess.run([*command, "presage.txt"], check=True, capture_output=True)
        Path("draft.db").rename(database)
    settings = {
        "PredictorRegistry.PREDICTORS": "DefaultSmoothedNgramPredictor",
        "Predictors.DefaultSmoothedNgramPredictor.DBFILENAME": database,
        "ContextTracker.ONLINE_LEARNING": "no",
        "Selector.REPEAT_SUGGESTIONS": "yes",
    }
    library, engine = ctypes.CDLL(ctypes.util.find_library("presage")), ctypes.c_void_p()
    past, future = ctypes.create_string_buffer(4 * LONGEST), ctypes.create_string_buffer(1)
    callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(lambda address: address)
    library.presage_new(callback, past, callback, future, ctypes.byref(engine))

    def configure(name: str, value: object) -> None:
        library.presage_config_set(engine, f"Presage.{name}".encode(), str(value).encode())

    for name, value in settings.items():
        configure(name, value)

    def suggest(text: str, count: int) -> list[str]:
        past.value = text.encode()
        configure("Selector.SUGGESTIONS", count)
        found, words = ctypes.POINTER(ctypes.c_char_p)(), []
        library.presage_predict(engine, ctypes.byref(found))
        while found and found[len(words)]:
            words.append(found[len(words)].decode(errors="replace"))
        library.presage_free_string_array(found)
        return words

    suggest.alive = callback, future  # C holds only their addresses
    return suggest


def read_messages(path: Path) -> list[str]:
    with open(path, encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


def runs_of_words(text: str) -> set[int]:
    words = WORD.findall(text.lower())
    starts = range(len(words) - REPEAT_LENGTH + 1)
    return {hash(tuple(words[start : start + REPEAT_LENGTH])) for start in starts}


def find_repeats(messages: list[str], train: Path) -> set[str]:
    """The messages with over half of their runs of eight words in the training text."""
    runs = {message: runs_of_words(message) for message in messages}
    wanted, found = set().union(*runs.values()), set()
    for text in read_messages(train):
        found |= wanted & runs_of_words(text)
    return {message for message, own in runs.items() if 2 * len(own & found) > len(own)}


def latency(typed: list[Typed]) -> str:
    ms = [1000 * seconds for message in typed for seconds in message.seconds]
    tail = statistics.quantiles(ms, n=100)[-1]
    return f"median {statistics.median(ms):.2f} ms, 99th percentile {tail:.2f} ms"


def summarise(name: str, typed: dict[str, Typed], repeats: set[str]) -> None:
    def share(messages: set[str]) -> str:
        saved = sum(typed[message].keys_saved for message in messages)
        return f"{saved / max(1, sum(map(len, messages))):.1%}"

    new = set(typed) - repeats
    report(name, f"{share(set(typed))} saved; new text {share(new)}, repeats {share(repeats)}")
    report("", latency(list(typed.values())))


def main() -> None:
    flags = arguments(
        __doc__,
        train="JSONL messages that the models were trained on",
        test="JSONL messages to type",
        folder="a folder of models to measure",
        parts=("models", "presage"),
    )
    fitting = [text for text in read_messages(flags.test) if SHORTEST <= len(text) <= LONGEST]
    messages = random.Random(0).sample(fitting, SAMPLE_SIZE)
    repeats = find_repeats(messages, flags.train)
    report("Messages", f"{len(messages)}, of which {len(repeats)} repeat training text")
    long_text = "\n".join(read_messages(flags.train))[:LONG_TEXT] + "\n"

    for path in sorted(flags.folder.iterdir()) if "models" in flags.parts else ():
        model = nextword.load(path)
        session, typed = model.session(), {}
        for message in messages:
            typed[message] = type_message(message, words_from(session))
            session.learn(message)
        summarise(f"{path.name}, {model.info()['bytes'] / 1e6:.1f} MB", typed, repeats)
        suggest = words_from(model.session())
        late = [type_message(message, suggest, long_text) for message in messages[:10]]
        report(f"  after {LONG_TEXT:,} characters", latency(late))
    if "presage" in flags.parts:
        suggest = presage(flags.train)
        summarise("Presage", {text: type_message(text, suggest) for text in messages}, repeats)


if __name__ == "__main__":
    main()
