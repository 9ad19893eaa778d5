"""Validates settings against their declared types, with errors that give the file, the key and a suggested spelling."""

import re
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from arpwarden.errors import InputError, suggest_spelling

T = TypeVar("T")


class ConfigLocation(NamedTuple):
    """The position of a value in a configuration file, for error messages."""

    file: str
    keys: str = ""  # a key path such as `inventory[2].mac`
    directory: Path = Path()  # the base of relative paths in the value

    def get_child(self, keys: str) -> "ConfigLocation":
        """Return the location of a nested value; `keys` has the form `.name` or `[index]`."""
        return self._replace(keys=(self.keys + keys).removeprefix("."))

    def format_message(self, message: str) -> str:
        return ": ".join(filter(None, (self.file, self.keys, message)))

    def build_error(self, message: str) -> InputError:
        return InputError(self.format_message(message))


def convert(value: object, target_type: type[T], location: ConfigLocation) -> T:
    """Convert parsed YAML or TOML to `target_type`, or raise `InputError`.

    Strings are accepted for numbers and Booleans. A relative `Path` is resolved against the directory of `location`.
    """

    def decode_path(expected_type: type, text: object) -> Path:
        if expected_type is not Path or not isinstance(text, str):
            raise TypeError(f"Expected `{expected_type.__name__}`")
        try:
            return location.directory / Path(text).expanduser()
        except RuntimeError:
            raise ValueError(f"no home directory found for '{text}'") from None

    try:
        return msgspec.convert(value, target_type, strict=False, dec_hook=decode_path)
    except msgspec.ValidationError as error:
        message, _, error_path = str(error).partition(" - at ")
        keys = error_path.rpartition("$")[2].rstrip("`")
        raise location.get_child(keys).build_error(_add_suggestion(message, target_type, keys)) from None


def _add_suggestion(message: str, root_type: type, keys: str) -> str:
    """Add the closest valid name to msgspec's `message` for an unknown key or value; return any other unchanged."""
    if match := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
        names = [field.encode_name for info in _find_types(root_type, keys) for field in getattr(info, "fields", ())]
        return f"unknown key '{match[1]}'; {suggest_spelling(match[1], names)}"
    if match := re.fullmatch(r"Invalid enum value '(.*)'", message, re.DOTALL):
        values = [str(value) for info in _find_types(root_type, keys) for value in _get_enum_values(info)]
        return f"invalid value '{match[1]}'; {suggest_spelling(match[1], values)}"
    return message


def _find_types(root_type: type, keys: str) -> list[Any]:
    """Return the `msgspec.inspect` types at a key path such as `.inventory[2]`; a union gives several."""
    from msgspec.inspect import type_info

    infos = _expand_union(type_info(root_type))
    for key in re.findall(r"\.([^.\[]+)|\[.*?\]", keys):
        children = [child for info in infos for child in _get_children(info, key)]
        infos = [member for child in children for member in _expand_union(child)]
    return infos


def _expand_union(info: Any) -> list[Any]:
    while hasattr(info, "type"):  # a field, or a type with metadata
        info = info.type
    return list(getattr(info, "types", [info]))


def _get_children(info: Any, key: str) -> list[Any]:
    """Return the field `key` of a struct or, if `key` is empty, the element type of a collection."""
    if key:
        return [field for field in getattr(info, "fields", ()) if field.encode_name == key]
    return [getattr(info, name) for name in ("item_type", "value_type") if hasattr(info, name)]


def _get_enum_values(info: Any) -> list[object]:
    """Return the values of a `Literal` or an `Enum`, and none for any other type."""
    if hasattr(info, "values"):
        return list(info.values)
    return [member.value for member in getattr(info, "cls", ())]
