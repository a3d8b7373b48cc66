"""Turning finished work into a result, and logging it to MLflow."""

from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from prefect.artifacts import create_markdown_artifact

from heldonce.adapters.formats import get_json, put_json, put_table
from heldonce.adapters.models import load_for_user
from heldonce.adapters.store import Store
from heldonce.adapters.tracking import key_part, mirror
from heldonce.core.views.describe import Views
from heldonce.errors import ContractError
from heldonce.protocols.digest import resolved_spec
from heldonce.report.conclusion import development_conclusion
from heldonce.report.markdown import summary
from heldonce.report.page import embedded, report_page
from heldonce.results import Result, as_json, envelope
from heldonce.tasks.development import Development
from heldonce.tasks.planning import Plan
from heldonce.tasks.step import step
from heldonce.tasks.study import Study

_FRAMEWORKS = ("great-expectations", "mlflow", "prefect")


def plan_parts(kind: str, plan: Plan, **more: Any) -> dict[str, Any]:
    study, problem = plan.study, plan.study.data.sample.problem
    split = {
        "by": study.protocol.split_by,
        **plan.partition.counts(),
        "resplit": plan.proposal.resplit,
    }
    return envelope(
        kind,
        study.name,
        digests=plan.digests,
        positive=problem.classes[1] if problem.binary else None,
        checks=plan.findings,
        split=split,
        fresh=study.fresh,
        **{"notes": plan.candidates.notes} | more,
    )


def plan_artifacts(plan: Plan) -> dict[str, str]:
    study, store = plan.study, plan.study.store
    return {
        "protocol": put_json(store, "protocol", resolved_spec(study.protocol)),
        "validation": put_json(store, "validation", plan.validation),
        "split": put_table(store, "split", plan.partition.table(study.data.rows)),
    }


def development_parts(kind: str, development: Development) -> dict[str, Any]:
    plan, parts = development.plan, development.parts
    libraries = parts["versions"] | {name: version(name) for name in _FRAMEWORKS}
    artifacts = plan_artifacts(plan) | development.artifacts
    artifacts["versions"] = put_json(plan.study.store, "versions", libraries)
    return plan_parts(kind, plan, **parts | {"versions": libraries}) | {"artifacts": artifacts}


def contract_error(parts: dict[str, Any]) -> ContractError:
    failed = [check for check in parts["checks"] if check["status"] == "failed"]
    lines = [f"{check['id']}: {check['message']}" for check in failed]
    return ContractError("\n".join(["The data contract failed.", *lines]), Result(parts))


def logged_places(parts: dict[str, Any]) -> dict[str, str]:
    """Where each stored artifact goes in the MLflow run. The data stays in the store."""
    return {
        name if name.endswith("model") else Path(reference).name: reference
        for name, reference in parts["artifacts"].items()
        if not name.startswith(("data", "extra_data"))
    }


def logged(
    study: Study,
    parts: dict[str, Any],
    *,
    files: Mapping[str, Path] | None = None,
    tags: Mapping[str, str] | None = None,
    failed: bool = False,
) -> dict[str, str]:
    store, protocol = study.store, study.protocol
    places = {place: store.verified(reference) for place, reference in logged_places(parts).items()}
    params = {
        "task": protocol.task,
        "target": protocol.target,
        "metric": study.metric.name,
        "split": protocol.split_by,
        "seed": protocol.seed,
        "baseline": protocol.compare.baseline,
        "challenger": parts.get("challenger"),
        "margin": protocol.compare.margin,
        **{f"version.{key_part(name)}": each for name, each in parts.get("versions", {}).items()},
    }
    everything = {**(files or {}), **places}
    return mirror(
        store, with_paths(store, parts), everything, params=params, tags=tags, failed=failed
    )


def with_paths(store: Store, parts: dict[str, Any]) -> dict[str, Any]:
    return parts | {
        "artifacts": {name: str(store.path(ref)) for name, ref in parts["artifacts"].items()}
    }


def result_of(store: Store, parts: dict[str, Any]) -> Result:
    model = parts["artifacts"].get("model")
    report = parts["artifacts"].get("report")
    return Result(
        with_paths(store, parts),
        partial(_load, store, model) if model else None,
        partial(_notebook_page, store, report) if report else None,
    )


def _notebook_page(store: Store, reference: str) -> str:
    return embedded(store.verified(reference).read_text(encoding="utf-8"))


def with_report(store: Store, parts: dict[str, Any], views: Views) -> dict[str, Any]:
    spec = get_json(store, parts["artifacts"]["protocol"])
    written = {
        "report": store.put_text("report.html", report_page(parts, views.curves, spec)),
        "summary": store.put_text("summary.md", summary(parts)),
    }
    return parts | {"artifacts": parts["artifacts"] | written}


def show_in_prefect(parts: dict[str, Any]) -> None:
    create_markdown_artifact(summary(parts), key=f"heldonce-{parts['kind']}-{parts['id']}")


def _load(store: Store, reference: str) -> Any:
    return load_for_user(store.verified(reference))


@step
def stop_at_contract(kind: str, plan: Plan) -> None:
    """Logs the findings as a failed run, and raises."""
    parts = plan_parts(kind, plan) | {"artifacts": plan_artifacts(plan)}
    tracking = logged(plan.study, parts, failed=True)
    raise contract_error(with_paths(plan.study.store, parts) | {"tracking": tracking})


@step
def track_development(development: Development) -> Result:
    study, parts = development.plan.study, development_parts("develop", development)
    predicted = development.predicted
    pair = (parts["challenger"], parts["baseline"])
    views = study.views(
        development.plan.partition.development[predicted.rows()],
        {name: predicted.of_repeat(name) for name in pair if predicted.covers(name)},
        parts,
    )
    parts = as_json(views.added_to(parts))
    parts["conclusion"] = development_conclusion(parts, study.protocol.study.model_dump())
    parts = with_report(study.store, parts, views)
    show_in_prefect(parts)
    return result_of(study.store, parts | {"tracking": logged(study, parts)})
