"""The interface between a replay and its reports."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from arpwarden.events import Event, Total
from arpwarden.plugin.base import Responder

if TYPE_CHECKING:
    from arpwarden.reporting.html.view_model import CaptureView


class Report(Responder):
    """Receives the events of each capture, followed by its summary or its error."""

    def handle(self, event: Event) -> None:
        """Called for each event."""

    def add_view(self, view: "CaptureView") -> None:
        """Called after `summarise`, if the replay builds views."""

    def report_error(self, files: Sequence[str], message: str) -> None:
        """Called in place of `summarise` if `files` could not be replayed."""

    def finish_report(self, total: Total) -> None:
        """Called once, after the last capture."""
