"""Settings under `compare` that contradict the candidates, or would have no effect."""

import re
from collections.abc import Iterator

from heldonce.errors import Key, SettingError, nearest
from heldonce.protocols.schema import NAIVE, Guardrail, Spec

Faults = Iterator[SettingError]

OWN_SETS = ("development", "holdout", "window")
_AT_THE_LOOK = ("refits", "resample_training", "guardrails", "budget", "extra_sets", "promote")


def comparison_faults(spec: Spec) -> Faults:
    if found := list(_finalists(spec)):
        yield from found
        return
    if not spec.has_holdout:
        for key in _AT_THE_LOOK:
            if getattr(spec.compare, key):
                yield SettingError(("compare", key), "has no effect with `holdout: 0`. Remove it.")
        if spec.compare.looks > 1:
            yield SettingError("compare.looks", "has no effect with `holdout: 0`. Remove it.")
        return
    for faults in (_designs, _guardrails, _budget, _refits, _extra_sets, _promote):
        yield from faults(spec)


def possible_challengers(spec: Spec) -> list[str]:
    rule = spec.compare
    if rule.challenger:
        return [rule.challenger]
    others = [name for name in spec.candidates if name != rule.baseline]
    return [name for name in others if not spec.candidates[name].model] or others


def _finalists(spec: Spec) -> Faults:
    baseline, challenger = spec.compare.baseline, spec.compare.challenger
    others = [name for name in spec.candidates if name != baseline]
    if baseline != NAIVE and baseline not in spec.candidates:
        offer = nearest(baseline, [*spec.candidates, NAIVE])
        yield SettingError("compare.baseline", f"`{baseline}` is no candidate. {offer}")
    elif not others:
        yield SettingError("compare.baseline", "is the only candidate. Add one to challenge it.")
    elif challenger == baseline:
        yield SettingError("compare.challenger", "is the baseline. Name another candidate.")
    elif challenger and challenger not in others:
        offer = nearest(challenger, others)
        yield SettingError("compare.challenger", f"`{challenger}` is no candidate. {offer}")
    elif not challenger and len(others) > 1 and all(spec.candidates[n].model for n in others):
        yield SettingError(
            "compare.challenger",
            "is required: fitted models may have seen the development rows, so their scores "
            "there cannot choose among them.",
        )


def _designs(spec: Spec) -> Faults:
    rule, in_folds = spec.compare, spec.split.holdout.folds
    if rule.refit_count and (in_folds or rule.looks > 1 or spec.columns.site):
        yield SettingError(
            ("compare", "refits" if rule.refits else "resample_training"),
            "cannot go with `holdout: folds`, `looks` or a site. Keep one.",
        )
    if in_folds and rule.looks > 1:
        yield SettingError(
            "compare.looks",
            "continues a look with the same fitted models, and `holdout: folds` judges a recipe. "
            "Keep one.",
        )


def _guardrails(spec: Spec) -> Faults:
    for position, each in enumerate(spec.compare.guardrails):
        key = ("compare", "guardrails", position)
        for name in spec.outcomes_among(each.columns):
            yield SettingError(
                (*key, "slice" if name in each.slice else "across"),
                "is the target. Guard `recall` or `specificity` instead.",
            )
        yield from guardrail_faults(each, key)


def guardrail_faults(rail: Guardrail, key: Key) -> Faults:
    bounds = [bound for bound in (rail.at_least, rail.at_most) if bound is not None]
    if rail.across and (rail.at_most is None or bounds[1:] or rail.margin is not None):
        yield SettingError(key, "`across` bounds a gap. Give it `at_most` alone.")
    elif bool(bounds) == (rail.margin is not None):
        yield SettingError(key, "give `at_least` or `at_most` (or both), or else `margin`.")
    elif len(bounds) == 2 and bounds[0] >= bounds[1]:
        yield SettingError(key, "`at_least` must be below `at_most`.")


def _budget(spec: Spec) -> Faults:
    if not spec.compare.budget:
        return
    for name in (spec.compare.baseline, *possible_challengers(spec)):
        if name == NAIVE or spec.candidates[name].predictions:
            yield SettingError(
                "compare.budget",
                f"`{name}` runs no model, so it cannot be timed. Name a `baseline` and a "
                "`challenger` that do, or remove the budget.",
            )
            return


def _refits(spec: Spec) -> Faults:
    if not spec.compare.refit_count:
        return
    for name in possible_challengers(spec):
        if spec.candidates[name].code is None:
            yield SettingError(
                ("compare", "refits" if spec.compare.refits else "resample_training"),
                f"`{name}` cannot be fitted again. Name a `challenger` that has an `estimator`.",
            )


def _extra_sets(spec: Spec) -> Faults:
    for name, source in spec.compare.extra_sets.items():
        key = ("compare", "extra_sets", name)
        if name.casefold() in OWN_SETS:
            yield SettingError(key, "is the name of a built-in set. Choose another.")
        if source.sql:
            yield SettingError(key, "must be a file, whose content the protocol's digest covers.")


def _promote(spec: Spec) -> Faults:
    if not spec.compare.promote:
        return
    if not re.fullmatch(
        r"[^@/:]{1,200}@(?!(?i:latest|v\d+)$)[\w-]{1,200}", spec.compare.promote, re.A
    ):
        yield SettingError(
            "compare.promote",
            "give a registered model and an alias, such as `churn@champion`. MLflow reserves the "
            "aliases `latest`, `v1`, `v2` and so on.",
        )
    if "baseline" not in spec.compare.model_fields_set:
        yield SettingError(
            "compare.promote",
            "needs `compare.baseline`. Name the model to beat, or write `naive` for a constant.",
        )
    for name in possible_challengers(spec):
        if spec.candidates[name].predictions:
            yield SettingError(
                "compare.promote",
                f"`{name}` is a column, so there is no model to register. Name a `challenger` "
                "that is a model.",
            )
