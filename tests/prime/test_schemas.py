import json
import shutil
import subprocess
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from prime.schemas import PUBLISHED, schema_text
from tests.support.learning import records

SCHEMAS = Path(__file__).parents[2] / "schemas"


def is_accepted(kind, record):
    try:
        return bool(PUBLISHED[kind].model_validate(record, strict=True))
    except ValidationError:
        return False


@pytest.mark.parametrize("kind", PUBLISHED)
def test_the_published_schema_is_the_models_and_both_judge_its_vectors_alike(kind):
    text = (SCHEMAS / f"{kind}.schema.json").read_text()
    assert text == schema_text(kind), "run `python -m prime.schemas schemas`"
    validator, vectors = Draft202012Validator(json.loads(text)), records(SCHEMAS / f"vectors/{kind}.jsonl")
    assert {vector["valid"] for vector in vectors} == {True, False}
    for vector in vectors:
        assert validator.is_valid(vector["record"]) == is_accepted(kind, vector["record"]) == vector["valid"], vector


def test_ajv_agrees():
    if not shutil.which("node") or not (SCHEMAS / "node_modules/ajv").is_dir():
        pytest.skip("it needs Node and ajv; run schemas/check")
    done = subprocess.run(["node", SCHEMAS / "check.mjs"], capture_output=True, text=True, check=False)
    count = sum(len(records(path)) for path in SCHEMAS.glob("vectors/*"))
    assert (done.returncode, done.stdout) == (0, f"ajv judged {count} vectors\n"), done.stderr
