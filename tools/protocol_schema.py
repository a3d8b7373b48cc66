"""Writes the protocol's JSON Schema, for editors. `make schema` runs it.

Pydantic's own generator describes values after their shorthands are expanded, so it would reject
`metric: f1`. This one reads the same annotations, and asks each validator what it expands.
"""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator
from pydantic.fields import FieldInfo

from heldonce.core.fitting.search import RANGES
from heldonce.core.metrics import CATALOG
from heldonce.protocols.schema import Candidate, MetricSpec, Spec

FILE = Path(__file__).parent.parent / "protocols" / "protocol.schema.json"

Schema = dict[str, Any]

DESCRIPTIONS = {
    "Spec": {
        "version": "The protocol's format. Its defaults are frozen.",
        "name": "The MLflow experiment. By default the file's stem.",
        "data": "The table: a file, a glob or a query.",
        "task": "What kind of target is predicted.",
        "target": "The column to predict.",
        "positive": "The positive one of two classes, unless they are 0/1, true/false or yes/no.",
        "columns": "Columns that have a role, and are no features.",
        "split": "How the holdout is set apart.",
        "cv": "The folds of nested cross-validation.",
        "seed": "Seeds the split, the folds, the estimators and the bootstrap.",
        "contract": "What the data must satisfy before any fitting.",
        "metric": "Tunes, selects and decides.",
        "also": "Further metrics to report.",
        "costs": "What errors cost. Decisions then minimise the expected cost.",
        "priors": "Each class's share in deployment.",
        "aggregate": "Whether each row or each group weighs the same.",
        "slices": "Columns to report by.",
        "candidates": "By name, each with one of estimator, model and predictions.",
        "compare": "The rule that gives the verdict.",
        "diagnostics": "Further analyses of the development rows.",
        "study": "What is claimed, and where it stops applying.",
        "final_fit": "After the look, fit the challenger again on all labelled rows.",
        "monitor": "How the model is watched on fresh data.",
    },
    "Source": {
        "path": "A file or a glob, relative to the protocol.",
        "separator": "The character between cells. By default the best fit.",
        "decimal": "The decimal mark. By default taken from the values.",
        "encoding": "A Python codec name. By default UTF-8.",
        "skip_rows": "The number of lines above the header.",
        "missing": "Further values that mean no value.",
        "sheet": "The workbook's sheet.",
        "sql": "A query, in place of path.",
        "url_env": "The environment variable that holds the database's URL.",
    },
    "Columns": {
        "id": "Names each row, so that it is recognised after an edit.",
        "group": "Rows that are not independent, such as a patient's.",
        "time": "Dates, timestamps or numbers.",
        "time_format": "Such as %d/%m/%Y, where the spelling is ambiguous.",
        "label_delay": "How long a label takes to be known, such as 30d.",
        "weight": "Each row's weight in scores and fits.",
        "exclude": "Columns to leave out.",
        "categorical": "Columns of categories, spelled exactly as in the source.",
    },
    "Split": {
        "by": "Follows the one declared role. Required with both a group and a time.",
        "column": "The column that marks a split of your own.",
        "holdout": "A fraction (by default 0.2), or which rows to hold out.",
    },
    "Holdout": {
        "fraction": "The share to hold out. 0 means nested CV only.",
        "from": "The time at which the holdout begins.",
        "groups": "The groups to hold out.",
        "value": "The value of split.column that marks holdout rows.",
    },
    "CrossValidation": {
        "outer": "Folds that score each candidate.",
        "inner": "Folds that tune it.",
        "repeats": "auto is 3 up to 5,000 development rows, else 1, and always 1 by time.",
    },
    "Contract": {
        "duplicates": "What to do with rows whose features are equal.",
        "expect": "Expectations, by Great Expectations' names and arguments.",
        "suite": "A Great Expectations suite, saved as JSON.",
        "nuisance": "Columns that must not predict the label.",
        "deployment": "An unlabelled sample of what the model will meet.",
        "waive": "For each waived check, the reason.",
    },
    "MetricSpec": {
        "name": "A built-in metric, or a name for your function.",
        "threshold": "For net_benefit: the probability above which a row is flagged.",
        "quantile": "For pinball. By default 0.5.",
        "bins": "For ece. By default 10.",
        "function": "Your own metric, as module.name.",
        "higher_is_better": "Required with function.",
    },
    "Costs": {
        "false_positive": "The cost of a false alarm.",
        "false_negative": "The cost of a miss.",
        "matrix": "The cost by truth, then by decision.",
    },
    "Candidate": {
        "estimator": "The dotted name of a class or a factory.",
        "params": "The estimator's fixed arguments.",
        "search": "For each parameter, a list of values or a range.",
        "trials": "The size of a random search. Without it the whole grid is tried.",
        "preprocess": "true imputes, scales and encodes. native suits boosters.",
        "early_stopping": "A booster stops after this many rounds without a gain.",
        "classes": "The target's labels in the order of a fitted model's outputs.",
        "features": "Replaces the list of features.",
        "calibrate": "Calibrates the probabilities on the inner folds.",
        "threshold": "Flags the positive class above this probability or score.",
        "model": "A fitted MLflow model, by URI or folder.",
        "predictions": "A column of ready-made predictions, or a column a class.",
        "interval": "The columns that bound ready-made predictions: low, then high.",
    },
    "ThresholdGoal": {
        "recall": "The highest threshold that reaches this recall in the inner folds.",
        "precision": "The threshold that catches the most at this precision in the inner folds.",
    },
    "Compare": {
        "baseline": "The candidate to beat. naive is the best constant.",
        "challenger": "By default the best other candidate in nested CV.",
        "margin": "The gain that counts, in the metric's units. Negative for non-inferiority.",
        "confidence": "The level of the intervals.",
        "resamples": "The size of the bootstrap.",
        "refits": "Compares methods over this many seeds, not single fitted models.",
        "resample_training": "Each refit also resamples the training units.",
        "guardrails": "Further conditions that must be shown to hold.",
        "budget": "What the challenger may cost to run.",
        "extra_sets": "Further labelled files, by name, scored in the same look.",
        "promote": "NAME@ALIAS: the MLflow alias that a pass on a first look moves.",
    },
    "Guardrail": {
        "metric": "The guarded metric.",
        "slice": "Only the rows that have these values.",
        "at_least": "The challenger's whole interval must be above this.",
        "at_most": "The challenger's whole interval must be below this.",
        "margin": "The gain over the baseline must be shown to exceed this.",
    },
    "Budget": {"predict_time_ratio": "The limit on prediction time, over the baseline's."},
    "Diagnostics": {
        "curves": "Learning and validation curves.",
        "ablation": "For each component, the columns to do without.",
        "minutes_per_flag": "Turns the report's flags into hours of review.",
    },
    "Declaration": {
        "claim": "The claim, in a sentence.",
        "kind": "What the design must be able to support.",
        "alternative": "Another explanation of a gain.",
        "population": "What the rows stand for.",
        "exclusions": "What was left out.",
        "sampling": "Whether rows occur as in use, or were chosen to be hard.",
        "boundary": "Where use reaches beyond the study, the weightiest first.",
    },
    "Boundary": {
        "dimension": "What differs, such as region.",
        "studied": "What the data covers.",
        "intended": "Where the model is to be used.",
        "question": "What is left open.",
    },
    "Monitor": {
        "data": "The fresh rows: a file, a glob or a query.",
        "labels": "Labels that arrive apart, joined on columns.id.",
        "window": "A period, or a number of rows.",
        "tolerance": "How much worse the model may get without an alarm, in the metric's units.",
        "horizon": "The windows over which the chance of any false alarm stays under 5%.",
        "min_labelled": "The share of a window's rows that must be labelled.",
        "notify": "Where a new alarm is posted.",
    },
    "Notify": {"url_env": "The environment variable that holds a webhook's URL."},
}
DESCRIPTIONS["Holdout"] |= DESCRIPTIONS["Source"]

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_SIZED = {"string": "Length", "array": "Items", "object": "Properties"}

