"""`replay --json`: one line for each event and each summary."""

from arpwarden.events import Event, Record, Summary, Total
from arpwarden.reporting.base import Report


class JsonReport(Report):
    def __init__(self, includes_total: bool) -> None:
        super().__init__()
        self._includes_total = includes_total

    def handle(self, event: Event) -> None:
        _print_record(event)

    def summarise(self, summary: Summary) -> None:
        _print_record(summary)

    def finish_report(self, total: Total) -> None:
        if self._includes_total:
            _print_record(total)


def _print_record(record: Record) -> None:
    print(record.to_json() + "\n", end="", flush=True)  # one write, since responders may share standard output
