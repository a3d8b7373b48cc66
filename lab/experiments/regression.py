"""The metric picks the winner, and a prediction interval can be right only on average."""

from math import ceil
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure as Picture
from scipy.special import expit, ndtri
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

from heldonce.core.arrays import Floats
from lab.data import table
from lab.driver import Study, as_is, protocol
from lab.figures import Measured, Results, published, repeated
from lab.layout import HELDONCE, SHORTCUT, TRUTH, dots, listed, tabled

TITLE = "Regression metrics, bias and prediction intervals"
ROWS, FRESH, FITTED = 5000, 20_000, 2000
QUANTILE, COVERAGE, RANGES = 0.9, 0.8, (1, 3)
MODELS = ("squared", "absolute", "weighted", "quantile", "log target")
METHODS = ("normal", "quantile", "split conformal", "conformal quantile")
THIRDS = ("quiet", "middle", "noisy")
METRICS = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "mape": metrics.mean_absolute_percentage_error,
    "pinball": lambda y, said: metrics.mean_pinball_loss(y, said, alpha=QUANTILE),
}
PUBLISHED_COVERAGE = {
    "normal": (83, 99, 86, 65),
    "quantile": (74, 73, 75, 74),
    "split conformal": (79, 99, 81, 59),
    "conformal quantile": (80, 84, 80, 77),
}
PUBLISHED_WINNERS = dict(
    zip(METRICS, ("absolute", "absolute", "weighted", "quantile"), strict=True)
)
PUBLISHED = published(
    1,
    {
        "squared: true bias": "0.3",
        "absolute: true bias": "-3.5",
        "weighted: true bias": "-10.4",
        "quantile: true bias": "16.0",
        "log target: true bias": "-3.3",
        "RMSE of squared over absolute": "1%",
        "±1: true R²": "0.57",
        "±3: true R²": "0.92",
    }
    | {
        f"{method}: true coverage, {part}": f"{share}%"
        for method, shares in PUBLISHED_COVERAGE.items()
        for part, share in zip(("overall", *THIRDS), shares, strict=True)
    },
)


class Relative(HistGradientBoostingRegressor):
    def fit(self, inputs: Any, y: Floats) -> Self:
        return super().fit(inputs, y, sample_weight=1 / y)


def boosting(iterations: int, kind: type = HistGradientBoostingRegressor, **loss: Any) -> Any:
    return kind(max_iter=iterations, learning_rate=0.05, random_state=0, **loss)


def skewed(rng: np.random.Generator, rows: int) -> tuple[Floats, Floats]:
    x = rng.standard_normal((rows, 5))
    noise = (0.3 + 0.4 * expit(2 * x[:, 2])) * rng.standard_normal(rows)
    return x, np.exp(3 + 0.6 * x[:, 0] + 0.4 * x[:, 1] + noise)


