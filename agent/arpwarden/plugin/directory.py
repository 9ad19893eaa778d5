"""The plugin directory: one subdirectory, laid out as an unpacked wheel, for each added plugin or library."""

import os
import stat
import sys
from collections.abc import Iterator
from importlib import invalidate_caches
from importlib.metadata import Distribution, EntryPoints, distributions
from pathlib import Path

from arpwarden.errors import InputError

DEFAULT_PLUGIN_DIRECTORY = "/usr/local/lib/arpwarden/plugins"
ENTRY_POINT_GROUP = "arpwarden"
PACKAGE_PATTERN = "[!.]*"  # names that start with a dot are the installer's staging directories


def get_plugin_directory() -> Path:
    """Return `$ARPWARDEN_PLUGINS` or the default, with symbolic links resolved."""
    return Path(os.path.realpath(os.environ.get("ARPWARDEN_PLUGINS") or DEFAULT_PLUGIN_DIRECTORY))


def list_added_packages() -> dict[Path, Distribution]:
    """Return the packages in the plugin directory, keyed by their subdirectory."""
    return {
        package_directory: package
        for package_directory in sorted(get_plugin_directory().glob(PACKAGE_PATTERN))
        for package in distributions(path=[str(package_directory)])
    }


def get_entry_points(package: Distribution) -> EntryPoints:
    """Return the plugins that `package` declares; a library has none."""
    return package.entry_points.select(group=ENTRY_POINT_GROUP)


def extend_import_path() -> None:
    """Append the added packages to `sys.path`. They come last, so none can shadow a dependency of the agent."""
    require_secure_permissions()
    sys.path += [path for path in map(str, list_added_packages()) if path not in sys.path]
    invalidate_caches()


def require_secure_permissions() -> None:
    """Raise `InputError` if another user can modify the plugin directory, its content or one of its parents.

    Plugins run with the agent's capabilities, so write access to any of these paths is a privilege escalation.
    """
    plugin_directory = get_plugin_directory()
    if not plugin_directory.exists():
        return
    for parent in reversed(plugin_directory.parents):
        _require_secure_path(parent, allow_sticky=True)
    _require_secure_path(plugin_directory)
    for package_directory in plugin_directory.iterdir():
        if package_directory.match(PACKAGE_PATTERN):
            for path in walk_tree(package_directory):
                _require_secure_path(path)


def _require_secure_path(path: Path, allow_sticky: bool = False) -> None:
    """`allow_sticky` accepts a parent such as /tmp, in which other users cannot rename our entries."""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        raise InputError(f"{path} is a symbolic link; install the plugin with `arpwarden plugins add`")
    if status.st_uid not in (0, os.geteuid()):
        raise InputError(f"{path} is owned by another user (uid {status.st_uid}); run chown root on it")
    is_exempt = allow_sticky and status.st_mode & stat.S_ISVTX
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not is_exempt:
        raise InputError(f"{path} is writable by other users; run chmod go-w on it")


def walk_tree(root: Path) -> Iterator[Path]:
    """Yield `root` and every path below it, without following symbolic links.

    Unlike `Path.rglob`, this raises `OSError` for a directory that cannot be listed: Python can still import from it.
    """
    yield root
    if root.is_dir() and not root.is_symlink():
        for child in sorted(root.iterdir()):
            yield from walk_tree(child)
