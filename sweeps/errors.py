"""Errors in what a user gave us."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel


class Mistake(BaseModel):
    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class InputError(Exception):
    """A spec, file or request that cannot be used, with the field and the cause of each mistake."""

    def __init__(self, field: str, message: str, *more: Mistake) -> None:
        self.mistakes = [Mistake(field=field, message=message), *more]
        super().__init__(field, message, *more)

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))

    @classmethod
    def from_validation(cls, errors: Sequence[Any]) -> "InputError":
        first, *more = (_mistake(error) for error in errors[:20])
        return cls(first.field, first.message, *more)


def _mistake(error: Any) -> Mistake:
    # Union branches are tagged "<like this>", and are no part of the user's document.
    parts = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"] if str(part)[:1] != "<"]
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must").replace("Field r", "is r")
    if error["type"] == "string_pattern_mismatch":
        message = "must be one line of text"
    given = error.get("input")
    if error["type"] not in ("value_error", "missing") and isinstance(given, str | int | float):
        message += f", not {given!r:.60}"
    return Mistake(field="".join(parts).removeprefix("."), message=message)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not one of `known`, with the nearest that is."""
    by_lower_case = {each.lower(): each for each in known}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"unknown {kind} {name!r:.80}; did you mean {by_lower_case[nearest[0]]!r}?"
    return f"unknown {kind} {name!r:.80}; choose from {listing(by_lower_case.values(), 30) or 'none'}"


def listing(names: Iterable[str], most: int = 6) -> str:
    """`a, b and c`, cut short after `most` names."""
    every = list(names)
    shown = every if len(every) <= most else [*every[: most - 1], f"{len(every) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
