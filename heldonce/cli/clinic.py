"""The simulated clinic of `heldonce demo drift`."""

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
