"""Looks that another ledger took, of which MLflow knows too little to recognise their rows."""

from collections.abc import Collection, Mapping
from typing import Any

from heldonce.adapters.mlflow.shared_looks import MOST_MARKS, ForeignLook, foreign_looks
from heldonce.core.arrays import Integers
from heldonce.core.splitting.outline import Outline, marks_of, may_share_rows, outline_of
from heldonce.errors import HoldoutUsedError
from heldonce.study.study import Study

CHECK = "other_looks"


def outline(study: Study) -> Outline:
    time = study.protocol.columns.time
    dated = time is not None and study.table.cells[time].dtype.kind == "M"
    return outline_of(study.fingerprint(), study.data.sample.times, dated=dated)


def doubtful_looks(study: Study, holdout: Integers, known: Collection[str]) -> list[ForeignLook]:
    """Return the looks in MLflow, beyond the `known` ones, that may have used this holdout."""
    found = foreign_looks(study.store, study.name, known, list(study.table.columns))
    if not found:
        return []
    times, ours, waiver = study.data.sample.times, outline(study), _waiver(study)
    # A group is used up by its earlier rows, so then none of the table may be theirs.
    held = times if times is None or study.protocol.separates_groups else times[holdout]
    own = set(sorted(marks_of(study.table.columns))[:MOST_MARKS]) - _role_marks(study.spec)

    def is_doubtful(each: ForeignLook) -> bool:
        if each.look.data == study.digests["data"]:
            return True
        columns = own, each.columns - _role_marks(each.look.spec)
        return each.look.id not in waiver and may_share_rows(ours, each.outline, columns, held)

    return list(filter(is_doubtful, found))


def _waiver(study: Study) -> str:
    return study.protocol.contract.waive.get(CHECK, "")


def _role_marks(spec: Mapping[str, Any]) -> set[str]:
    roles = (
        spec.get("columns", {}).get(each) for each in ("id", "group", "site", "time", "weight")
    )
    return marks_of(filter(None, (spec["target"], *roles)))


def cannot_tell(looks: list[ForeignLook]) -> HoldoutUsedError:
    look, ids = looks[-1].look, ", ".join(each.look.id for each in looks)
    return HoldoutUsedError(
        f"This holdout may be used: a table like this one was scored at {look.created_at} by "
        f"`{look.name}`, from another store. MLflow holds no rows, so it cannot tell whether they "
        "are the same.\nShare a ledger (HELDONCE_LEDGER_URL), which can tell for later looks. If "
        "you know that no row is the same, say so with `contract: "
        f"{{waive: {{{CHECK}: REASON}}}}`, and name {ids} in the reason. Or look with `--reuse "
        "WHY`, which marks the result as reused."
    )
