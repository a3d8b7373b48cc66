"""The decision rule and the scores, from a claim's pinned predictions and the holdout's labels."""

from copy import copy
from dataclasses import replace

from heldonce.core.arrays import Integers
from heldonce.core.fitting.in_folds import InFolds
from heldonce.core.inference.breakdown import by_group
from heldonce.core.inference.budget import budget_condition
from heldonce.core.inference.comparison import Bootstrap, Comparison, comparisons, scores
from heldonce.core.inference.conditions import gain_condition, verdict_over
from heldonce.core.inference.guardrails import guardrail_condition
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.pooling import BySite
from heldonce.core.inference.refits import Refits, compare_methods
from heldonce.core.inference.scoring import Scoring
from heldonce.core.inference.series import Series
from heldonce.core.inference.weak_slices import confirm_weak_slices
from heldonce.core.metrics.own import tolerant
from heldonce.protocols.comparison_faults import possible_challengers
from heldonce.results.evaluation import Evaluation
from heldonce.study.look.extra_sets import extra_set_scoring
from heldonce.study.look.finalists import stored_holdout, stored_predictions
from heldonce.study.look.folds import stored_folds
from heldonce.study.look.records import Claim
from heldonce.study.study import Study


def judge(study: Study, claim: Claim) -> Evaluation:
    """Add to a claim's result all that depends on the holdout's labels."""
    study, result = replace(study, metrics=[tolerant(each) for each in study.metrics]), claim.parts
    rule, metric = study.protocol.compare, study.metric
    rows, sample, predictions = stored_holdout(study, result)
    holdout = study.scoring("holdout", sample, predictions, result.pair, claim.skew)
    whole, series = holdout.resampled, Series(rule.looks, result.evidence)
    scored, deciding, guarded = _evidence(study, result, holdout, rows)
    challenger, baseline = result.pair
    [gain] = comparisons(
        deciding, metric, [challenger], baseline, rule.margin, claim.autocorrelation, series
    )
    gain, refits = _of_methods(study, result, whole, gain) if rule.refit_count else (gain, None)
    conditions = [gain_condition(gain, deciding)]
    conditions += [guardrail_condition(g, guarded, rows, result.pair, series) for g in study.guards]
    if rule.budget and result.timing:
        conditions.append(budget_condition(result.timing, rule.budget.predict_time_ratio))
    in_slices, gains, gaps = holdout.by_slice(study.slices(rows))
    if (weak := result.weak_slices) and not result.in_folds:
        features = study.inputs(rows).plain({name for each in weak for name in each.columns})
        said = predictions[challenger]
        weak = confirm_weak_slices(weak, features, sample, said, metric, 1 - rule.confidence)
    found = scores(scored, study.metrics, "holdout") + in_slices
    for extra in (extra_set_scoring(study, each, result, claim.skew) for each in claim.extra_sets):
        found += extra.scores()
        gains += extra.gains()
    pooled, pooled_gains = holdout.pooled()
    return replace(
        result,
        scores=found + [row for row in result.scores if row.slice and row.model in predictions],
        gains=[*gains, *result.gains],
        gaps=gaps,
        weak_slices=weak,
        pooled=pooled,
        pooled_gains=pooled_gains,
        by_group=by_group(whole, metric),
        comparisons=[gain],
        refits=refits,
        bootstrap=Bootstrap.of(whole),
        conditions=conditions,
        evidence=[*result.evidence, series.own] if series.own else (),
        verdict=verdict_over(conditions),
    )


def _evidence(
    study: Study, result: Evaluation, holdout: Scoring, rows: Integers
) -> tuple[Resampled, Resampled, Resampled]:
    """Return what the scores, the gain and the guardrails get their intervals from."""
    whole, deciding = holdout.resampled, copy(holdout.deciding)
    if not result.in_folds:
        return whole, deciding, deciding
    # The challenger was chosen on these folds, so the intervals hold for all who could have been.
    deciding.tail /= len(possible_challengers(study.protocol))
    if isinstance(deciding, BySite) or study.protocol.split_by == "site":
        return whole, deciding, deciding
    folded = stored_folds(study, result, rows, whole.sample)
    cautious = InFolds.of(deciding, folded, cautious=True)
    return InFolds.of(whole, folded), InFolds.of(deciding, folded), cautious


def _of_methods(
    study: Study, result: Evaluation, whole: Resampled, of_models: Comparison
) -> tuple[Comparison, Refits]:
    rule = study.protocol.compare
    refitted = whole.like(whole.sample, stored_predictions(study, result, "refit_predictions")[1])
    pairs = [(f"challenger_{n}", f"baseline_{n}") for n in range(1, rule.refit_count + 1)]
    return compare_methods(
        of_models, refitted, study.metric, pairs, resample_training=rule.resample_training
    )
