"""What a finished look changes: the model in service and, with `compare.promote`, its alias."""

from dataclasses import replace

from heldonce.adapters.mlflow.registry import holder_of, register
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import Look, Service, StudyRecord
from heldonce.protocols.digest import digest_of
from heldonce.results.evaluation import Evaluation, Promotion
from heldonce.study.serve import record
from heldonce.study.serve.alias import follow_alias
from heldonce.study.serve.outbox import note_address, post_if_able
from heldonce.study.study import Study


def put_in_service(study: Study, owner: StudyRecord, look: Look, result: Evaluation) -> None:
    """Record what needs no registry, so that the model is watched even while MLflow is down."""
    store, promotes = study.store, bool(study.protocol.compare.promote)
    with record.locked(store, owner):
        note_address(store, owner, study.protocol)
        with ledger.writing(store) as book:
            record.admit(book, owner, look, result, awaits_alias=promotes)
        post_if_able(store, owner)


def promote(study: Study, owner: StudyRecord, look: Look, result: Evaluation) -> Promotion | None:
    """`result` is as stored, so a replay finishes a promotion that a crash left open."""
    if not (target := study.protocol.compare.promote):
        return None
    name, alias = target.split("@")
    if result.reused:
        return Promotion(name, alias, None, "the look is reused")
    if result.leak:
        return Promotion(name, alias, None, "the warning of target_leak is not waived")
    if not result.passed:
        verdict = str(result.verdict).replace("_", " ")
        return Promotion(name, alias, None, f"the verdict is {verdict}")
    store = study.store
    with record.locked(store, owner), ledger.exclusive(store, f"promote-{digest_of(target)}"):
        follow_alias(store, owner, target)
        version, reason = _once(study, owner, look, result, target)
        post_if_able(store, owner)
    return Promotion(name, alias, version, reason, record.FINAL if result.final_fit else None)


def version_tags(owner: StudyRecord, look: Look, artifact: str) -> dict[str, str]:
    tags = {"id": look.id, "protocol": look.protocol, "study": owner.id}
    tags["scored"] = str(artifact != record.FINAL).lower()
    return {f"heldonce.{key}": value for key, value in tags.items()}


def _once(
    study: Study, owner: StudyRecord, look: Look, result: Evaluation, target: str
) -> tuple[str | None, str | None]:
    """Return the challenger's version, or else why the alias stays where it is."""
    store, name = study.store, target.split("@")[0]
    holder, artifact = holder_of(store, target), record.challenger_artifact(result)
    with ledger.reading(store) as book:
        current, entry = record.latest(book, owner), record.entry_of(book, owner, result)
        assert current is not None and result.tracking is not None
        if entry and entry != current:
            return None, "this model has left service since it was promoted"
        if entry and entry.alias == target:
            return entry.version, None
        if not entry and (reason := record.obstacle(book, owner, result)):
            return None, reason
        beaten = record.registered_baseline(book, look, result) == (name, holder)
        if holder and not beaten and not _is_ours(book, current, look, target, holder):
            return None, (
                f"version {holder} holds it, which this look did not beat. To take over from it, "
                f"make `models:/{target}` the baseline"
            )
    tags = version_tags(owner, look, artifact)
    version = register(store, result.tracking.run_id, artifact, name, tags)
    move = {"alias": target, "version": version, "replaces": holder, "moving": True}
    with ledger.writing(store) as book:
        if entry:
            book.update(entry, **move)
        else:
            if beaten and current.version == holder:
                book.update(current, alias=target)
            challenger = record.finalist(owner, result, artifact, record.PROMOTION)
            record.enter(book, owner, replace(challenger, **move))  # type: ignore[arg-type]
    follow_alias(store, owner, target)
    if (holding := record.serving(store, owner)) and holding.version != version:
        return None, f"a person gave it to version {holding.version} meanwhile"
    return version, None


def _is_ours(book: ledger.Ledger, current: Service, look: Look, target: str, holder: str) -> bool:
    """Tell whether the holder is this look's model, or one that this study promoted itself."""
    if book.all(Service, look=look.id, alias=target, version=holder):
        return True
    held = book.all(Service, study=current.study, alias=target)
    chosen = current.why in (record.ROLLBACK, record.BY_HAND)
    promoted = bool(held) and held[-1].version == holder and held[-1].artifact != record.BASELINE
    return promoted and not chosen
