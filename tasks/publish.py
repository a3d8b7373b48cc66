"""Logging a result to MLflow, and showing its summary in Prefect."""

from collections.abc import Callable
from pathlib import Path

from heldonce.adapters.quiet import framework
from heldonce.results.result import Result, record_of
from heldonce.study.develop import ranking
from heldonce.study.look import score
from heldonce.tasks.engine import P, in_flow, task


def _tracked(step: Callable[P, Result]) -> Callable[P, Result]:
    def shown(*args: P.args, **kwargs: P.kwargs) -> Result:
        record = record_of(result := step(*args, **kwargs))
        if in_flow.get():
            summary = Path(record.artifacts["summary"]).read_text(encoding="utf-8")
            key = f"heldonce-{record.kind}-{record.id}"
            framework("prefect.artifacts").create_markdown_artifact(summary, key=key)
        return result

    return task("log result", shown, "Logging to MLflow")


track_development = _tracked(ranking.track_development)
track_look = _tracked(score.track_look)
