"""Writes log records to standard error."""

import logging
import sys
from contextlib import suppress
from traceback import format_exception

from arpwarden.errors import escape_control_characters


class StderrHandler(logging.Handler):
    """One escaped line for each record, followed by its traceback if `shows_tracebacks` is set."""

    shows_tracebacks = False

    def emit(self, record: logging.LogRecord) -> None:
        lines = [f"arpwarden: {record.getMessage()}"]
        if self.shows_tracebacks and record.exc_info:
            lines += [f"  {line}" for line in "".join(format_exception(record.exc_info[1])).splitlines()]
        with suppress(OSError):  # a full disk under standard error must not stop the agent
            sys.stderr.write("".join(f"{escape_control_characters(line)}\n" for line in lines))


HANDLER = StderrHandler()


def configure_logging(verbose: bool, is_service: bool) -> None:
    """Log at level INFO, or DEBUG if `verbose`. Tracebacks are shown if `verbose`, and always in the service's log."""
    HANDLER.shows_tracebacks = verbose or is_service
    logging.getLogger().addHandler(HANDLER)
    for package in ("arpwarden", "arpwarden_plugins", "arpwarden_training"):
        logging.getLogger(package).setLevel(logging.DEBUG if verbose else logging.INFO)