def winners(rng: np.random.Generator, iterations: int, fresh_rows: int) -> dict[str, Any]:
    estimators = [
        boosting(iterations),
        boosting(iterations, loss="absolute_error"),
        boosting(iterations, Relative, loss="absolute_error"),
        boosting(iterations, loss="quantile", quantile=QUANTILE),
        TransformedTargetRegressor(boosting(iterations), func=np.log, inverse_func=np.exp),
    ]
    spec = protocol(
        rng,
        task="regression",
        metric="rmse",
        also=["mae", "mape", {"name": "pinball", "quantile": QUANTILE}, "bias"],
        split={"holdout": 1 / 6},
        candidates={name: as_is(each) for name, each in zip(MODELS, estimators, strict=True)},
    )
    # The holdout comes on top, so that the models train on as many rows as the published ones.
    (x, y), (fresh_x, fresh_y) = skewed(rng, ROWS * 6 // 5), skewed(rng, fresh_rows)
    study, found = Study(spec, table(x, y=y)), {}
    for name in MODELS:
        said = study.model(name).predict(table(fresh_x))
        found[f"{name}: true bias"] = np.mean(said - fresh_y)
        found[f"{name}: bias"] = study.score(name, "bias").estimate
        for metric, formula in METRICS.items():
            found[f"{name}: {metric}"] = study.score(name, metric).estimate
            found[f"{name}: true {metric}"] = formula(fresh_y, said)
    behind = found["squared: true rmse"] / found["absolute: true rmse"] - 1
    return found | {"RMSE of squared over absolute": behind}


def explained(rng: np.random.Generator, reach: int, fresh_rows: int) -> dict[str, Any]:
    x = rng.uniform(-reach, reach, (ROWS + fresh_rows, 1))
    frame = table(x, y=2 * x[:, 0] + rng.standard_normal(len(x)))
    spec = protocol(rng, task="regression", metric="r2", candidates={"line": LinearRegression})
    study, fresh = Study(spec, frame[:ROWS]), frame[ROWS:]
    return {
        f"±{reach}: R²": study.score("line").estimate,
        f"±{reach}: true R²": metrics.r2_score(fresh.y, study.model("line").predict(fresh)),
    }


def fanning(rng: np.random.Generator, rows: int) -> tuple[Floats, Floats]:
    x = rng.uniform(-3, 3, rows)
    return x[:, None], 2 * np.sin(x) + x + (0.2 + 0.4 * (x + 3)) * rng.standard_normal(rows)


def conformal(misses: Floats) -> float:
    return float(np.sort(misses)[ceil((len(misses) + 1) * COVERAGE) - 1])


def bounds(rng: np.random.Generator, iterations: int, x: Floats) -> dict[str, Floats]:
    """For each method, the low end, the centre and the high end at `x`."""
    train, (held_x, held_y), tail = fanning(rng, FITTED), fanning(rng, FITTED), (1 - COVERAGE) / 2
    models = [
        boosting(iterations, loss="quantile", quantile=tail).fit(*train),
        boosting(iterations).fit(*train),
        boosting(iterations, loss="quantile", quantile=1 - tail).fit(*train),
    ]
    low, centre, high = (each.predict(held_x) for each in models)
    quantiles, outward = np.array([each.predict(x) for each in models]), np.c_[[-1, 0, 1]]
    ends = [
        quantiles[1] + outward * ndtri(1 - tail) * np.std(held_y - centre),
        quantiles,
        quantiles[1] + outward * conformal(np.abs(held_y - centre)),
        quantiles + outward * conformal(np.maximum(low - held_y, held_y - high)),
    ]
    for each in ends:
        # Quantiles that were fitted apart can cross.
        each[::2] = np.sort(each[::2], axis=0)
    return dict(zip(METHODS, ends, strict=True))


def intervals(rng: np.random.Generator, iterations: int, fresh_rows: int) -> dict[str, Any]:
    x, y = fanning(rng, ROWS + fresh_rows)
    third, found = np.array(THIRDS)[np.digitize(x[:, 0], [-1, 1])], {}
    for method, (low, centre, high) in bounds(rng, iterations, x).items():
        frame = table(x, y=y, third=third, low=low, centre=centre, high=high)
        given = {"given": {"predictions": "centre", "interval": ["low", "high"]}}
        spec = protocol(rng, task="regression", metric="mae", slices="third", candidates=given)
        for row in Study(spec, frame[:ROWS]).views("given")["coverage"]:
            if row["width"] is None:
                part = row["slice"]["third"] if row["slice"] else "overall"
                found[f"{method}: coverage, {part}"] = row["estimate"]
                found[f"{method}: short, {part}"] = row["high"] < COVERAGE
        inside = ((low <= y) & (y <= high))[ROWS:]
        found[f"{method}: true coverage, overall"] = inside.mean()
        for part in THIRDS:
            found[f"{method}: true coverage, {part}"] = inside[third[ROWS:] == part].mean()
    return found


def run(quick: bool = False) -> Measured:
    runs, iterations, fresh_rows = (1, 20, 2000) if quick else (6, 300, FRESH)
    found = repeated(winners, runs, iterations, fresh_rows)
    for reach in RANGES:
        found |= repeated(explained, runs, reach, fresh_rows)
    return found | repeated(intervals, runs, iterations, fresh_rows)


def best_by(r: Results, metric: str) -> str:
    return min(MODELS, key=lambda name: r[f"{name}: {metric}"].mean)


def text(r: Results) -> list[str]:
    models = [
        (
            name,
            listed(f"`{each}`" for each in METRICS if best_by(r, each) == name),
            f"{r[f'{name}: bias']:+.1f}",
            f"{r[f'{name}: true bias']:+.1f}",
        )
        for name in MODELS
    ]
    columns = ("coverage, overall", "coverage, noisy", "true coverage, noisy")
    coverage = [(name, *(f"{r[f'{name}: {each}']:.1%}" for each in columns)) for name in METHODS]
    others = [
        f"the best model by `{metric}` ({best_by(r, f'true {metric}')} here, {name} published)"
        for metric, name in PUBLISHED_WINNERS.items()
        if best_by(r, f"true {metric}") != name
    ]
    return [
        f"Boosted models with different losses predict a skewed amount from {ROWS:,} simulated "
        f"rows, in {r['squared: bias'].runs} runs. The shortcut takes the winner of one metric. "
        "heldonce also reports each model's bias, which is its mean prediction minus the mean "
        "truth.",
        tabled(["Loss", "Wins on", "heldonce's bias", "True bias"], models),
        f"Next, four kinds of prediction interval are meant to hold {COVERAGE:.0%} of the true "
        "values, on data whose noise grows with a feature. The shortcut quotes their overall "
        "coverage. heldonce also reports each declared slice, here the noisiest third of the rows.",
        tabled(["Interval", "Overall", "Noisy third: heldonce", "Noisy third: truth"], coverage),
        *([f"**Does not reproduce:** {listed(others)}."] if others else []),
    ]


def draw(r: Results, picture: Picture) -> None:
    left, right = picture.subplots(1, 2)
    bias = {
        "heldonce": (HELDONCE, [r[f"{name}: bias"] for name in MODELS]),
        "Truth": (TRUTH, [r[f"{name}: true bias"] for name in MODELS]),
    }
    dots(left, MODELS, bias, "Bias, by training loss")
    left.axvline(0, color="grey", linewidth=0.8)
    coverage = {
        "Shortcut: overall": (SHORTCUT, [r[f"{name}: coverage, overall"] for name in METHODS]),
        "heldonce": (HELDONCE, [r[f"{name}: coverage, noisy"] for name in METHODS]),
        "Truth": (TRUTH, [r[f"{name}: true coverage, noisy"] for name in METHODS]),
    }
    dots(right, METHODS, coverage, "Coverage in the noisy third")
    right.axvline(COVERAGE, color="grey", linewidth=0.8)
