"""The settings that a candidate's `search` stands for."""

from dataclasses import dataclass
from itertools import cycle
from math import prod
from typing import Any

import numpy as np

from heldonce.errors import Key, SettingError, nearest
from heldonce.protocols import limits
from heldonce.protocols.schema import Candidate

RANGES = ("uniform", "log_uniform", "int_uniform", "int_log_uniform")
# A random search tries each draw of the other parameters at so many sizes of an ensemble.
SIZES_A_DRAW = 5


@dataclass(frozen=True)
class _WholeOnLogScale:
    low: int
    high: int

    def rvs(self, random_state: Any = None) -> int:
        from scipy.stats import loguniform

        drawn = loguniform(self.low - 0.5, self.high + 0.5).rvs(random_state=random_state)
        return int(np.clip(round(drawn), self.low, self.high))


def sharing_draws(settings: list[dict[str, Any]], size: str) -> list[dict[str, Any]]:
    """Give runs of drawn settings the same other parameters, so that one fit serves each run."""
    found: list[dict[str, Any]] = []
    sizes = cycle([each[size] for each in settings])
    count = min(
        SIZES_A_DRAW, len({repr(each[size]) for each in settings}), len(settings) // SIZES_A_DRAW
    )
    others = {repr(each | {size: 0}): each for each in settings}
    if count < 2 or len(others) * count < len(settings):
        return settings
    for setting in others.values():
        own: dict[str, Any] = {}
        while len(own) < count:
            own.setdefault(repr(value := next(sizes)), value)
        found += [setting | {size: each} for each in own.values()]
    return found[: len(settings)]


def settings_of(candidate: Candidate, seed: int, key: Key) -> list[dict[str, Any]]:
    from sklearn.model_selection import ParameterGrid, ParameterSampler

    space = {
        name: _options(each, (*key, "search", name)) for name, each in candidate.search.items()
    }
    ranges = [name for name, options in space.items() if not isinstance(options, list)]
    if ranges and not candidate.trials:
        raise SettingError(
            (*key, "search", ranges[0]),
            "a range has no grid. Add `trials: 20` for a random search.",
        )
    size = None if ranges else prod(map(len, space.values()))
    if candidate.trials and (size is None or candidate.trials < size):
        drawn = ParameterSampler(space, candidate.trials, random_state=seed % 2**32)
        return [{name: _plain(value) for name, value in each.items()} for each in drawn]
    if size and size > limits.SETTINGS:
        raise SettingError(
            (*key, "search"),
            f"the grid has {size:,} settings, and the limit is {limits.SETTINGS:,}. Add `trials`.",
        )
    return list(ParameterGrid(space))


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _options(given: Any, key: Key) -> Any:
    from scipy.stats import loguniform, randint, uniform

    if hasattr(given, "rvs"):
        return given
    if isinstance(given, list | tuple | range | np.ndarray) and len(given):
        return [_plain(value) for value in given]
    if not isinstance(given, dict) or len(given) != 1:
        raise SettingError(
            key, "give a list of values, or a range such as `{log_uniform: [0.01, 10]}`."
        )
    [(kind, ends)] = given.items()
    if kind not in RANGES:
        raise SettingError((*key, kind), f"unknown range. {nearest(kind, RANGES)}")
    number = int if kind.startswith("int") else int | float
    if not (
        isinstance(ends, list | tuple)
        and len(ends) == 2
        and all(isinstance(end, number) for end in ends)
        and ends[0] < ends[1]
    ):
        raise SettingError(key, f"`{kind}` takes two numbers, the lower first.")
    low, high = ends
    if "log" in kind and low <= 0:
        raise SettingError(key, f"`{kind}` needs ends above 0.")
    if kind == "int_log_uniform":
        return _WholeOnLogScale(low, high)
    if kind == "uniform":
        return uniform(low, high - low)
    return loguniform(low, high) if kind == "log_uniform" else randint(low, high + 1)
