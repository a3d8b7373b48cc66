"""The study as it was declared, the contract's findings, and the record of the look."""

from collections.abc import Iterator

from heldonce.core.checks.finding import Finding
from heldonce.errors import counted, listed
from heldonce.protocols.schema import Columns, Spec
from heldonce.report.blocks import Badge, Block, Facts, Group, Table
from heldonce.report.wording import words
from heldonce.results.evaluation import Evaluation

MOST_ROWS = 30
_KINDS = {
    "better": "better than the baseline",
    "future": "holds on later data",
    "new_groups": "holds on new groups",
    "component": "a component causes the gain",
    "useful": "large enough to be useful",
}
_SAMPLING = {
    "frequency": "Meant to mirror how often cases occur in use.",
    "stress": "A stress test: its rates and counts do not say how often anything happens in use.",
}
_SPLITS = {
    "random": "At random",
    "group": "By group, so that no group is on both sides",
    "time": "By time, so that the holdout comes later",
    "group_time": "By group and time: the later rows of unseen groups are held out",
    "site": "By site, so that no site is on both sides",
    "column": "As given in a column of the data",
    "file": "As given in a file of its own",
}
_UNITS = {"row": "independent row", "group": "group", "time": "time block", "group_time": "group"}
_UNITS |= {"pair": "paired member", "crossed": "crossed group"}
_UNITS |= {each: each for each in ("origin", "series", "query")}
_URGENCY = ["failed", "waived", "warned", "skipped", "passed"]


def study_blocks(result: Evaluation, spec: Spec | None) -> Iterator[Block]:
    if spec is None:
        yield Facts(
            [
                ("Design", "Ready-made predictions. How they were made was not checked."),
                ("Measures", _measures(result)),
                ("The intervals cover", _variation(result)),
            ]
        )
        return
    study, columns = spec.study, spec.columns
    kinds = study.kind
    positive = f", where `{result.positive}` is positive" if result.positive is not None else ""
    if columns.event:
        positive = (
            f", the time to the event that `{columns.event}` marks. "
            f"Its risk by {spec.at:g} is predicted."
        )
    yield Facts(
        [
            ("Claim", study.claim),
            ("Kind of claim", "; ".join(_KINDS.get(kind, kind) for kind in kinds) or None),
            ("Alternative explanation", study.alternative),
            ("Population", study.population),
            ("Exclusions", study.exclusions),
            ("Sampling", _SAMPLING.get(study.sampling or "")),
            ("Target", f"`{spec.target}`{positive}"),
            ("Conditions compared", _compared(result, spec)),
            ("Measures", _measures(result)),
            *_weighing(spec),
            ("Independent unit", _unit(columns)),
            ("Split", _split(result, spec)),
            ("The intervals cover", _variation(result)),
            *([] if study.boundary else [("Boundary", None)]),
        ]
    )
    if boundary := study.boundary:
        shown = boundary[:MOST_ROWS]
        yield Table(
            "Where the result stops applying",
            ["Dimension", "Studied", "Intended use", "Open question"],
            [[words.short(text or "not declared", 400) for _, text in row] for row in shown],
            words.first_of(shown, boundary, "dimension"),
            words=range(4),
        )


def _compared(result: Evaluation, spec: Spec) -> str:
    challenger, baseline = result.pair
    rule, candidates = spec.compare, counted(len(spec.candidates), "candidate")
    chosen = "named beforehand" if rule.challenger else "chosen in nested cross-validation"
    chosen = f"{chosen}, of {candidates}" if len(spec.candidates) > 1 else "the only candidate"
    return f"`{challenger}` ({chosen}) against `{baseline}`, with a margin of {rule.margin:g}."


def _measures(result: Evaluation) -> str | None:
    names = [words.directed(result, name) for name in words.metric_names(result)]
    if not names:
        return None
    return f"{names[0]} decides." + f" Also reported: {', '.join(names[1:])}." * (len(names) > 1)


def _weighing(spec: Spec) -> Iterator[tuple[str, str]]:
    costs = spec.costs
    if costs and (matrix := costs.matrix):
        cells = (f"{t} as {d}: {c:g}" for t, row in matrix.items() for d, c in row.items() if c)
        yield "Costs", listed(cells, MOST_ROWS)
    elif costs:
        miss, alarm = costs.false_negative, costs.false_positive
        yield "Costs", f"A miss costs {miss:g}, and a false alarm {alarm:g}."
    if priors := spec.priors:
        yield "Class shares assumed", listed((f"{k}: {v:g}" for k, v in priors.items()), MOST_ROWS)
    if weight := spec.columns.weight:
        yield "Row weights", f"`{weight}`"
    if spec.aggregate == "groups":
        yield "Averaging", "Each group weighs the same."


