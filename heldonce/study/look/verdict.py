"""The scores and the verdict, from a claim's pinned predictions and the holdout's labels."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from heldonce.core.arrays import Integers
from heldonce.core.inference.breakdown import by_group
from heldonce.core.inference.comparison import Bootstrap, scores
from heldonce.core.inference.conditions import Condition
from heldonce.core.inference.decision import Question, Refitted, decide
from heldonce.core.inference.evidence import Evidence
from heldonce.core.inference.intervals import METHODS, Resampled
from heldonce.core.inference.last_season import repeated_season, season_condition
from heldonce.core.inference.weak_slices import confirm_weak_slices
from heldonce.core.metrics.own import tolerant
from heldonce.core.metrics.retrieval import ranks_within
from heldonce.core.prediction import Prediction
from heldonce.protocols.comparison_faults import possible_challengers
from heldonce.protocols.schema import NAIVE
from heldonce.results.evaluation import Evaluation, ForecastFacts
from heldonce.study.look.extra_sets import extra_set_scoring
from heldonce.study.look.finalists import stored_holdout, stored_predictions
from heldonce.study.look.folds import stored_folds
from heldonce.study.look.records import Claim
from heldonce.study.study import Study


@dataclass(frozen=True, eq=False)
class ScoredHoldout:
    """A result with its scores, and what its verdict is to be decided on."""

    result: Evaluation
    evidence: Evidence
    question: Question


def score_holdout(study: Study, claim: Claim) -> ScoredHoldout:
    """Add to a claim's result all that describes the models on the holdout's labels."""
    study, result = replace(study, metrics=[tolerant(each) for each in study.metrics]), claim.parts
    study = study.as_tried(result.fresh)
    rule, metric = study.protocol.compare, study.metric
    rows, sample, predictions = stored_holdout(study, result)
    holdout = study.scoring("holdout", sample, predictions, result.pair)
    whole = holdout.resampled
    scored, deciding = result.design.evidence(
        whole,
        partial(stored_folds, study, result, rows, sample),
        len(possible_challengers(study.protocol)),
    )
    in_slices, gains, gaps = holdout.by_slice(study.slices(rows))
    # Slices that were found on the very rows that are scored cannot be confirmed there.
    if (weak := result.weak_slices) and not result.design.claims_before_fitting:
        features = study.inputs(rows).plain({name for each in weak for name in each.columns})
        said = predictions[result.pair[0]]
        weak = confirm_weak_slices(weak, features, sample, said, metric, 1 - rule.confidence)
    found = scores(whole, study.metrics, "holdout", evidence=scored) + in_slices
    for extra in (extra_set_scoring(study, each, result) for each in claim.extra_sets):
        found += extra.scores()
        gains += extra.gains()
    pooled, pooled_gains = holdout.pooled()
    question = holdout.question(
        guards=study.guards,
        rows=rows,
        autocorrelation=claim.autocorrelation,
        budget=rule.budget and result.timing and (result.timing, rule.budget.predict_time_ratio),
        further=_against_season(study, result, rows, whole),
        reordered=_reordered(whole, result.pair) if sample.queries is not None else (),
        planned=rule.looks,
        earlier=result.evidence,
        refitted=_refitted(study, result, whole) if rule.refit_count else None,
    )
    result = replace(
        result,
        scores=found + [row for row in result.scores if row.slice and row.model in predictions],
        gains=[*gains, *result.gains],
        gaps=gaps,
        weak_slices=weak,
        pooled=pooled,
        pooled_gains=pooled_gains,
        by_group=by_group(whole, metric),
        bootstrap=Bootstrap.of(whole),
        methods=METHODS,
        forecast=ForecastFacts.of(sample, study.metrics),
    )
    return ScoredHoldout(result, deciding, question)


def _against_season(
    study: Study, result: Evaluation, rows: Integers, whole: Resampled
) -> list[Condition]:
    """A constant is too easy to beat in a series."""
    if result.baseline != NAIVE or (times := study.data.sample.times) is None:
        return []
    earlier = np.flatnonzero(times < times[rows].min())
    repeated = len(earlier) and repeated_season(study.protocol, study.data, earlier, study.metric)
    found = repeated and season_condition(repeated, rows, whole, study.metric, result.pair[0])
    return [found] if found else []


def _reordered(whole: Resampled, pair: tuple[str, str]) -> list[Resampled]:
    """Put the ties in each model's favour in turn. `naive` stands for a random order, and stays."""
    sample = whole.sample

    def ordered(name: str, sign: int) -> Prediction:
        if name == NAIVE:
            return whole.predictions[name]
        scores = whole.predictions[name].get("values")
        return Prediction(values=-ranks_within(np.asarray(sample.queries), scores, sign * sample.y))

    return [
        whole.like(sample, {pair[0]: ordered(pair[0], sign), pair[1]: ordered(pair[1], -sign)})
        for sign in (1, -1)
    ]


def _refitted(study: Study, result: Evaluation, whole: Resampled) -> Refitted:
    rule = study.protocol.compare
    refitted = whole.like(whole.sample, stored_predictions(study, result, "refit_predictions")[1])
    pairs = [(f"challenger_{n}", f"baseline_{n}") for n in range(1, rule.refit_count + 1)]
    return Refitted(refitted, pairs, rule.resample_training)


def compare_with_baseline(scored: ScoredHoldout) -> Evaluation:
    return replace(scored.result, **vars(decide(scored.evidence, scored.question)))
