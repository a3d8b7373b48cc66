"""The study as it was declared, the contract's findings, and the record of the look."""

from collections.abc import Iterator

from heldonce.errors import counted, listed
from heldonce.report import words
from heldonce.report.blocks import Badge, Block, Facts, Group, Table
from heldonce.report.figures import Part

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
    "column": "As given in a column of the data",
    "file": "As given in a file of its own",
}
_UNITS = {"row": "independent row", "group": "group", "time": "time block", "group_time": "group"}
_URGENCY = ["failed", "waived", "warned", "skipped", "passed"]


def study_blocks(parts: Part, spec: Part | None) -> Iterator[Block]:
    if spec is None:
        yield Facts(
            [
                ("Design", "Ready-made predictions. How they were made was not checked."),
                ("Measures", _measures(parts)),
                ("The intervals cover", _variation(parts)),
            ]
        )
        return
    study, columns = spec.get("study") or {}, spec.get("columns") or {}
    kinds = study.get("kind") or ()
    positive = f", where `{parts['positive']}` is positive" if "positive" in parts else ""
    yield Facts(
        [
            ("Claim", study.get("claim")),
            ("Kind of claim", "; ".join(_KINDS.get(kind, kind) for kind in kinds) or None),
            ("Alternative explanation", study.get("alternative")),
            ("Population", study.get("population")),
            ("Exclusions", study.get("exclusions")),
            ("Sampling", _SAMPLING.get(study.get("sampling") or "")),
            ("Target", f"`{spec['target']}`{positive}"),
            ("Conditions compared", _compared(parts, spec)),
            ("Measures", _measures(parts)),
            *_weighing(spec),
            ("Independent unit", _unit(columns)),
            ("Split", _split(parts, spec)),
            ("The intervals cover", _variation(parts)),
            *([] if study.get("boundary") else [("Boundary", None)]),
        ]
    )
    if boundary := study.get("boundary"):
        keys, shown = ("dimension", "studied", "intended", "question"), boundary[:MOST_ROWS]
        yield Table(
            "Where the result stops applying",
            ["Dimension", "Studied", "Intended use", "Open question"],
            [[words.short(row.get(key) or "not declared", 400) for key in keys] for row in shown],
            words.first_of(shown, boundary, "dimension"),
            words=range(4),
        )


def _compared(parts: Part, spec: Part) -> str:
    challenger, baseline = words.pair(parts)
    rule, candidates = spec["compare"], counted(len(spec["candidates"]), "candidate")
    chosen = "named beforehand" if rule.get("challenger") else "chosen in nested cross-validation"
    return (
        f"`{challenger}` ({chosen}, of {candidates}) against `{baseline}`, "
        f"with a margin of {rule['margin']:g}."
    )


def _measures(parts: Part) -> str | None:
    names = [words.directed(parts, name) for name in words.metric_names(parts)]
    if not names:
        return None
    return f"{names[0]} decides." + f" Also reported: {', '.join(names[1:])}." * (len(names) > 1)


def _weighing(spec: Part) -> Iterator[tuple[str, str]]:
    costs = spec.get("costs") or {}
    if matrix := costs.get("matrix"):
        cells = (f"{t} as {d}: {c:g}" for t, row in matrix.items() for d, c in row.items() if c)
        yield "Costs", listed(cells, MOST_ROWS)
    elif costs:
        miss, alarm = costs["false_negative"], costs["false_positive"]
        yield "Costs", f"A miss costs {miss:g}, and a false alarm {alarm:g}."
    if priors := spec.get("priors"):
        yield "Class shares assumed", listed((f"{k}: {v:g}" for k, v in priors.items()), MOST_ROWS)
    if weight := spec["columns"].get("weight"):
        yield "Row weights", f"`{weight}`"
    if spec.get("aggregate") == "groups":
        yield "Averaging", "Each group weighs the same."


def _unit(columns: Part) -> str:
    units = [
        f"{lead} `{columns[role]}`"
        for role, lead in (("group", "a group of"), ("time", "a block of time in"))
        if columns.get(role)
    ]
    return words.sentence(", and ".join(units) or "the row")


