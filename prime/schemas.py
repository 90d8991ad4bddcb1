"""Generates the published JSON Schemas. `python -m prime.schemas FOLDER` writes them."""

import json
import sys
from pathlib import Path

from pydantic import BaseModel

from bridges.learning.records import MODELS
from prime.event_hooks.payload import HookEvent

PUBLISHED: dict[str, type[BaseModel]] = {**MODELS, "hook-event": HookEvent}


def schema_text(kind: str) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **PUBLISHED[kind].model_json_schema()}
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    for name in PUBLISHED:
        Path(sys.argv[1], f"{name}.schema.json").write_text(schema_text(name))
