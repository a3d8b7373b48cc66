"""A stored model's MLflow signature, and an input example of made-up values."""

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from heldonce.core.model import Model
from heldonce.core.tables.column import Column

_MADE_UP = {"b": False, "i": 0, "u": 0, "f": 0.0, "M": "2000-01-01T00:00:00", "m": "0 days"}


def _source_name(column: Column) -> str:
    return column.header if isinstance(column.header, str) else column.name


def signature_of(model: Model) -> ModelSignature:
    """Name the inputs, and leave their types to the model, which cleans them itself.

    MLflow would refuse whole numbers for a `double`, and cut 1.5 to 1 for a `long`.
    """
    spellings = [dict.fromkeys([_source_name(each), each.name]) for each in model.columns or ()]
    inputs = [
        ColSpec(AnyType(), name, required=len(names) == 1) for names in spellings for name in names
    ]
    problem = model.rule.problem
    kind = "U" if problem.extra_decisions else problem.labels.dtype.kind
    output = {"b": "boolean", "i": "long", "f": "double"}.get(kind, "string")
    return ModelSignature(
        Schema(inputs) if inputs else None,
        Schema([ColSpec(output)]),
        ParamSchema([ParamSpec("probabilities", "boolean", False)]) if problem.classes else None,
    )


def input_example(model: Model) -> pd.DataFrame:
    def made_up(column: Column) -> object:
        categories = getattr(column.dtype, "categories", column)
        return _MADE_UP.get(categories.dtype.kind, "text")

    return pd.DataFrame({_source_name(each): [made_up(each)] for each in model.columns or ()})
