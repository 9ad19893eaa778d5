"""`replay --html`"""

from collections.abc import Sequence

from arpwarden.events import Total
from arpwarden.reporting.base import Report
from arpwarden.reporting.html.rendering import HtmlFile
from arpwarden.reporting.html.view_model import CaptureView, FailedCapture


class HtmlReport(Report):
    """Collects the view of each capture, and writes one file at the end."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._file = HtmlFile(path)
        self._captures: list[CaptureView] = []
        self._failures: list[FailedCapture] = []

    def add_view(self, view: CaptureView) -> None:
        self._captures.append(view)

    def report_error(self, files: Sequence[str], message: str) -> None:
        self._failures.append(FailedCapture(list(files), message))

    def finish_report(self, total: Total) -> None:
        self._file.write("replay.html", captures=self._captures, failures=self._failures, total=total)
