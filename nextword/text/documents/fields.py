"""Which field of a record holds its text. A dotted name reaches into nested objects and lists."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from nextword.errors import UserError

USUAL_NAMES = (
    "text content body raw_content message sentence paragraph document article transcript "
    "review comment 正文 文本 内容"
).split()
MIN_WORDS = 3  # on average, in a field of prose
WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|(?<!\S)[\"'(“‘]?[^\W\d_]")
SAMPLE = 200  # records, and characters of each value


class NoTextField(UserError):
    """No field holds anything like prose."""


def plain_name(name: str) -> str:
    """A name as it is compared: case, and space around it, do not count."""
    return name.strip().casefold()


def count_words(text: str) -> int:
    """Roughly, in the start of `text`. Two Chinese characters count as a word, and numbers not."""
    return len(WORD.findall(text[:SAMPLE]))


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each value inside a record, with its dotted name."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, list) and _is_rich_text(value, name):
        runs = [part["text"] if isinstance(part, dict) else part for part in value if _is_run(part)]
        yield name, ("" if any(isinstance(part, str) for part in value) else "\n").join(runs)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, name)
    else:
        yield name, value


def _is_rich_text(parts: list, name: str) -> bool:
    """Chat exports write a message as blocks, or as strings between {"type", "text"} runs."""
    has_runs = any(isinstance(part, dict) and _is_run(part) for part in parts)
    return has_runs and plain_name(name).split(".")[-1] in USUAL_NAMES


def _is_run(part: Any) -> bool:
    if isinstance(part, dict):
        return "type" in part and isinstance(part.get("text"), str)
    return isinstance(part, str)


def text_of(record: dict[str, Any], field: str) -> str | None:
    """The field's text, or None if it has none. The strings of a list become lines."""
    value = record.get(field)
    if type(value) is str:
        return value
    lines = [leaf for name, leaf in leaves(record) if name == field and isinstance(leaf, str)]
    return "\n".join(lines) if lines else None


def choose_field(records: Iterable[dict[str, Any]], asked: str | None, file: str) -> str:
    """The field that was `asked` for, or one with a usual name, or the only one with prose."""
    words: dict[str, list[int]] = defaultdict(list)
    for record in itertools.islice(records, SAMPLE):
        for name, value in leaves(record):
            words[name] += [count_words(value)] if isinstance(value, str) and value else []
    listed = ", ".join(map(repr, list(words)[:30])) or "none"
    if asked:
        for name in sorted(words, key=lambda name: name != asked):
            if plain_name(name) == plain_name(asked):
                return name
        raise UserError(f"{file} has no field {asked!r}; give --field one of {listed}")

    means = {name: sum(counts) / len(counts) for name, counts in words.items() if counts}
    prose = [name for name, mean in means.items() if mean >= MIN_WORDS]
    plausible = [name for name, mean in means.items() if mean > 1 or not prose]
    for usual in USUAL_NAMES:
        named = [name for name in plausible if plain_name(name).split(".")[-1] == usual]
        if named:
            return min(named, key=lambda name: name.count("."))
    if len(prose) == 1 or len(words) == len(means) == 1:
        return (prose or list(means))[0]
    message = f"{file} has no obvious text field; give --field one of {listed}"
    raise UserError(message) if prose else NoTextField(message)
