"""Auditing looks: is all that was stored still there, and does it still give the same result?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isclose
from typing import Any

import numpy as np

from heldonce.adapters.mlflow.mirrored import mirror_faults
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.formats import facts_of, get_json, get_table
from heldonce.adapters.storage.stored_tables import get_rows
from heldonce.core.checks.finding import Finding, skipped
from heldonce.core.hashing import frame_hashes
from heldonce.core.inference.intervals import METHODS
from heldonce.core.records import as_json
from heldonce.core.splitting.history import differences
from heldonce.core.splitting.partition import split_digest
from heldonce.errors import DataError, HeldonceError, ProtocolError, listed
from heldonce.protocols.digest import digest_of, hashed_spec, meaning_of, protocol_of_hashed
from heldonce.results.evaluation import Evaluation
from heldonce.results.record import read_record
from heldonce.study.history import of_protocol
from heldonce.study.look.finalists import stored_finalists
from heldonce.study.look.grown_table import grown_table
from heldonce.study.look.records import full_claim
from heldonce.study.look.verdict import compare_with_baseline, score_holdout
from heldonce.study.ownership import own_looks
from heldonce.study.publish.results import logged_places
from heldonce.study.request import Request
from heldonce.study.sources import read_data
from heldonce.study.study import Study, study_of


def audit(request: Request) -> Iterator[Finding]:
    spec = hashed_spec(request.protocol)
    with ledger.reading(request.store) as book:
        splits = {each.id: each for each in book.all(ledger.FrozenSplit)}
    looks = own_looks(request)
    if not looks:
        raise ProtocolError(
            f"The store {request.store.root} has no look of this protocol to verify."
        )
    with ledger.reading(request.store) as book:
        own = of_protocol(book, looks, digest_of(spec), meaning_of(request.protocol, spec))
    edits = (
        []
        if own
        else [
            f"{listed(differences(looks[-1].spec, spec), 8) or 'its digest'} changed since the look"
        ]
    )
    yield _finding("protocol", "The protocol", edits, "is as it was at the look")
    for look in looks:
        references = {
            "claim": look.claim,
            "result": look.result,
            "fingerprint": splits[look.split].fingerprint,
        }
        yield from _audit_look(request, look, references, current=look in own[-1:])


def _finding(check: str, subject: str, faults: Sequence[str], fine: str) -> Finding:
    if faults:
        return Finding(check, "failed", len(faults), f"{subject}: {'; '.join(faults[:20])}.")
    return Finding(check, "passed", 0, f"{subject} {fine}.")


def _audit_look(
    request: Request, look: ledger.Look, references: dict[str, Any], *, current: bool
) -> Iterator[Finding]:
    store, of = request.store, f"of look {look.id}"
    if look.result is None:
        yield _finding(
            "files", f"The result {of}", ["it is unfinished, which `evaluate` mends"], ""
        )
        return
    stored = {} if store.fault(look.result) else get_json(store, look.result)
    result = read_record(Evaluation, stored) if stored else None
    references |= result.artifacts if result else {}
    if result and not store.fault(references["data"]):
        given = facts_of(store, references["data"]).get("given")
        references |= {"data as given": given} if given else {}
    with ledger.reading(store) as book:
        for event in book.all(ledger.Event, watch=look.id, kind="final_model"):
            references["final_model"] = (event.detail or {})["model"]
    faults = [
        f"{name} is {fault} ({store.path(each)})"
        for name, each in references.items()
        if (fault := store.fault(each))
    ]
    yield _finding("files", f"The stored files {of}", faults, "match their digests")
    if faults or result is None:
        yield from (
            skipped(check, f"Needs the files {of}.")
            for check in ("digests", "scores", "models", "mlflow")
        )
        return
    places = {place: store.path(each) for place, each in logged_places(result).items()}
    yield _finding(
        "mlflow",
        f"MLflow's run {of}",
        mirror_faults(store, stored, places),
        "agrees with the store",
    )
    try:
        protocol = request.protocol if current else protocol_of_hashed(look.spec)
        study = study_of(
            replace(request, protocol=protocol), get_rows(store, result.artifacts["data"])
        )
    except ProtocolError:
        yield skipped("scores", f"The metric {of} is code that is no longer at hand.")
        return
    yield _finding("digests", f"The digests {of}", _digest_faults(study, look, result), "recompute")
    again = as_json(compare_with_baseline(score_holdout(study, full_claim(store, look))))
    keys, subject = (
        ["scores", "comparisons", "conditions", "verdict", "pooled"],
        "scores and verdict",
    )
    if result.methods != METHODS:
        # Its intervals were another release's. The digests show that they are as recorded.
        kept = ("model", "metric", "set", "slice", "rows", "estimate")
        stored = {"scores": [{key: each.get(key) for key in kept} for each in stored["scores"]]}
        keys, subject = ["scores"], "scores, without the intervals of an earlier release,"
    faults = [
        f"`{key}` differs when recomputed"
        for key in keys
        if not _close(again.get(key), stored.get(key))
    ]
    yield _finding("scores", f"The {subject} {of}", faults, "recompute")
    if current:
        yield _finding(
            "models", f"The models {of}", _model_faults(study, result), "predict as they did"
        )
        yield _source(request, study, fresh=bool(result.fresh))


def _digest_faults(study: Study, look: ledger.Look, result: Evaluation) -> list[str]:
    split = get_table(study.store, result.artifacts["split"])[0]
    found = {
        "protocol": digest_of(look.spec),
        "data": study.data.digest,
        "split": split_digest(split, study.data.as_read(study.data.hashes)),
    }
    in_ledger = {**result.digests, "protocol": look.protocol, "data": look.data}
    return [
        f"the {name} digest differs"
        for name, each in found.items()
        if not each == result.digests[name] == in_ledger[name]
    ]


def _model_faults(study: Study, result: Evaluation) -> list[str]:
    try:
        stored_finalists(study, result)
    except HeldonceError as error:
        return [str(error).rstrip(".")]
    return []


def _source(request: Request, stored: Study, *, fresh: bool) -> Finding:
    """Rows and columns may have been added since; what was evaluated must be as it was."""
    try:
        table = grown_table(request) if fresh else read_data(request)
    except (DataError, ProtocolError) as error:
        return skipped("data", f"The source was not compared: {error}")
    hashes = frame_hashes(table.cells.reindex(columns=stored.data.frame.columns))
    gone = int(np.isin(stored.data.hashes, hashes, invert=True).sum())
    faults = [f"{gone:,} of the {len(stored.data):,} evaluated rows are changed or missing"] * bool(
        gone
    )
    return _finding("data", "The source data", faults, "still holds the evaluated rows")


def _close(found: Any, stored: Any) -> bool:
    """Another processor may round the last digits differently. Wording is not compared."""
    if isinstance(stored, dict):
        return all(
            _close(found.get(key), value) for key, value in stored.items() if key != "reason"
        )
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(_close, found, stored))
    if isinstance(stored, float) and isinstance(found, float):
        return isclose(found, stored, rel_tol=1e-6, abs_tol=1e-12)
    return bool(found == stored)
