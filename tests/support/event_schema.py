"""Validates events against the published JSON Schema."""

import json
from functools import cache
from pathlib import Path

_validated_values = set()


@cache
def _load_validators():
    from jsonschema import Draft202012Validator

    schema = json.loads((Path(__file__).parents[2] / "integrations" / "events.schema.json").read_text())
    definitions = schema["$defs"]
    return {name: Draft202012Validator(definition | {"$defs": definitions}) for name, definition in definitions.items()}


def assert_matches_schema(record):
    """Each distinct value of a field is validated once, since a flood yields thousands of similar events."""
    name = {"summary": "Summary", "total": "Total"}.get(record["event"], "Event")
    validator = _load_validators()[name]
    fields = validator.schema["properties"]
    assert set(validator.schema["required"]) <= record.keys()
    assert record.keys() <= fields.keys(), "run `make schema`"
    for field, value in record.items():
        if (key := (name, field, repr(value))) not in _validated_values:
            assert validator.evolve(schema=fields[field]).is_valid(value), f"{field} violates the schema in {record}"
            _validated_values.add(key)


def assert_lines_match_schema(output):
    for line in output.split("\n"):
        if line.startswith('{"event":'):
            assert_matches_schema(json.loads(line))
