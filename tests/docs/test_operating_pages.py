"""The pages on operating a model, run word for word from the Markdown."""

import re
import shlex

from mlflow import MlflowClient

import heldonce
from heldonce.adapters.mlflow.client import tracking_uri
from heldonce.adapters.storage.store import Store
from heldonce.cli import main
from manual import blocks
from support import ROOT


def test_the_loop_promotes_is_scheduled_and_rolls_back(project, one_core, follow, monkeypatch):
    follow(project.folder, "docs/maintain.md")
    registry = MlflowClient(*[tracking_uri(Store.near(project.folder))] * 2)

    def champion():
        return str(registry.get_registered_model("returns").aliases["champion"])

    assert champion() == "2"

    served = []
    monkeypatch.setattr("prefect.serve", lambda deployment, **_: served.append(deployment))
    [schedule] = (each for each in blocks(ROOT / "docs/maintain.md", "sh") if not each.runs)
    assert main(shlex.split(schedule.text)[1:]) == 0
    assert [each.flow_name for each in served] == ["maintain"]

    follow(project.folder, "docs/service.md")
    assert champion() == "1"
    follow(project.folder, "docs/fleet.md")
    named = re.findall(r"`(heldonce_\w+)`", (ROOT / "docs/fleet.md").read_text())
    written = re.findall(r"# TYPE (\w+)", (project.folder / "heldonce.prom").read_text())
    assert sorted(named) == sorted(written)


def test_acknowledging_the_incident_of_the_log_opens_the_gate(project, follow):
    page = (ROOT / "docs/monitoring.md").read_text()
    (section := project.folder / "log.md").write_text(page[page.index("## Start from a log") :])
    follow(project.folder, section)
    follow(project.folder, "docs/incidents.md")
    [study] = heldonce.status("log.yaml").to_dict()["studies"]
    assert [each["state"] for each in study["incidents"]] == ["acknowledged"]
