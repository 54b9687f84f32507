"""Settings dataclasses: one declaration gives a flag, its help and its valid range."""

import argparse
import dataclasses
import math
import os
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from nextword.errors import UserError

T = TypeVar("T")
AUTO: Any = None  # a default that is replaced, before use, by a value that suits the text


def option(default: T, help: str, low: float = 0, high: float = math.inf) -> T:
    """Declare a setting. Numbers must lie in [low, high]."""
    return dataclasses.field(default=default, metadata={"help": help, "range": (low, high)})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _declared(hint: Any) -> tuple[type, tuple[str, ...] | None, bool]:
    """From a type hint: the type of one value, its choices, and whether there may be several."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return str, inner, False
    if origin is None:
        return hint, None, False
    kind, choices, _ = _declared(inner[0])
    return kind, choices, origin is tuple


@dataclasses.dataclass(frozen=True)
class Options:
    """Base of all settings. Checks values alike, whether they come from flags or from Python."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            kind, choices, several = _declared(field.type)
            given = getattr(self, field.name)
            if given is None and field.default is None:
                continue
            values = given if several and isinstance(given, list | tuple) else [given]
            values = [os.fspath(v) if isinstance(v, os.PathLike) else v for v in values]
            for value in values:
                _check(field, value, kind, choices)
            object.__setattr__(self, field.name, tuple(values) if several else values[0])


def _check(field: dataclasses.Field, value: Any, kind: type, choices: tuple | None) -> None:
    low, high = field.metadata["range"]
    if choices and value not in choices:
        wanted = "one of " + ", ".join(choices)
    elif not isinstance(value, (int, float) if kind is float else kind):
        wanted = f"of type {kind.__name__}"
    elif kind in (int, float) and not (low <= value <= high and value != math.inf):
        wanted = f"{low:,} or more" if high == math.inf else f"from {low:,} to {high:,}"
    else:
        return
    raise UserError(f"{flag(field.name)} cannot be {value!r}; it must be {wanted}")


def add_flags(parser: argparse.ArgumentParser, settings: type[Options]) -> None:
    for field in dataclasses.fields(settings):
        kind, choices, several = _declared(field.type)
        how: dict[str, Any] = {"type": kind, "choices": choices}
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        elif several:
            how |= {"nargs": "+", "action": "extend"}
        if kind is not bool and not choices:
            how["metavar"] = {int: "N", float: "X"}.get(kind, field.name.split("_")[-1].upper())
        shown = "" if field.default in (None, False, ()) else f" (default: {field.default})"
        help = field.metadata["help"] + shown
        parser.add_argument(flag(field.name), default=argparse.SUPPRESS, help=help, **how)


def from_flags(settings: type[T], flags: argparse.Namespace, base: Mapping[str, Any] = {}) -> T:
    """Build `settings` from the flags that were typed, laid over `base`."""
    names = typing.get_type_hints(settings)
    return settings(**{k: v for k, v in {**base, **vars(flags)}.items() if k in names})
