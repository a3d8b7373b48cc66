"""Charts as positions in percent, so that they stretch to any width and their text does not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil, floor, log10

from heldonce.report.wording.figures import Figure, figure

Point = Sequence[float]


def ticks(values: Sequence[float], steps: int = 5) -> list[float]:
    """Round values that span the given ones."""
    low, high = min(values), max(values)
    # A span of rounding error is no span.
    span = high - low if high - low > 1e-9 * abs(high) else 0
    rough = (span or abs(high) or 1) / steps
    step = next(s for m in (1, 2, 5, 10) if (s := m * 10.0 ** floor(log10(rough))) >= rough)
    first = floor(low / step)
    return [n * step for n in range(first, max(ceil(high / step), first + 1) + 1)]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    marks: Sequence[tuple[float, str]]

    @classmethod
    def over(cls, title: str, values: Iterable[float | None], steps: int = 5) -> "Axis":
        found = ticks([each for each in values if each is not None] or [0, 1], steps)
        return cls(title, found[0], found[-1], [(each, _tick(each)) for each in found])

    @classmethod
    def of_labels(cls, title: str, labels: Sequence[str], most: int = 5) -> "Axis":
        """Evenly spaced, with a few of them named."""
        marks = list(enumerate(labels))[:: ceil(len(labels) / most) or 1]
        return cls(title, -0.5, max(len(labels), 1) - 0.5, marks)

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def down(self, value: float) -> float:
        return round(100 - self.at(value), 2)


def _tick(value: float) -> str:
    for size, suffix, least in ((1e9, "G", 1e9), (1e6, "M", 1e6), (1e3, "k", 1e4)):
        if least <= abs(value) < 1e12:
            return f"{value / size:.8g}{suffix}"
    return f"{value:.8g}"


@dataclass(frozen=True)
class Series:
    """`style` is line, dashed, joined (a line with dots), cloud, marker or band (a polygon)."""

    points: Sequence[Point]
    colour: str
    style: str = "line"
    name: str | None = None


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    reading: str
    kind: str = field(default="plot", init=False)

    @classmethod
    def of(cls, title: str, x: str | Axis, y: str, series: list[Series], reading: str) -> "Plot":
        every = [point for each in series for point in each.points]
        across = x if isinstance(x, Axis) else Axis.over(x, (point[0] for point in every))
        return cls(title, across, Axis.over(y, (point[1] for point in every)), series, reading)

    def path(self, series: Series) -> str:
        return " ".join(f"{self.x.at(x):g},{self.y.down(y):g}" for x, y in series.points)


def band(rows: Sequence[Point], colour: str, name: str | None = None) -> Series:
    """Rows of x, low and high."""
    edge = [(x, low) for x, low, _ in rows] + [(x, high) for x, _, high in reversed(rows)]
    return Series(edge, colour, "band", name)


@dataclass(frozen=True)
class Bar:
    label: str
    text: str
    estimate: float | None
    low: float | None
    high: float | None
    colour: str
    detail: str

    @classmethod
    def of(cls, label: str, row: Figure, colour: str = "c0", detail: str = "") -> "Bar":
        return cls(label, figure(row), row.estimate, row.low, row.high, colour, detail)


@dataclass(frozen=True)
class Forest:
    """Intervals on one axis, against `zero` and a dashed `mark` with its name."""

    title: str
    bars: Sequence[Bar]
    reading: str
    zero: bool = False
    mark: tuple[float, str] | None = None
    # The values are whole numbers from 1, as ranks are.
    whole: bool = False
    kind: str = field(default="forest", init=False)

    @property
    def axis(self) -> Axis:
        if self.whole:
            marks = [(n, str(n)) for n in range(1, len(self.bars) + 1, ceil(len(self.bars) / 6))]
            return Axis(self.title, 0.5, len(self.bars) + 0.5, marks)
        values = [end for bar in self.bars for end in (bar.estimate, bar.low, bar.high)]
        lines = [0 if self.zero else None, self.mark[0] if self.mark else None]
        return Axis.over(self.title, values + lines, steps=4)
