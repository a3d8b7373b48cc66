"""Holding the data and its proposed split to the contract."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from heldonce.adapters.expectations import contract_expectations, expectations_finding, validate
from heldonce.adapters.storage import ledger
from heldonce.core.arrays import Integers
from heldonce.core.checks.catalog import checks_for, require_known_waivers
from heldonce.core.checks.checked import Checked
from heldonce.core.checks.enough_units import enough_units
from heldonce.core.checks.finding import Finding, skipped, with_waivers
from heldonce.core.checks.provenance import provenance
from heldonce.core.column_contract import column_outcomes, columns_finding
from heldonce.core.sample import Sample
from heldonce.core.splitting.folds import folding_of
from heldonce.core.splitting.origins import held_out, with_origins
from heldonce.core.splitting.partition import Partition, split_digest
from heldonce.core.splitting.splits import DEVELOPMENT, GAP
from heldonce.errors import SettingError, counted
from heldonce.protocols.digest import read_suite
from heldonce.protocols.schema import Monitor
from heldonce.study.develop.earlier_runs import earlier_run, kept_folds
from heldonce.study.look.extra_sets import ExtraSet, read_extra_sets
from heldonce.study.plan.candidates import Candidates, prepare_candidates, require_usable
from heldonce.study.plan.feasibility import require_feasible, unreachable_guardrails
from heldonce.study.plan.proposal import FROZEN, Proposal, propose
from heldonce.study.sources import read_deployment
from heldonce.study.study import Study


@dataclass(frozen=True, eq=False)
class Plan:
    study: Study
    proposal: Proposal
    partition: Partition
    candidates: Candidates
    findings: list[Finding]
    validation: dict[str, Any]
    digests: dict[str, str]
    extra_sets: list[ExtraSet]
    frozen: ledger.FrozenSplit | None = None

    @property
    def failed(self) -> bool:
        return any(finding.status == "failed" for finding in self.findings)

    @property
    def leak(self) -> str | None:
        """Return the warning of a target leak that nobody has waived."""
        warned = (e for e in self.findings if (e.id, e.status) == ("target_leak", "warned"))
        return next((each.message for each in warned), None)

    @property
    def lacks_labels(self) -> bool:
        monitor, fresh = self.study.protocol.monitor, self.study.fresh
        wanted = monitor.min_labelled if monitor else Monitor.model_fields["min_labelled"].default
        return bool(fresh and fresh.labelled_share + 1e-9 < wanted)

    def counts(self) -> dict[str, int]:
        """A planned look's models were fitted before the first, so no row since is development."""
        counts, before = self.partition.counts(), self.study.continues
        if before and before.result.split:
            unused = max(counts["development_rows"] - before.result.split.development_rows, 0)
            counts["development_rows"] -= unused
            counts["gap_rows"] += unused
        return counts

    @property
    def fewest_rows(self) -> int:
        """Planned looks weigh the same, so a schedule must not spend one on a trickle of rows."""
        before = self.study.continues.result.split if self.study.continues else None
        scheduled = self.study.flags.scheduled
        return before.holdout_rows // 2 if before and scheduled else self.study.fewest_rows

    @property
    def awaits_rows(self) -> bool:
        """With `--fresh`, too few new rows are no fault of the data."""
        failed = {finding.id for finding in self.findings if finding.status == "failed"}
        rows = len(self.partition.holdout)
        too_few = "enough_units" in failed or rows < self.fewest_rows or self.lacks_labels
        return bool(self.study.fresh) and too_few and failed <= {"enough_units"}

    @cached_property
    def scored(self) -> tuple[Integers, Sample]:
        """The rows that the look scores, and their sample."""
        return held_out(self.study.data.sample, self.partition.holdout)

    @property
    def checked(self) -> Checked:
        return _checked(self.study, self.partition.sides)

    def with_floors(self, autocorrelation: float = 0.0, *, before_look: bool) -> "Plan":
        """Too small a holdout only warns, until a look is at stake."""
        finding = enough_units(self.checked, autocorrelation, before_look=before_look)
        findings = [finding if each.id == finding.id else each for each in self.findings]
        return replace(self, findings=with_waivers(findings, self.study.protocol.contract.waive))


def _checked(study: Study, sides: Integers, deployment: pd.DataFrame | None = None) -> Checked:
    """With `--fresh` more rows are on their way, so a look is not spent on the first few."""
    in_folds, known = study.design.claims_before_fitting, (study.protocol, study.data, sides)
    small = not in_folds and not study.fresh
    return Checked(*known, study.metric, study.table.cells, deployment, in_folds, small)


