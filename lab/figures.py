"""Measurements with their simulation error, and the rules that judge them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any
from zlib import crc32

import numpy as np
from scipy.special import stdtrit

from heldonce.core.arrays import Floats

SEED = 42
ALLOWED_GAP, ALLOWED_ERRORS = 0.03, 2
LEVEL = 0.95

# For each quantity, its value in each run.
Measured = dict[str, list[float]]


def repeated(trial: Callable[..., Mapping[str, Any]], runs: int, *arguments: Any) -> Measured:
    """Each run has a random stream of its own, so that more runs only add to the earlier ones."""
    stream, found = crc32(trial.__name__.encode()), defaultdict(list)
    for run in range(runs):
        for name, value in trial(np.random.default_rng([SEED, stream, run]), *arguments).items():
            found[name].append(float(value))
    return dict(found)


def pseudo_values(statistic: Callable[..., float], *columns: Sequence[float]) -> list[float]:
    """The jackknife's: they give a spread or a correlation a simulation error, as for a mean."""
    values = np.array(columns)
    runs, whole = values.shape[1], statistic(*values)
    return [
        float(runs * whole - (runs - 1) * statistic(*np.delete(values, run, axis=1)))
        for run in range(runs)
    ]


def _with_error(mean: str, error: float, form: str) -> str:
    shown = format(error, form.lstrip("+"))
    if error > 1e-12 and not float(shown.rstrip("%")):
        # A small error is not none, so it gets one more digit.
        shown = format(error, f".{int(form[-2]) + 1}{form[-1]}")
    return f"{mean.rstrip('%')} ± {shown}"


@dataclass(frozen=True, eq=False)
class Figure:
    """A mean over runs. Formats as `0.250 ± 0.004`, or with `.1%` as `25.0 ± 0.4%`."""

    values: Floats

    @property
    def runs(self) -> int:
        return len(self.values)

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def spread(self) -> float:
        return float(self.values.std(ddof=1)) if self.runs > 1 else 0.0

    @property
    def error(self) -> float:
        return self.spread / sqrt(self.runs)

    @property
    def count(self) -> str:
        return f"{self.values.sum():.0f} of {self.runs}"

    def __sub__(self, other: "Figure") -> "Figure":
        return Figure(self.values - other.values)

    def __format__(self, form: str) -> str:
        form = form or ".3f"
        mean = format(self.mean, form)
        return mean if self.runs == 1 else _with_error(mean, self.error, form)


@dataclass(frozen=True)
class Published:
    """As it was printed, so that its rounding is known. `runs` is how many it is the mean of."""

    printed: str
    runs: int = 1

    @property
    def _digits(self) -> int:
        return len(self.printed.rstrip("%").partition(".")[2])

    @property
    def _unit(self) -> float:
        return 0.01 if self.printed.endswith("%") else 1.0

    @property
    def value(self) -> float:
        return float(self.printed.rstrip("%")) * self._unit

    @property
    def form(self) -> str:
        return f".{self._digits}{'%' if self.printed.endswith('%') else 'f'}"

    def reproduced_by(self, ours: Figure) -> bool:
        noise = ours.spread * sqrt(1 / ours.runs + 1 / self.runs)
        reach = stdtrit(max(ours.runs - 1, 1), (1 + LEVEL) / 2) * noise
        return bool(abs(ours.mean - self.value) <= reach + self._unit * 10**-self._digits / 2)


def published(runs: int, printed: Mapping[str, str]) -> dict[str, Published]:
    return {name: Published(each, runs) for name, each in printed.items()}


@dataclass(frozen=True)
class Results:
    measured: Measured
    published: Mapping[str, Published]

    def __getitem__(self, name: str) -> Figure:
        return Figure(np.array(self.measured[name]))

    def __contains__(self, name: str) -> bool:
        return name in self.measured

    def compared(self, name: str) -> str:
        theirs = self.published[name]
        return f"{name} ({self[name]:{theirs.form}} here, {theirs.printed} published)"

    def reproduced(self) -> dict[str, bool]:
        return {
            name: each.reproduced_by(self[name])
            for name, each in self.published.items()
            if name in self
        }


@dataclass(frozen=True)
class Target:
    name: str
    found: str
    met: bool


def near_truth(name: str, ours: Figure, shortcut: Figure) -> Target:
    """Both figures are gaps from the truth, paired by run."""
    allowed = ALLOWED_GAP + ALLOWED_ERRORS * ours.error
    return Target(
        name,
        f"heldonce is off by {ours:+.3f}, where {allowed:.3f} is allowed; "
        f"the shortcut by {shortcut:+.3f}",
        abs(ours.mean) <= allowed and abs(ours.mean) < abs(shortcut.mean),
    )
