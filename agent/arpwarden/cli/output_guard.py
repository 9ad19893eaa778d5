"""Keeps a replay running after the reader of standard output has exited."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from arpwarden.cli.output import discard_stdout
from arpwarden.events import Event, Summary, Total
from arpwarden.reporting.base import Report


class BrokenPipeGuard(Report):
    """Wraps a report on standard output, so that `| head` does not prevent the HTML report from being written."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self._report = report

    def handle(self, event: Event) -> None:
        with _ignore_broken_pipe():
            self._report.handle(event)

    def summarise(self, summary: Summary) -> None:
        with _ignore_broken_pipe():
            self._report.summarise(summary)

    def report_error(self, files: Sequence[str], message: str) -> None:
        self._report.report_error(files, message)

    def finish_report(self, total: Total) -> None:
        with _ignore_broken_pipe():
            self._report.finish_report(total)


@contextmanager
def _ignore_broken_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        discard_stdout()
