"""Backtests: how often the verdict errs beside Diebold-Mariano's test, and speed beside mlforecast.

Run `python -m benchmarks.forecasts errors` or `speed`. Speed needs mlforecast in `.venv-forecast`.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import process_time

import numpy as np
import pandas as pd
from scipy import signal, stats

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("PUBLIC_DATA_DIR", ROOT.parent / "shared/data"))
M4 = DATA / "m4_hourly.parquet"
LAGS, HORIZON, ORIGINS = [24, 48, 168], 48, 8
# Origins, horizon, steps between origins, series, and the series' correlation.
DESIGNS = [
    (4, 12, 12, 20, 0.6),
    (8, 12, 12, 20, 0.6),
    (12, 12, 6, 20, 0.6),
    (24, 12, 3, 20, 0.6),
    (30, 12, 12, 1, 0),
    (40, 12, 1, 20, 0.9),
    (60, 12, 4, 20, 0.6),
    (200, 7, 1, 5, 0.6),
]


def errors_of(rng, origins, horizon, every, series, alike):
    """Two equally good models' errors, by origin, series and step. Each misses the shocks since
    the origin, and has an error of its own that lasts. The series share both in part."""
    length = origins * every + horizon

    def noise():
        return alike**0.5 * rng.normal(size=length) + (1 - alike) ** 0.5 * rng.normal(
            size=(series, length)
        )

    at = np.arange(origins)[:, None] * every + np.arange(horizon)

    def since_origin(shocks):
        return signal.lfilter([1], [1, -0.9], shocks[:, at], axis=2).transpose(1, 0, 2)

    shared = since_origin(noise())
    return [shared + 0.7 * since_origin(noise()) for _ in range(2)]


def ours(old, new, every):
    from heldonce.core.inference.comparison import comparisons
    from heldonce.core.inference.intervals import Resampled
    from heldonce.core.metrics import CATALOG
    from heldonce.core.prediction import Prediction
    from heldonce.core.problem import Problem
    from heldonce.core.sample import Sample

    origin, series, step = np.indices(old.shape).reshape(3, -1)
    axes = {"series": series, "ticks": origin * every + step + 1, "steps": step + 1}
    sample = Sample(Problem(kind="forecast"), np.zeros(old.size), **axes)
    said = {"old": Prediction(values=old.ravel()), "new": Prediction(values=new.ravel())}
    evidence = Resampled(sample, said, resamples=500)
    return comparisons(evidence, CATALOG["mae"], ["new"], "old", 0)[0].verdict == "pass"


def diebold_mariano(old, new, every):
    """As R's `dm.test`: autocovariances up to the overlap, and Harvey's correction."""
    gains = (np.abs(old) - np.abs(new)).mean(axis=(1, 2))
    n, h, centred = len(gains), -(-old.shape[2] // every), gains - gains.mean()
    covariances = [centred[lag:] @ centred[: n - lag] / n for lag in range(h)]
    variance = 2 * sum(covariances) - covariances[0]
    if variance <= 0:
        variance, h = covariances[0], 1
    statistic = (
        gains.mean() / np.sqrt(variance / n) * np.sqrt((n + 1 - 2 * h + h * (h - 1) / n) / n)
    )
    return statistic > stats.t.ppf(0.975, n - 1)


def errors(runs):
    print("origins horizon every series | false passes: ours, DM | power: ours, DM")
    for design in DESIGNS:
        rng, every = np.random.default_rng(design[:4]), design[2]
        pairs = [errors_of(rng, *design) for _ in range(runs)]
        spread = np.std([np.abs(a).mean() - np.abs(b).mean() for a, b in pairs])
        shrink = 1 - 2.8 * spread / np.abs(pairs).mean()
        shares = [
            np.mean([test(old, new * factor, every) for old, new in pairs])
            for factor in (1, shrink)
            for test in (ours, diebold_mariano)
        ]
        print(*design[:4], "|", *(f"{each:.1%}" for each in shares), flush=True)


def panel(copies):
    rows = pd.read_parquet(M4)
    return pd.concat(
        [rows.assign(unique_id=rows.unique_id + f"-{n}") for n in range(copies)], ignore_index=True
    )


def by_heldonce(rows):
    """All from the frame to the verdict, except the earlier origins, which the peer has not."""
    from heldonce import Protocol
    from heldonce.adapters.storage.store import Store
    from heldonce.core.fitting.tuning import Fitted, fit
    from heldonce.study.look.backtest import Refitting
    from heldonce.study.plan.contract import check_contract
    from heldonce.study.request import Request
    from heldonce.study.study import read_study

    trees = {"estimator": "lightgbm.LGBMRegressor", "lags": LAGS, "preprocess": "native"}
    spec = Protocol(
        task="forecast",
        target="y",
        columns={"time": "ds", "series": "unique_id"},
        forecast={"horizon": HORIZON, "season": 24, "align": "ends"},
        split={"holdout": {"origins": ORIGINS}},
        cv={"outer": 2},
        metric="mase",
        candidates={"trees": trees},
    )
    import lightgbm  # noqa: F401

    with tempfile.TemporaryDirectory() as folder:
        yield
        plan = check_contract(read_study(Request(spec, Store(Path(folder)), rows)), record=False)
        yield
        again = Refitting(plan, {"trees": Fitted()})
        bench = again.fitting.bench()
        said = again.finalists([fit(bench, job) for job in again.jobs()])[0]["trees"].prediction
        scoring = plan.study.scoring("holdout", plan.scored[1], {"trees": said}, ("trees", "trees"))
        scoring.scores()
        yield np.abs(said.values - plan.scored[1].y).mean()


def by_mlforecast(rows):
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast

    yield
    yield
    model = MLForecast({"trees": LGBMRegressor(n_jobs=1, verbosity=-1)}, freq=1, lags=LAGS)
    table = model.cross_validation(rows, n_windows=ORIGINS, h=HORIZON)
    yield (table.trees - table.y).abs().mean()


def one(name, copies):
    steps = {"heldonce": by_heldonce, "mlforecast": by_mlforecast}[name](panel(copies))
    next(steps)
    start = process_time()
    next(steps)
    checked = process_time()
    error = next(steps)
    print(
        checked - start,
        process_time() - start,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        error,
    )


def measured(name, copies=1):
    python = ROOT / ".venv-forecast/bin/python" if name == "mlforecast" else sys.executable
    command = [python, "-m", "benchmarks.forecasts", name, "--copies", str(copies)]
    return [float(each) for each in subprocess.check_output(command, cwd=ROOT).split()[-4:]]


def speed():
    rounds = [(measured("heldonce"), measured("mlforecast")) for _ in range(3)]
    own, peer = rounds[-1]
    print(f"MAE: {own[3]:.2f} here, and {peer[3]:.2f} by mlforecast")
    print(
        f"CPU seconds: {own[1]:.1f}, of which {own[0]:.1f} for the contract, against {peer[1]:.1f}"
    )
    print(f"Median ratio: {median(a[1] / b[1] for a, b in rounds):.2f} with the contract,", end=" ")
    print(f"{median((a[1] - a[0]) / b[1] for a, b in rounds):.2f} without", flush=True)
    large = measured("heldonce", 10)
    print(
        f"Ten times the series: {large[1] / own[1]:.1f} in time, {large[2] / own[2]:.1f} in memory"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=["errors", "speed", "heldonce", "mlforecast"])
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--copies", type=int, default=1)
    args = parser.parse_args()
    if args.what in ("errors", "speed"):
        errors(args.runs) if args.what == "errors" else speed()
    else:
        one(args.what, args.copies)
