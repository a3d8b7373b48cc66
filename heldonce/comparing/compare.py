"""Intervals and a verdict for predictions that were made anywhere."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from heldonce.comparing.backtests import read_backtest
from heldonce.comparing.columns import Columns, columns_from
from heldonce.comparing.humans import write_draw
from heldonce.comparing.page import Page
from heldonce.comparing.queries import Ranked, by_query
from heldonce.comparing.sample import prepared
from heldonce.comparing.settings import Settings, checked
from heldonce.core.inference.breakdown import by_group
from heldonce.core.inference.comparison import Bootstrap, MetricFacts
from heldonce.core.inference.decision import Question, decide
from heldonce.core.inference.floors import loss_autocorrelation, sizes
from heldonce.core.inference.intervals import Resampled
from heldonce.core.inference.judged import PredictionPowered
from heldonce.core.inference.ranks import ranks_of
from heldonce.core.inference.scoring import Scoring
from heldonce.core.inference.slices import slices_in, told_apart
from heldonce.core.metrics import Metric
from heldonce.core.ready_made import require_graded
from heldonce.core.records import as_stored
from heldonce.errors import SettingError
from heldonce.protocols.schema import Rule
from heldonce.report.sections.ranks import ranking_conclusion
from heldonce.report.wording.advice import advice, advice_on_several
from heldonce.report.wording.conclusion import conclusion
from heldonce.report.wording.plain import decision_text
from heldonce.report.wording.sentences import design_notes, forecast_notes
from heldonce.results.evaluation import Evaluation, ForecastFacts
from heldonce.results.record import Record
from heldonce.results.result import Result
from heldonce.study.publish.gate import enforce

SET = "all"


def compare(
    y: Any,
    models: Mapping[str, Any],
    *,
    metric: str | Mapping[str, Any],
    baseline: str | None = None,
    also: Sequence[str | Mapping[str, Any]] = (),
    positive: object = None,
    event: Any = None,
    at: float | None = None,
    groups: Any = None,
    sites: Any = None,
    pair: tuple[Any, Any] | None = None,
    per: Any = None,
    query: Any = None,
    human: Any = None,
    draw: int | None = None,
    out: str | PathLike[str] | None = None,
    show: Mapping[str, Any] | None = None,
    where: Any = None,
    failed: Any = None,
    time: Any = None,
    origin: Any = None,
    series: Any = None,
    history: Any = None,
    season: int | None = None,
    time_format: str | None = None,
    weights: Any = None,
    slices: Mapping[str, Any] | None = None,
    aggregate: str = "rows",
    costs: tuple[float, float] | Mapping[str, Any] | None = None,
    priors: Mapping[Any, float] | None = None,
    threshold: float | None = None,
    interval: Mapping[str, Any] | None = None,
    severity: Mapping[str, float] | None = None,
    margin: float = 0.0,
    guardrails: Sequence[Mapping[str, Any]] = (),
    rank: bool = False,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
    gate: bool = False,
    track: bool = False,
    report: str | PathLike[str] | None = None,
) -> Result:
    """Score each model's predictions, and judge the others' gain over the baseline.

    `y` holds the true labels or values, and is None for per-item scores, losses or error kinds.
    `models` maps a name to labels, to the positive class's probability or score, to a column a
    class, or to values. The first model is the default baseline. Arrays are matched by position.

    `groups` and `time` say which rows are not independent. Three or more `sites` are pooled by
    random effects. A challenger passes when its whole
    interval lies above `margin`; a negative margin tests non-inferiority. `gate=True` raises an
    error unless all pass, `track=True` logs the result to MLflow, and `report` names an HTML
    file to write.

    `groups` may map two names to groups that cross, and `pair` gives each row's two members of one
    pool. `per` makes a mean a ratio of sums. `rank=True` gives ranks in place of a verdict.

    With `event`, `y` is a time to that event or to censoring, and the models give its risk by `at`.

    `query` ranks each query's rows alone. `where` keeps the rows at which it is true, and `failed`
    is what a blank prediction scores.

    With `origin`, the rows are forecasts of a `series` for a `time`. `history` is a DataFrame of
    the series' earlier rows, under the same column names. With its `season` it scales `mase`.

    Where the models' values are a judge's scores, `human` maps each model to humans' scores of some
    items, with NaN elsewhere. `draw` writes so many random items to the sheet `out`, which will
    `show` each model's outputs. Once that is filled in, give its path as `human`.
    """
    columns = columns_from(
        y,
        models,
        interval=interval,
        groups=groups,
        time=time,
        weights=weights,
        slices=slices,
        sites=sites,
        per=per,
        pair=pair,
        query=query,
        event=event,
        origin=origin,
        series=series,
        history=history,
        human=human,
        show=show or ({} if draw else None),
        where=where,
    )
    settings = {
        "metric": metric,
        "baseline": baseline,
        "also": also,
        "positive": positive,
        "at": at,
        "season": season,
        "time_format": time_format,
        "aggregate": aggregate,
        "costs": costs,
        "priors": priors,
        "threshold": threshold,
        "severity": severity,
        "margin": margin,
        "guardrails": guardrails,
        "failed": failed,
        "rank": rank,
        "draw": draw,
        "out": out,
        "confidence": confidence,
        "resamples": resamples,
        "seed": seed,
        "gate": gate,
        "track": track,
        "report": report,
    }
    return compare_columns("compare", columns, *checked(settings, list(columns.models)))


def compare_columns(
    name: str,
    columns: Columns,
    settings: Settings,
    rule: Rule,
    said: Sequence[str] = (),
    ranked: Ranked | None = None,
) -> Result:
    if settings.draw and columns.labelling:
        text = write_draw(columns.labelling, prepared(columns, settings)[0], settings)
        sheet = {"sheet": str(Path(str(settings.out)).absolute())}
        return Result(Record(kind="draw", name=name, conclusion=text, artifacts=sheet).identified())
    backtest = None
    if columns.origin is not None:
        backtest = read_backtest(columns, settings, add_naive=rule.baseline not in columns.models)
        columns, settings, said = backtest.columns, backtest.settings, [*said, *backtest.notes]
    if columns.query is not None:
        ranked = by_query(columns, settings)
    if ranked:
        columns, said = ranked.columns, [*said, *ranked.notes]
    scored, tallies, guards, notes = (
        ranked.prepared(settings) if ranked else prepared(columns, settings, backtest)
    )
    site = {} if columns.sites is None else {str(columns.sites.name): columns.sites}
    slices = slices_in({name: told_apart(each) for name, each in (site | columns.slices).items()})
    sample, predictions, metrics = scored
    if len(predictions) > 1 and not settings.rank:
        require_graded(rule.baseline, predictions[rule.baseline], metrics[0])
    challengers = [model for model in predictions if model != rule.baseline and not settings.rank]
    if settings.rank and columns.sites is not None:
        raise SettingError("rank", "does not pool sites. Give them as a group or a slice.")
    scoring = Scoring.of(SET, sample, predictions, metrics, challengers, rule, settings.seed)
    (in_slices, gains, gaps), (pooled, pooled_gains) = scoring.by_slice(slices), scoring.pooled()
    record = Evaluation(
        kind="compare",
        name=name,
        positive=sample.kind.positive(sample.problem),
        metrics=[MetricFacts.of(each) for each in metrics],
        scores=scoring.scores() + in_slices,
        gains=gains,
        gaps=gaps,
        pooled=pooled,
        pooled_gains=pooled_gains,
        site_column=next(iter(site), None),
        by_group=() if settings.rank else by_group(scoring.resampled, metrics[0]),
        tallies=tallies,
        bootstrap=Bootstrap.of(scoring.resampled),
        forecast=ForecastFacts.of(sample, metrics),
        judges=whole.facts(metrics[0], rule.baseline if challengers else None)
        if isinstance(whole := scoring.resampled, PredictionPowered)
        else (),
        runs=ranked.facts if ranked else (),
    )
    if settings.rank:
        ranks, separation = ranks_of(
            scoring.resampled, metrics[0], [(e.worst, e.best) for e in record.runs]
        )
        record = replace(record, ranks=ranks, separation=separation)
        record = replace(
            record, conclusion=ranking_conclusion(record), decision=decision_text(record)
        )
        challengers = [each.model for each in ranks]
    elif challengers:
        ties = (
            [scoring.resampled.like(sample, each) for each in ranked.reordered(rule.baseline)]
            if ranked
            else []
        )
        record = _judged(record, scoring, scoring.question(guards=guards, reordered=ties))
    record = record.with_notes(*said, *notes, *forecast_notes(record))
    # A run of its own each time that it is tracked, since its report may differ.
    record = replace(record, id=uuid.uuid4().hex[:12]) if settings.track else record.identified()
    drawn = {model: predictions[model] for model in [*challengers[:1], rule.baseline, *challengers]}
    page = Page(record, sample, {} if columns.target is None else drawn, slices, settings.seed)
    if settings.report:
        record = page.written(Path(settings.report))
    if settings.track:
        from heldonce.adapters.mlflow.tracking import mirror
        from heldonce.adapters.storage.store import Store

        files = {Path(each).name: Path(each) for each in record.artifacts.values()}
        record = replace(record, tracking=mirror(Store.near(Path.cwd()), as_stored(record), files))
    result = Result(record, page=page.for_notebook)
    return enforce(result) if settings.gate else result


def _judged(record: Evaluation, scoring: Scoring, question: Question) -> Evaluation:
    answer, challengers = decide(scoring.deciding, question), scoring.challengers
    notes = _warnings(scoring.resampled, scoring.metrics[0], challengers, scoring.rule.baseline)
    record = replace(record, notes=notes, **vars(answer))
    step = advice_on_several(record) if challengers[1:] else advice(record)
    record = replace(
        record, conclusion=conclusion(record), advice=step, decision=decision_text(record)
    )
    return record.with_notes(*design_notes(record))


def _warnings(
    whole: Resampled, metric: Metric, challengers: Sequence[str], baseline: str
) -> list[str]:
    """For data that is above the floors, but not by much."""
    sample, models = whole.sample, whole.predictions
    dependence = max(loss_autocorrelation(sample, models[m], models[baseline]) for m in challengers)
    small = [size for size in sizes(sample, metric, dependence) if size.small]
    if not small or any(size.too_small for size in small):
        return []
    return [f"The data has {'; '.join(map(str, small))}. Treat a close verdict with care."]
