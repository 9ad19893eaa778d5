"""Renders the templates, and writes the result."""

import re
import sys
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from arpwarden.addresses import mac_text
from arpwarden.errors import InputError, escape_control_characters
from arpwarden.incident_kinds import get_kind
from arpwarden.plugin.vendors import get_vendor
from arpwarden.reporting import wording
from arpwarden.reporting.html.timeline import WIDTH
from arpwarden.text import format_count

STANDARD_OUTPUT = "-"
DOCTYPE = b"<!doctype html>"


class HtmlFile:
    """The destination of `--html`. It is validated on creation, since a replay can take long."""

    def __init__(self, path: str) -> None:
        self._path = None if path == STANDARD_OUTPUT else Path(path)
        if self._path:
            _validate_output_path(self._path)

    def write(self, template_name: str, **values: object) -> None:
        page = _get_environment().get_template(template_name).render(values)
        if self._path is None:
            sys.stdout.write(page)
            return
        try:
            self._path.write_text(page, encoding="utf-8")
        except OSError as error:
            raise InputError(f"{self._path}: {error.strerror}") from None


def _validate_output_path(path: Path) -> None:
    """Reject an existing file that is not HTML, so that `--html *.pcap` does not overwrite the first capture."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path}: --html needs a file name in an existing directory")
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if file.read(len(DOCTYPE)) not in (DOCTYPE, b""):
                raise InputError(f"{path}: not HTML, so it is not overwritten; give --html a name such as report.html")


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("arpwarden.reporting.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_escape_unprintable,
    )
    environment.globals.update(
        PROTECTED_SUSPECT_WARNING=wording.PROTECTED_SUSPECT_WARNING,
        TIMELINE_WIDTH=WIDTH,
        format_count=format_count,
        format_segment=wording.format_segment,
        format_title=wording.format_title,
        format_span=wording.format_span,
        get_diversion_note=wording.get_diversion_note,
        is_flagged_by_model=wording.is_flagged_by_model,
        is_table=wording.is_table,
        list_advice_steps=_list_advice_steps,
        list_input_problems=wording.list_input_problems,
    )
    environment.filters.update(
        duration=wording.format_duration,
        service=wording.format_service,
        file_name=_format_file_name,
        mac=mac_text,
        number="{:,}".format,
        timestamp=wording.format_timestamp,
        vendor=get_vendor,
    )
    return environment


def _escape_unprintable(value: object) -> object:
    """HTML escaping neutralises markup, but not the characters that hide or reverse text."""
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return escape_control_characters(value)
    return value


def _list_advice_steps(kind_name: str) -> list[list[str]]:
    """Return each line of a kind's advice, split after its first sentence."""
    lines = get_kind(kind_name).advice.splitlines()
    return [re.split(r"(?<=\.) (?=[A-Z])", line.strip(), maxsplit=1) for line in lines if line.strip()]


def _format_file_name(path: str) -> str:
    return "standard input" if path == "-" else Path(path).name or path
