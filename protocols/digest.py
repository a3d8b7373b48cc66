"""The protocol's hash: what can change a result, and nothing else."""

import hashlib
import inspect
import json
import math
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from heldonce.errors import DataError, SettingError
from heldonce.protocols.files import files_of, local_copy
from heldonce.protocols.own_code import named_code, own_files
from heldonce.protocols.own_objects import described
from heldonce.protocols.protocol import Protocol, name_of, origin_of
from heldonce.protocols.schema import Section, Source

# Like `data`, the holdout's file counts by its rows, and not by where or how it is saved.
HOLDOUT_FILE = {"path": "declared"}


def digest_of(value: Any) -> str:
    text = json.dumps(plain(value), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def hashed_spec(protocol: Protocol) -> dict[str, Any]:
    """Defaults are dropped, so that a release which adds a key changes no digest."""
    spec: dict[str, Any] = plain(protocol)
    for key in ("name", "data", "final_fit", "monitor", "retrain", "card"):
        spec.pop(key, None)
    spec["version"] = protocol.version
    spec["split"] = spec.get("split", {}) | {"by": protocol.split_by}
    if protocol.split_by == "file":
        spec["split"]["holdout"] = HOLDOUT_FILE
    if protocol.contract.suite:
        spec["contract"]["suite"] = digest_of(read_suite(protocol))
    if protocol.contract.deployment:
        spec["contract"]["deployment"] = "declared"  # a path, and it only warns
    for name, source in protocol.compare.extra_sets.items():
        spec["compare"]["extra_sets"][name]["path"] = _content(protocol, name, source)
    if code := own_files(named_code(protocol), origin_of(protocol).folder):
        spec["code"] = code
    return spec


def protocol_of_hashed(spec: dict[str, Any]) -> Protocol:
    """Return the protocol of a `hashed_spec`, without the files that it names and its alias."""

    def without(keys: dict[str, Any], *dropped: str) -> dict[str, Any]:
        return {key: value for key, value in keys.items() if key not in dropped}

    contract = without(spec.get("contract", {}), "suite", "deployment")
    rule = without(spec.get("compare", {}), "extra_sets", "promote")
    return Protocol(**without(spec, "code") | {"contract": contract, "compare": rule})


def meaning_of(protocol: Protocol, spec: dict[str, Any]) -> str:
    """Return the digest of a `hashed_spec`, with objects' code taken by its syntax alone."""
    if all(isinstance(each, str) for each in named_code(protocol)):
        return digest_of(spec)
    bare = plain(protocol, bare=True)
    rails = {"guardrails": bare.get("compare", {}).get("guardrails")}
    parts = {key: bare.get(key) for key in ("candidates", "metric", "also")}
    return digest_of(spec | parts | {"compare": spec.get("compare", {}) | rails})


def _content(protocol: Protocol, name: str, source: Source) -> str:
    try:
        files = files_of(source, origin_of(protocol).folder)
    except DataError as error:
        raise SettingError(("compare", "extra_sets", name), str(error)) from None
    digests = []
    for file in files:
        with local_copy(file) as path:
            # Git may change line endings between clones.
            digests.append(hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest())
    return digest_of(sorted(digests))


def resolved_spec(protocol: Protocol) -> dict[str, Any]:
    """Every key, with the defaults filled in."""
    spec: dict[str, Any] = plain(protocol, defaults=True)
    spec["name"] = name_of(protocol)
    spec["split"]["by"] = protocol.split_by
    return spec


def read_suite(protocol: Protocol) -> list[dict[str, Any]]:
    """The expectations of `contract.suite`, without the ids that each export makes up."""
    if not protocol.contract.suite:
        return []
    path = origin_of(protocol).folder / protocol.contract.suite
    try:
        suite = json.loads(path.read_text(encoding="utf-8-sig"))
        return [_expectation(each, suite.get("suite_parameters")) for each in suite["expectations"]]
    except OSError as error:
        raise SettingError("contract.suite", f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise SettingError(
            "contract.suite",
            f"{path.name} is not a Great Expectations 1.x suite. Save `suite.to_json_dict()`.",
        ) from None


def _expectation(saved: dict[str, Any], parameters: dict[str, Any] | None) -> dict[str, Any]:
    found = {
        "type": saved["type"],
        "severity": saved.get("severity", "critical"),
        **saved["kwargs"],
    }
    uses = any(isinstance(each, dict) and "$PARAMETER" in each for each in found.values())
    return found | ({"suite_parameters": parameters} if uses and parameters else {})


def plain(value: Any, *, defaults: bool = False, bare: bool = False) -> Any:
    """JSON values for a spec, estimator objects included. 1 and 1.0 stay apart."""
    inner = partial(plain, defaults=defaults, bare=bare)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Section):
        return {
            field.alias or name: inner(getattr(value, name))
            for name, field in type(value).model_fields.items()
            if defaults or field.is_required() or not _is_default(getattr(value, name), field)
        }
    if isinstance(value, dict):
        return {str(key): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [inner(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=str)
    if isinstance(value, date | Path):
        return str(value)
    if inspect.isclass(value) or inspect.isroutine(value):
        return described(value, partial(plain, bare=bare), bare)
    if hasattr(value, "tolist"):
        return inner(value.tolist())
    return {"class": plain(type(value), bare=bare), "params": inner(_state(value))}


def _is_default(value: Any, field: Any) -> bool:
    return value is None if field.default is None else bool(value == field.default)


def _state(value: Any) -> Any:
    if hasattr(value, "get_params"):
        return value.get_params(deep=False)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    import joblib

    return joblib.hash(value)