def _unit(columns: Columns) -> str:
    units = [
        f"{lead} `{name}`"
        for name, lead in ((columns.group, "a group of"), (columns.time, "a block of time in"))
        if name
    ]
    return words.sentence(", and ".join(units) or "the row")


def _split(result: Evaluation, spec: Spec) -> str | None:
    if not (split := result.split):
        return None
    counts = {
        "development": split.development_rows,
        "holdout": split.holdout_rows,
        "gap": split.gap_rows,
    }
    sides = [f"{rows:,} {side}" for side, rows in counts.items() if rows]
    holdout, cv = spec.split.holdout, spec.cv
    wording = result.design.wording
    held = wording.split.format(sides=" and ".join(sides), rows=f"{split.holdout_rows:,}")
    text = f"{_SPLITS[split.by]}: {held}."
    if holdout.start:
        text += f" The holdout starts at {holdout.start}."
    if named := holdout.groups or holdout.sites:
        text += f" Held out: {listed(named, 10)}."
    if delay := spec.columns.label_delay:
        text += f" Labels take {delay} to arrive."
    outer = wording.outer_folds.format(outer=cv.outer)
    return f"{text} Nested cross-validation has {outer} and {cv.inner} inner folds."


def _variation(result: Evaluation) -> str:
    if result.pooled_gains:
        return "For the gain, the sampling of sites, and of the rows within each."
    if variation := result.design.wording.variation:
        return variation
    if not (facts := result.bootstrap):
        return "The variation between folds of the development rows, allowing for their overlap."
    units = counted(facts.units, _UNITS.get(facts.unit, "unit"))
    if result.forecast and facts.unit == "origin":
        units = counted(result.forecast.origins, "origin")
    units += " and of blocks of time" * (facts.unit == "group_time")
    level = f"{100 * facts.confidence:g}% level, "
    sampling = f"the sampling of {units} ({level}{facts.resamples:,} resamples)"
    if result.refits:
        return f"For the gain, refitting and {sampling}. For the rest, only that sampling."
    return (
        f"Only {sampling}, for these fitted models. Not retraining, and not a change in the data."
    )


def contract_blocks(result: Evaluation) -> Iterator[Block]:
    checks = sorted(result.checks, key=lambda row: _URGENCY.index(row.status))
    for quiet in (False, True):
        some = [row for row in checks if (row.status in ("passed", "skipped")) == quiet]
        rows: list[list[str | Badge]] = [
            [row.id, Badge(row.status.capitalize(), row.status), _finding(row)] for row in some
        ]
        table = Table("", ["Check", "Status", "Finding"], rows, words=(2,))
        passed = sum(row.status == "passed" for row in some)
        if rows and quiet:
            skipped = len(rows) - passed
            yield Group([table], f"{counted(passed, 'check')} passed, {skipped} skipped")
        elif rows:
            yield table


def _finding(row: Finding) -> str:
    waiver = f" Waived because: {row.reason}" if row.status == "waived" else ""
    return words.short(row.message, 900) + waiver


def record_blocks(result: Evaluation, spec: Spec | None) -> Iterator[Block]:
    look, facts = result.look, [("Made", _when(result.created_at))]
    if look:
        reused = look.status == "reused"
        facts.append(("Look", "Reused holdout." if reused else "The first at this holdout."))
    if result.attempts:
        facts.append(("Attempts", f"{counted(result.attempts, 'protocol')} on these rows."))
    if fresh := result.fresh:
        facts.append(("Earlier holdouts", f"{counted(fresh.earlier_looks, 'look')} so far."))
    if resplit := result.split.resplit if result.split else None:
        facts.append(("The split was changed", resplit))
    if spec:
        waivers = spec.contract.waive
        facts += [(f"Waiver of {k}", why) for k, why in waivers.items()] or [("Waivers", "None.")]
    facts += [(f"{k.capitalize()} digest", f"`{v[:16]}`") for k, v in result.digests.items()]
    if versions := result.versions:
        facts.append(("Libraries", ", ".join(f"{k} {v}" for k, v in versions.items())))
    yield Facts(facts)
    if earlier := look.earlier if look else ():
        shown = earlier[-MOST_ROWS:]
        yield Table(
            "Earlier looks at these rows",
            ["Name", "When", "Look", "Protocol", "Rows in common"],
            [[r.name, _when(r.created_at), r.id, r.protocol[:12], f"{r.rows:,}"] for r in shown],
            words.first_of(shown, earlier, "look"),
        )


def _when(stamp: str) -> str:
    return stamp[:16].replace("T", " ") + " UTC"
