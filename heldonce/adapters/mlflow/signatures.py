"""A stored model's MLflow signature, and an input example of made-up values."""

from typing import Any

import pandas as pd

from heldonce.adapters.quiet import framework
from heldonce.core.model import Model
from heldonce.core.tables.column import Column

_MADE_UP = {"b": False, "i": 0, "u": 0, "f": 0.0, "M": "2000-01-01T00:00:00", "m": "0 days"}


def _source_name(column: Column) -> str:
    return column.header if isinstance(column.header, str) else column.name


def signature_of(model: Model) -> Any:
    """Name the inputs, and leave their types to the model, which cleans them itself.

    MLflow would refuse whole numbers for a `double`, and cut 1.5 to 1 for a `long`.
    """
    types = framework("mlflow.types.schema")
    spellings = [dict.fromkeys([_source_name(each), each.name]) for each in model.columns or ()]
    inputs = [
        types.ColSpec(types.AnyType(), name, required=len(names) == 1)
        for names in spellings
        for name in names
    ]
    problem = model.rule.problem
    kind = "U" if problem.extra_decisions else problem.labels.dtype.kind
    kind = kind if problem.horizon is None else "f"
    output = {"b": "boolean", "i": "long", "f": "double"}.get(kind, "string")
    return framework("mlflow.models").ModelSignature(
        types.Schema(inputs) if inputs else None,
        types.Schema([types.ColSpec(output)]),
        types.ParamSchema([types.ParamSpec("probabilities", "boolean", False)])
        if problem.classes
        else None,
    )


def input_example(model: Model) -> pd.DataFrame:
    def made_up(column: Column) -> object:
        categories = getattr(column.dtype, "categories", column)
        return _MADE_UP.get(categories.dtype.kind, "text")

    return pd.DataFrame({_source_name(each): [made_up(each)] for each in model.columns or ()})
