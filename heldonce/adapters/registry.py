"""MLflow's model registry."""

from collections.abc import Mapping

from heldonce.adapters.mlflow_store import mlflow_client
from heldonce.adapters.quiet import framework
from heldonce.adapters.store import Store


def register(
    store: Store, run_id: str, artifact: str, name: str, alias: str, tags: Mapping[str, str]
) -> str:
    """Points the alias at the run's model, and returns its version. Doing it again adds none."""
    with mlflow_client(store) as client:
        try:
            client.create_registered_model(name)
        except framework("mlflow.exceptions").MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        source = f"{client.get_run(run_id).info.artifact_uri}/{artifact}"
        known = [
            each
            for each in client.search_model_versions(f"run_id = '{run_id}'")
            if each.name == name and each.source.endswith(f"/{artifact}")
        ]
        version = known[0] if known else client.create_model_version(name, source, run_id, tags)
        client.set_registered_model_alias(name, alias, version.version)
        return str(version.version)
