"""Fitted models in MLflow's format: saving ours, and fetching the user's."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from heldonce.adapters.mlflow import portable
from heldonce.adapters.mlflow.client import mlflow_client, registry_uri, tracking_uri
from heldonce.adapters.mlflow.flavours import described_model, load_foreign
from heldonce.adapters.mlflow.signatures import input_example, signature_of
from heldonce.adapters.quiet import framework, hushed, without_secrets
from heldonce.adapters.storage.database import with_driver
from heldonce.adapters.storage.pickles import new_classes
from heldonce.adapters.storage.store import FORMAT, Store
from heldonce.core.fitting.foreign import Foreign
from heldonce.core.model import Model
from heldonce.errors import Key, ProtocolError, SettingError
from heldonce.protocols.own_code import imports_of

_TO_PREDICT = ("cloudpickle", "numpy", "pandas", "scikit-learn", "scipy")
_PICKLE = Path("data/model.pkl")
PICKLES = "MLFLOW_ALLOW_PICKLE_DESERIALIZATION"
# MLflow takes most of a second to check pins that we have just read, unless their marker is false.
_UNCHECKED = '; os_name == ""'
_SAVED_WITH = {
    "sklearn_version": "scikit-learn",
    "xgb_version": "xgboost",
    "lgb_version": "lightgbm",
    "catboost_version": "catboost",
}


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def _further_libraries(modules: Iterable[str]) -> set[str]:
    """Name the libraries of these modules, beyond those that every model needs.

    The map of all installed libraries takes a second to make, so it is made only for a stranger.
    """
    usual = {*_TO_PREDICT, *sys.stdlib_module_names, "sklearn", "pyarrow", "heldonce", ""}
    tops = {module.split(".")[0] for module in modules} - usual
    return {name for top in tops for name in _distributions().get(top, ())}


def versions(code: Iterable[Any] = ()) -> dict[str, str]:
    """Of the libraries that a fit depends on, those that `code` comes from included."""
    named = _further_libraries(str(getattr(each, "__module__", "")) for each in code)
    found = {name: metadata.version(name) for name in sorted({*_TO_PREDICT, *named, "heldonce"})}
    return found | {"python": ".".join(map(str, sys.version_info[:3]))}


def save_model(
    store: Store,
    model: Model,
    shipped: set[str],
    sources: Callable[[set[str]], Mapping[str, bytes]],
    **facts: Any,
) -> str:
    """Store a model as an MLflow folder.

    `shipped` names the user's packages that can travel as files. Given the modules that the model
    imports, `sources` returns those of their files that must.
    """
    facts = {"format": FORMAT, "version": metadata.version("heldonce"), **facts}
    example, signature = input_example(model), signature_of(model)

    def write(path: Path) -> None:
        with store.scratch() as scratch:
            modules = portable.dump(model, scratch / _PICKLE.name, shipped)
            own_code = sources({each for each in modules if each.split(".")[0] in shipped})
            for name, source in own_code.items():
                (scratch / "code" / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / "code" / name).write_bytes(source)
                modules |= set(imports_of(source, ())) if name.endswith(".py") else set()
            portable.write_package(scratch / "code")
            # With this flavour too, `mlflow.sklearn.load_model` gives the model itself.
            described = (
                framework("mlflow.models")
                .Model()
                .add_flavor(
                    "sklearn",
                    pickled_model=str(_PICKLE),
                    serialization_format="cloudpickle",
                    sklearn_version=metadata.version("scikit-learn"),
                    code="code",
                )
            )
            framework("mlflow.pyfunc").save_model(
                str(path),
                loader_module=portable.in_copy(portable.LOADER),
                data_path=str(scratch / _PICKLE.name),
                code_paths=[str(each) for each in (scratch / "code").iterdir()],
                mlflow_model=described,
                signature=signature,
                input_example=example
                if len(example.columns) and not model.rule.problem.layout
                else None,
                pip_requirements=[
                    f"{each}{_UNCHECKED}" for each in _requirements(modules - shipped)
                ],
                metadata={"heldonce": facts, "features": list(model.features)},
            )
        for file in (path / "requirements.txt", path / "conda.yaml"):
            file.write_text(file.read_text().replace(_UNCHECKED, ""))

    with hushed("mlflow"):
        return store.put("model", write)


def _requirements(modules: Iterable[str]) -> list[str]:
    """Pin each library that the model imports. An index may serve a stranger's `heldonce`."""
    names = sorted({*_TO_PREDICT, "mlflow", "pyarrow", *_further_libraries(modules)})
    return [f"{name}=={metadata.version(name)}" for name in names]


