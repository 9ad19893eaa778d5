"""Fixtures and sample sources for tests that install plugins."""

import os
import re
import subprocess
import sys

import pytest

from arpwarden import incident_kinds
from arpwarden.plugin import registry
from tests.support.environment import ROOT

GUIDE = (ROOT / "docs/plugins.md").read_text()
GUIDE_FILES = dict(re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)```", GUIDE, re.DOTALL))
GUIDE_RESPONDER = GUIDE_FILES["shout.py"]


@pytest.fixture
def plugin_directory(tmp_path, monkeypatch):
    """Use a temporary plugin directory, and `tmp_path` as the working directory."""
    directory = tmp_path / "lib/plugins"
    monkeypatch.setenv("ARPWARDEN_PLUGINS", str(directory))
    monkeypatch.chdir(tmp_path)
    original_umask = os.umask(0o022)
    yield directory
    os.umask(original_umask)


@pytest.fixture
def run_isolated(run, plugin_directory):
    """Like `run`, but unload the added plugins after each command, as if it had been a separate process."""

    def run_command(*arguments):
        original_import_path = sys.path.copy()
        original_plugins = set(registry.loaded)
        original_kinds = incident_kinds._registry.copy()
        try:
            return run(*arguments)
        finally:
            sys.path[:] = original_import_path
            for name in registry.loaded.keys() - original_plugins:
                del registry.loaded[name]
            incident_kinds._registry.clear()
            incident_kinds._registry.update(original_kinds)
            for name, module in list(sys.modules.items()):
                if str(vars(module).get("__file__")).startswith(str(plugin_directory)):
                    del sys.modules[name]

    return run_command


def run_plugin_tests(project_directory):
    """Run pytest in a plugin's project as its author would; raise unless there are tests and all of them pass."""
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"]
    subprocess.run(command, cwd=project_directory, check=True)
