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
    """Windows are named by step. `alarms` has the first window and the onset of each horizon's.

    `used` and `detectable_change` describe the current horizon.
    """

    degraded: frozenset[int]
    alarms: Sequence[tuple[int, int]]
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
    alarms, change, used = [], None, 0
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
        alarms += over[:1]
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
            used = len(steps)
    return Health(frozenset(degraded), alarms, used, change)
