"""Loads YAML with size limits, duplicate key detection and no implicit conversion to integers or dates."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from arpwarden.errors import InputError
from arpwarden.files import MAX_FILE_BYTES, decode_text, read_text

MAX_DEPTH = 32
MAX_NODES = 500_000  # keys and values, with aliases expanded


class ConfigLoader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Reject a duplicate key, which PyYAML would let overwrite the first."""
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                raise _build_yaml_error(f"duplicate key '{key.value}'", key)
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1 parses the MAC 10:20:30:40:50:59 as base 60 and 001122334455 as octal. Without these resolvers such scalars
# stay strings, and validation converts each to the type that its key declares.
ConfigLoader.yaml_implicit_resolvers = {
    first_character: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith((":int", ":timestamp"))]
    for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


class ExpandedSize(NamedTuple):
    """The size of part of a document, with its aliases expanded."""

    node_count: int = 0
    character_count: int = 0


def read_yaml(path: Path) -> object:
    """Return the document in `path`, or raise `InputError` with the line number."""
    return _parse_yaml(read_text(path), path)


def read_key(path: Path, key: str) -> object:
    """Return the value of the top-level `key`, or None. If the file is invalid, parse only the line of that key."""
    try:
        document = read_yaml(path)
    except InputError:
        with path.open("rb") as file:
            text = decode_text(file.read(MAX_FILE_BYTES), errors="replace")
        match = re.search(rf"^{key}:.*", text, re.MULTILINE)
        try:
            document = _parse_yaml(match[0], path) if match else None
        except InputError:
            raise InputError(f"{path}: cannot read {key}") from None
    return document.get(key) if isinstance(document, dict) else None


def _parse_yaml(text: str, path: Path) -> object:
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # common in text that was pasted from a web page
    try:
        _check_limits(text)
        return yaml.load(text, ConfigLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        if mark is None:
            raise InputError(f"{path}: {error.problem}") from None
        # The parser's own message does not mention the tab.
        message = "use spaces here, not a tab" if text.startswith("\t", mark.index) else error.problem
        raise InputError(f"{path}: line {mark.line + 1}: {message}") from None
    except Exception as error:  # PyYAML's constructors raise arbitrary exceptions for a value that does not fit its tag
        first_line = str(error).partition("\n")[0]
        raise InputError(f"{path}: not valid YAML: {first_line:.200}") from None


def _check_limits(text: str) -> None:
    """Check the depth and the expanded size on the parser's event stream, before any object is constructed."""
    node_count = 0
    character_count = 0
    size_by_anchor: dict[str | None, ExpandedSize] = {}
    open_collections: list[tuple[str | None, ExpandedSize]] = []  # each with its anchor and the totals at its start
    for event in yaml.parse(text, ConfigLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, ExpandedSize(node_count, character_count)))
            node_count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            size_by_anchor[anchor] = ExpandedSize(
                node_count - start.node_count, character_count - start.character_count
            )
        elif isinstance(event, yaml.ScalarEvent):
            if "\0" in event.value:
                raise _build_yaml_error("strings must not contain NUL", event)
            size_by_anchor[event.anchor] = ExpandedSize(1, len(event.value))
            node_count += 1
            character_count += len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _ in open_collections):
                raise _build_yaml_error(f"alias '{event.anchor}' is nested within itself", event)
            size = size_by_anchor.get(event.anchor, ExpandedSize())
            node_count += size.node_count
            character_count += size.character_count
        if len(open_collections) > MAX_DEPTH:
            raise _build_yaml_error(f"nested more than {MAX_DEPTH} levels deep", event)
        if node_count > MAX_NODES or character_count > MAX_FILE_BYTES:
            limits = f"{MAX_NODES:,} values or {MAX_FILE_BYTES >> 20} MiB"
            raise _build_yaml_error(f"document exceeds {limits} with its aliases expanded", event)


def _build_yaml_error(message: str, node_or_event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=node_or_event.start_mark)
