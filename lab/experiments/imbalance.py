"""Accuracy hides a rare class, and balanced weights spoil the cost threshold."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Picture
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from heldonce.core.arrays import Floats, Integers
from lab.data import absent, german_credit, linear, table
from lab.driver import NO_HOLDOUT, Study, as_is, protocol
from lab.figures import Measured, Results, published, repeated
from lab.layout import HELDONCE, SHORTCUT, TRUTH, dots, tabled

TITLE = "Imbalance, balanced weights and the cost threshold"
ROWS, FRESH, HOLDOUT = 5000, 100_000, 0.3
PREVALENCES, COSTLY = (0.5, 0.1, 0.01), 0.1
MISS, HALF = 5, 0.5
COSTS = {"false_positive": 1, "false_negative": MISS}
BALANCED = {"class_weight": "balanced"}
RULES = (
    f"threshold {HALF}",
    "best-F1 threshold",
    "balanced, cost threshold",
    "cost threshold",
    "balanced, recalibrated",
)
GERMAN = (f"logistic at {HALF}", f"boosting at {HALF}", "logistic, cost threshold")
PUBLISHED = published(
    1,
    {
        "50%: accuracy": "0.759",
        "10%: accuracy": "0.910",
        "1%: accuracy": "0.990",
        "50%: always no": "0.498",
        "10%: always no": "0.899",
        "1%: always no": "0.990",
        "50%: AUC": "0.843",
        "10%: AUC": "0.863",
        "1%: AUC": "0.868",
        "50%: average precision": "0.843",
        "10%: average precision": "0.476",
        "1%: average precision": "0.139",
        "plain: AUC": "0.862",
        "balanced: AUC": "0.861",
        "balanced: mean prediction": "0.34",
        "balanced: ECE": "0.24",
        "threshold 0.5: true cost": "0.398",
        "best-F1 threshold: true cost": "0.307",
        "cost threshold: true cost": "0.292",
        "balanced, cost threshold: true cost": "0.560",
        "true probabilities: true cost": "0.286",
        "German credit, logistic at 0.5": "0.90",
        "German credit, boosting at 0.5": "0.86",
        "German credit, logistic, cost threshold": "0.54",
    },
)


def cost(y: Integers, flagged: Integers) -> float:
    return float(np.mean(np.where(flagged == 1, 1 - y, MISS * y)))


def rare_class(rng: np.random.Generator, prevalence: float, fresh_rows: int) -> dict[str, Any]:
    rows, fresh = (linear(rng, count, prevalence=prevalence) for count in (ROWS, fresh_rows))
    spec = protocol(rng, metric="accuracy", candidates={"plain": as_is(LogisticRegression)})
    study = Study(spec, rows.frame())
    gain, model = study.compare("plain"), study.model("plain")
    decided = model.predict(table(fresh.x))
    # The published model had all rows, and no holdout.
    p = LogisticRegression().fit(rows.x, rows.y).predict_proba(fresh.x)[:, 1]
    found = {
        "reported accuracy": study.score("plain").estimate,
        "gain": gain.gain,
        "passes": gain.verdict == "pass",
        "true gain": fresh.error(study.model("naive").predict(table(fresh.x)))
        - fresh.error(decided),
        "accuracy": np.mean((p > HALF) == fresh.y),
        "always no": 1 - fresh.y.mean(),
        "AUC": roc_auc_score(fresh.y, p),
        "average precision": average_precision_score(fresh.y, p),
    }
    return {f"{prevalence:.0%}: {name}": value for name, value in found.items()}


def best_f1_threshold(y: Integers, p: Floats) -> float:
    precision, recall, thresholds = precision_recall_curve(y, p)
    return float(thresholds[np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])])


def thresholds(rng: np.random.Generator, fresh_rows: int) -> dict[str, Any]:
    rows, tuning, fresh = (
        linear(rng, count, prevalence=COSTLY) for count in (ROWS, int(ROWS * HOLDOUT), fresh_rows)
    )
    # Chosen on further rows, so that the holdout stays unseen.
    pilot = LogisticRegression().fit(rows.x, rows.y).predict_proba(tuning.x)[:, 1]
    candidates = [
        as_is(LogisticRegression, threshold=HALF),
        as_is(LogisticRegression, threshold=best_f1_threshold(tuning.y, pilot)),
        as_is(LogisticRegression, params=BALANCED),
        as_is(LogisticRegression),
        as_is(LogisticRegression, params=BALANCED, calibrate="isotonic"),
    ]
    spec = protocol(
        rng,
        metric="expected_cost",
        costs=COSTS,
        split={"holdout": HOLDOUT},
        candidates=dict(zip(RULES, candidates, strict=True)),
    )
    study, inputs = Study(spec, rows.frame()), table(fresh.x)
    found = {"true probabilities: true cost": cost(fresh.y, fresh.chance > 1 / (1 + MISS))}
    for name in RULES:
        found[f"{name}: cost"] = study.score(name).estimate
        found[f"{name}: true cost"] = cost(fresh.y, study.model(name).predict(inputs))
    for kind, name in (("plain", "cost threshold"), ("balanced", "balanced, cost threshold")):
        p = study.model(name).predict_proba(inputs)[:, 1]
        gaps = [np.mean(p[each] - fresh.y[each]) for each in np.array_split(np.argsort(p), 10)]
        found |= {
            f"{kind}: AUC": roc_auc_score(fresh.y, p),
            f"{kind}: mean prediction": p.mean(),
            f"{kind}: ECE": np.mean(np.abs(gaps)),
            f"{kind}: warned": study.views(name)["calibration"][0]["warned"],
        }
    return found


def credit(rng: np.random.Generator, frame: pd.DataFrame) -> dict[str, Any]:
    boosting = {"max_iter": 200, "learning_rate": 0.05}
    candidates = [
        {"estimator": LogisticRegression, "threshold": HALF},
        {"estimator": HistGradientBoostingClassifier, "params": boosting, "threshold": HALF},
        {"estimator": LogisticRegression},
    ]
    spec = protocol(
        rng,
        metric="expected_cost",
        costs=COSTS,
        split=NO_HOLDOUT,
        cv={"repeats": 1},
        candidates=dict(zip(GERMAN, candidates, strict=True)),
    )
    study = Study(spec, frame)
    found = {f"German credit, {name}": study.nested(name).estimate for name in GERMAN}
    return found | {"German credit, refuse all": cost(frame.y, np.ones(len(frame)))}


def run(quick: bool = False) -> Measured:
    runs, fresh_rows = (2, 10_000) if quick else (12, FRESH)
    found = repeated(thresholds, runs, fresh_rows)
    for prevalence in PREVALENCES:
        found |= repeated(rare_class, runs, prevalence, fresh_rows)
    if not quick and (frame := german_credit()) is not None:
        found |= repeated(credit, 6, frame)
    return found


def text(r: Results) -> list[str]:
    rare = [
        (
            at,
            r[f"{at}: reported accuracy"],
            f"{r[f'{at}: gain']:+.3f}",
            f"{r[f'{at}: true gain']:+.3f}",
        )
        for at in (f"{each:.0%}" for each in PREVALENCES)
    ]
    costs = [(name, r[f"{name}: cost"], r[f"{name}: true cost"]) for name in RULES]
    return [
        f"A logistic regression is fitted on {ROWS:,} simulated rows, in {r['1%: gain'].runs} "
        "runs. The shortcut quotes its accuracy, which is high whenever one class is rare. "
        "heldonce reports the gain over always predicting the commoner class.",
        tabled(["Positive rows", "Accuracy", "heldonce's gain", "True gain"], rare),
        f"Next, {COSTLY:.0%} of the rows are positive, a miss costs {MISS} and a false alarm costs "
        "1. The first three rules below are shortcuts, and *balanced* means balanced class "
        "weights. heldonce uses the fourth when you declare `costs`, and the fifth when you also "
        "`calibrate` a balanced model.",
        tabled(["Rule", "Holdout cost", "True cost"], costs),
        f"heldonce warns that the balanced model is miscalibrated in {r['balanced: warned'].count} "
        f"runs. It warns of the plain model in {r['plain: warned'].count}.",
        _german(r),
    ]


def _german(r: Results) -> str:
    if "German credit, refuse all" not in r:
        return absent("german_credit.csv")
    at_half, _, by_costs = (r[f"German credit, {name}"] for name in GERMAN)
    return (
        "On the German credit data (H. Hofmann, UCI Machine Learning Repository), refusing "
        f"everyone costs {r['German credit, refuse all'].mean:.2f}. A logistic regression costs "
        f"{at_half:.2f} with a threshold of {HALF}, and {by_costs:.2f} with the cost threshold."
    )


def draw(r: Results, picture: Picture) -> None:
    left, right = picture.subplots(1, 2, width_ratios=[2, 3])
    shares = [f"{each:.0%}" for each in PREVALENCES]
    accuracy = {
        "Shortcut": (SHORTCUT, [r[f"{at}: reported accuracy"] for at in shares]),
        "heldonce": (HELDONCE, [r[f"{at}: gain"] for at in shares]),
        "Truth": (TRUTH, [r[f"{at}: true gain"] for at in shares]),
    }
    dots(left, [f"{at} positive" for at in shares], accuracy, "Accuracy, and gain over a constant")
    costs = {
        "heldonce": (HELDONCE, [r[f"{name}: cost"] for name in RULES]),
        "Truth": (TRUTH, [r[f"{name}: true cost"] for name in RULES]),
    }
    dots(right, list(RULES), costs, "Cost a row")
