"""MLflow's model registry, which may be a server of its own, or Databricks' Unity Catalog."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from heldonce.adapters.mlflow.client import (
    ask_embedded,
    mlflow_client,
    mlflow_name,
    registry_uri,
    tracking_uri,
)
from heldonce.adapters.mlflow.flavours import described_model
from heldonce.adapters.mlflow.tracking import pages
from heldonce.adapters.quiet import framework
from heldonce.adapters.storage.store import Store
from heldonce.errors import SettingError
from heldonce.waiting import ANSWER_SECONDS, answer_of


def _is_unity_catalog(store: Store) -> bool:
    return registry_uri(store).startswith("databricks-uc")


def require_registry(store: Store, name: str) -> None:
    """Refuse a name that the registry would not take, or a registry that does not answer."""
    if registry_uri(store).startswith("uc:"):
        raise SettingError(
            "compare.promote",
            "MLflow cannot set an alias in the open-source Unity Catalog. Remove `promote`, or "
            "choose another MLFLOW_REGISTRY_URI.",
        )
    if _is_unity_catalog(store) and not re.fullmatch(r"[^.\s]+(\.[^.\s]+){2}", name):
        raise SettingError(
            "compare.promote",
            "Unity Catalog needs a name of three parts, without spaces. Write "
            "`CATALOG.SCHEMA.MODEL@ALIAS`.",
        )
    with mlflow_client(store, registry=True) as client:
        service = mlflow_name(store, registry=True)
        answer_of(service, lambda: client.search_registered_models(max_results=1))


def require_registrable(store: Store, name: str, model: Path) -> None:
    """The models that heldonce fits have a signature. One that was fitted elsewhere may not."""
    if not _is_unity_catalog(store):
        return
    signature = described_model(model).signature
    if signature is None or signature.outputs is None:
        raise SettingError(
            "compare.promote",
            f"Unity Catalog takes only a model with a signature of its inputs and outputs, which "
            f"`{name}` lacks. Log it again with one, or remove `promote`.",
        )


def register(store: Store, run_id: str, artifact: str, name: str, tags: Mapping[str, str]) -> str:
    """Register a run's model, and return its version. Doing it again adds none."""
    with mlflow_client(store) as client:
        source = f"{client.get_run(run_id).info.artifact_uri}/{artifact}"
    if _is_unity_catalog(store):
        tags = {key.replace(".", "_"): value for key, value in tags.items()}  # dots are reserved
    with mlflow_client(store, registry=True) as client:
        try:
            client.create_registered_model(name)
        except framework("mlflow.exceptions").MlflowException as error:
            if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"):
                raise
        # Unity Catalog searches by name alone. MLflow's filters have no escape for a quote.
        quote = '"' if "'" in name else "'"
        known = (
            each
            for each in pages(client.search_model_versions, f"name = {quote}{name}{quote}")
            if each.run_id == run_id and each.source.endswith(f"/{artifact}")
        )
        version = next(known, None) or client.create_model_version(name, source, run_id, tags)
        return str(version.version)


def holder_of(store: Store, target: str, seconds: float = ANSWER_SECONDS) -> str | None:
    """Return the version that holds an alias, which is given as `NAME@ALIAS`."""
    name, alias = target.split("@")
    if registry_uri(store) == tracking_uri(store):
        query = "SELECT version FROM registered_model_aliases WHERE name = ? AND alias = ?"
        if (found := ask_embedded(store, query, name, alias)) is not None:
            return str(found[0][0]) if found else None
    missing = framework("mlflow.exceptions").MlflowException

    def ask() -> str | None:
        try:
            held = client.get_registered_model(name).aliases
        except missing as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
                return None
            raise
        return str(held[alias]) if alias in held else None

    with mlflow_client(store, registry=True) as client:
        return answer_of(mlflow_name(store, registry=True), ask, seconds)


def set_alias(store: Store, target: str, version: str) -> None:
    with mlflow_client(store, registry=True) as client:
        client.set_registered_model_alias(*target.split("@"), version)


def source_of(store: Store, name: str, version: str, seconds: float) -> tuple[str | None, str]:
    """Return the id of the look that a version was registered from, and which of its models."""

    def ask() -> tuple[str | None, str]:
        found = client.get_model_version(name, version)
        artifact, look = found.source.rstrip("/").rpartition("/")[2], None
        with suppress(framework("mlflow.exceptions").MlflowException):
            if found.source.startswith("models:/m-"):
                artifact = client.get_logged_model(artifact).name
            look = found.run_id and client.get_run(found.run_id).data.tags.get("heldonce.id")
        return look or None, artifact

    with mlflow_client(store, registry=True) as client:
        return answer_of(mlflow_name(store, registry=True), ask, seconds)
