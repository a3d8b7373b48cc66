"""The simulated data of the `drift`, `forecast`, `leakage` and `loop` demos."""

import numpy as np
import pandas as pd
from scipy.special import expit

NEW_ASSAY = "2025-07-01"


def clinic() -> dict[str, pd.DataFrame]:
    """Twenty visits a day. From July 2025 a new assay reads the marker too high."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2023-01-01", "2025-12-31").repeat(20)
    age, marker = rng.normal(62, 12, len(days)), rng.normal(5, 1, len(days))
    emergency = rng.random(len(days)) < 0.3
    risk = expit(-1.6 + 0.04 * (age - 62) + 1.2 * (marker - 5) + 0.7 * emergency)
    visits = pd.DataFrame(
        {
            "visit": np.arange(len(days)),
            "day": days,
            "age": age.round(),
            "marker": (marker + 0.9 * (days >= NEW_ASSAY)).round(2),
            "admission": np.where(emergency, "emergency", "planned"),
            "readmitted": np.where(rng.random(len(days)) < risk, "yes", "no"),
        }
    )
    return {"drift.csv": visits[days.year < 2025], "drift_live.csv": visits[days.year == 2025]}


def panel() -> dict[str, pd.DataFrame]:
    """400 patients with eight similar visits each, and one diagnosis a patient. The signal is
    linear, so a flexible model can only gain by recognising the patient."""
    rng = np.random.default_rng(0)
    patients, visits = 400, 8
    usual = rng.normal(size=(patients, 6))
    ill = rng.random(patients) < expit(usual[:, :3].sum(axis=1) * 0.8)
    measured = np.repeat(usual, visits, axis=0) + rng.normal(0, 0.3, (patients * visits, 6))
    table = pd.DataFrame(measured.round(3), columns=[f"test_{n}" for n in range(1, 7)])
    table.insert(0, "patient", np.repeat([f"p{n:03}" for n in range(patients)], visits))
    return {"leakage.csv": table.assign(ill=np.repeat(np.where(ill, "yes", "no"), visits))}


def orders() -> dict[str, pd.DataFrame]:
    """Sixty orders a day. From March 2025 a discount no longer prevents returns, but invites them.
    In April `price` arrives blank."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-07-01", "2025-12-31").repeat(60)
    price, discount = rng.normal(50, 12, len(days)), rng.uniform(0, 30, len(days))
    effect = np.where(days < "2025-03-01", -0.12, 0.08)
    returned = rng.random(len(days)) < expit(-0.8 + 0.08 * (price - 50) + effect * (discount - 15))
    table = pd.DataFrame(
        {
            "order": np.arange(len(days)),
            "day": days,
            "price": np.where((days.year == 2025) & (days.month == 4), np.nan, price.round(2)),
            "discount": discount.round(1),
            "returned": np.where(returned, "yes", "no"),
        }
    )
    return {"loop.csv": table[days.year < 2025], "loop_live.csv": table[days.year == 2025]}


def shops() -> dict[str, pd.DataFrame]:
    """Two years of daily sales in twelve shops, with a weekly rhythm and planned promotions."""
    rng = np.random.default_rng(0)
    days, count = pd.date_range("2024-01-01", "2025-12-28"), 12
    week = np.array([0.9, 0.85, 0.9, 1.0, 1.25, 1.5, 0.6])[days.day_of_week]
    level = rng.uniform(60, 240, (count, 1)) * np.exp(
        rng.normal(0, 0.01, (count, len(days))).cumsum(axis=1)
    )
    promotion = rng.random((count, len(days))) < 0.1
    weather = np.exp(rng.normal(0, 0.05, len(days)))
    table = {
        "shop": np.repeat([f"shop {n + 1}" for n in range(count)], len(days)),
        "day": np.tile(days, count),
        "promotion": promotion.ravel().astype(int),
        "sales": rng.poisson(level * week * weather * (1 + 0.4 * promotion)).ravel(),
    }
    return {"forecast.csv": pd.DataFrame(table)}
