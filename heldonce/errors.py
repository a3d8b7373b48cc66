"""Errors that a user can act on. Each states the fact, then the next step."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

Key = tuple[str | int, ...]
# A message quotes cells only after one of these: in brackets or quotes, as examples or choices, or
# in another library's words.
_BEFORE_CELLS = re.compile(
    r""" [(\['"]|,? such as | Choose from:| Did you mean |; it knows |(?<=query failed):|"""
    r"(?<=Error):|(?<=Exception):|(?<=Exit):"
)


class HeldonceError(Exception):
    """Base of all errors; on its own, a fault of the infrastructure."""

    exit_code = 1

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class ProtocolError(HeldonceError):
    """The protocol or a call's arguments cannot be used as written."""

    exit_code = 2


class DataError(HeldonceError):
    """The data cannot be read, or not in only one way."""

    exit_code = 2


class NoRowsError(DataError):
    """The table is empty, which fresh data may be."""


class MixedColumnError(DataError):
    """A column of numbers has other text. `words` counts its different words."""

    column, words = "", 0


class ContractError(HeldonceError):
    """A check of the data contract failed. `result.checks` holds every finding."""

    exit_code = 3


class HoldoutUsedError(HeldonceError):
    """Rows of this holdout were scored before."""

    exit_code = 4


class GateError(HeldonceError):
    """The run finished, and its result does not pass the gate."""

    exit_code = 5


class MismatchError(HeldonceError):
    """`verify` found something changed or missing."""

    exit_code = 6


class PoolError(HeldonceError):
    """The workers or the cluster cannot fit. Only a new run starts or connects anew."""


class LockError(HeldonceError):
    """A lock in the team's database was not taken, or was lost. The work under it starts anew."""


class PostError(HeldonceError):
    """A message was not delivered. `not_before` is when the service asked us to try again."""

    def __init__(self, message: str, not_before: str | None = None) -> None:
        super().__init__(message)
        self.not_before = not_before


class PrefectLostError(HeldonceError):
    """The user's Prefect server went down during a flow."""


class SettingError(ProtocolError):
    """A fault in one setting. Whoever knows the protocol's file adds the line."""

    def __init__(self, key: Key | str, problem: str) -> None:
        self.key: Key = tuple(key.split(".")) if isinstance(key, str) else key
        self.problem = problem
        where = ".".join(map(str, self.key))
        super().__init__(f"{where}: {problem}" if where else problem)

    def __reduce__(self) -> tuple[type["SettingError"], tuple[Key, str]]:
        return SettingError, (self.key, self.problem)


def listed(values: Iterable[object], most: int = 5) -> str:
    """The first few values, for a message."""
    texts = [str(value) for value in values]
    shown = [text if len(text) <= 60 else text[:57] + "..." for text in texts[:most]]
    return ", ".join(shown + ["..."] * (len(texts) > most))


def nearest(name: object, valid: Iterable[object]) -> str:
    """A sentence that offers the closest valid name, or all of them."""
    by_folded = {str(option).casefold(): str(option) for option in valid}
    close = get_close_matches(str(name).casefold(), by_folded, n=1)
    if close:
        return f"Did you mean `{by_folded[close[0]]}`?"
    return f"Choose from: {listed(by_folded.values(), 30)}."


def without_cells(message: str) -> str:
    """Cut each line of a message before the first place where it may quote a cell."""
    parts = (_BEFORE_CELLS.split(line, maxsplit=1) for line in message.split("\n"))
    return "\n".join(first + " ..." * bool(rest) for first, *rest in parts)


def counted(number: int, noun: str) -> str:
    plural = re.sub("(?<=quer)y$", "ie", noun) + "s" * (not noun.endswith("series"))
    return f"{number:,} {noun if number == 1 else plural}"
