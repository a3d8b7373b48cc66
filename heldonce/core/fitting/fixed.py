"""Candidates with nothing to fit: columns of predictions, and models that are fitted already."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from heldonce.core.fitting.foreign import (
    Foreign,
    Meaning,
    classes_of,
    inputs_for,
    meaning_of,
    prediction_of,
)
from heldonce.core.fitting.readings import Respelling, as_written, known_reading
from heldonce.core.fitting.recipes import blamed, estimator_type
from heldonce.core.kind import kind_named
from heldonce.core.model import DecisionRule, Model
from heldonce.core.outputs import Classes, ask, by_class, has_threshold
from heldonce.core.prediction import Prediction
from heldonce.core.problem import Problem
from heldonce.core.ready_made import prediction_from
from heldonce.core.tables.column import Column, read_columns
from heldonce.core.tables.header import folded
from heldonce.core.tables.table import Table
from heldonce.errors import Key, SettingError, listed
from heldonce.protocols.schema import Candidate

TRIED_ROWS = 20_000


@dataclass(eq=False)
class Fixed:
    """`columns` are those that the model reads. The first rows that it is asked about settle the
    `meaning` of its output, so they should be many."""

    name: str
    candidate: Candidate
    problem: Problem
    model: Model | Foreign | None = None
    columns: tuple[Column, ...] = ()
    meaning: Meaning | None = None
    readings: Mapping[str, Respelling] = field(default_factory=dict)
    # The likely remedy, should predicting fail.
    advice: str = ""

    @property
    def key(self) -> Key:
        return "candidates", self.name

    @property
    def decides_by_protocol(self) -> bool:
        """A fitted model decides as it does in use, unless the protocol gives it a threshold, or
        has costs while the model has no threshold of its own."""
        own = self.model.estimator if isinstance(self.model, Foreign) else self.model
        by_costs = self.problem.costs is not None and not has_threshold(own)
        return self.candidate.threshold is not None or by_costs

    @property
    def assumed_positive(self) -> bool:
        """Whether only convention says that the model's output 1 is the positive class."""
        classes = self.meaning and self.meaning.classes
        if not classes or not classes.numbered or self.candidate.classes:
            return False
        return self.problem.binary and self.problem.labels.tolist() != [0, 1]

    @property
    def may_be_inverted(self) -> bool:
        """A model that knows the classes 0 and 1 may have called a positive 0 its 1."""
        positive_zero = self.model is not None and list(self.problem.classes) == [1, 0]
        return self.assumed_positive or (positive_zero and not self.candidate.classes)

    def prediction(self, rows: Table) -> Prediction:
        """The index of `rows` holds the numbers that messages quote."""
        candidate, model = self.candidate, self.model
        if model is None:
            bounds = rows.cells[list(candidate.interval)] if candidate.interval else None
            columns = rows.cells[list(candidate.predictions or ())]
            return prediction_from(
                self.name, columns, self.problem, threshold=candidate.fixed_threshold, bounds=bounds
            )
        rule = DecisionRule(
            self.problem, candidate.fixed_threshold, own=not self.decides_by_protocol
        )
        with blamed(self.name, "predicting", self.advice):
            if isinstance(model, Model):
                own = model.prediction(rows.cells if model.columns is None else rows.given)
                if candidate.threshold is None and self._same_problem(model):
                    return own
                return rule.apply(self._renamed(own, model.rule.problem))
            frame = read_columns(rows.given, self.columns)
            frame = frame.assign(**{n: each.apply(frame[n]) for n, each in self.readings.items()})
            inputs = inputs_for(model, frame, self.columns, self.key)
            return rule.apply(self._asked(model, inputs))

    def _same_problem(self, model: Model) -> bool:
        theirs, ours = model.rule.problem, self.problem
        return (theirs.horizon, theirs.decisions) == (ours.horizon, ours.decisions)

    def _renamed(self, own: Prediction, theirs: Problem) -> Prediction:
        """Put the output of a model from another protocol into this one's order of classes."""
        if bool(theirs.classes) != bool(self.problem.classes):
            raise SettingError(self.key, "was fitted for the other task. Name another model.")
        if theirs.horizon not in (None, self.problem.horizon):
            raise SettingError(
                self.key, f"gives the risk by {theirs.horizon:g}. Set `at` to that, or fit it anew."
            )
        parts = own.parts()
        if own.decisions is not None:
            parts["decisions"] = self.problem.codes(list(theirs.decisions))[own.decisions]
            if (parts["decisions"] < 0).any():
                raise ValueError("it makes decisions that this protocol does not have")
        for form in parts.keys() & {"probabilities", "scores"}:
            absent = 0 if form == "probabilities" else parts[form].min() - 1
            parts[form] = by_class(parts[form], theirs.classes, self.problem, absent)
        return Prediction(**parts)

    def _asked(self, model: Foreign, inputs: Any) -> Prediction:
        problem, declared = self.problem, self.candidate.classes
        with warnings.catch_warnings():
            # The order of the columns was settled, which is all that this warns of.
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
            if model.predict is None:
                estimator = kind_named(problem.task).predictor(model.estimator, problem)
                self.meaning = self.meaning or Meaning("decisions", self._classes(estimator))
                return ask(estimator, inputs, problem, self.meaning.classes)
            output = pd.DataFrame(model.predict(inputs))
        if len(output) != len(inputs):
            raise ValueError(f"it gave {len(output):,} predictions for {len(inputs):,} rows")
        self.meaning = self.meaning or meaning_of(model, output, problem, declared, self.key)
        return prediction_of(output, self.meaning, problem)

    def _classes(self, estimator: Any) -> Classes | None:
        if estimator_type(estimator) == ("regressor" if self.problem.classes else "classifier"):
            raise SettingError(self.key, "was fitted for the other task. Name another model.")
        if not self.problem.classes:
            return None
        own = getattr(estimator, "classes_", range(len(self.problem.classes)))
        return classes_of(list(own), self.problem, self.candidate.classes, self.key)


