"""Logging a result to MLflow, and showing its summary in Prefect."""

from pathlib import Path

from heldonce.adapters.flow_run import flow_run
from heldonce.adapters.mlflow.outgoing import cleaned_json
from heldonce.adapters.storage.ledger import Look
from heldonce.results.evaluation import Evaluation
from heldonce.results.record import Record
from heldonce.results.result import Result, record_of
from heldonce.study.develop import leaderboard
from heldonce.study.look import finish
from heldonce.study.publish.results import with_paths
from heldonce.study.study import Study
from heldonce.tasks.engine import task


def _show(result: Record) -> None:
    if flow_run.get():
        from prefect.artifacts import create_markdown_artifact

        summary = cleaned_json(Path(result.artifacts["summary"]).read_text(encoding="utf-8"))
        key = f"heldonce-{result.kind}-{result.id}"
        create_markdown_artifact(summary, key=key)


def _log_development(development: leaderboard.Development) -> Result:
    _show(record_of(result := leaderboard.track_development(development)))
    return result


def _log_look(study: Study, look: Look) -> Evaluation:
    _show(with_paths(study.store, result := finish.log_look(study, look)))
    return result


track_development = task("log result", _log_development, "Logging to MLflow")
log_look = task("log result", _log_look, "Logging to MLflow")
