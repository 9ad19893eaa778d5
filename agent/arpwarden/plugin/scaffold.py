"""Generates the project of a working plugin from `templates/`: module, test, metadata and sample input."""

import shlex
from pathlib import Path
from string import Template

from arpwarden import testing
from arpwarden.config.loader import load_config
from arpwarden.errors import InputError
from arpwarden.incident_kinds import list_kinds
from arpwarden.plugin.base import API_VERSION
from arpwarden.plugin.names import get_module_name, validate_plugin_name
from arpwarden.plugin.registry import list_environment_plugins

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
RESERVED_MODULE_NAMES = ("arpwarden_plugins", "arpwarden_training")
DEMO_ARGUMENTS = {
    "responder": "replay {directory}/attack.pcap --respond {name}",
    "actor": "replay {directory}/attack.pcap --respond {name}",
    "inspector": "replay {directory}/attack.pcap --config {directory}/config.yaml",
    "detector": "replay {directory}/attack.pcap --config {directory}/config.yaml",
    "extractor": "replay {directory}/attack.pcap --config {directory}/config.yaml",
    "source": "replay {directory}/attack.txt --source {name}",
}


def write_scaffold(project_directory: Path, kind: str) -> list[str]:
    """Create a plugin of `kind` that is named after `project_directory`.

    Return the shell commands that install it and run it on its sample input.
    """
    name = project_directory.name
    validate_plugin_name(name)
    if name in list_environment_plugins() or get_module_name(name) in RESERVED_MODULE_NAMES:
        raise InputError(f"the name '{name}' is already in use; choose another")
    if kind == "inspector" and name in _list_reserved_kind_names():
        raise InputError(f"'{name}' is the name of a built-in incident kind; choose another")
    is_empty_directory = project_directory.is_dir() and not any(project_directory.iterdir())
    if project_directory.exists() and not is_empty_directory:
        raise InputError(f"{project_directory} already exists and is not an empty directory")

    project_directory.mkdir(parents=True, exist_ok=True)
    _render_templates(project_directory, kind)
    _write_sample_input(project_directory, kind)

    # pip takes a relative path without `./` for the name of a package in the index.
    quoted_path = shlex.quote(str(project_directory) if project_directory.is_absolute() else f"./{project_directory}")
    return [
        f"sudo arpwarden plugins add {quoted_path}    # or: pip install {quoted_path}",
        "arpwarden " + DEMO_ARGUMENTS[kind].format(directory=quoted_path, name=name),
    ]


def _list_reserved_kind_names() -> list[str]:
    load_config(None)  # registers the kinds of the built-in plugins
    return ["suppressed", *(kind.name for kind in list_kinds())]  # `suppressed` is a key beside the kinds in reports


def _render_templates(project_directory: Path, kind: str) -> None:
    name = project_directory.name
    module_name = get_module_name(name)
    substitutions = {
        "name": name,
        "module": module_name,
        "Class": name.title().replace("_", "").replace("-", "") + kind.title(),
        "api": API_VERSION,
    }
    for template_path in (TEMPLATE_DIRECTORY / "pyproject.toml.in", *(TEMPLATE_DIRECTORY / kind).glob("*.in")):
        content = Template(template_path.read_text()).substitute(substitutions)
        file_name = template_path.stem.replace("plugin", module_name)
        (project_directory / file_name).write_text(content)


def _write_sample_input(project_directory: Path, kind: str) -> None:
    traffic = testing.scanning() if kind in ("inspector", "extractor") else testing.spoofing()
    if kind == "source":
        lines = (f"{time:.3f} {frame.hex()}\n" for time, frame in traffic)
        (project_directory / "attack.txt").write_text("".join(lines))
    else:
        (project_directory / "attack.pcap").write_bytes(testing.pcap(traffic))