def fixed_model(
    name: str,
    candidate: Candidate,
    problem: Problem,
    model: Model | Foreign,
    table: Table,
    features: Sequence[str],
) -> Fixed:
    """Match a model's inputs with the table's columns. `table` does not hold the target."""
    fixed, key = Fixed(name, candidate, problem, model), ("candidates", name)
    own = model.features if isinstance(model, Model) else model.names
    if own is not None:
        names = _found(own, table, key)
        if candidate.features and set(candidate.features) != set(names):
            raise SettingError(
                (*key, "features"), f"the model says that it reads {listed(names, 20)}. Remove it."
            )
    elif candidate.features:
        names = list(candidate.features)
    else:
        names = [column for column in table.columns if column in features]
        if not table.cells_only and not _reads_by_name(fixed, table, names):
            raise SettingError(
                key,
                "the model does not name its inputs, so their order is unknown. List the columns "
                "under `features`, in the order that it was fitted on.",
            )
    fixed = replace(fixed, columns=tuple(table.columns[column] for column in names))
    if not isinstance(model, Foreign) or table.cells_only:
        return fixed
    fixed = replace(fixed, readings=dict(_stated_readings(model, fixed, table)))
    return _with_tried_readings(fixed, table)


def _stated_readings(
    model: Foreign, fixed: Fixed, table: Table
) -> Iterator[tuple[str, Respelling]]:
    """Yield the reading of each column that the model's categories or signature settle."""
    own = [at for at, column in enumerate(fixed.columns) if column.dtype == "category"]
    as_they_were = own and len(own) == len(model.categorical or ()) and own != model.categorical
    for at, column in enumerate(() if as_they_were else fixed.columns):
        name, reading = column.name, None
        if at in model.known:
            if (reading := known_reading(table.given[name], column, model.known[at])) is None:
                raise SettingError(
                    fixed.key,
                    f"the model knows none of the values of `{name}`; it knows "
                    f"{listed(model.known[at], 3)}. Pass the table as it was read for training.",
                )
        elif at in model.dtypes and model.dtypes[at].kind == "O" and not column.holds_text:
            reading = as_written(column, by_pandas=False)
        elif at in (model.categorical or ()) and column.dtype != "category":
            raise SettingError(
                fixed.key,
                f"the model takes `{name}` as category codes, and does not say what they stand "
                "for. Pass a frame or Parquet file that has its `category` dtype.",
            )
        unsure = reading and not column.typed and not column.written and name in table.doubts
        if reading and (reading.lost or unsure):
            raise SettingError(
                fixed.key,
                f"the model takes `{name}` as text, and reading it loses spellings such as "
                f"{listed(map(repr, reading.lost), 4) or '0117'}. List codes under "
                "`columns.categorical`, and only the words that mean a blank under `data.missing`.",
            )
        if reading:
            yield name, reading


