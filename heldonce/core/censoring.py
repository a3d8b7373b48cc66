"""Times to an event, some of which are cut short: their risk, and the weights that allow for it."""

import re
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from heldonce.core.arrays import Floats, Integers, Mask
from heldonce.core.problem import label_key

USUAL_FLAGS = (("0", "no"), ("1", "yes"))
WAY = "If so, use `task: survival`, with the time as the target and the flag as `columns.event`."
WAY_IF_UNEVEN = (
    "Choose an earlier `at`, or keep only the rows that began long enough ago to reach it."
)
# A relation counts from so many standard errors, and weights may fall short by this share.
LEAST_Z, MOST_SHORT = 4.0, 0.25
_DURATION = re.compile(
    r"(?i)(^|[\W_])(time|duration|tenure|days|weeks|months|years|lifetime|futime)($|[\W_])"
    r"|surviv|follow"
)
_EVENT = re.compile(r"(?i)event|status|censor|died|death|dead|churn|fail|default|relapse|recur")


def kaplan_meier(durations: Floats, events: Mask, weights: Floats, times: Floats) -> Floats:
    """Return the risk of the event by each of these times."""
    distinct, place = np.unique(durations, return_inverse=True)
    at_risk = _from_then_on(np.bincount(place, weights))
    free = np.cumprod(1 - _share(np.bincount(place, weights * events), at_risk))
    return np.asarray(1 - np.r_[1, free][np.searchsorted(distinct, times, side="right")])


def censoring_weights(durations: Floats, events: Mask, weights: Floats, at: float) -> Floats:
    """Weigh each row whose outcome at the horizon is known by 1 / its chance of being seen so long.

    The others weigh 0. So do all, if some were lost and none was followed to the horizon.
    """
    distinct, place = np.unique(durations, return_inverse=True)
    lost = np.bincount(place, weights * ~events)
    # An event at the very time of a loss comes first.
    at_risk = _from_then_on(np.bincount(place, weights)) - np.bincount(place, weights * events)
    staying = np.r_[1, np.cumprod(1 - _share(lost, at_risk))]
    if lost.any() and not weights @ (durations >= at) > 0:
        return np.zeros(len(durations))
    chance = staying[np.searchsorted(distinct, np.minimum(durations, at))]
    return np.where(events | (durations >= at), 1 / chance, 0)


def lost_together(column: pd.Series, weights: Floats, units: Integers | None) -> bool:
    """Tell whether the column marks out rows that are lost far more often than the others.

    The censoring weights of any set of rows should average 1. Where they fall short, the few
    that remain are mostly events, and a model that calls the whole set an event scores well.
    """
    short = 1 - weights
    units = np.arange(len(short)) if units is None else units - units.min()
    for rows in _ends(column):
        by_unit = np.bincount(units, short * rows)
        error = np.sqrt(max(by_unit @ by_unit, rows.sum() * (weights.max() - 1)))
        if by_unit.sum() > max(MOST_SHORT * rows.sum(), LEAST_Z * error):
            return True
    return False


def _ends(column: pd.Series) -> Iterator[Mask]:
    """Yield the blanks, and the common categories or the lowest and the highest values."""
    yield column.isna().to_numpy()
    codes = pd.factorize(column, sort=True)[0]
    if column.dtype.kind == "O":
        yield from (codes == each for each in np.argsort(-np.bincount(codes + 1)[1:])[:50])
    elif (known := codes >= 0).any():
        for low, high in np.quantile(codes[known], [(q, 1 - q) for q in (0, 0.05, 0.1, 0.25, 0.5)]):
            yield from (known & (codes <= low), codes >= high)


def excess_events(durations: Floats, events: Mask) -> Floats:
    """Return each row's event, less the hazard that all rows ran up in its time (Nelson-Aalen)."""
    place = np.unique(durations, return_inverse=True)[1]
    hazard = np.bincount(place, events) / _from_then_on(np.bincount(place))
    return np.asarray(events - np.cumsum(hazard)[place])


def _from_then_on(by_time: Floats) -> Floats:
    return np.cumsum(by_time[::-1])[::-1]


def _share(part: Floats, whole: Floats) -> Floats:
    return np.minimum(np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0), 1)


def cox_slope(x: Floats, durations: Floats, events: Mask, weights: Floats) -> tuple[float, Floats]:
    """Fit Cox's model with one covariate and Breslow's ties. Return its coefficient, and how far
    each row moves that for a unit of weight."""
    x, place = x - x.mean(), np.unique(durations, return_inverse=True)[1]
    died, slope = np.bincount(place, weights * events), 0.0
    for _ in range(50):
        risk = np.exp(slope * x)
        total, first, second = (
            _from_then_on(np.bincount(place, weights * risk * x**n)) for n in range(3)
        )
        total = np.where(total > 0, total, 1)
        mean = first / total
        information = died @ (second / total - mean**2)
        if not information > 1e-12 * died.sum():
            break
        step = (weights @ (events * x) - died @ mean) / information
        if abs(step) < 1e-9:
            hazard, pulled = np.cumsum(died / total), np.cumsum(died * mean / total)
            scores = events * (x - mean[place]) - risk * (x * hazard[place] - pulled[place])
            return slope, scores / information
        slope += float(np.clip(step, -1 / x.std(), 1 / x.std()))
    return np.nan, np.zeros(len(x))


def are_plain_flags(column: pd.Series) -> bool:
    """Tell whether it is plain which value marks the event. One named `censored` may say either."""
    keys = set(map(label_key, column.dropna().unique()))
    return keys <= {*USUAL_FLAGS[0], *USUAL_FLAGS[1]} and "censor" not in str(column.name).lower()


def undeclared_pair(table: pd.DataFrame, target: str, is_flag: bool) -> str | None:
    """Find a time beside a flag, one of which is the target, by their names and their values."""
    times = [name for name in table if _DURATION.search(name) and _is_duration(table[name])]
    flags = [name for name in table if _EVENT.search(name) and table[name].nunique() == 2]
    for time, flag in product(times, flags):
        if not is_flag and time == target and _ends_the_time(table[[time, flag]].dropna()):
            return (
                f"`{time}` looks like a time that, by `{flag}`, some rows have not finished. {WAY}"
            )
        if is_flag and flag == target and _ends_the_time(table[[time, flag]].dropna()):
            return (
                f"`{flag}` looks like an event that rows with a short `{time}` may not have had "
                f"yet. Those would count as negatives. {WAY}"
            )
    return None


def _is_duration(column: pd.Series) -> bool:
    return bool(column.dtype.kind in "fi" and column.nunique() > 10 and column.min() >= 0)


def _ends_the_time(rows: pd.DataFrame) -> bool:
    """An event ends the time, so its rows have the shorter ones. The others' times vary too."""
    times, flags = (each for _, each in rows.items())
    if flags.nunique() < 2:
        return False
    plain = are_plain_flags(flags)
    seen = flags.map(label_key).isin(USUAL_FLAGS[1]) if plain else flags == flags.iloc[0]
    z = np.corrcoef(times.rank(), seen)[0, 1] * np.sqrt(len(rows))
    return bool((-z if plain else abs(z)) > LEAST_Z and times[~seen].nunique() > 5)