def load_model(path: Path) -> Model | Foreign:
    """Load one of our models, or a user's."""
    with _opened(path) as model:
        return model


@contextmanager
def _opened(path: Path) -> Iterator[Model | Foreign]:
    facts = _facts(path)
    if facts and not _may_unpickle():
        raise ProtocolError(
            f"{PICKLES} is false, and a model that heldonce fitted is a pickle, so it was not "
            "loaded. Set the variable to true if you trust where the model came from."
        )
    with hushed("mlflow"), _with_its_own_code(path), new_classes():
        if facts.get("format", 1) == 1:
            yield load_foreign(path)
        else:
            sys.path.insert(0, str(path / "code"))
            yield portable.load(path / _PICKLE)


def _may_unpickle() -> bool:
    return bool(getattr(framework("mlflow.environment_variables"), PICKLES).get())


def try_alone(store: Store, reference: str, rows: Any) -> None:
    """Load a stored model with only its own copy of the user's code, and let it predict any
    `rows`."""
    if _may_unpickle():
        with store.scratch() as scratch:
            copy = shutil.copytree(store.path(reference), scratch / "model")
            with _opened(copy) as model:
                assert isinstance(model, Model)
                if rows is not None:
                    model.prediction(rows)


def other_versions(path: Path) -> str:
    """Say which libraries saved a model in another version than is installed, and the way on."""
    said = []
    for flavour in described_model(path).flavors.values():
        for key, library in _SAVED_WITH.items():
            with suppress(metadata.PackageNotFoundError):
                if key in flavour and (here := metadata.version(library)) != flavour[key]:
                    said.append(f"It was saved with {library} {flavour[key]}, and this is {here}.")
    way = (
        "Save it again with this version, or write its predictions to a column where it runs, and "
        "name that under `predictions`"
    )
    return " ".join([*dict.fromkeys(said), way]) if said else ""


def load_for_user(path: Path) -> Any:
    """Load a model as its flavour does, for `result.model`."""
    model = load_model(path)
    if isinstance(model, Model):
        return model
    return (
        framework("mlflow.pyfunc").load_model(str(path))
        if model.estimator is None
        else model.estimator
    )


@contextmanager
def _with_its_own_code(path: Path) -> Iterator[None]:
    """A stored model and a candidate may use two versions of one module. Each must get its own."""
    flavours = described_model(path).flavors.values()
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


def _facts(path: Path) -> dict[str, Any]:
    return dict((described_model(path).metadata or {}).get("heldonce", {}))


def training_fingerprint(path: Path) -> str | None:
    return _facts(path).get("fingerprint")


def fetch_model(store: Store, uri: str, folder: Path, into: Path, key: Key) -> tuple[Path, str]:
    """The model's folder, and its URI with an alias replaced by the version that it names."""
    try:
        if not re.match(r"[a-z][a-z0-9+-]+:/", uri):
            path = folder / Path(uri).expanduser()
        else:
            with mlflow_client(store, registry=uri.startswith("models:")) as client:
                source, registry = uri, registry_uri(store)
                if found := re.fullmatch(r"models:/([^@/]+)(?:@(.+)|/(\d+))", uri):
                    name, alias, number = found.groups()
                    number = number or client.get_model_version_by_alias(name, alias).version
                    source = uri = f"models:/{name}/{number}"
                    # Databricks hands out the credentials for its storage by the model's name.
                    if not registry.startswith(("databricks", "uc:")):
                        source = client.get_model_version_download_uri(name, str(number))
                fetched = framework("mlflow.artifacts").download_artifacts(
                    source,
                    dst_path=str(into),
                    tracking_uri=with_driver(tracking_uri(store)),
                    registry_uri=with_driver(registry),
                )
                path = Path(fetched)
        if not (path / "MLmodel").is_file():
            raise FileNotFoundError(f"{path} holds no MLmodel file")
    except Exception as error:
        said = re.split(r"\n| Nothing is lost", without_secrets(str(error)))[0].rstrip(".")
        raise SettingError(
            key, f"cannot fetch the model: {said}. Give an MLflow model's URI or folder."
        ) from None
    return path, uri