def _with_tried_readings(fixed: Fixed, table: Table) -> Fixed:
    """Where we read a text source unlike pandas, ask the model in both ways."""
    theirs = {
        # Codes that are text to us, by declaration or by their leading zeros, stay text.
        column.name: as_written(
            column, by_pandas=not column.holds_text or not _are_numerals(column)
        )
        for column in fixed.columns
        if column.name not in fixed.readings
    }
    if not (theirs := {name: each for name, each in theirs.items() if each.values}):
        return fixed
    rows, answers = table.take(slice(None, None, max(len(table) // TRIED_ROWS, 1))), []
    for each in (fixed, replace(fixed, readings={**fixed.readings, **theirs})):
        with suppress(SettingError):
            answers.append((each, replace(each).prediction(rows)))
    if len(answers) == 1 and (answers[0][0] is fixed or not any(e.lost for e in theirs.values())):
        return answers[0][0]
    if not answers or (len(answers) == 2 and answers[0][1].same_as(answers[1][1])):
        return fixed
    spelled = [repr(word) for each in theirs.values() for word in each.values.values()]
    raise SettingError(
        fixed.key,
        f"the model's answers depend on how the text of {listed(theirs)} is read, such as "
        f"{listed(dict.fromkeys(spelled), 3)}, and it does not say how it was read for training. "
        "Pass the table, read in that way, as a DataFrame or a Parquet file. If only blanks are in "
        "doubt, set `data.missing` to the words that mean one, or to `['']` if none does.",
    )


def _are_numerals(column: Column) -> bool:
    return all(each.strip().replace(".", "", 1).isdigit() for each in column.written if each)


def _found(own: Sequence[Any], table: Table, key: Key) -> list[str]:
    """LightGBM writes the spaces in a name as underscores, and a reader trims them."""

    def loose(name: object) -> str:
        return folded(str(name)).replace("_", "")

    names, absent = [], []
    for wanted in own:
        exact = [n for n, column in table.columns.items() if wanted in (n, column.header)]
        alike = exact or [name for name in table.columns if loose(name) == loose(wanted)]
        names += alike[:1]
        absent += [wanted] * (len(alike) != 1)
    if absent:
        raise SettingError(
            key,
            f"the model reads {listed(absent)}, which the data lacks or is the target. "
            "Restore the column; `columns.exclude` keeps it from the other candidates.",
        )
    return names


def _reads_by_name(fixed: Fixed, table: Table, names: list[str]) -> bool:
    """Try whether a Python model, which says nothing of its inputs, ignores their order."""
    model = fixed.model
    if not isinstance(model, Foreign) or model.predict is None or model.form or model.tensor:
        return len(names) == 1
    rows = table.given.iloc[:: max(len(table) // 1000, 1)]
    answers = []
    for order in (names, names[::-1], names[1:] + names[:1]):
        columns = [table.columns[name] for name in order]
        try:
            answers.append(np.asarray(model.predict(inputs_for(model, rows, columns, fixed.key))))
        except Exception:
            return False
    return all(np.array_equal(answers[0], each) for each in answers[1:])
