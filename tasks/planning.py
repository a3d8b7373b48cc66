"""Proposing a split, holding it to the contract, and freezing it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from heldonce.adapters import ledger
from heldonce.adapters.expectations import validate
from heldonce.adapters.formats import put_fingerprint
from heldonce.core.arrays import Integers
from heldonce.core.checks.catalog import SPLIT_CHECKS
from heldonce.core.checks.enough_units import enough_units
from heldonce.core.checks.finding import Evidence, Finding, skipped, with_waivers
from heldonce.core.checks.labels import labels
from heldonce.core.checks.provenance import provenance
from heldonce.core.folds import folding_of, outer_folds
from heldonce.core.fresh import FRESH, fresh_sides
from heldonce.core.hashing import digest_of_arrays
from heldonce.core.history import Earlier, differences, known_sides, rule_of
from heldonce.core.partition import Partition, split_digest
from heldonce.core.splits import UNKNOWN, assign_sides, require_both_sides
from heldonce.errors import SettingError, listed
from heldonce.protocols.digest import digest_of, read_suite
from heldonce.protocols.schema import Monitor
from heldonce.results import now
from heldonce.tasks.arrivals import read_deployment
from heldonce.tasks.candidates import Candidates, prepare_candidates
from heldonce.tasks.past import Past, refusal
from heldonce.tasks.step import step
from heldonce.tasks.study import Study

_FROZEN = "Known rows keep their frozen side. `--resplit WHY` draws the split anew."


@dataclass(frozen=True, eq=False)
class Plan:
    """`builds_on` names the earlier splits that the sides were derived from."""

    study: Study
    past: Past
    builds_on: list[str]
    resplit: str | None
    partition: Partition
    candidates: Candidates
    findings: list[Finding]
    validation: dict[str, Any]
    digests: dict[str, str]
    frozen: ledger.FrozenSplit | None = None

    @property
    def failed(self) -> bool:
        return any(finding.status == "failed" for finding in self.findings)

    @property
    def lacks_labels(self) -> bool:
        monitor, fresh = self.study.protocol.monitor, self.study.fresh
        wanted = monitor.min_labelled if monitor else Monitor.model_fields["min_labelled"].default
        return bool(fresh and fresh["labelled_share"] + 1e-9 < wanted)

    @property
    def awaits_rows(self) -> bool:
        """With `--fresh`, too few new rows are no fault of the data."""
        failed = {finding.id for finding in self.findings if finding.status == "failed"}
        too_few = "enough_units" in failed or not len(self.partition.holdout) or self.lacks_labels
        return bool(self.study.fresh) and too_few and failed <= {"enough_units"}

    @property
    def evidence(self) -> Evidence:
        study = self.study
        return Evidence(study.protocol, study.data, self.partition.sides, study.metric, study.table)

    def with_floors(self, autocorrelation: float = 0.0, *, before_look: bool) -> "Plan":
        """Too small a holdout only warns, until a look is at stake."""
        finding = enough_units(self.evidence, autocorrelation, before_look=before_look)
        findings = [finding if each.id == finding.id else each for each in self.findings]
        return replace(self, findings=with_waivers(findings, self.study.protocol.contract.waive))


@step
def check_contract(
    study: Study, resplit: str | None = None, *, record: bool = True, to_look: bool = False
) -> Plan:
    """Reports every finding; the caller decides what a failure stops."""
    protocol, data, past = study.protocol, study.data, Past(study)
    columns, expectations, validation = validate(
        protocol, study.table, data.features, read_suite(protocol)
    )
    findings = [columns, labels(protocol, data.sample), expectations]
    sound = all(finding.status != "failed" for finding in findings[:2])
    candidates = prepare_candidates(study, record=record) if sound else Candidates()
    with ledger.reading(study.store) as book:
        splits, looks = book.all(ledger.FrozenSplit), book.all(ledger.Look)
    deployment = read_deployment(study)
    history = past.related(splits)
    builds_on = [earlier.id for earlier in history]
    spent = {look.split for look in looks}
    ordinary = [] if study.fresh else [each for each in history if each.rule != FRESH]
    changed = _changed(study, ordinary, anew=resplit is not None)
    if not changed:
        reasons = {split.id: split.resplit for split in splits}
        resplit = reasons[ordinary[-1].id] if ordinary else None
    try:
        if study.fresh:
            sides = fresh_sides(protocol, data, history, spent)
        else:
            sides = _sides(study, [] if changed else ordinary)
            require_both_sides(protocol, sides, _FROZEN if ordinary and not changed else "")
        evidence = Evidence(protocol, data, sides, study.metric, study.table, deployment)
        findings += [check(evidence) for check in SPLIT_CHECKS]
        findings += [provenance(evidence, candidates.trained_on)] if candidates.trained_on else []
    except SettingError:
        if sound:
            raise
        sides = np.zeros(len(data), np.int8)
        findings += [skipped(check.__name__, "No split could be made.") for check in SPLIT_CHECKS]
    findings = with_waivers(findings, protocol.contract.waive)
    if ordinary and not changed and any(each.status == "failed" for each in findings[3:]):
        candidates.notes.append(_FROZEN)
    plan = Plan(
        study,
        past,
        builds_on,
        resplit,
        Partition(sides, []),
        candidates,
        findings,
        validation,
        study.digests,
    )
    if to_look and sound:
        plan = plan.with_floors(before_look=True)
    if plan.failed:
        return plan
    if changed and not resplit:
        related = [look for look in looks if look.split in builds_on]
        raise _needs_resplit(study, changed, related[-1] if related and to_look else None)
    return _with_folds(plan)


def _sides(study: Study, history: list[Earlier]) -> Integers:
    known = known_sides(history, len(study.data), by_group=study.protocol.separates_groups)
    return assign_sides(study.protocol, study.data, *known)


def _changed(study: Study, history: list[Earlier], *, anew: bool) -> list[str]:
    """How this split differs from the frozen one, when drawn `anew` or read from a column."""
    if not history:
        return []
    changed = differences(history[-1].rule, rule_of(study.protocol))
    if not changed and (anew or study.protocol.split.column):
        known = known_sides(history, len(study.data), by_group=False)[0]
        if moved := int(((known != UNKNOWN) & (known != _sides(study, []))).sum()):
            changed = [f"the side of {moved:,} rows"]
    return changed


def _needs_resplit(study: Study, changed: list[str], look: ledger.Look | None) -> Exception:
    if look:
        return refusal(
            study,
            look,
            "The split has changed (which needs `--resplit WHY`) since its holdout was used",
        )
    return SettingError(
        "split",
        f"these rows have a frozen split, and this protocol changes it ({listed(changed)}). "
        "Restore the setting, or pass `--resplit WHY`. A look at rows that were developed on is "
        "then marked as reused.",
    )


def _with_folds(plan: Plan) -> Plan:
    protocol, data = plan.study.protocol, plan.study.data
    sample = data.sample.take(plan.partition.development)
    folding = folding_of(protocol, data.label_delay)
    partition = Partition(plan.partition.sides, outer_folds(protocol, sample, folding))
    if any(recipe.needs_inner_folds for recipe in plan.candidates.recipes.values()):
        smallest = min(partition.folds, key=lambda fold: len(fold.train))
        folding.folds(sample.take(smallest.train), protocol.cv.inner, "inner")
    digest = split_digest(partition.table(data.rows), data.as_read(data.hashes))
    return replace(plan, partition=partition, digests=plan.digests | {"split": digest})


@step
def freeze_split(plan: Plan) -> Plan | None:
    """None if another process froze another split of these rows since the plan was made."""
    study, sides = plan.study, plan.partition.sides
    rule = FRESH if study.fresh else rule_of(study.protocol)
    order = np.lexsort((sides, study.data.hashes))
    content = digest_of_arrays(study.data.hashes[order], sides[order])
    split_id = digest_of([content, rule, sorted(study.fingerprint.cells), study.fingerprint.roles])[
        :16
    ]
    with ledger.reading(study.store) as book:
        same = book.all(ledger.FrozenSplit, id=split_id)
    rows = (
        same[0].fingerprint
        if same
        else put_fingerprint(study.store, study.fingerprint, study.data.as_read(sides))
    )
    with ledger.writing(study.store) as book:
        splits = book.all(ledger.FrozenSplit)
        history = [earlier.id for earlier in plan.past.related(splits)]
        if history[-1:] == [split_id]:
            frozen = [split for split in splits if split.id == split_id][-1]
        elif history == plan.builds_on:
            counts = plan.partition.counts()
            frozen = book.add(
                ledger.FrozenSplit(split_id, study.name, now(), rule, counts, rows, plan.resplit)
            )
        else:
            return None
        attempt = {"split": split_id, "protocol": study.digests["protocol"]}
        if not book.all(ledger.Attempt, **attempt):
            book.add(ledger.Attempt(name=study.name, created_at=now(), **attempt))
    return replace(plan, frozen=frozen)
