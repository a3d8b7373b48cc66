"""What the development rows say about the method: ablations, curves and tuning."""

from collections.abc import Iterator, Mapping, Sequence

from heldonce.core.fitting.records import (
    Ablation,
    Curves,
    LearningPoint,
    SearchSummary,
    ValidationPoint,
)
from heldonce.errors import listed
from heldonce.report.blocks import Block, Group, Table
from heldonce.report.charts import Axis, Bar, Forest, Plot, Series, band
from heldonce.report.wording import words
from heldonce.report.wording.figures import figure, number
from heldonce.results.evaluation import Evaluation

MOST_COMPONENTS, MOST_CURVES, MOST_POINTS, MOST_TUNED = 40, 7, 50, 30


def diagnostic_blocks(result: Evaluation) -> Iterator[Block]:
    if ablation := result.ablation:
        yield from _ablation(result, ablation)
    if (curves := result.curves) and (plots := list(_curves(result, curves))):
        yield Group(plots)
    if tuning := result.tuning:
        yield from _tuning(tuning)
        yield from _settings(tuning[:MOST_TUNED], result.settings)


def _ablation(result: Evaluation, ablation: Ablation) -> Iterator[Block]:
    effects, variants = ablation.effects[:MOST_COMPONENTS], ablation.variants
    helping = [row.component for row in effects if (row.low or 0) > 0]
    bars = [Bar.of(row.component, row) for row in effects]
    reading = f"Shown to help, with its whole interval above zero: {listed(helping) or 'none'}."
    reading += " All variants share the same folds."
    if interaction := ablation.interaction:
        bars.append(Bar.of("Their interaction", interaction, "grey"))
        reading += " An interaction away from zero means that what one adds depends on the other."
    yield Forest(
        f"Ablation: what each component adds to {words.short(ablation.model)}, "
        f"as a gain in {words.short(ablation.metric)}",
        bars,
        reading + words.first_of(effects, ablation.effects, "component"),
        zero=True,
    )
    rows = [
        [
            f"Without {' and '.join(row.without)}" if row.without else "Complete",
            figure(row),
        ]
        for row in variants[: MOST_COMPONENTS + 1]
    ]
    yield Table("", ["Variant", words.directed(result, ablation.metric)], rows)


def _curves(result: Evaluation, curves: Curves) -> Iterator[Plot]:
    up, model = words.directed(result, curves.metric), words.short(curves.model)
    if learning := curves.learning:
        series = _series([row.rows for row in learning], learning)
        reading = curves.reading or ""
        yield Plot.of(f"Learning curve of {model}", "Training rows", up, series, reading)
    every = curves.validation
    for curve in every[:MOST_CURVES]:
        points, name = curve.points[:MOST_POINTS], words.short(curve.parameter)
        across = Axis.of_labels(name, [words.short(_value(row.value), 9) for row in points])
        scored = [row for row in points if row.estimate is not None]
        higher = words.higher_is_better(result, curves.metric)
        reading = "A wide gap between training and validation is overfitting."
        if scored and higher is not None:
            best = (max if higher else min)(scored, key=lambda row: row.estimate or 0)
            reading = f"Validation is best at {words.short(_value(best.value))}. {reading}"
        reading += words.first_of(points, curve.points, "value")
        reading += words.first_of(every[:MOST_CURVES], every, "setting")
        series = _series(range(len(points)), points)
        yield Plot.of(f"Validation curve: {name}", across, up, series, reading)


def _series(
    places: Sequence[float], rows: Sequence[LearningPoint | ValidationPoint]
) -> list[Series]:
    def defined(*keys: str) -> list[list[float]]:
        found = (
            [x, *(getattr(row, key) for key in keys)] for x, row in zip(places, rows, strict=True)
        )
        return [point for point in found if None not in point]

    return [
        band(defined("low", "high"), "c0"),
        Series(defined("training"), "grey", "joined", "training"),
        Series(defined("estimate"), "c0", "joined", "validation, with its interval"),
    ]


def _value(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _tuning(every: Sequence[SearchSummary]) -> Iterator[Block]:
    shown = every[:MOST_TUNED]
    rows = [
        [
            row.model,
            f"{row.trials:,}",
            *(
                "" if each is None else number(each, row.nested_score)
                for each in (row.inner_score, row.nested_score, row.optimism)
            ),
            f"{row.fit_seconds:,.2f} s",
            "" if row.model_bytes is None else f"{row.model_bytes / 1000:,.1f} kB",
        ]
        for row in shown
    ]
    head = ["Candidate", "Trials", "Inner score", "Nested score", "Optimism", "Fit time", "Size"]
    used = [at for at in range(len(head)) if any(row[at] for row in rows)]
    reading = (
        "Positive optimism is how much the search's best inner score flatters. It also reflects "
        "that inner folds train on fewer rows and, by time, score earlier ones. Unequal numbers of "
        "trials can favour a candidate."
    ) * any(row.optimism is not None for row in shown)
    yield Table(
        "Tuning and its cost",
        [head[at] for at in used],
        [[row[at] for at in used] for row in rows],
        reading + words.first_of(shown, every, "candidate"),
    )


def _settings(
    tuning: Sequence[SearchSummary], final: Mapping[str, Mapping[str, object]]
) -> Iterator[Block]:
    """A finalist is tuned again on all development rows, and may differ from the folds."""
    every = [
        [
            f"{words.short(row.model, 40)}: {words.short(name, 40)}",
            words.short(span, 160),
            words.short(_value((row.best).get(name, "")))
            + ", on the edge: widen the range" * (name in (row.edges)),
            *[words.short(_value(final.get(row.model, {}).get(name, "")))] * bool(final),
        ]
        for row in tuning
        for name, span in (row.search).items()
    ]
    if some := every[: 3 * MOST_TUNED]:
        head = ["Setting", "Searched", "Most folds chose", *["The scored model has"] * bool(final)]
        yield Table("", head, some, words.first_of(some, every, "setting"), words=range(len(head)))
