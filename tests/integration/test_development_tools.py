"""The benchmarks, lab scripts and fuzz targets, which use internal names and otherwise run only on request."""

from importlib import import_module

import pytest

from benchmarks import crashes
from fuzz import TARGET_NAMES
from tests.support.environment import ROOT

SCRIPT_MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for directory in ("benchmarks", "lab")
    for path in sorted((ROOT / directory).rglob("[!_]*.py"))
]


@pytest.mark.parametrize("name", SCRIPT_MODULES)
def test_script_can_be_imported(name):
    assert import_module(name).__doc__


@pytest.mark.parametrize("name", TARGET_NAMES)
def test_fuzz_target_accepts_its_seeds(name, tmp_path):
    target = import_module(f"fuzz.targets.{name}")
    seeds = list(target.build_seeds(tmp_path))
    assert seeds
    for seed in seeds:
        target.run_input(seed, tmp_path)


@pytest.mark.usefixtures("lab")  # the benchmark has the same requirements
def test_crash_benchmark_finds_no_fault():
    counts = crashes.run_kills(kills=1)
    assert counts["kills"] == 1
    assert [fault for fault in crashes.FAULTS if counts[fault]] == []
