"""`heldonce demo`: a packaged protocol on real data that scikit-learn ships, or simulated."""

import argparse
import os
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pandas as pd
from sklearn import datasets

import heldonce
from heldonce.adapters.storage.store import FOLDER, Store
from heldonce.api.running import request_of, run_flow
from heldonce.cli.running import show
from heldonce.cli.simulated import clinic, orders, panel, shops
from heldonce.errors import ProtocolError, nearest
from heldonce.results.result import Result
from heldonce.study.request import Request
from heldonce.tasks.embedded import embedded_server


def cancer() -> dict[str, pd.DataFrame]:
    bunch = datasets.load_breast_cancer(as_frame=True)
    return {"cancer.csv": bunch.data.assign(diagnosis=bunch.target_names[bunch.target])}


def diabetes() -> dict[str, pd.DataFrame]:
    bunch = datasets.load_diabetes(as_frame=True, scaled=False)
    return {"diabetes.csv": bunch.data.assign(progression=bunch.target)}


def digits() -> dict[str, pd.DataFrame]:
    bunch = datasets.load_digits(as_frame=True)
    return {"digits.csv": bunch.data.astype(int).assign(digit=bunch.target)}


DEMOS = {
    "digits": digits,
    "cancer": cancer,
    "diabetes": diabetes,
    "drift": clinic,
    "forecast": shops,
    "leakage": panel,
    "loop": orders,
}


def run(args: argparse.Namespace) -> Result:
    if args.name not in DEMOS:
        raise ProtocolError(f"There is no demo `{args.name}`. {nearest(args.name, DEMOS)}")
    folder = Path(args.dir or "heldonce-demo").expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    protocol = folder / f"{args.name}.yaml"
    contents = {
        protocol: (files("heldonce.protocols") / protocol.name).read_text(encoding="utf-8"),
        **{folder / name: table.to_csv(index=False) for name, table in DEMOS[args.name]().items()},
    }
    by_row = folder / "by_row" / "leakage_by_row.yaml"
    if args.name == "leakage":
        mistaken = contents[protocol].replace("{group: patient}", "{exclude: [patient]}")
        contents[by_row] = mistaken[mistaken.index("version") :].replace("data: ", "data: ../")
    for path, text in contents.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise ProtocolError(
                f"{path} exists and is not the demo's own, so it was left alone. Run `heldonce "
                f"evaluate {protocol}`, or choose another folder with `--dir`."
            )
    for path, text in contents.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
    # A demo must not write to a team's servers.
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "HELDONCE_HOME"):
        os.environ.pop(name, None)
    if args.name == "loop":
        return _play_loop(protocol)
    embedded_server(_store_beside(protocol))  # so that it keeps its runs in this store
    return _play(protocol, by_row if by_row in contents else None)


def _play(protocol: Path, by_row: Path | None) -> Result:
    if by_row:
        # In a store of its own, since it uses up rows of the real holdout.
        show(_evaluate(by_row)[1])
        print("\nThat winner is wrong, as the warning says. Now by patient.", file=sys.stderr)
    request, result = _evaluate(protocol)
    if request.protocol.monitor is None:
        return result
    print(f"{result.to_dict()['conclusion']}\nMonitoring the year that follows", file=sys.stderr)
    return run_flow("monitor", request, True, embedded=True, as_of="2026-01-01")


def _play_loop(protocol: Path) -> Result:
    """Run `maintain` at the end of each month of 2025, and roll back in November."""
    request = request_of(protocol, store=_store_beside(protocol))
    if heldonce.status(protocol).to_dict()["looks"]:
        raise ProtocolError(
            f"This year has been played in {protocol.parent}. See `heldonce status {protocol}`, or "
            "choose another folder with `--dir`."
        )
    print(run_flow("evaluate", request, False, yes=True).to_dict()["decision"], file=sys.stderr)
    for day in pd.date_range("2025-02-01", "2026-01-01", freq="MS"):
        if day.month == 12:
            said = heldonce.rollback(protocol, why="To show how.").to_dict()["conclusion"]
            print(f"A person rolls back. {said}", file=sys.stderr)
        result = run_flow("maintain", replace(request, _read={}), False, as_of=str(day.date()))
        found = result.to_dict()
        wrong = [each["kind"] for each in found["incidents"] if each["state"] == "open"]
        step = found["step"]["message"] * (found["action"] != "none")
        print(f"{day.date()}  {' and '.join(wrong) or 'ok'}  {step}".strip(), file=sys.stderr)
    heldonce.status(protocol, report=(page := protocol.with_suffix(".html")))
    print(f"The timeline: {page}", file=sys.stderr)
    return result


def _evaluate(protocol: Path) -> tuple[Request, Result]:
    print(f"Evaluating {protocol}", file=sys.stderr)
    request = request_of(protocol, store=_store_beside(protocol))
    return request, run_flow("evaluate", request, True, embedded=True, yes=True)


def _store_beside(protocol: Path) -> Store:
    return Store(protocol.parent.resolve() / FOLDER).checked()
