"""How tables and records are written into the store. Each carries a format version."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from heldonce.adapters.storage.store import FORMAT, Store
from heldonce.core.arrays import Integers
from heldonce.core.prediction import Prediction
from heldonce.core.splitting.recognition import Fingerprint
from heldonce.core.text import TEXT
from heldonce.results.record import Kind, dumps, read_record


def put_table(store: Store, name: str, frame: pd.DataFrame, **facts: Any) -> str:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    table = table.replace_schema_metadata({"heldonce": json.dumps({"format": FORMAT, **facts})})
    return store.put(f"{name}.parquet", lambda path: pq.write_table(table, path))


def get_table(store: Store, reference: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    table = pq.read_table(store.verified(reference))
    # pandas 2 would read text as objects.
    texts = dict.fromkeys((pa.string(), pa.large_string()), TEXT)
    return table.to_pandas(types_mapper=texts.get), json.loads(table.schema.metadata[b"heldonce"])


def facts_of(store: Store, reference: str) -> dict[str, Any]:
    """Return what a stored table says about itself, without reading its rows."""
    return dict(json.loads(pq.read_schema(store.verified(reference)).metadata[b"heldonce"]))


def put_json(store: Store, name: str, value: Any) -> str:
    return store.put_text(f"{name}.json", dumps(value))


def get_json(store: Store, reference: str) -> Any:
    return json.loads(store.verified(reference).read_text(encoding="utf-8"))


def put_fingerprint(store: Store, rows: Fingerprint, sides: Integers) -> str:
    columns = {f"cells:{name}": cells for name, cells in rows.cells.items()}
    frame = pd.DataFrame(columns | {"side": sides}, copy=False)
    return put_table(store, "fingerprint", frame, roles=rows.roles)


def get_fingerprint(store: Store, reference: str) -> tuple[Fingerprint, Integers]:
    frame, facts = get_table(store, reference)
    sides = frame.pop("side").to_numpy()
    cells = {name.removeprefix("cells:"): frame[name].to_numpy() for name in frame}
    return Fingerprint(cells, facts["roles"]), sides


def prediction_columns(
    predictions: Mapping[str, Prediction], decisions: tuple[Any, ...]
) -> dict[str, Any]:
    """Columns such as `forest.decision` and `forest.probability.yes`."""
    columns: dict[str, Any] = {}
    for model, prediction in predictions.items():
        for form, array in prediction.parts().items():
            names = _column_names(model, form, array.shape[-1], decisions)
            if form == "decisions":
                array = np.array([str(each) for each in decisions])[array]
            columns |= dict(zip(names, array.reshape(len(array), -1).T, strict=True))
    return columns


def predictions_from(
    frame: pd.DataFrame, models: list[str], classes: int, decisions: tuple[Any, ...]
) -> dict[str, Prediction]:
    found = {}
    for model in models:
        parts = {}
        for form in _SINGULAR:
            names = _column_names(model, form, classes, decisions)
            if names and names[0] in frame:
                parts[form] = frame[names if len(names) > 1 else names[0]].to_numpy()
        if "decisions" in parts:
            labels = pd.Index([str(each) for each in decisions])
            parts["decisions"] = labels.get_indexer(parts["decisions"]).astype(np.int16)
        found[model] = Prediction(**parts)
    return found


_SINGULAR = {
    "decisions": "decision",
    "probabilities": "probability",
    "scores": "score",
    "values": "value",
    "bounds": "bound",
}


def _column_names(model: str, form: str, classes: int, decisions: tuple[Any, ...]) -> list[str]:
    stem = f"{model}.{_SINGULAR[form]}"
    if form in ("decisions", "values"):
        return [stem]
    return [
        f"{stem}.{end}" for end in (("low", "high") if form == "bounds" else decisions[:classes])
    ]


def get_record(store: Store, kind: type[Kind], reference: str) -> Kind:
    return read_record(kind, get_json(store, reference))
