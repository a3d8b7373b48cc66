"""Turning finished work into a result, and logging it to MLflow."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

from heldonce.adapters.mlflow.models import load_for_user
from heldonce.adapters.mlflow.tracking import key_part, mirror
from heldonce.adapters.storage.formats import put_json, put_table
from heldonce.adapters.storage.reports import readable_report
from heldonce.adapters.storage.store import Store
from heldonce.core.arrays import Integers
from heldonce.core.records import as_stored
from heldonce.core.views.describe import Views
from heldonce.errors import ContractError
from heldonce.protocols.digest import resolved_spec
from heldonce.report import outlines
from heldonce.report.render.html import as_html, embedded
from heldonce.report.render.markdown import as_markdown
from heldonce.results.evaluation import Evaluation, SplitFacts
from heldonce.results.record import Kind, Record, Tracking
from heldonce.results.result import Result
from heldonce.study.plan.contract import Plan
from heldonce.study.study import Study


def plan_result(plan: Plan, kind: str | None = None) -> Evaluation:
    """Begin a result with what the plan holds."""
    study, problem = plan.study, plan.study.data.sample.problem
    counts = plan.counts()
    return Evaluation(
        kind=kind or ("evaluate" if study.flags.looks else "develop"),
        name=study.name,
        digests=plan.digests,
        positive=study.data.sample.kind.positive(problem),
        checks=plan.findings,
        split=SplitFacts(
            study.protocol.split_by,
            **counts,
            resplit=plan.proposal.resplit,
            in_folds=study.design.claims_before_fitting,
            design=study.design.name,
            holdout_days=_days(study, plan.partition.holdout),
        ),
        site_column=study.protocol.columns.site,
        fresh=study.fresh,
        leak=plan.leak,
        notes=plan.candidates.notes,
    ).identified()


def not_taken(plan: Plan) -> Result:
    return Result(replace(plan_result(plan, "check"), conclusion="No look was spent."))


def _days(study: Study, rows: Integers) -> float | None:
    """Say how long these rows took to come, counting each distinct time as one step."""
    column = study.protocol.columns.time
    if not study.protocol.orders_time or study.data.frame[column].dtype.kind != "M":
        return None
    times = study.data.frame[column].iloc[rows]
    if (distinct := times.nunique()) < 2:
        return None
    return float((times.max() - times.min()).total_seconds() / 86_400 * distinct / (distinct - 1))


def plan_artifacts(plan: Plan) -> dict[str, str]:
    study, store = plan.study, plan.study.store
    resolved = resolved_spec(study.protocol)
    for name, recipe in plan.candidates.recipes.items():
        resolved["candidates"][name]["preprocess"] = recipe.candidate.preprocess
    return {
        "protocol": put_json(store, "protocol", resolved),
        "validation": put_json(store, "validation", plan.validation),
        "split": put_table(store, "split", plan.partition.table(study.data.rows)),
    }


def contract_error(result: Evaluation) -> ContractError:
    lines = [f"{check.id}: {check.message}" for check in result.checks if check.status == "failed"]
    return ContractError("\n".join(["The data contract failed.", *lines]), Result(result))


def stop_at_contract(plan: Plan) -> NoReturn:
    """Log the findings as a failed run, and raise."""
    result = plan_result(plan).with_artifacts(**plan_artifacts(plan))
    tracking = logged(plan.study, result, failed=True)
    raise contract_error(replace(with_paths(plan.study.store, result), tracking=tracking))


def with_views(result: Evaluation, views: Views) -> Evaluation:
    return as_stored(result.with_tables(views.tables).with_notes(*views.notes))


def with_report(study: Study, result: Evaluation, views: Views) -> Evaluation:
    page = as_html(result, outlines.page(result, views.drawings, study.protocol))
    return result.with_artifacts(
        report=study.store.put_text("report.html", page),
        summary=study.store.put_text("summary.md", as_markdown(result, outlines.summary(result))),
    )


def logged_places(result: Evaluation) -> dict[str, str]:
    """Say where each stored artifact goes in the MLflow run. The data stays in the store."""
    return {
        name if name.endswith("model") else Path(reference).name: reference
        for name, reference in result.artifacts.items()
        if not name.startswith(("data", "extra_data"))
    }


def logged(
    study: Study,
    result: Evaluation,
    *,
    files: Mapping[str, Path] | None = None,
    tags: Mapping[str, str] | None = None,
    failed: bool = False,
) -> Tracking:
    store, protocol = study.store, study.protocol
    places = {place: store.verified(each) for place, each in logged_places(result).items()}
    params = {
        "task": protocol.task,
        "target": protocol.target,
        "metric": study.metric.name,
        "split": protocol.split_by,
        "seed": protocol.seed,
        "baseline": protocol.compare.baseline,
        "challenger": result.challenger,
        "margin": protocol.compare.margin,
        **{f"version.{key_part(name)}": each for name, each in result.versions.items()},
    }
    shown, everything = with_paths(store, result), {**(files or {}), **places}
    return mirror(store, shown, everything, params=params, tags=tags, failed=failed)


def with_paths(store: Store, result: Kind) -> Kind:
    paths = {name: str(store.path(each)) for name, each in result.artifacts.items()}
    if report := result.artifacts.get("report"):
        paths["report"] = readable_report(store, result, report)
    return replace(result, artifacts=paths)


def result_of(store: Store, record: Record, truth: pd.DataFrame | None = None) -> Result:
    """Hand a record to the user, with paths in place of references into the store."""
    model, report = record.artifacts.get("model"), record.artifacts.get("report")
    return Result(
        with_paths(store, record),
        partial(_load, store, model) if model else None,
        partial(_notebook_page, store, report) if report else None,
        truth,
    )


def _load(store: Store, reference: str) -> Any:
    return load_for_user(store.verified(reference))


def _notebook_page(store: Store, reference: str) -> str:
    return embedded(store.verified(reference).read_text(encoding="utf-8"))
