"""From the windows' summaries to statuses and an alarm, one horizon at a time."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from heldonce.core.monitoring.scan import scan
from heldonce.core.monitoring.sensitivity import detectable_change
from heldonce.core.monitoring.window_summary import Summary


@dataclass(frozen=True)
class Health:
    """Windows are named by step. All but `degraded` describes the current horizon."""

    degraded: frozenset[int]
    alarm: int | None
    onset: int | None
    used: int
    detectable_change: float | None


def health(
    reference: Summary,
    windows: Mapping[int, Summary],
    renewals: Sequence[int],
    *,
    direction: int,
    tolerance: float,
    horizon: int,
) -> Health:
    """`renewals` holds, in order, the steps at which a new horizon begins."""
    degraded: set[int] = set()
    alarm = onset = change = None
    used = 0
    for number, members in groupby(sorted(windows), lambda step: bisect_right(renewals, step)):
        steps = list(members)
        # The first window fixes the threshold, so that later ones cannot move it.
        rows = windows[steps[0]].rows
        ratio = rows / reference.rows
        summaries = [windows[step] for step in steps]
        found = scan(
            reference,
            summaries,
            direction=direction,
            tolerance=tolerance,
            horizon=horizon,
            ratio=ratio,
        )
        over = [
            (step, steps[each.onset])
            for step, each in zip(steps, found, strict=True)
            if each.statistic > each.threshold
        ]
        degraded |= {step for step, _ in over}
        if number == len(renewals):
            undivided = sum(not each.time_error for each in summaries) > len(summaries) / 2
            single = undivided and reference.time_error > 0
            change = detectable_change(
                reference,
                rows,
                tolerance=tolerance,
                horizon=horizon,
                ratio=ratio,
                single_dates=single,
            )
            alarm, onset = over[0] if over else (None, None)
            used = len(steps)
    return Health(frozenset(degraded), alarm, onset, used, change)
