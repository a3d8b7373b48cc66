"""Writes the protocol's JSON Schema, for editors. `make schema` runs it."""

import json
from pathlib import Path
from typing import Any

from heldonce.core.metrics import CATALOG
from heldonce.protocols.schema import Spec

FILE = Path(__file__).parent.parent / "protocols" / "protocol.schema.json"


def protocol_schema() -> dict[str, Any]:
    """Return pydantic's schema, with what only a file or only the core can know."""
    text = json.dumps(Spec.model_json_schema(ref_template="#/definitions/{model}"))
    names = {"$ref": "#/definitions/MetricName"}
    schema = json.loads(text.replace('{"enum": ["METRICS"]}', json.dumps(names)))
    sections = schema["definitions"] = schema.pop("$defs")
    sections["MetricName"] = {"enum": sorted(CATALOG)}
    sections["MetricSpec"]["anyOf"] = [
        {"required": ["name"], "properties": {"name": names}},
        {"required": ["function", "higher_is_better"]},
    ]
    schema["required"].insert(0, "version")
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **schema,
        "title": "heldonce protocol",
    }


if __name__ == "__main__":
    FILE.write_text(json.dumps(protocol_schema(), indent=2) + "\n", encoding="utf-8")