def check_contract(study: Study, *, record: bool = True) -> Plan:
    """Report every finding. The caller decides what a failure stops."""
    to_look = study.flags.looks
    protocol, data = study.protocol, study.data
    require_known_waivers(protocol)
    declared = contract_expectations(protocol, read_suite(protocol))
    expected = validate(declared, study.table, protocol.outcomes)
    required = list(column_outcomes(protocol, study.table.cells, data.features))
    records = [each.record for each in required + expected]
    validation = {"success": all(each["success"] for each in records), "results": records}
    findings = [
        columns_finding(required, study.table, data.features),
        data.sample.kind.labels(protocol, data.sample),
        expectations_finding(expected),
    ]
    sound = all(finding.status != "failed" for finding in findings[:2])
    candidates = prepare_candidates(study, record=record) if sound else Candidates()
    if sound:
        require_feasible(study, candidates)
    extra_sets = read_extra_sets(study) if sound else []
    deployment, proposal = (
        read_deployment(protocol, study.table, data.features),
        propose(study),
    )
    try:
        sides = proposal.sides()
        checked = _checked(study, sides, deployment)
        findings += [check.run(checked) for check in checks_for(protocol)]
        findings += [provenance(checked, candidates.trained_on)] if candidates.trained_on else []
    except SettingError:
        if sound:
            raise
        sides = np.zeros(len(data), np.int8)
        findings += [skipped(check.id, "No split could be made.") for check in checks_for(protocol)]
    findings = with_waivers(findings, protocol.contract.waive)
    if proposal.kept and any(each.status == "failed" for each in findings[3:]):
        candidates.notes.append(FROZEN)
    partition = Partition(sides, [], study.design.claims_before_fitting)
    plan = Plan(
        study, proposal, partition, candidates, findings, validation, study.digests, extra_sets
    )
    if to_look and sound:
        plan = plan.with_floors(before_look=True)
    if plan.failed:
        return plan
    require_usable(study, candidates, partition)
    candidates.notes.extend(_champion_note(study))
    if spared := int((proposal.spared(np.where(sides == GAP, DEVELOPMENT, sides))).sum()):
        candidates.notes.append(
            f"{counted(spared, 'row')} that came after the look stay unused, for `evaluate "
            "--fresh`. `--resplit WHY` develops on them, after which they cannot judge a model."
        )
    candidates.notes.extend(unreachable_guardrails(study, partition))
    proposal.require_reason()
    return with_folds(plan)


def with_folds(plan: Plan) -> Plan:
    protocol, data = plan.study.protocol, plan.study.data
    partition, folding = plan.partition, folding_of(protocol, data.label_delay)
    if run := earlier_run(plan.study, partition.development):
        partition = replace(
            partition, order=partition.development[np.argsort(run.rows["rank"].to_numpy())]
        )
    sample = with_origins(data.sample.take(partition.development))
    folds = plan.study.design.folds(protocol, sample, folding)
    if run and not folding.by_time and protocol.split_by != "site":
        folds = kept_folds(run, sample, folds, by_group=folding.by_group)
    partition = replace(partition, folds=folds)
    if any(recipe.needs_inner_folds for recipe in plan.candidates.recipes.values()):
        smallest = min(partition.folds, key=lambda fold: len(fold.train))
        folding.folds(sample.take(smallest.train), protocol.cv.inner, "inner")
    digest = split_digest(partition.table(data.rows), data.as_read(data.hashes))
    return replace(plan, partition=partition, digests=plan.digests | {"split": digest})


def _champion_note(study: Study) -> list[str]:
    if study.continues:
        return [f"This continues look {study.continues.result.id}, with the same fitted models."]
    if not study.fresh:
        return []
    champion, tries = study.fresh.champion, study.fresh.tries
    notes = [
        f"With `--fresh` the baseline is the stored champion, whatever `compare.baseline` says: "
        f"`{study.protocol.compare.baseline}` is `{champion.model}` of look {champion.look}."
    ]
    if study.fresh.confidence:
        notes.append(
            f"This is try {tries} against this model. So that repeated tries do not pass one that "
            f"is no better, it must reach {study.fresh.confidence * 100:g}% confidence."
        )
    if rows := study.fresh.broken_rows:
        notes.append(
            f"{counted(rows, 'row')} of windows with a broken feed neither train nor judge."
        )
    return notes
