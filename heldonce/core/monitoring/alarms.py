"""From the windows' summaries to the spells in which a model was worse than its reference."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from heldonce.core.arrays import Floats, Integers
from heldonce.core.monitoring.between_windows import Healthy
from heldonce.core.monitoring.scan import scan, threshold_for
from heldonce.core.monitoring.sensitivity import detectable_change
from heldonce.core.monitoring.window_summary import Summary

# In standard errors. A model has recovered when its latest windows are about within the tolerance,
# and clearly better than the spell, whose own level is taken at the kind end of its range.
ABOUT_WITHIN, CLEARLY_BETTER, KIND_END = 1, 3, 2


@dataclass(frozen=True)
class Spell:
    """Windows are named by step. `alarm` is the one that showed the spell, `last` its latest, and
    `ended` the one that showed its end. `worsening` and its `error` describe `last`."""

    onset: int
    alarm: int
    last: int
    ended: int | None
    worsening: float
    error: float


@dataclass(frozen=True)
class Health:
    """`used` counts the windows since the latest renewal."""

    spells: Sequence[Spell]
    used: int
    detectable_change: float | None


def health(
    references: Mapping[int, Summary],
    windows: Mapping[int, Summary],
    *,
    direction: int,
    tolerance: float,
    horizon: int,
) -> Health:
    """`references` has the steps at which the scan starts anew, from 0, and what it is then held
    against. A spell ends once a window is scored after such a step."""
    spells: list[Spell] = []
    starts, change, used = sorted(references), None, 0
    for number, members in groupby(sorted(windows), lambda step: bisect_right(starts, step)):
        steps, reference = list(members), references[starts[number - 1]]
        if spells and spells[-1].ended is None:
            spells[-1] = replace(spells[-1], ended=steps[0])
        # The first window fixes the threshold, so that later ones cannot move it.
        rows = windows[steps[0]].rows
        rule = _Rule(direction, tolerance, horizon, rows / reference.rows)
        spells += _spells(reference, windows, steps, rule)
        if number == len(starts):
            undivided = sum(not windows[each].time_error for each in steps) > len(steps) / 2
            change = detectable_change(
                reference,
                rows,
                tolerance=tolerance,
                horizon=horizon,
                ratio=rule.ratio,
                single_dates=undivided and reference.time_error > 0,
            )
            if reference.time_error and not undivided:
                well = np.array([not any(s.onset <= e <= s.last for s in spells) for e in steps])
                healthy = Healthy(reference, [windows[each] for each in steps], direction)
                ahead, bar = (
                    np.full(min(4, horizon), float(rows)),
                    threshold_for(horizon, rule.ratio),
                )
                change = max(change, tolerance + healthy.detectable(well, ahead, bar))
            used = len(steps)
    return Health(spells, used, change)


@dataclass(frozen=True)
class _Rule:
    direction: int
    tolerance: float
    horizon: int
    ratio: float


def _spells(
    reference: Summary, windows: Mapping[int, Summary], steps: Sequence[int], rule: _Rule
) -> Iterator[Spell]:
    """After a recovery the scan starts again, so that the next spell is found on its own."""
    while steps:
        summaries = [windows[step] for step in steps]
        found = scan(reference, summaries, **vars(rule))
        alarm = next((at for at, e in enumerate(found) if e.statistic > e.threshold), None)
        if alarm is None:
            return
        onset = found[alarm].onset
        worsening = np.array([rule.direction * (reference.value - e.value) for e in summaries])
        errors, rows = np.array(
            [(a.error, b.rows) for a, b in zip(found, summaries, strict=True)]
        ).T
        excess = worsening - rule.tolerance
        back, shown = _recovery(excess, errors, rows, onset, alarm)
        last, ended = back - 1, None if shown is None else steps[shown]
        yield Spell(
            steps[onset], steps[alarm], steps[last], ended, float(worsening[last]), errors[last]
        )
        steps = steps[back:]


def _recovery(
    excess: Floats, errors: Floats, rows: Floats, onset: int, alarm: int
) -> tuple[int, int | None]:
    """Return where the model was back within its tolerance, and the look that first shows it."""
    sums = np.pad(np.cumsum([rows * excess, (rows * errors) ** 2, rows], axis=1), ((0, 0), (1, 0)))

    def run(starts: Integers | int, ends: Integers | int) -> tuple[Floats, Floats]:
        total, squares, size = sums[:, np.atleast_1d(ends)] - sums[:, np.atleast_1d(starts)]
        return total / size, np.sqrt(np.maximum(squares, 0)) / size

    for look in range(alarm + 1, len(rows)):
        cuts = np.arange(alarm + 1, look + 1)
        (level, level_error), (since, error) = run(onset, cuts), run(cuts, look + 1)
        better = level - KIND_END * level_error - since > CLEARLY_BETTER * error
        if (fits := better & (since <= ABOUT_WITHIN * error)).any():
            return int(cuts[np.where(fits, (level - since) / error, -np.inf).argmax()]), look
    return len(rows), None
