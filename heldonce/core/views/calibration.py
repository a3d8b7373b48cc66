"""Whether probabilities can be read as frequencies.

Each test is of a mean of signed gaps, which is 0 for a calibrated model. Unlike the calibration
error, such a mean has no bias from noise, and the units give its standard error.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import stdtrit

from heldonce.core.arrays import Floats, Mask
from heldonce.core.inference.intervals import Resampled
from heldonce.core.metrics import CATALOG
from heldonce.core.prediction import Prediction
from heldonce.core.sample import Sample
from heldonce.core.views.binning import equal_bins, points, quantiles
from heldonce.core.views.records import Calibration

# The tests are approximate: this level keeps false warnings under 5% with few groups too.
FALSE_WARNINGS = 0.03
# A gap is trivial under 2 points, or for a rare outcome under a fifth of its share.
FLOOR, RELATIVE_FLOOR = 0.02, 0.2
MOST_BINS, ROWS_A_BIN = 10, 30
REPORTED, RESAMPLES = ("calibration_slope", "calibration_intercept", "observed_expected"), 500


@dataclass(frozen=True, eq=False)
class Forecast:
    """An event's probability on each row, and whether it happened."""

    event: str
    chance: Floats
    happened: Mask


def calibration(
    sample: Sample,
    weights: Floats,
    models: Mapping[str, Prediction],
    class_name: Callable[[int], str],
    confidence: float,
    seed: int,
) -> tuple[list[Calibration], dict[str, list[list[float]]]]:
    """A finding and a reliability diagram for each model that gives probabilities."""
    given = {
        name: each.probabilities
        for name, each in models.items()
        if each.probabilities is not None and _graded(each.probabilities)
    }
    # The classes count as tests, since the one that is most off is picked from all of them.
    tests = 2 if sample.problem.binary else 2 + len(sample.problem.classes)
    findings, diagrams, resampled, known = [], {}, None, sample.kind.metrics()
    if given and sample.problem.binary:
        resampled = Resampled(sample, models, resamples=RESAMPLES, confidence=confidence, seed=seed)
    for name, probabilities in given.items():
        forecasts = list(_forecasts(sample, weights, probabilities, class_name))
        main, tail = forecasts[0], FALSE_WARNINGS / (2 * tests * len(given))
        bins = equal_bins(main.chance, weights, min(max(len(sample) // ROWS_A_BIN, 2), MOST_BINS))
        said, seen = (
            np.array([np.average(values[rows], weights=weights[rows]) for rows in bins])
            for values in (main.chance, main.happened)
        )
        shares = [weights[rows].sum() for rows in bins]
        fault = _fault(sample, weights, forecasts, tail, seed)
        predicted, observed = (
            _mean_chance(sample, weights, main),
            float(np.average(seen, weights=shares)),
        )
        figures = [resampled.score(known[each], name) for each in REPORTED] if resampled else []
        findings.append(
            Calibration(name, main.event, predicted, observed, bool(fault), fault, *figures)
        )
        diagrams[name] = points(said, seen)
    return findings, diagrams


def warning(finding: Calibration) -> str:
    return (
        f"`{finding.model}` is not well calibrated: {finding.reason}. Before reading its "
        "probabilities as risks or deciding by cost, remove any class weights or resampling, or "
        "recalibrate it (`calibrate: sigmoid` in a protocol)."
    )


def _mean_chance(sample: Sample, weights: Floats, forecast: Forecast) -> float:
    """A censored row weighs nothing in the truth, and has a prediction all the same."""
    own = weights if sample.truth_weights is None else sample.declared_weights()
    return float(np.average(forecast.chance, weights=own))


def _graded(probabilities: Floats) -> bool:
    """A constant, and labels written as 0 and 1, are not offered as risks."""
    constant = (probabilities == probabilities[0]).all()
    return not (constant or (probabilities.max(axis=1) == 1).all())


def _forecasts(
    sample: Sample, weights: Floats, probabilities: Floats, class_name: Callable[[int], str]
) -> Iterator[Forecast]:
    classes, code = sample.problem.classes, 1
    if not sample.problem.binary:
        top = probabilities.argmax(axis=1)
        yield Forecast("the likeliest class", probabilities.max(axis=1), top == sample.y)
        expected = weights @ probabilities
        gaps = np.abs(expected - np.bincount(sample.y, weights, len(classes)))
        code = int(np.argmax(gaps / np.sqrt(expected + 1)))
    yield Forecast(class_name(code), probabilities[:, code], sample.y == code)


def _fault(
    sample: Sample, weights: Floats, forecasts: list[Forecast], tail: float, seed: int
) -> str | None:
    main = forecasts[0]
    side = np.sign(main.chance - quantiles(main.chance, weights, [0.5]))
    contrasts = [*((each, None) for each in forecasts), (main, side)]
    gaps = {
        str(at): Prediction(values=(each.chance - each.happened) * (1 if sign is None else sign))
        for at, (each, sign) in enumerate(contrasts)
    }
    # Only the jackknife is used.
    resampled, mean = Resampled(sample, gaps, resamples=1, seed=seed), CATALOG["mean_loss"]
    shares = weights / weights.sum()
    for name, (forecast, sign) in zip(gaps, contrasts, strict=True):
        replicates = resampled.replicates(mean, name)
        if not all(each.usable for each in replicates):
            continue
        gap, chance = replicates[0].estimate, forecast.chance
        said, seen = _mean_chance(sample, weights, forecast), float(shares @ forecast.happened)
        # Where an event happens not to occur, the rows hide the variation that the model implies.
        error = max(resampled.standard_error(mean, name), sqrt(shares**2 @ (chance * (1 - chance))))
        reach = error * stdtrit(min(each.degrees_of_freedom for each in replicates), 1 - tail)
        if abs(gap) <= max(reach, min(FLOOR, RELATIVE_FLOOR * min(seen, 1 - seen))):
            continue
        if sign is None:
            return (
                f"it gives {forecast.event} a mean probability of {100 * said:.3g}%, "
                f"and these rows show {100 * seen:.3g}%"
            )
        return f"its probabilities are too {'extreme' if gap > 0 else 'timid'} for these rows"
    return None
