"""The published JSON Schema of events."""

import json

import pytest
from jsonschema import Draft202012Validator

from integrations.schema import SCHEMA_PATH, generate_schema
from tests.support.event_schema import assert_matches_schema
from tests.support.responders import PLUGIN_KIND, SPOOF, build_event
from tests.support.wire import ATTACK


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(SCHEMA_PATH.read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_published_schema_is_current():
    assert SCHEMA_PATH.read_text() == generate_schema(), "run `make schema`"


def test_schema_accepts_replay_output(validator, replay):
    lines = replay(ATTACK).lines
    assert len(lines) > 1
    assert [line for line in lines if not validator.is_valid(line)] == []


def test_schema_accepts_plugin_kind(validator):
    assert validator.is_valid(json.loads(build_event(1, kind=PLUGIN_KIND.name).to_json()))


@pytest.mark.parametrize(
    "invalid_fields",
    [{"kind": "No kind"}, {"schema": 2}, {"ip": "x"}, {"owner_mac": "00:00:5E:00:53:66"}, {"time": "1"}],
)
def test_schema_rejects_invalid_value(validator, invalid_fields):
    record = json.loads(SPOOF.to_json()) | invalid_fields
    assert not validator.is_valid(record)
    with pytest.raises(AssertionError):
        assert_matches_schema(record)
