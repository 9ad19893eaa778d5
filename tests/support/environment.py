"""Paths, requirements and command results that tests share."""

import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from lab.agent import COMMAND as COMMAND

ROOT = Path(__file__).parents[2]


def require(is_available, description):
    """Skip the test unless `is_available`. In CI, which must run every test, fail it instead."""
    if is_available:
        return
    if os.environ.get("CI"):
        pytest.fail(f"needs {description}")
    pytest.skip(f"needs {description}")


def require_programs(*names):
    for name in names:
        require(shutil.which(name), f"the program {name}")


def require_public_data(relative_path):
    """Return a path under the directory of public captures and tables, which are not part of the repository.

    The directory is `$ARPWARDEN_TEST_DATA`, and then a missing path fails the test; or `../shared`, and it skips it.
    """
    configured_directory = os.environ.get("ARPWARDEN_TEST_DATA")
    path = Path(configured_directory or ROOT.parent / "shared", relative_path)
    if not path.exists():
        if configured_directory:
            pytest.fail(f"ARPWARDEN_TEST_DATA is set, but {path} does not exist")
        pytest.skip(f"needs the public data in {path}")
    return path


class Result(NamedTuple):
    """The exit status, standard output and standard error of one command."""

    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def summary(self):
        return self.lines[-1]

    def get_events(self, kind):
        return [line for line in self.lines if line.get("kind") == kind]

    def get_incidents(self, kind):
        """Return the `close` event of each incident of this kind."""
        return [event for event in self.get_events(kind) if event["event"] == "close"]

    def assert_usage_error(self, *expected_fragments):
        """Assert exit status 2, no output, and a one-line error message that contains each fragment."""
        assert self.status == 2, self
        assert self.out == ""
        assert self.err.count("\n") == 1, self.err
        for fragment in expected_fragments:
            assert fragment in self.err
