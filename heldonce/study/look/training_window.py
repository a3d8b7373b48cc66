"""How far back a retrained model trains, and whether its holdout can decide yet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from heldonce.core.fitting.tuning import Fitted, Job
from heldonce.core.inference.floors import shortfall, sizes
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.power import Power, power
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import Fold, folding_of
from heldonce.core.splitting.origins import axes_of
from heldonce.core.splitting.partition import Partition
from heldonce.core.splitting.splits import DEVELOPMENT, GAP
from heldonce.core.tables.times import duration, shown
from heldonce.errors import SettingError
from heldonce.protocols import limits
from heldonce.protocols.comparison_faults import possible_challengers
from heldonce.study.develop.fitting import Fitting
from heldonce.study.plan.contract import Plan, with_folds
from heldonce.study.predicting import predicted_by


@dataclass(frozen=True, eq=False)
class Chosen:
    """`power` is that of the holdout, for the gain on the latest training rows. It is None while
    those are too few to tell."""

    plan: Plan
    power: Power | None = None


def choose_window(plan: Plan, fit: Callable[[Sequence[Job]], list[dict[str, Fitted]]]) -> Chosen:
    """Try each start with each challenger on the latest training rows, and keep the best start."""
    study, rule, rows = plan.study, plan.study.protocol.compare, plan.partition.development
    names = [
        each for each in possible_challengers(study.protocol) if each in plan.candidates.recipes
    ]
    recipes = tuple(plan.candidates.recipes[each] for each in names)
    options = list(_options(plan)) if recipes else []
    tried = [(each, trial) for each, trial in options if trial]
    if not tried:
        return Chosen(options[0][0] if options else plan)
    fitted = fit([Job(recipes, trial) for _, trial in tried])
    latest, metric = rows[tried[0][1].validation], study.metric
    sample = Fitting.of(plan).sample.take(tried[0][1].validation)
    found = [
        (metric.direction * metric.value(sample, each.prediction), option, name, each.prediction)
        for (option, _), by_name in zip(tried, fitted, strict=True)
        for name, each in by_name.items()
        if each.prediction is not None
    ]
    score, narrowed, name, said = max(found, key=lambda each: np.nan_to_num(each[0], nan=-np.inf))
    ready, champion = plan.candidates.ready.get(rule.baseline), plan.candidates.fixed[rule.baseline]
    before = ready.take(latest) if ready else predicted_by(champion, study, latest, sample)
    pair = {name: said, rule.baseline: before}
    gain = score - metric.direction * metric.value(sample, pair[rule.baseline])
    resampled = Resampled(
        sample, pair, resamples=limits.FEWEST_RESAMPLES, confidence=rule.confidence
    )
    holdout = plan.scored[1]
    return Chosen(
        narrowed, power(resampled, holdout, metric, (name, rule.baseline), gain, rule.margin)
    )


def _options(plan: Plan) -> Iterator[tuple[Plan, Fold | None]]:
    """Yield the plan for each start that leaves enough rows, with its trial if that has enough."""
    study, retraining = plan.study, plan.study.retraining
    sample, protocol = Fitting.of(plan).sample, study.protocol
    assert retraining is not None and sample.times is not None
    starts, window = retraining.starts(sample.times), protocol.retrain.window
    if window != "auto":
        column = study.data.frame[protocol.columns.time]
        length = np.inf if window == "all" else duration(window, column, "retrain.window")
        starts = [float(sample.times.max() - length)]
    for number, start in enumerate(starts):
        trial = replace(
            retraining.trial(sample.times, start, study.data.label_delay), number=number
        )
        if sample.steps is not None:
            trial = _from_later_origins(sample, trial)
        # A trial that trains on no changed row says nothing of what retraining can gain.
        parts = trial.train[sample.times[trial.train] >= retraining.onset], trial.validation
        enough = all(len(e) and not shortfall(sizes(sample.take(e), study.metric)) for e in parts)
        try:
            narrowed = _from(plan, start)
        except SettingError:
            if window != "auto":
                raise SettingError(
                    "retrain.window", "holds too few rows or times for nested CV. Lengthen it."
                ) from None
            continue
        yield narrowed, trial if enough and _can_tune(plan, sample.take(trial.train)) else None


def _from_later_origins(sample: Sample, trial: Fold) -> Fold:
    """Keep the forecasts whose origin is not before the end of the training rows."""
    ticks, rows = axes_of(sample)[2], trial.validation
    origins = sample.origins[rows]
    later = (origins < ticks[rows]) & (origins >= ticks[rows].min(initial=ticks.max()) - 1)
    return replace(trial, validation=rows[later])


def _can_tune(plan: Plan, rows: Sample) -> bool:
    """Tell whether these rows give the inner folds that the candidates need."""
    if not any(each.needs_inner_folds for each in plan.candidates.recipes.values()):
        return True
    protocol = plan.study.protocol
    folding = folding_of(protocol, plan.study.data.label_delay)
    try:
        return bool(folding.folds(rows, protocol.cv.inner, "inner"))
    except SettingError:
        return False


def _from(plan: Plan, start: float) -> Plan:
    """Leave out the development rows before a time."""
    study, sides = plan.study, plan.partition.sides
    times, fresh = np.asarray(study.data.sample.times), study.fresh
    assert fresh is not None
    if not (older := (sides == DEVELOPMENT) & (times < start)).any():
        return plan
    first = times[(sides == DEVELOPMENT) & ~older].min()
    since = shown(first, study.data.frame[study.protocol.columns.time])
    note = f"The challenger was trained on the rows from {since} alone, as `retrain.window` chose."
    narrowed = replace(
        plan,
        study=replace(study, fresh=replace(fresh, trained_from=since)),
        partition=Partition(np.where(older, GAP, sides).astype(sides.dtype), []),
        candidates=replace(plan.candidates, notes=[*plan.candidates.notes, note]),
    )
    return with_folds(narrowed)
