"""Settings of a protocol that cannot reach an estimator."""

from collections.abc import Iterator

from heldonce.core.fitting.boosters import estimators_in, unknown_parameters
from heldonce.core.fitting.recipes import Recipe
from heldonce.core.fitting.row_weights import takes_any_keyword, takes_weights
from heldonce.core.sample import Sample
from heldonce.protocols.schema import Spec

# From this many rows, scikit-learn's booster stops early unless it is told not to.
STOPS_EARLY_FROM = 10_000


def unreached(recipe: Recipe, spec: Spec, sample: Sample) -> Iterator[str]:
    estimator, name = recipe.example(), recipe.name
    yield from (f"`{name}`: {each}" for each in unknown_parameters(estimator))
    as_it_is = sample.kind.predictor(estimator, sample.problem) is estimator
    if sample.truth_weights is not None and as_it_is and not takes_weights(estimator):
        yield f"`{name}` takes no weights, so it is fitted on rows drawn in proportion to them."
    elif sample.weights is not None and not takes_weights(estimator):
        yield f"`{name}` takes no weights in fitting; its scores are weighted."
    elif (
        as_it_is
        and sample.fit_weights() is not None
        and any(map(takes_any_keyword, estimators_in(estimator)))
    ):
        yield f"`{name}` gets `sample_weight` through `**kwargs`. Check that its `fit` uses it."
    roles = ["`columns.group`"] * spec.separates_groups + ["`columns.time`"] * spec.orders_time
    for each in estimators_in(estimator) if roles else ():
        stops = getattr(each, "early_stopping", False)
        stops = len(sample) > STOPS_EARLY_FROM if stops == "auto" else stops is True
        cv = getattr(each, "cv", "prefit")
        if (stops and not recipe.candidate.early_stopping) or cv is None or isinstance(cv, int):
            advice = "`early_stopping`" if stops else "`search`, `calibrate` or `threshold`"
            yield (
                f"`{name}` holds a {type(each).__name__}, which splits its training rows without "
                f"regard to {' or '.join(roles)}. That may cost accuracy, but flatters no score. "
                f"The candidate's {advice} would keep them apart."
            )
