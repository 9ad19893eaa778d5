"""Converts a wheel, a single module or a project directory to the layout of an installed package, with no build."""

import re
import shutil
import stat
import tomllib
import zipfile
import zlib
from pathlib import Path

import msgspec
from packaging.tags import sys_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from arpwarden.config.validation import ConfigLocation, convert
from arpwarden.errors import InputError
from arpwarden.files import read_text
from arpwarden.plugin.directory import ENTRY_POINT_GROUP, walk_tree
from arpwarden.plugin.names import MODULE_PREFIX, get_module_name, validate_plugin_name

MAX_UNPACKED_BYTES = 512 << 20


class ProjectMetadata(msgspec.Struct, rename="kebab"):
    """The keys of the `[project]` table in pyproject.toml that the installer uses."""

    name: str
    version: str = "0"
    requires_python: str = ""
    dependencies: list[str] = []
    entry_points: dict[str, dict[str, str]] = {}


def unpack_package(source: Path, target_directory: Path) -> None:
    """Write the modules of `source` and a `.dist-info` directory to `target_directory`, which must be empty."""
    _reject_world_writable(source.resolve(strict=True))
    if source.is_dir():
        _copy_project(source, target_directory)
    elif source.suffix == ".whl":
        _extract_wheel(source, target_directory)
    elif source.suffix == ".py":
        _copy_module(source, target_directory)
    else:
        raise InputError("expected a wheel (.whl), a Python file (.py) or a project directory")


def _reject_world_writable(path: Path) -> None:
    """Raise `InputError` if any user could have replaced `path` since the administrator reviewed it."""
    for component in (path, *path.parents):
        mode = component.stat().st_mode
        is_sticky_parent = component != path and mode & stat.S_ISVTX
        if mode & stat.S_IWOTH and not is_sticky_parent:
            raise InputError(f"{component} is writable by other users; run chmod go-w on it")


def _extract_wheel(wheel_path: Path, target_directory: Path) -> None:
    try:
        *_, tags = parse_wheel_filename(wheel_path.name)
        if tags.isdisjoint(sys_tags()):
            raise InputError(f"wheel is for another Python version or platform; this host is {next(sys_tags())}")
        with zipfile.ZipFile(wheel_path) as wheel:
            if sum(member.file_size for member in wheel.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"unpacked size exceeds the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
            # zipfile creates no links, ignores the stored modes, and strips `..` and `/` from member names.
            wheel.extractall(target_directory)
    except (InvalidWheelFilename, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"invalid wheel: {error}") from None
    for scheme in ("purelib", "platlib"):
        for library_directory in list(target_directory.glob(f"*.data/{scheme}")):
            shutil.copytree(library_directory, target_directory, dirs_exist_ok=True)


def _copy_module(module_path: Path, target_directory: Path) -> None:
    plugin_name = module_path.stem.lower().removeprefix(MODULE_PREFIX)
    validate_plugin_name(plugin_name)
    module_name = get_module_name(plugin_name)
    shutil.copyfile(module_path, target_directory / f"{module_name}.py")
    project = ProjectMetadata(f"arpwarden-{plugin_name}", entry_points={ENTRY_POINT_GROUP: {plugin_name: module_name}})
    _write_dist_info(project, target_directory)


def _copy_project(project_directory: Path, target_directory: Path) -> None:
    """Copy the top-level modules and packages that the project's entry points refer to."""
    project = _read_project_metadata(project_directory / "pyproject.toml")
    references = project.entry_points[ENTRY_POINT_GROUP].values()
    for module_name in {re.split(r"\W", reference)[0] for reference in references}:
        module_path = _find_module(project_directory, module_name)
        for path in walk_tree(module_path):
            if path.is_file() and path.parent.name != "__pycache__":
                _reject_world_writable(path.resolve())
                destination = target_directory / path.relative_to(module_path.parent)
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, destination)
    _write_dist_info(project, target_directory)


def _read_project_metadata(path: Path) -> ProjectMetadata:
    if not path.is_file():
        raise InputError("directory has no pyproject.toml; `arpwarden plugins new` creates a project")
    _reject_world_writable(path.resolve())
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path.name}: {error}") from None
    project = convert(document.get("project", {}), ProjectMetadata, ConfigLocation(path.name))
    if not project.entry_points.get(ENTRY_POINT_GROUP):
        raise InputError(f"{path.name} declares no plugin under [project.entry-points.{ENTRY_POINT_GROUP}]")
    return project


def _find_module(project_directory: Path, module_name: str) -> Path:
    """Return the file or package directory of `module_name`, in the flat layout or the src layout."""
    for source_root in (project_directory, project_directory / "src"):
        for path in (source_root / f"{module_name}.py", source_root / module_name):
            if module_name and path.exists():
                return path
    raise InputError(f"module '{module_name}' not found; if the project needs a build step, add its wheel instead")


def _write_dist_info(project: ProjectMetadata, target_directory: Path) -> None:
    headers = [
        "Metadata-Version: 2.1",
        f"Name: {project.name}",
        f"Version: {project.version}",
        f"Requires-Python: {project.requires_python}",
        *(f"Requires-Dist: {requirement}" for requirement in project.dependencies),
    ]
    entry_points = [f"{name} = {reference}" for name, reference in project.entry_points[ENTRY_POINT_GROUP].items()]
    normalised_name = re.sub(r"[^a-z0-9]+", "_", project.name.lower())
    dist_info = target_directory / f"{normalised_name}-0.dist-info"
    dist_info.mkdir()
    _write_lines(dist_info / "METADATA", headers)
    _write_lines(dist_info / "entry_points.txt", [f"[{ENTRY_POINT_GROUP}]", *entry_points])


def _write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