_METRIC_NAMES = {"enum": sorted(name for name, each in CATALOG.items() if each.task != "items")}
_ENDS = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
_RANGE = {
    "type": "object",
    "properties": dict.fromkeys(RANGES, _ENDS),
    "additionalProperties": False,
    "minProperties": 1,
    "maxProperties": 1,
}
# What a file may hold where the annotation is looser, for Python's objects or a later check.
_NARROWED: dict[tuple[type[BaseModel], str], Schema] = {
    (Candidate, "estimator"): {"type": "string"},
    (Candidate, "search"): {
        "type": "object",
        "additionalProperties": {"anyOf": [{"type": "array", "minItems": 1}, _RANGE]},
    },
    (MetricSpec, "function"): {"type": "string"},
}


def protocol_schema() -> Schema:
    sections: dict[str, Schema] = {}
    root = _section(Spec, sections)
    root["required"].insert(0, "version")
    sections["MetricName"] = _METRIC_NAMES
    sections["MetricSpec"]["anyOf"] = [
        {"required": ["name"], "properties": {"name": _reference("MetricName")}},
        {"required": ["function", "higher_is_better"]},
    ]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by `make schema`.",
        "title": "heldonce protocol",
        **root,
        "definitions": dict(sorted(sections.items())),
    }


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _section(model: type[BaseModel], sections: dict[str, Schema]) -> Schema:
    properties, required = {}, []
    for name, field in model.model_fields.items():
        key = field.alias or name
        value = _NARROWED.get((model, name)) or _value(field.annotation, field.metadata, sections)
        if "$ref" in value:  # draft 7 ignores what stands beside a reference
            value = {"allOf": [value]}
        properties[key] = {"description": DESCRIPTIONS[model.__name__][key], **value}
        if field.is_required():
            required.append(key)
        elif isinstance(field.default, str | int | float):
            properties[key]["default"] = field.default
    found = {"type": "object", "additionalProperties": False, "properties": properties}
    return found | ({"required": required} if required else {})


