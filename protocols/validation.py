"""Pydantic's findings, reworded for the person who wrote the setting."""

from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from heldonce.errors import Key, ProtocolError, SettingError, nearest

Model = TypeVar("Model", bound=BaseModel)

_FIRST_DECISIONS = {
    "metric": "There is no default: choose one such as `log_loss`, `expected_cost` or `rmse`.",
    "tolerance": "Say how much worse, in the metric's units, the model may get without an alarm.",
    "task": "Choose `classification` or `regression`.",
}


def validated(model: type[Model], values: Any, key: Key = ()) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        found = (SettingError((*key, *f.key), f.problem) for f in faults(error, model))
        raise ProtocolError("\n".join(map(str, found))) from None


def faults(error: ValidationError, model: type[BaseModel]) -> Iterator[SettingError]:
    """One fault a key. Values are never echoed: a misplaced one may be a secret."""
    by_key: dict[Key, list[str]] = {}
    for detail in error.errors():
        key, section = _walk(model, detail["loc"])
        if detail["type"] == "extra_forbidden":
            names = [field.alias or name for name, field in section.model_fields.items()]
            problem = f"unknown key. {nearest(key[-1], names)}"
        elif detail["type"] == "missing":
            problem = f"is required. {_FIRST_DECISIONS.get(str(key[-1]), 'Add it.')}"
        elif detail["input"] is None:
            problem = "is empty. Give it a value, or remove it."
        elif detail["type"] == "too_long":
            most, found = (detail["ctx"][each] for each in ("max_length", "actual_length"))
            problem = f"has {found or 'more'} entries, and the limit is {most:,}. Keep fewer."
        elif detail["type"] in ("model_type", "dict_type"):
            example = ", such as `{estimator: NAME}`" * (key[:-1] == ("candidates",))
            problem = f"should be a mapping of keys to values{example}."
        else:
            problem = detail["msg"].replace("Input should", "should").replace("tuple", "list") + "."
        by_key.setdefault(key, []).append(problem)
    for key, problems in by_key.items():
        yield SettingError(key, " Or it ".join(dict.fromkeys(problems)))


def _walk(model: type[BaseModel], location: Key) -> tuple[Key, type[BaseModel]]:
    """The location without pydantic's names for union members, and the section it ends in."""
    key: Key = ()
    for part in location:
        if isinstance(part, str) and ("[" in part or part.startswith("constrained-")):
            continue
        key = (*key, part)
    for part in key[:-1]:
        field = model.model_fields.get(str(part))
        model = (field and _section_in(field.annotation)) or model
    return key, model


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