def _split(parts: Part, spec: Part) -> str | None:
    if not (split := parts.get("split")):
        return None
    sides = [
        f"{split[key]:,} {side}"
        for side in ("development", "holdout", "gap")
        if split.get(key := f"{side}_rows")
    ]
    holdout, cv = spec["split"].get("holdout") or {}, spec["cv"]
    text = f"{_SPLITS[split['by']]}: {' and '.join(sides)} rows."
    if holdout.get("from"):
        text += f" The holdout starts at {holdout['from']}."
    if holdout.get("groups"):
        text += f" Held out: {listed(holdout['groups'], 10)}."
    if delay := spec["columns"].get("label_delay"):
        text += f" Labels take {delay} to arrive."
    return f"{text} Nested cross-validation has {cv['outer']} outer and {cv['inner']} inner folds."


def _variation(parts: Part) -> str:
    if not (facts := parts.get("bootstrap")):
        return "The variation between folds of the development rows, allowing for their overlap."
    units = counted(facts["units"], _UNITS.get(facts["unit"], "unit"))
    units += " and of blocks of time" * (facts["unit"] == "group_time")
    level = f"{100 * facts['confidence']:g}% level, " if "confidence" in facts else ""
    sampling = f"the sampling of {units} ({level}{facts['resamples']:,} resamples)"
    if parts.get("refits"):
        return f"For the gain, refitting and {sampling}. For the rest, only that sampling."
    return (
        f"Only {sampling}, for these fitted models. Not retraining, and not a change in the data."
    )


def contract_blocks(parts: Part) -> Iterator[Block]:
    checks = sorted(parts.get("checks", ()), key=lambda row: _URGENCY.index(row["status"]))
    for quiet in (False, True):
        some = [row for row in checks if (row["status"] in ("passed", "skipped")) == quiet]
        rows: list[list[str | Badge]] = [
            [row["id"], Badge(row["status"].capitalize(), row["status"]), _finding(row)]
            for row in some
        ]
        table = Table("", ["Check", "Status", "Finding"], rows, words=(2,))
        passed = sum(row["status"] == "passed" for row in some)
        if rows and quiet:
            skipped = len(rows) - passed
            yield Group([table], f"{counted(passed, 'check')} passed, {skipped} skipped")
        elif rows:
            yield table


def _finding(row: Part) -> str:
    waiver = f" Waived because: {row.get('reason')}" if row["status"] == "waived" else ""
    return words.short(row["message"], 900) + waiver


def record_blocks(parts: Part, spec: Part | None) -> Iterator[Block]:
    look, facts = parts.get("look") or {}, [("Made", _when(parts["created_at"]))]
    if look:
        reused = look["status"] == "reused"
        facts.append(("Look", "Reused holdout." if reused else "The first at this holdout."))
    if "attempts" in parts:
        facts.append(("Attempts", f"{counted(parts['attempts'], 'protocol')} on these rows."))
    if fresh := parts.get("fresh"):
        facts.append(("Earlier holdouts", f"{counted(fresh['earlier_looks'], 'look')} so far."))
    if resplit := parts.get("split", {}).get("resplit"):
        facts.append(("The split was changed", resplit))
    if spec:
        waivers = spec["contract"].get("waive") or {}
        facts += [(f"Waiver of {k}", why) for k, why in waivers.items()] or [("Waivers", "None.")]
    facts += [
        (f"{k.capitalize()} digest", f"`{v[:16]}`") for k, v in parts.get("digests", {}).items()
    ]
    if versions := parts.get("versions"):
        facts.append(("Libraries", ", ".join(f"{k} {v}" for k, v in versions.items())))
    yield Facts(facts)
    if earlier := look.get("earlier"):
        shown = earlier[-MOST_ROWS:]
        yield Table(
            "Earlier looks at these rows",
            ["Name", "When", "Look", "Protocol", "Rows in common"],
            [
                [r["name"], _when(r["created_at"]), r["id"], r["protocol"][:12], f"{r['rows']:,}"]
                for r in shown
            ],
            words.first_of(shown, earlier, "look"),
        )


def _when(stamp: str) -> str:
    return stamp[:16].replace("T", " ") + " UTC"
