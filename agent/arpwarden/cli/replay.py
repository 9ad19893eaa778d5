"""`arpwarden replay`"""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from arpwarden.cli.arguments import (
    DEFAULT_SOURCE,
    add_html_option,
    add_json_option,
    add_source_option,
    parse_positive_int,
    validate_html_option,
)
from arpwarden.errors import InputError

if TYPE_CHECKING:
    from arpwarden.config.loader import Config
    from arpwarden.replay.session import ReplaySession
    from arpwarden.reporting.base import Report

DESCRIPTION = "analyse capture files"
EXAMPLE = "ward.pcap"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="pcap or pcapng, optionally compressed, or a directory of them; - is standard input",
    )
    add_json_option(parser)
    add_html_option(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help="configuration file (default: none is read)")
    parser.add_argument("--continuous", action="store_true", help="read the files as one timeline")
    add_source_option(parser)
    parser.add_argument("--respond", action="append", default=[], metavar="NAME", help="run this responder; repeatable")
    parser.add_argument(
        "--fail-on",
        action="append",
        default=[],
        metavar="KIND",
        help="exit with status 1 if there is an incident of this kind, such as spoof; repeatable",
    )
    parser.add_argument(
        "-j", "--jobs", type=parse_positive_int, default=1, metavar="N", help="replay up to N captures in parallel"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="replay the captures on this Dask cluster")


def run(args: Namespace) -> int:
    from arpwarden.config.loader import load_config
    from arpwarden.incident_kinds import require_known_kinds
    from arpwarden.replay.session import ReplaySession
    from arpwarden.response.dispatcher import ResponderDispatcher

    reports = _create_reports(args)
    config = load_config(args.config)
    require_known_kinds(args.fail_on, "--fail-on")
    responders = map(config.responder_named, dict.fromkeys(args.respond))
    with closing(ResponderDispatcher(responders, config.sensor, reports)) as dispatcher:
        session = ReplaySession(dispatcher, reports)
        if args.jobs > 1 or args.scheduler:
            _validate_parallel_options(args, needs_frames=dispatcher.observes_frames)
            _replay_in_parallel(args, config, session)
        else:
            _replay_sequentially(args, config, session)
    total = session.build_total()
    for report in reports:
        report.finish_report(total)
    if total.failed or dispatcher.errors:
        return 2
    return 1 if any(total.incidents.get(kind) for kind in args.fail_on) else 0


def _create_reports(args: Namespace) -> "list[Report]":
    from arpwarden.cli.output_guard import BrokenPipeGuard
    from arpwarden.replay.inputs import is_directory
    from arpwarden.reporting.json_report import JsonReport
    from arpwarden.reporting.text_report import TextReport

    validate_html_option(args)
    stdout_report = JsonReport(includes_total=any(map(is_directory, args.files))) if args.json else TextReport()
    if args.html is None:
        return [stdout_report]
    from arpwarden.reporting.html.report import HtmlReport

    html_report = HtmlReport(args.html)
    return [html_report] if args.html == "-" else [BrokenPipeGuard(stdout_report), html_report]


def _list_files(args: Namespace, session: "ReplaySession") -> list[str]:
    from arpwarden.replay.inputs import expand_directories

    return expand_directories(
        args.files,
        skips_documents=args.source == DEFAULT_SOURCE,
        on_error=lambda directory, message: session.add_error([directory], message),
    )


def _replay_sequentially(args: Namespace, config: "Config", session: "ReplaySession") -> None:
    from arpwarden.replay.replayer import Replayer

    replayer = Replayer.from_config(config, args.source, builds_views=args.html is not None)
    files = _list_files(args, session)
    for timeline in [files] if args.continuous and files else [[file] for file in files]:
        session.replay(replayer, timeline)


def _validate_parallel_options(args: Namespace, needs_frames: bool) -> None:
    option = "--scheduler" if args.scheduler else "--jobs"
    if args.continuous:
        raise InputError(f"{option} cannot be combined with --continuous, which makes the files one timeline")
    if "-" in args.files:
        raise InputError(f"{option} cannot read standard input")
    if needs_frames:
        raise InputError(f"{option} cannot be combined with a responder that saves frames, such as evidence")


def _replay_in_parallel(args: Namespace, config: "Config", session: "ReplaySession") -> None:
    from arpwarden.replay.parallel import WorkerSettings, replay_in_parallel

    files = _list_files(args, session)
    if args.scheduler:  # its workers have their own working directory
        files = [str(Path(file).absolute()) for file in files]
    config_path = args.config.absolute() if args.config else None
    settings = WorkerSettings(config_path, config.sensor, args.source, builds_views=args.html is not None)
    session.add_worker_results(replay_in_parallel(files, settings, args.jobs, args.scheduler))
