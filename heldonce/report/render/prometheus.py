"""The fleet in Prometheus's text format."""

from datetime import datetime
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, write_to_textfile

from heldonce.results.status import STATES, Status


def write_metrics(status: Status, path: Path) -> None:
    """Replace the file in one step, so that a collector never reads half of it."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"heldonce_{name}", meaning, labels, registry=registry)

    incidents = gauge("open_incidents", "The open incidents of a kind.", "study", "id", "kind")
    state = gauge("study_state", "1 for the state that the study is in.", "study", "id", "state")
    waits = gauge("retraining_waits", "1 while retraining waits.", "study", "id", "cause")
    watched = gauge("watched_timestamp_seconds", "Up to when it was monitored.", "study", "id")
    gauge("status_timestamp_seconds", "When this was written.").set_to_current_time()
    for study in status.studies:
        own, kinds = (study.name, study.id), [e.kind for e in study.incidents if e.state == "open"]
        for kind in ("performance", "feed", "blind"):
            incidents.labels(*own, kind).set(kinds.count(kind))
        for each in STATES:
            state.labels(*own, each).set(each == study.state)
        if study.step and study.step.cause:
            waits.labels(*own, study.step.cause).set(1)
        if study.watched_at:
            watched.labels(*own).set(datetime.fromisoformat(study.watched_at).timestamp())
    write_to_textfile(str(path), registry)
