"""Benign scenarios and attacks, each from several sensor positions. tests/cases/README.md explains how to add one."""

import pytest

from tests.support.scenario import list_cases
from tests.support.scenario.expected import Expectation
from tests.support.scenario.runner import CaseRunner
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, MONITOR_IP


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return CaseRunner(tmp_path_factory.mktemp("cases"))


@pytest.mark.parametrize("case", list(list_cases()), ids=lambda case: case.name)
def test_case_gives_expected_incidents(case, runner):
    failures = runner.find_failures(case)
    if case.known_failure:
        assert failures, "the case passes: remove its known_failure"
        assert [failure for failure in failures if failure.startswith("false spoof")] == []
        pytest.xfail(case.known_failure)
    assert failures == []


@pytest.mark.parametrize(
    ("overrides", "expected_categories"),
    [
        ([{}], []),
        ([], ["missed spoof"]),
        ([{"kind": "conflict"}], ["unexpected", "missed spoof"]),
        ([{"suspect_mac": GATEWAY}, {}], ["false spoof"]),
        ([{}, {"incident": "b", "ip": MONITOR_IP}], ["false spoof"]),
        ([{}, {"incident": "b", "kind": "scan"}], ["unexpected"]),
        ([{}, {"incident": "b"}], ["unexpected"]),
    ],
)
def test_expectation_reports_every_deviation(overrides, expected_categories):
    fields = {"ip": GATEWAY_IP, "suspect_mac": LAPTOP}
    event = {"event": "open", "incident": "a", "kind": "spoof", "severity": "high", "suppressed": None} | fields
    failures = Expectation("mirror", [fields], []).find_failures([event | override for override in overrides])
    assert [failure.partition(":")[0] for failure in failures] == expected_categories
