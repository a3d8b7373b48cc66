"""The decision rule and the scores, from a claim's pinned predictions and the holdout's labels."""

from dataclasses import replace

from heldonce.core.arrays import Integers
from heldonce.core.inference.breakdown import by_group
from heldonce.core.inference.budget import budget_condition
from heldonce.core.inference.comparison import Bootstrap, Comparison
from heldonce.core.inference.conditions import Condition, gain_condition, verdict_over
from heldonce.core.inference.guardrails import guardrail_condition
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.refits import Refits, compare_methods
from heldonce.core.metrics.own import tolerant
from heldonce.results.evaluation import Evaluation
from heldonce.study.look.extra_sets import extra_set_scoring
from heldonce.study.look.finalists import stored_predictions
from heldonce.study.look.records import Claim
from heldonce.study.study import Study


def judge(study: Study, claim: Claim) -> Evaluation:
    """Add to a claim's result all that depends on the holdout's labels."""
    study, result = replace(study, metrics=[tolerant(each) for each in study.metrics]), claim.parts
    rows, predictions = stored_predictions(study, result)
    holdout = study.scoring("holdout", study.data.sample.take(rows), predictions, result.pair)
    whole, [gain], refits = holdout.resampled, holdout.comparisons(claim.autocorrelation), None
    if study.protocol.compare.refit_count:
        gain, refits = _of_methods(study, result, whole, gain)
    conditions = [gain_condition(gain, whole), *_guarded(study, result, whole, rows)]
    in_slices, gains = holdout.by_slice(study.slices(rows))
    found = holdout.scores() + in_slices
    for extra in (extra_set_scoring(study, entry, result) for entry in claim.extra_sets):
        found += extra.scores()
        gains += extra.gains()
    return replace(
        result,
        scores=found + [row for row in result.scores if row.slice and row.model in predictions],
        gains=[*gains, *result.gains],
        by_group=by_group(whole, study.metric),
        comparisons=[gain],
        refits=refits,
        bootstrap=Bootstrap.of(whole),
        conditions=conditions,
        verdict=verdict_over(conditions),
    )


def _of_methods(
    study: Study, result: Evaluation, whole: Resampled, of_models: Comparison
) -> tuple[Comparison, Refits]:
    rule = study.protocol.compare
    refitted = whole.like(whole.sample, stored_predictions(study, result, "refit_predictions")[1])
    pairs = [(f"challenger_{n}", f"baseline_{n}") for n in range(1, rule.refit_count + 1)]
    return compare_methods(
        of_models, refitted, study.metric, pairs, resample_training=rule.resample_training
    )


def _guarded(study: Study, result: Evaluation, whole: Resampled, rows: Integers) -> list[Condition]:
    conditions = [
        guardrail_condition(guard, whole, guard.rows[rows], *result.pair) for guard in study.guards
    ]
    if (budget := study.protocol.compare.budget) and result.timing:
        conditions.append(budget_condition(result.timing, budget.predict_time_ratio))
    return conditions
