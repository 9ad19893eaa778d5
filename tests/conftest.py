"""Markers and fixtures that all tests share."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from arpwarden.cli import main
from lab import Lab
from lab.agent import Agent
from tests.support import wire
from tests.support.environment import Result, require, require_programs
from tests.support.event_schema import assert_lines_match_schema

TESTS_DIRECTORY = Path(__file__).parent
FAILED_STEP = pytest.StashKey[str]()
MARKERS = {
    "unit": "in tests/unit, which mirrors the modules",
    "integration": "in tests/integration: the CLI, replay, plugins and training",
    "system": "in tests/system: live capture, pinning and the Debian packages",
    "root": "uses the lab, whose network namespaces require root",
    "ordered": "depends on the previous tests of its module, and is skipped once one of them has failed",
}

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_configure(config):
    for name, description in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {description}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each test with its directory, and keep a module's tests on one xdist worker, to share its fixtures."""
    for item in items:
        item.add_marker(item.path.relative_to(TESTS_DIRECTORY).parts[0])
        if "lab" in item.fixturenames:
            item.add_marker("root")
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and item.get_closest_marker("ordered"):
        item.parent.stash[FAILED_STEP] = item.name
    # pytest-xdist cannot send an undecodable file name in a captured log between processes.
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report


def pytest_runtest_setup(item):
    if failed_step := item.parent.stash.get(FAILED_STEP, None):
        pytest.skip(f"depends on {failed_step}, which failed")


@pytest.fixture
def run(capsys):
    """Return a function that runs the CLI in this process, and validates its JSON lines against the event schema."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        result = Result(status, *capsys.readouterr())
        assert_lines_match_schema(result.out)
        return result

    return run


@pytest.fixture
def replay(run, tmp_path):
    """Return a function that replays `capture` (file content, or timestamped frames) with the YAML text `config`."""

    def replay(capture, *arguments, config=None, as_json=True):
        path = tmp_path / "capture"
        path.write_bytes(capture if isinstance(capture, bytes) else wire.build_pcap(capture))
        if config is not None:
            (tmp_path / "site.yaml").write_text(config)
            arguments += ("--config", tmp_path / "site.yaml")
        if as_json:
            arguments += ("--json",)
        return run("replay", path, *arguments)

    return replay


@pytest.fixture
def lab():
    require(os.geteuid() == 0, "root, for network namespaces")
    require_programs("ip", "ping")
    with Lab() as lab:
        yield lab


@pytest.fixture
def start_agent(lab, tmp_path):
    """Return a function that starts an agent on the gateway; by default it pins, and has the monitor in `inventory`."""

    def start_agent(*arguments, **settings):
        monitor = {"ip": lab.monitor.address, "mac": lab.monitor.mac, "name": "monitor", "critical": True}
        settings.setdefault("inventory", [monitor])
        agent = Agent(lab.gateway, tmp_path, **settings).start(*arguments)
        assert "listening on" in agent.stderr
        return agent

    return start_agent
