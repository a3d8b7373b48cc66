"""Keeping the record and the registry's alias together.

The record is written before the alias moves, so a kill between the two leaves a move to finish.
An alias that is anywhere else was moved by a person, and the record follows it.
"""

from dataclasses import replace

from heldonce.adapters.mlflow.registry import holder_of, set_alias, source_of
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import Service, StudyRecord
from heldonce.adapters.storage.store import Store
from heldonce.study.serve import record
from heldonce.waiting import ANSWER_SECONDS


def follow_alias(
    store: Store, study: StudyRecord, target: str | None, seconds: float = ANSWER_SECONDS
) -> None:
    """Finish a move, or follow a person's. `target` is the alias that the protocol names.

    The caller holds the study's lock.
    """
    current = record.serving(store, study)
    if current is None or not (target := current.alias or target):
        return
    holder = holder_of(store, target, seconds)
    if current.moving:
        if holder != current.version and holder in (None, current.replaces):
            set_alias(store, target, holder := str(current.version))
        with ledger.writing(store) as book:
            book.update(current, moving=False)
    # An alias that was deleted names no other model to watch.
    if holder is None or (current.alias and holder == current.version):
        return
    known = _known_version(store, study, target, holder, seconds)
    if known is None and not current.alias:
        return  # the alias was never this study's
    chosen = record.new_service(study, record.BY_HAND, f"models:/{target.split('@')[0]}/{holder}")
    if known:
        chosen = replace(chosen, model=known.model, look=known.look, artifact=known.artifact)
    with ledger.writing(store) as book:
        if (
            known
            and (known.look, known.artifact) == (current.look, current.artifact)
            and known.look
        ):
            book.update(current, alias=target, version=holder)
        elif current.alias or not _was_left(book, study, target, holder):
            record.enter(book, study, replace(chosen, alias=target, version=holder))


def _was_left(book: ledger.Ledger, study: StudyRecord, target: str, holder: str) -> bool:
    """Tell whether an alias merely stayed behind when a model without one entered service."""
    held = book.all(Service, study=study.id, alias=target)
    return bool(held) and held[-1].version == holder


def _known_version(
    store: Store, study: StudyRecord, target: str, version: str, seconds: float
) -> Service | None:
    """Find a version among the models that have served, or else among this study's looks."""
    with ledger.reading(store) as book:
        served = book.all(Service, study=study.id, alias=target, version=version)
        looks = {each.id for each in book.all(ledger.Look) if each.result} & book.owned_by(study)
    if served:
        return served[-1]
    look, artifact = source_of(store, target.split("@")[0], version, seconds)
    if look in looks and artifact in ("model", record.BASELINE, record.FINAL):
        return record.finalist(study, record.result_of_look(store, look), artifact, record.BY_HAND)
    return None
