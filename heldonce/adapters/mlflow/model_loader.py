"""What MLflow runs to load and serve a stored model. Each model holds a copy of this module."""

import pickle
from pathlib import Path
from typing import Any

import pandas as pd

from heldonce.core.model import Model


class Served:
    def __init__(self, model: Model) -> None:
        self.model = model

    def get_raw_model(self) -> Model:
        return self.model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        """Give decisions, values or risks, or with `probabilities` a frame with a column a
        class."""
        rows, model = pd.DataFrame(rows), self.model
        if not (params or {}).get("probabilities"):
            return model.predict(rows)
        if not hasattr(model, "predict_proba"):
            raise ValueError("This model gives no probabilities. Leave `probabilities` out.")
        return pd.DataFrame(model.predict_proba(rows), rows.index, model.classes_.astype(str))


def _load_pyfunc(path: str) -> Served:
    with Path(path).open("rb") as file:
        return Served(pickle.load(file))
