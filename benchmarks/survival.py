"""Survival: the coverage of a gain's interval, and the speed of Harrell's C. Simulated data.

python -m benchmarks.survival coverage [--runs N]
python -m benchmarks.survival speed
"""

import argparse
import time
from itertools import product

import numpy as np
import pandas as pd

import heldonce
from heldonce.core.arrays import generator

AT, METRICS = 1.0, ("brier", "harrell_c", "uno_c", "roc_auc")
# The rates of loss at which 20, 45 and 70% of the rows end without the event.
LOSS = {20: 0.115, 45: 0.52, 70: 1.95}


def cohort(rng, rows, loss, group_size=1):
    """Exponential times. Groups share a frailty, and part of the feature that `old` lacks."""
    group = np.arange(rows) // group_size
    x1, own = rng.normal(size=(2, rows))
    shared, frailty = rng.normal(size=(2, group[-1] + 1))[:, group]
    x2 = (own + shared) / np.sqrt(2)
    event = rng.exponential(np.exp(0.4 - 0.7 * x1 - 0.5 * x2 - 0.4 * frailty))
    end = rng.exponential(1 / loss, rows) if loss else np.inf
    risks = {"old": 0.65 * x1, "new": 0.65 * x1 + 0.45 * x2}
    risks = {name: 1 - np.exp(-AT * np.exp(each - 0.4)) for name, each in risks.items()}
    columns = {"time": np.minimum(event, end), "event": event <= end, "group": group}
    return pd.DataFrame(columns | risks | {"x1": x1, "x2": x2})


def gain(rows, metric, **keys):
    models = {name: rows[name] for name in ("old", "new")}
    result = heldonce.compare(rows.time, models, event=rows.event, at=AT, metric=metric, **keys)
    return result.to_dict()["comparisons"][0]


def true_gain(metric, loss):
    """Harrell's C depends on the censoring. The others are those of rows that are all followed."""
    rows = cohort(generator(0, "truth"), 1_000_000, loss if metric == "harrell_c" else 0)
    return gain(rows, metric, resamples=200)["gain"]


def coverage(runs):
    print(f"| Unit | Censored | {' | '.join(METRICS)} |\n|---|--:|{'--:|' * len(METRICS)}")
    truth = {(m, share): true_gain(m, loss) for m in METRICS for share, loss in LOSS.items()}
    for size, share in product((1, 10), LOSS):
        held, censored = np.zeros((runs, len(METRICS))), []
        for run in range(runs):
            rows = cohort(generator(run, size, share), 600, LOSS[share], size)
            censored.append(1 - rows.event.mean())
            for at, metric in enumerate(METRICS):
                found = gain(rows, metric, groups=rows.group if size > 1 else None, resamples=400)
                held[run, at] = found["low"] <= truth[metric, share] <= found["high"]
        cells = " | ".join(f"{each:.1%}" for each in held.mean(axis=0))
        unit = "60 groups" if size > 1 else "600 rows"
        print(f"| {unit} | {np.mean(censored):.0%} | {cells} |", flush=True)


def peers():
    """Harrell's C by each peer. Each takes times, events and risks."""
    from sksurv.metrics import concordance_index_censored
    from survival import Surv
    from survival.r import concordancefit

    return {
        "survival": lambda t, e, r: (
            concordancefit(Surv(t, e), r, reverse=True, std_err=False, timefix=False).concordance
        ),
        "scikit-survival": lambda t, e, r: concordance_index_censored(e, t, r)[0],
    }


def speed():
    rng = generator(0, "speed")
    rows = cohort(rng, 100_000, LOSS[45])
    gain(rows[:2000], "harrell_c")  # compiles
    start = time.process_time()
    found = gain(rows, "harrell_c")
    ours = time.process_time() - start
    print(f"heldonce: {ours:.2f} CPU seconds, a gain of {found['gain']:.6f}")
    times, events = (
        np.minimum(rows.time, AT).to_numpy(),
        (rows.event & (rows.time <= AT)).to_numpy(),
    )
    for name, index in peers().items():
        index(times[:2000], events[:2000], rows.old.to_numpy()[:2000])
        start = time.process_time()
        old, new = (index(times, events, rows[each].to_numpy()) for each in ("old", "new"))
        theirs = 2000 * (time.process_time() - start)
        print(
            f"{name}: {theirs:,.0f} s for 2,000 resamples, {theirs / ours:,.0f} times, "
            f"{new - old:.6f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["coverage", "speed"])
    parser.add_argument("--runs", type=int, default=500)
    args = parser.parse_args()
    coverage(args.runs) if args.what == "coverage" else speed()
