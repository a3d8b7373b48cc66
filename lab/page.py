"""The docs page, from the experiments' results."""

import textwrap
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import matplotlib as mpl
from matplotlib.figure import Figure as Picture

from lab.figures import LEVEL, SEED, Measured, Results, Target
from lab.layout import BAR, listed

STYLE = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.2,
}


@dataclass(frozen=True)
class Outcome:
    number: int
    experiment: ModuleType
    measured: Measured
    seconds: float
    machine: str

    @property
    def results(self) -> Results:
        return Results(self.measured, self.experiment.PUBLISHED)

    @property
    def picture(self) -> str:
        return f"images/lab/{self.experiment.__name__.rpartition('.')[2]}.png"

    @property
    def targets(self) -> list[Target]:
        return self.experiment.targets(self.results) if hasattr(self.experiment, "targets") else []


def write_page(outcomes: list[Outcome], docs: Path) -> None:
    for each in outcomes:
        if each.measured:
            _draw(each, docs / each.picture)
    parts = [*_opening(outcomes), *(part for each in outcomes for part in _section(each))]
    (docs / "lab.md").write_text("\n\n".join(map(_wrapped, parts)) + "\n", encoding="utf-8")


def _wrapped(part: str) -> str:
    if part.startswith(("|", "#", "!")):
        return part
    unbroken = part.replace(" ± ", "~±~")
    filled = textwrap.fill(unbroken, 100, break_long_words=False, break_on_hyphens=False)
    return filled.replace("~±~", " ± ")


def _draw(outcome: Outcome, path: Path) -> None:
    with mpl.rc_context(STYLE):
        picture = Picture(figsize=(7.6, 2.7), dpi=110, layout="constrained")
        outcome.experiment.draw(outcome.results, picture)
        named = {
            name: handle
            for axes in picture.axes
            for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        picture.legend(named.values(), named, loc="outside upper center", ncols=5, frameon=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.savefig(path, metadata={"Software": None})


def _opening(outcomes: list[Outcome]) -> list[str]:
    checks = [same for each in outcomes for same in each.results.reproduced().values()]
    minutes = sum(each.seconds for each in outcomes) / 60
    return [
        "# The lab",
        "Real data cannot show whether an evaluation is right, because the truth is unknown. These "
        "experiments therefore use simulated data, unless a source is credited. Each compares a "
        "common shortcut and heldonce with the truth, which is measured on fresh rows. For "
        "speed, several use the logistic regression in `lab/logistic.py`, which a test holds equal "
        "to scikit-learn's.",
        f"`make lab` runs them in {minutes:.0f} CPU minutes and writes this page. After that, "
        '`make lab ARGS="4 5"` reruns only the experiments that you name. '
        f"The figures were measured with seed {SEED} and one thread on "
        f"{listed(sorted({each.machine for each in outcomes}))}. Another processor may give other "
        "draws. The number after ± is the *simulation error*: the standard error of a mean over "
        f"runs. The bars in the pictures reach {BAR} such errors.",
        "All but the last experiment are rebuilt from a description of "
        "[eval-lab](https://github.com/godot107/eval-lab), some with fewer runs, so details may "
        "differ. We did not rerun its code. A figure that it published *reproduces* if a t test at "
        f"{LEVEL:.0%} cannot tell it from ours. Of {len(checks)} such figures, {sum(checks)} "
        f"reproduce, and chance alone would fail up to about {(1 - LEVEL) * len(checks):.0f}. Each "
        "section names those that do not, and `make lab` prints them all.",
    ]


def _section(outcome: Outcome) -> list[str]:
    title, results = outcome.experiment.TITLE, outcome.results
    setup, *rest = outcome.experiment.text(results)
    picture = [f"![{title}]({outcome.picture})"] if outcome.measured else []
    others = [results.compared(name) for name, same in results.reproduced().items() if not same]
    differing = [f"**Does not reproduce:** {listed(others)}."] if others else []
    return [f"## {outcome.number}. {title}", setup, *picture, *rest, *differing]
