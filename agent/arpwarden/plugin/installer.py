"""Installs packages in the plugin directory and removes them, without pip or a network.

A package is unpacked and imported in a staging directory first, so one that fails to load replaces nothing.
"""

import compileall
import os
import platform
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder
from importlib.metadata import Distribution, PackageNotFoundError, distributions, version
from pathlib import Path
from pkgutil import iter_modules
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from arpwarden.errors import InputError, suggest_spelling
from arpwarden.files import require_writable_directory
from arpwarden.plugin.directory import (
    get_entry_points,
    get_plugin_directory,
    list_added_packages,
    require_secure_permissions,
)
from arpwarden.plugin.registry import list_environment_plugins, load
from arpwarden.plugin.unpack import unpack_package


class MissingDependencyError(InputError):
    """A package requires another that is not installed in a matching version."""


def install_packages(sources: Sequence[Path]) -> Iterator[str]:
    """Install wheels, modules and project directories, and yield a message for each.

    `sources` may be in any order: a package with a missing dependency is retried after the others.
    """
    deferred: dict[Path, MissingDependencyError] = {}
    for source in dict.fromkeys(sources):
        try:
            yield _install_package(source)
        except MissingDependencyError as error:
            deferred[source] = error
    if not deferred:
        return
    if deferred.keys() == set(sources):
        raise deferred[sources[0]]
    yield from install_packages(list(deferred))


def uninstall_package(name: str) -> str:
    """Remove the package that has the name `name` or provides the plugin `name`, and return the package's name."""
    packages = list_added_packages()
    directories = {directory.name: directory for directory in packages}
    for directory, package in packages.items():
        directories |= dict.fromkeys(get_entry_points(package).names, directory)
    package_directory = directories.get(name) or directories.get(canonicalize_name(name))
    if package_directory is None:
        if name in list_environment_plugins():
            raise InputError(f"'{name}' was not installed by `plugins add`: it is built in, or was installed by pip")
        hint = suggest_spelling(name, directories) if directories else "the directory is empty"
        raise InputError(f"'{name}' is not in {get_plugin_directory()}; {hint}")
    _require_write_access()
    if package_directory.is_symlink():
        package_directory.unlink()
    else:
        shutil.rmtree(package_directory)
    return package_directory.name


def _install_package(source: Path) -> str:
    with _create_staging_directory() as staging_directory:
        unpacked_directory = staging_directory / "new"
        unpacked_directory.mkdir()
        try:
            unpack_package(source, unpacked_directory)
            package = _read_package_metadata(unpacked_directory)
            package_name = canonicalize_name(package.name, validate=True)
            bundled_package = next(iter(distributions(name=package.name)), None)
            if bundled_package and not get_entry_points(package):
                return f"Skipped {package_name}: arpwarden already includes version {bundled_package.version}."
            destination = get_plugin_directory() / package_name
            plugin_descriptions = _validate_package(package, unpacked_directory, destination)
        except InputError as error:
            raise type(error)(f"{source}: {error}") from None
        except (OSError, ValueError) as error:  # `packaging` raises ValueError for invalid metadata
            raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}") from None
        # The service has no write access here, so it cannot cache bytecode itself.
        compileall.compile_dir(unpacked_directory, ddir=destination, quiet=2, force=True)
        if destination.exists():
            destination.rename(staging_directory / "old")
        unpacked_directory.rename(destination)
    return f"Added {package_name} to {destination.parent}: {', '.join(plugin_descriptions) or 'a library for plugins'}."


@contextmanager
def _create_staging_directory() -> Iterator[Path]:
    """Yield a temporary subdirectory of the plugin directory; restore the umask and `sys.path` afterwards."""
    original_umask = os.umask(0o022)  # the service must be able to read the files, and only the owner to write them
    original_import_path = sys.path.copy()
    try:
        _require_write_access()
        get_plugin_directory().mkdir(parents=True, exist_ok=True)
        require_secure_permissions()
        with TemporaryDirectory(prefix=".staging-", dir=get_plugin_directory()) as staging_directory:
            yield Path(staging_directory)
    finally:
        os.umask(original_umask)
        sys.path[:] = original_import_path


def _require_write_access() -> None:
    try:
        require_writable_directory(get_plugin_directory())
    except InputError as error:
        raise InputError(f"{error}; use sudo, or set ARPWARDEN_PLUGINS to another directory") from None


def _read_package_metadata(unpacked_directory: Path) -> Distribution:
    packages = list(distributions(path=[str(unpacked_directory)]))
    if len(packages) != 1 or "Name" not in packages[0].metadata:
        raise InputError("invalid wheel: expected exactly one .dist-info directory, with a Name in its METADATA")
    return packages[0]


def _validate_package(package: Distribution, unpacked_directory: Path, destination: Path) -> list[str]:
    """Check the names and dependencies of `package`, import its plugins, and return a description of each.

    The version that is installed at `destination` is disregarded. This extends `sys.path`.
    """
    other_packages = list_added_packages()
    other_packages.pop(destination, None)
    sys.path += map(str, other_packages)
    _require_unique_plugin_names(package, other_packages.values())
    _require_unique_module_names(unpacked_directory)
    _require_dependencies(package)
    sys.path.append(str(unpacked_directory))
    descriptions = []
    for entry_point in get_entry_points(package):
        roles = load(entry_point.name, entry_point.load)
        descriptions.append(f"the {' and '.join(roles)} '{entry_point.name}'")
    return descriptions


def _require_unique_plugin_names(package: Distribution, other_packages: Iterable[Distribution]) -> None:
    used_names = set(list_environment_plugins())
    for other_package in other_packages:
        used_names |= get_entry_points(other_package).names
    if duplicates := get_entry_points(package).names & used_names:
        raise InputError(
            f"a plugin named '{min(duplicates)}' is already installed; rename this one or remove the other"
        )


def _require_unique_module_names(unpacked_directory: Path) -> None:
    for module in iter_modules([str(unpacked_directory)]):
        existing_spec = PathFinder.find_spec(module.name)
        if existing_spec and existing_spec.origin:
            raise InputError(f"module '{module.name}' would be shadowed by {existing_spec.origin}")


def _require_dependencies(package: Distribution) -> None:
    for specifier in package.metadata.get_all("Requires-Python") or ():
        if platform.python_version() not in SpecifierSet(specifier):
            raise InputError(f"requires Python {specifier}, but this is {platform.python_version()}")
    for requirement in map(Requirement, package.requires or ()):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        try:
            installed_version = version(requirement.name)
        except PackageNotFoundError:
            raise MissingDependencyError(f"requires {requirement}; add that wheel too") from None
        if not requirement.specifier.contains(installed_version, prereleases=True):
            raise MissingDependencyError(f"requires {requirement}, but {installed_version} is installed")
