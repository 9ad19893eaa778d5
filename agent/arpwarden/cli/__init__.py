"""The command line: one module for each command.

Every module is imported to build the parser, so a module imports its implementation inside `run`. That keeps `--help`
fast, and NumPy out of the commands that read no packets.
"""

import io
import logging
import os
import signal
import sys
from argparse import Namespace

from arpwarden.cli import run
from arpwarden.cli.log_handler import configure_logging
from arpwarden.cli.output import discard_stdout
from arpwarden.cli.parser import build_parser
from arpwarden.engine.gc_tuning import tune_garbage_collector
from arpwarden.errors import InputError, missing_extra

__all__ = ["build_parser", "main"]

ERROR_STATUS = 2
SIGNAL_STATUS_BASE = 128  # as in the shell

logger = logging.getLogger(__name__)


def main(arguments: list[str] | None = None) -> int:
    """Run the command in `arguments` (default `sys.argv[1:]`) and return its exit status."""
    # Nothing here multiplies large matrices, and idle BLAS threads cost start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    tune_garbage_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # the same output in every locale
    args = build_parser().parse_args(arguments)
    configure_logging(args.verbose, is_service=args.run is run.run)
    try:
        return _run_command(args)
    except InputError as error:
        logger.error("%s", error, exc_info=args.verbose)
        return ERROR_STATUS
    except KeyboardInterrupt:
        return SIGNAL_STATUS_BASE + signal.SIGINT
    except BrokenPipeError:
        discard_stdout()
        return SIGNAL_STATUS_BASE + signal.SIGPIPE
    except OSError as error:
        discard_stdout()
        logger.error("%s: %s", error.filename or "output", error.strerror, exc_info=args.verbose)
        return ERROR_STATUS


def _run_command(args: Namespace) -> int:
    try:
        exit_status: int = args.run(args)
    except ModuleNotFoundError as error:
        raise missing_extra(error) from error
    sys.stdout.flush()
    return exit_status
