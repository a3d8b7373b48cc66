"""`status` for several studies: the terminal, the page, the gauges and their alert rules."""

import os
import shutil
import subprocess

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import heldonce
import steps
from heldonce import ProtocolError
from heldonce.cli import main
from simulated import patients
from support import ROOT

NAME = 'a "<b>\\ shop'


def promtool(*words, **keys):
    if not shutil.which("promtool") and not os.environ.get("CI"):
        pytest.skip("promtool is not installed")
    done = subprocess.run(["promtool", *map(str, words)], capture_output=True, text=True, **keys)
    assert done.returncode == 0, done.stdout + done.stderr


def watch(folder, name, *, broken=False, days_ago=0):
    log, end = patients(1400, seed=len(name)), pd.Timestamp.now("UTC").tz_localize(None).normalize()
    end -= pd.Timedelta(days=days_ago)
    log["day"] = end - pd.to_timedelta((1400 - log.index) // 20, "D")
    log["said"] = 1 * ((log.x1 + log.x2 > 0.3) ^ (broken & (log.index > 1000)))
    log[["visit", "day", "y", "said"]].to_csv(data := folder / f"{len(name)}.csv", index=False)
    monitor = {"data": str(data), "predictions": "said", "reference": {"rows": 700}}
    monitor |= {"window": "week", "tolerance": 0.05}
    keys = {"task": "classification", "target": "y", "metric": "accuracy", "monitor": monitor}
    protocol = heldonce.Protocol(name=name, columns={"id": "visit", "time": "day"}, **keys)
    steps.monitor(protocol, as_of=end)


def test_the_fleet_shows_the_worst_first_in_every_form(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    watch(project.folder, "fine")
    assert main(["status", "--gate"]) == 0
    watch(project.folder, "stopped", days_ago=30)
    watch(project.folder, NAME, broken=True)
    found = heldonce.status().to_dict()
    states = [(each["name"], each["state"]) for each in found["studies"]]
    assert states == [(NAME, "incident"), ("stopped", "blind"), ("fine", "ok")]
    assert found["false_alarms_a_year"] == 0.15

    assert main(["status", "--gate", "--report", "all.html", "--prometheus", "all.prom"]) == 5
    assert "2 of 3 models need attention" in capsys.readouterr().out
    page, text = ((project.folder / f"all.{e}").read_text() for e in ("html", "prom"))
    assert "&lt;b&gt;" in page and '"<b>' not in page and "(performance), opened" in page
    assert "<code>--accept</code>" in page
    [gauge] = (
        e for e in text_string_to_metric_families(text) if e.name == "heldonce_open_incidents"
    )
    raised = [(e.labels["study"], e.labels["kind"]) for e in gauge.samples if e.value]
    assert raised == [(NAME, "performance")]
    with pytest.raises(ProtocolError, match="another kind of file"):
        heldonce.status(report="4.csv")
    heldonce.status(report="all.html", prometheus="all.prom")
    promtool("check", "metrics", input=text)


def test_the_alert_rules_fire(tmp_path):
    labels = 'study="shop", id="1", kind="feed"'
    (tmp_path / "test.yaml").write_text(
        f"""
rule_files: [{ROOT / "docker" / "alerts.yaml"}]
tests:
  - input_series: [{{series: 'heldonce_open_incidents{{{labels}}}', values: 0 0 1}}]
    interval: 1m
    alert_rule_test:
      - {{eval_time: 1m, alertname: HeldonceIncident, exp_alerts: []}}
      - eval_time: 2m
        alertname: HeldonceIncident
        exp_alerts:
          - exp_labels: {{study: shop, id: "1", kind: feed, severity: critical}}
            exp_annotations: {{summary: shop has an open feed incident. Run `heldonce status`.}}
"""
    )
    promtool("check", "rules", ROOT / "docker" / "alerts.yaml")
    promtool("test", "rules", tmp_path / "test.yaml")
