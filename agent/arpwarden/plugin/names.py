"""Naming rules for the plugins that `plugins new` and `plugins add` create."""

import re

from arpwarden.errors import InputError

MODULE_PREFIX = "arpwarden_"  # keeps a plugin named `email` or `json` from shadowing a library


def validate_plugin_name(name: str) -> None:
    """Raise `InputError` unless `name` can be used as an entry point, a distribution name and a module name."""
    if not re.fullmatch(r"[a-z]([a-z0-9_-]{0,38}[a-z0-9])?", name):
        raise InputError(
            f"invalid plugin name '{name}': use up to 40 lower-case letters, digits, _ and -, such as ward_pager"
        )


def get_module_name(plugin_name: str) -> str:
    return MODULE_PREFIX + plugin_name.replace("-", "_")