def _value(annotation: Any, metadata: Iterable[Any], sections: dict[str, Schema]) -> Schema:
    if get_origin(annotation) is Annotated:
        annotation, *own = get_args(annotation)
        metadata = [*own, *metadata]
    marks = [m for each in metadata for m in (each.metadata if type(each) is FieldInfo else [each])]
    schema = _plain(annotation, sections)
    for mark in marks:
        schema |= {word: getattr(mark, key) for key, word in _BOUNDS.items() if hasattr(mark, key)}
        for end in ("min", "max"):
            if getattr(mark, f"{end}_length", None) is not None:
                schema[end + _SIZED[schema["type"]]] = getattr(mark, f"{end}_length")
    for mark in marks:
        if isinstance(mark, BeforeValidator):
            schema = _with_shorthand(schema, mark.func, annotation, sections)
    return schema


def _plain(annotation: Any, sections: dict[str, Schema]) -> Schema:
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return {}
    if origin is Literal:
        return {"enum": list(parts)}
    if origin in (Union, UnionType):
        return _either(_value(part, (), sections) for part in parts)
    if origin is dict:
        return {"type": "object", "additionalProperties": _value(parts[1], (), sections)}
    if origin is tuple:
        size = {} if parts[-1] is ... else {"minItems": len(parts), "maxItems": len(parts)}
        return {"type": "array", "items": _value(parts[0], (), sections), **size}
    if issubclass(annotation, BaseModel):
        sections[annotation.__name__] = _section(annotation, sections)
        return _reference(annotation.__name__)
    return {"type": _TYPES[annotation]}


def _with_shorthand(
    schema: Schema, expand: Callable[..., Any], annotation: Any, sections: dict[str, Schema]
) -> Schema:
    match expand(1):
        case "1":
            return schema | {"type": ["string", "number", "boolean"]}
        case [1]:
            return _either([schema, schema["items"]])
        case {"name": 1} if annotation is MetricSpec:
            return _either([_reference("MetricName"), schema])
        case dict(expanded):
            [key] = expanded
            short = sections[annotation.__name__]["properties"][key]
            return _either([*(o for o in _options(short) if o != {"type": "null"}), schema])
    raise ValueError(f"Describe the shorthand that {expand} accepts.")


def _either(schemas: Iterable[Schema]) -> Schema:
    return {"anyOf": [option for schema in schemas for option in _options(schema)]}


def _options(schema: Schema) -> list[Schema]:
    return list(schema.get("anyOf", [schema]))


if __name__ == "__main__":
    FILE.write_text(json.dumps(protocol_schema(), indent=2) + "\n", encoding="utf-8")
