"""Fitted models in MLflow's format: saving ours, and fetching the user's."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.artifacts
import mlflow.pyfunc
import mlflow.sklearn
from mlflow.models import Model as MlflowModel

from heldonce.adapters.mlflow_store import mlflow_client, tracking_uri
from heldonce.adapters.quiet import hushed, without_secrets
from heldonce.adapters.store import FORMAT, Store
from heldonce.core.model import Model
from heldonce.errors import Key, SettingError

_TO_PREDICT = ("cloudpickle", "numpy", "pandas", "scikit-learn", "scipy")


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def versions(code: Iterable[Any] = ()) -> dict[str, str]:
    """Of the libraries that a fit depends on, those that `code` comes from included."""
    modules = {str(getattr(each, "__module__", "")).split(".")[0] for each in code}
    modules -= {"sklearn", ""}
    named = {name for module in modules for name in _distributions().get(module, ())}
    found = {name: metadata.version(name) for name in sorted({*_TO_PREDICT, *named, "heldonce"})}
    return found | {"python": ".".join(map(str, sys.version_info[:3]))}


def save_model(
    store: Store, model: Model, own_code: list[Path], libraries: dict[str, str], rows: str
) -> str:
    """`rows` refers to the fingerprint of the split whose development rows it was fitted on."""
    # heldonce itself is left out: a package index may serve something else under that name.
    pins = [
        f"{name}=={each}" for name, each in libraries.items() if name not in ("python", "heldonce")
    ]
    facts = {"format": FORMAT, "version": libraries["heldonce"], "fingerprint": rows}

    def write(path: Path) -> None:
        mlflow.sklearn.save_model(
            model,
            str(path),
            code_paths=[str(each) for each in own_code] or None,
            serialization_format="cloudpickle",
            pip_requirements=pins,
            metadata={"heldonce": facts, "features": list(model.features)},
        )

    with hushed("mlflow"):
        return store.put("model", write)


def load_model(path: Path) -> Any:
    """The scikit-learn object where there is one, since only that gives probabilities."""
    with hushed("mlflow"), _with_its_own_code(path):
        flavour = (
            mlflow.sklearn if "sklearn" in MlflowModel.load(str(path)).flavors else mlflow.pyfunc
        )
        return flavour.load_model(str(path))


@contextmanager
def _with_its_own_code(path: Path) -> Iterator[None]:
    """A stored model and a candidate may use two versions of one module. Each must get its own."""
    flavours = MlflowModel.load(str(path)).flavors.values()
    folders = {path / flavour["code"] for flavour in flavours if flavour.get("code")}
    tops = {each.stem for folder in folders for each in folder.iterdir()} - {"heldonce"}

    def set_aside() -> dict[str, Any]:
        names = [name for name in sys.modules if name.split(".")[0] in tops]
        return {name: sys.modules.pop(name) for name in names}

    search_path, current = list(sys.path), set_aside()
    try:
        yield
    finally:
        set_aside()
        sys.modules.update(current)
        sys.path[:] = search_path


def declared_inputs(path: Path) -> list[str] | None:
    schema = MlflowModel.load(str(path)).get_input_schema()
    return list(schema.input_names()) if schema and schema.has_input_names() else None


def training_fingerprint(path: Path) -> str | None:
    facts = (MlflowModel.load(str(path)).metadata or {}).get("heldonce", {})
    return str(facts["fingerprint"]) if "fingerprint" in facts else None


def fetch_model(store: Store, uri: str, folder: Path, into: Path, key: Key) -> tuple[Path, str]:
    """The model's folder, and its URI with an alias replaced by the version that it names."""
    try:
        if not re.match(r"[a-z][a-z0-9+-]+:/", uri):
            path = folder / Path(uri).expanduser()
        else:
            with mlflow_client(store) as client:
                source = uri
                if found := re.fullmatch(r"models:/([^@/]+)(?:@(.+)|/(\d+))", uri):
                    name, alias, number = found.groups()
                    number = number or client.get_model_version_by_alias(name, alias).version
                    uri = f"models:/{name}/{number}"
                    source = client.get_model_version_download_uri(name, str(number))
                fetched = mlflow.artifacts.download_artifacts(
                    source, dst_path=str(into), tracking_uri=tracking_uri(store)
                )
                path = Path(fetched)
        if not (path / "MLmodel").is_file():
            raise FileNotFoundError(f"{path} holds no MLmodel file")
    except Exception as error:
        said = without_secrets(str(error)).split("\n")[0].rstrip(".")
        raise SettingError(
            key, f"cannot fetch the model: {said}. Give an MLflow model's URI or folder."
        ) from None
    return path, uri
