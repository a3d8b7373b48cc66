"""`rollback`: the previous model back in service, with its alias and its reference."""

from dataclasses import replace

from heldonce.adapters.mlflow.client import mlflow_client
from heldonce.adapters.mlflow.registry import register
from heldonce.adapters.mlflow.tracking import run_of
from heldonce.adapters.storage import ledger
from heldonce.adapters.storage.ledger import Look, Service, StudyRecord
from heldonce.adapters.storage.store import Store
from heldonce.errors import ProtocolError
from heldonce.study.serve import record
from heldonce.study.serve.alias import follow_alias
from heldonce.study.serve.promotion import version_tags


def roll_back(store: Store, study: StudyRecord, target: str | None, why: str) -> None:
    """Go back by one model. The caller holds the study's lock."""
    before = record.serving(store, study)
    follow_alias(store, study, target)
    if before and before.moving and before.why == record.ROLLBACK:
        return  # this was the same command, run again after a kill
    with ledger.reading(store) as book:
        current = record.latest(book, study)
        assert current is not None
        earlier = book.all(Service, id=current.previous) if current.previous else []
    if not earlier:
        raise ProtocolError(
            f"No model served before `{current.model}`, so there is none to go back to. Judge "
            "another with `heldonce evaluate --fresh`."
        )
    [previous] = earlier
    back = replace(
        record.new_service(study, record.ROLLBACK, previous.model),
        look=previous.look,
        artifact=previous.artifact,
        previous=previous.previous,
        reason=why,
        alias=previous.alias,
        version=previous.version,
    )
    if current.alias:
        version = _version_under(store, study, previous, current.alias)
        back = replace(
            back, alias=current.alias, version=version, replaces=current.version, moving=True
        )
    with ledger.writing(store) as book:
        record.enter(book, study, back)
    follow_alias(store, study, target)


def _version_under(store: Store, study: StudyRecord, previous: Service, target: str) -> str:
    """Return the previous model's version. One that never held the alias is registered now."""
    name = target.split("@")[0]
    if previous.version and (previous.alias or "").split("@")[0] == name:
        return previous.version
    with ledger.reading(store) as book:
        [look] = book.all(Look, id=previous.look)
    with mlflow_client(store) as client:
        run, artifact = run_of(client, look.id), str(previous.artifact)
    stored = record.result_of_look(store, look.id).artifacts
    if run is None or (artifact != record.FINAL and artifact not in stored):
        raise ProtocolError(
            f"MLflow has no model of `{previous.model}` to give {target} to. Move the alias by "
            "hand, and heldonce follows it."
        )
    return register(store, run.info.run_id, artifact, name, version_tags(study, look, artifact))
