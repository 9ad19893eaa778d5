"""Behaviour that all commands share."""

import subprocess
import sys

import pytest

from arpwarden.cli.parser import COMMANDS, build_parser
from tests.support import wire
from tests.support.environment import COMMAND, ROOT
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP

HIDDEN_CHARACTERS = "\u202e\u2028\u2029\x85\x9b\x7f\U000e0041"


def run_main(setup_code, arguments):
    script = f"import sys; from arpwarden.cli import main; {setup_code}; sys.exit(main({list(arguments)}))"
    return subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)


def list_imported_modules(*arguments):
    result = run_main("import atexit; atexit.register(lambda: print(*sys.modules))", arguments)
    return set(result.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_example_is_valid(command):
    arguments = COMMANDS[command].EXAMPLE.partition(" > ")[0].split()
    assert build_parser().parse_args([command, *arguments]).run is COMMANDS[command].run


def test_help_imports_no_heavy_module():
    assert not list_imported_modules("--help") & {"numpy", "yaml", "jinja2", "joblib", "importlib.metadata"}


def test_plain_replay_imports_no_optional_feature():
    modules = list_imported_modules("replay", "demo/ward.pcap")
    assert "numpy" in modules
    assert not modules & {"jinja2", "joblib", "tqdm"}


@pytest.mark.parametrize(
    ("module", "arguments", "expected_message"),
    [
        ("jinja2", ["replay", "demo/ward.pcap", "--html", "-"], "the required module jinja2 is missing: reinstall"),
        ("distributed", ["replay", "demo/ward.pcap", "--scheduler", "unused"], "with the extra 'dask'"),
    ],
)
def test_missing_module_is_attributed_to_core_or_extra(module, arguments, expected_message):
    result = run_main(f"sys.modules['{module}'] = None", arguments)
    assert result.returncode == 2
    assert expected_message in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("command", ["replay", "devices"])
def test_json_output_is_printable_ascii(run, tmp_path, command):
    name = f"eth{HIDDEN_CHARACTERS}é"
    (tmp_path / "capture").write_bytes(wire.build_pcapng(ATTACK, name=name.encode()))
    (tmp_path / "site.yaml").write_text(f"inventory: [{{ip: {GATEWAY_IP}, mac: '{GATEWAY}'}}]")
    result = run(command, tmp_path / "capture", "--json", "--config", tmp_path / "site.yaml")
    assert result.out.isascii()
    assert result.out.replace("\n", "").isprintable()
    assert result.lines[0]["segment"] == name


def test_broken_pipe_gives_no_traceback():
    command = f"'{COMMAND}' replay --json demo/ward.pcap | true"
    assert subprocess.run(command, shell=True, cwd=ROOT, capture_output=True).stderr == b""


def test_full_disk_gives_no_traceback():
    command = f"'{COMMAND}' replay --json demo/ward.pcap > /dev/full"
    result = subprocess.run(command, shell=True, cwd=ROOT, capture_output=True)
    assert result.returncode == 2
    assert result.stderr == b"arpwarden: output: No space left on device\n"
