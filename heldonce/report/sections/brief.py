"""An evaluation in compact tables, for the terminal and the summary. The page has the rest."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from heldonce.core.checks.finding import Finding
from heldonce.errors import counted, listed
from heldonce.report.blocks import Badge, Block, Heading, Location, Table, Text
from heldonce.report.sections.decision import refit_errors
from heldonce.report.sections.forecasts import of_forecast
from heldonce.report.sections.scores import tallies_table
from heldonce.report.sections.slices import worst_first
from heldonce.report.wording import words
from heldonce.report.wording.figures import figure, interval
from heldonce.report.wording.sentences import detectable, over_previous_run
from heldonce.results.evaluation import Evaluation
from heldonce.results.record import Record

MOST_SLICES = 40


def contract(result: Evaluation) -> Iterator[Block]:
    if (split := result.split) is None:
        return
    gap, checks = f", {split.gap_rows:,} in the gap" if split.gap_rows else "", result.checks
    sides = result.design.wording.sides.format(
        development=f"{split.development_rows:,}", rows=f"{split.holdout_rows:,}", gap=gap
    )
    yield Heading(f"{result.name}: {sides} ({split.by} split)")
    if result.kind != "check":
        passed = [check.id for check in checks if check.status == "passed" and not check.count]
        yield Text(f"  Passed: {listed(passed, 20) or 'none'}.")
        if result.positive is not None:
            yield Text(f"  The positive class is {result.positive}.")
        checks = [each for each in checks if each.status not in ("passed", "skipped") or each.count]
    yield from findings(checks)


def findings(checks: Sequence[Finding]) -> Iterator[Block]:
    def said(check: Finding) -> str:
        shows_rows = check.examples and check.status != "passed"
        rows = f" Example rows, from 0: {listed(check.examples)}." if shows_rows else ""
        return check.message + rows + f" Waived: {check.reason}" * (check.status == "waived")

    if checks:
        yield Table(
            "", (), [[Badge(each.status, each.status), each.id, said(each)] for each in checks]
        )


def development(result: Evaluation) -> Iterator[Block]:
    if board := result.leaderboard:
        yield Heading(f"Nested CV on {result.design.wording.developed} rows: {board[0].metric}")
        roles = {result.baseline: "baseline", result.challenger: "challenger"}
        rows = [[r.model, *interval(r), words.joined(roles.get(r.model), r.reason)] for r in board]
        yield Table("", (), rows)
    if gain := result.development_gain:
        said = f"{gain.challenger} gains {figure(gain)} over {gain.baseline}"
        yield Text(f"  Paired by fold, {words.joined(said, gain.reason)}.")
    if previous := over_previous_run(result):
        yield Text(f"  {previous}")
    if ablation := result.ablation:
        yield Heading(f"What each component adds to {ablation.model}, in {ablation.metric}")
        rows = [[each.component, figure(each)] for each in ablation.effects]
        rows += [["their interaction", figure(ablation.interaction)]] * bool(ablation.interaction)
        yield Table("", (), rows)
    if result.curves:
        yield Heading(f"Learning curve of {result.curves.model}")
        yield Text(f"  {result.curves.reading}")


def scores(result: Evaluation) -> Iterator[Block]:
    # The leaderboard has shown the deciding metric of the development rows.
    shown = (
        result.leaderboard[0].metric if result.kind == "develop" and result.leaderboard else None
    )
    shown = result.metrics[0].name if result.ranks else shown
    whole = [row for row in result.scores if not row.slice and row.metric != shown]
    titles = {
        "development": "Other metrics",
        "holdout": result.design.wording.title,
        "all": "All rows",
    }
    for name in dict.fromkeys(row.set for row in whole):
        rows, first = [row for row in whole if row.set == name], name == whole[0].set
        title = titles[name] if first else f"Extra set {name}"
        yield Heading(f"{title}: {counted(rows[0].rows, 'row')}{_resampled(result) * first}")
        yield from score_table(result, name, without=shown)
        yield from (Text(f"  {r.model}, {r.metric}: {r.reason}.", "soft") for r in rows if r.reason)
    if result.tallies:
        yield Heading("Errors by kind")
        yield tallies_table(result.tallies)


def score_table(
    result: Evaluation, name: str, *, without: str | None = None, directed: bool = False
) -> Iterator[Block]:
    """Give each model a row; or each metric, where that is narrower."""
    rows = (row for row in result.scores if row.set == name and not row.slice)
    cells = {(row.metric, row.model): figure(row) for row in rows if row.metric != without}
    if not cells:
        return
    metrics, models = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
    head = [words.directed(result, each) for each in metrics] if directed else metrics
    table = [[f"On {words.set_name(name)}" * directed, *head]]
    table += [[model, *(cells.get((each, model), "") for each in metrics)] for model in models]
    if len(metrics) > 3 >= len(models):
        table = [list(column) for column in zip(*table, strict=True)]
    yield Table("", table[0], table[1:])


def _resampled(result: Evaluation) -> str:
    if not (facts := result.bootstrap):
        return ""
    units = {
        "row": "rows",
        "group": counted(facts.units, "group"),
        "time": counted(facts.units, "time block"),
        "origin": counted(result.forecast.origins if result.forecast else 0, "origin"),
        "series": f"{counted(facts.units, 'series')} at one origin",
        "query": counted(facts.units, "query"),
        "crossed": "two groups that cross",
        "pair": f"{counted(facts.units, 'member')} of pairs",
    }.get(facts.unit, f"{counted(facts.units, 'group')} and time blocks")
    units = result.design.wording.units or units
    unsaid = result.positive is not None and not result.split
    positive = f", positive class {result.positive}" * unsaid
    return f", {facts.confidence * 100:g}% intervals over {units}{positive}"


def slices(result: Evaluation) -> Iterator[Block]:
    rows = [row for row in result.scores if row.slice and not of_forecast(result, row)]
    if not (
        rows := [row for row in rows if (row.set, row.metric) == (rows[0].set, rows[0].metric)]
    ):
        return
    models = list(result.pair if result.challenger else dict.fromkeys(row.model for row in rows))
    cells = {(words.slice_name(row.slice), row.model): row for row in rows}
    names = list(dict.fromkeys(name for name, _ in cells))
    kept = worst_first(result, [cells[name, result.pair[0]] for name in names], MOST_SLICES)
    table = {
        n: [cells[n, model] for model in models] for n in (words.slice_name(e.slice) for e in kept)
    }
    yield Heading(f"By slice: {rows[0].metric}")
    yield Table(
        "",
        ["", "rows", *models],
        [
            [name, f"{line[0].rows:,}", *(figure(each) + "*" * bool(each.reason) for each in line)]
            for name, line in table.items()
        ],
    )
    if any(each.reason for line in table.values() for each in line):
        yield Text("  * Too little data to trust; `--json` gives the reason.", "soft")
    if rows[0].set == "development":
        yield Text("  These intervals leave out the variation between fits.", "soft")
    if len(names) > len(table):
        yield Text(f"  {len(names) - len(table):,} more slices are in `--json`.", "soft")


def notes(result: Evaluation) -> list[str]:
    found = list(result.notes)
    if (result.attempts or 0) > 1:
        found.append(f"{result.attempts} protocols have been developed on these rows.")
    if result.split and result.split.resplit:
        found.append(f"The split was changed: {result.split.resplit}")
    if fresh := result.fresh:
        found.append(
            f"With {counted(fresh.earlier_looks, 'look')} so far, monitoring has scored "
            f"{fresh.monitored_rows:,} of the holdout's rows, and "
            f"{fresh.unlabelled_rows:,} rows wait for a final label."
        )
    return found + [detectable(result)] * (result.kind == "develop" and bool(result.power))


def rule(result: Evaluation) -> Iterator[Block]:
    if any(each.kind != "gain" for each in result.conditions):
        yield Heading("The rule")
        yield from rule_table(result)
    if result.refits:
        yield Heading(f"Over {result.refits.count} refits")
        yield Table("", (), refit_errors(result.refits))


def rule_table(result: Evaluation) -> Iterator[Block]:
    """What is not met comes first, so that a cut list still shows it."""
    conditions = sorted(words.conditions(result), key=lambda each: each[1].verdict == "pass")
    rows: list[list[str | Badge]] = [
        [
            name,
            row.requirement,
            figure(row),
            Badge(words.VERDICTS[row.verdict], row.verdict),
            words.action(row),
        ]
        for name, row in conditions
    ]
    if rows:
        yield Table("", ["Condition", "Required", "Found", "Result", "Next"], rows)


def next_steps(result: Record) -> Iterator[Block]:
    if result.kind in ("scrub", "draw"):
        yield from map(Text, [str(result.conclusion), *result.notes])
    if result.kind == "init":
        yield from map(Text, result.notes)
        path = shlex.quote(os.path.relpath(result.artifacts["protocol"]))
        yield Text(f"Wrote {path}. Read its comments, then run `heldonce check {path}`.")
    if isinstance(result, Evaluation) and (promotion := result.promotion):
        target = f"{promotion.name}@{promotion.alias}"
        moved = f"Promoted to {target} as version {promotion.version}."
        yield Text(moved if promotion.version else f"{target} was not moved: {promotion.reason}.")
    lines = []
    sound = result.kind == "check" and all(check.status != "failed" for check in result.checks)
    if sound and isinstance(result, Evaluation):
        lines.append(f"Next: {result.design.wording.after_check}")
    if isinstance(result, Evaluation) and result.kind == "develop" and result.power:
        lines.append(result.advice or "Next: `heldonce evaluate` scores the holdout, once.")
    if result.tracking:
        lines.append(f"See MLflow run {result.tracking.run_id[:8]} {_where(result.tracking.uri)}.")
    yield from map(Text, ["", *lines] if lines else [])
    if report := result.artifacts.get("report"):
        yield Location("Report: ", report)


def _where(uri: str) -> str:
    if not uri.endswith("/mlflow/mlflow.db"):
        return f"at {uri}"
    folder = Path(uri.removeprefix("sqlite:///")).parents[2]
    if os.environ.get("HELDONCE_HOME") or Path.cwd().is_relative_to(folder):
        return "with `heldonce ui`"
    return f"with `cd {shlex.quote(os.path.relpath(folder))} && heldonce ui`"
