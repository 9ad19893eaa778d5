"""`arpwarden check`"""

import os
import socket
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from arpwarden.cli.arguments import add_json_option, add_service_config_option
from arpwarden.cli.output import print_columns, print_json
from arpwarden.errors import escape_control_characters
from arpwarden.events import Event, format_current_time
from arpwarden.text import format_count

if TYPE_CHECKING:
    from arpwarden.config.loader import Config
    from arpwarden.plugin.base import Detector

DESCRIPTION = "check the configuration, plugins and privileges"
EXAMPLE = "--send-test"

Fields = dict[str, str | list[str]]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--send-test", action="store_true", help="send a test event through the responders")
    add_json_option(parser)
    add_service_config_option(parser)


def run(args: Namespace) -> int:
    from arpwarden.config.loader import SERVICE_CONFIG, find_service_config, load_config
    from arpwarden.engine.pipeline import Pipeline
    from arpwarden.files import require_writable_directory
    from arpwarden.response.dispatcher import ResponderDispatcher
    from arpwarden.service import systemd
    from arpwarden.service.privileges import require_privileges
    from arpwarden.switches.locator import create_switch_clients

    config_path = find_service_config(args.config)
    if config_path == SERVICE_CONFIG and os.geteuid() == 0 and systemd.can_run_commands():
        # As root, checks would pass that fail for the service, and log files would get the wrong owner.
        options = {"--json": args.json, "--send-test": args.send_test}
        return systemd.run_confined(["check", *(option for option, is_set in options.items() if is_set)])
    config = load_config(config_path)
    detectors = [detector.start() for detector in config.detectors]
    pipeline = Pipeline(config, detectors)
    for plugin in config.live_plugins:
        plugin.start()
    create_switch_clients(config.switches)
    require_privileges(config)
    require_writable_directory(config.state_dir)

    recipients = []
    if args.send_test:
        test_event = pipeline.incidents.assign_id(_build_test_event())
        with closing(ResponderDispatcher(config.live_responders.values(), config.sensor)) as dispatcher:
            dispatcher.handle(test_event)
        if dispatcher.errors:
            return 2
        recipients = [name for name, responder in config.live_responders.items() if responder.accepts_event(test_event)]
    _print_fields(_describe_config(config_path, config, detectors) | {"test_sent_to": recipients}, args.json)
    return 0


def _describe_config(path: Path | None, config: "Config", detectors: "list[Detector]") -> Fields:
    from arpwarden.config.loader import list_config_files

    return {
        "configuration": escape_control_characters(str(path or "the defaults")),
        "overridden_by": [escape_control_characters(str(file)) for file in list_config_files(path)[1:]],
        "source": config.live_source.name,
        "detectors": [f"{detector.model} at threshold {detector.threshold:g}" for detector in detectors],
        "inspectors": list(config.inspectors),
        "responders": list(config.live_responders),
        "inventory": format_count(len(config.inventory.macs), "device"),
        "inventory_warnings": config.inventory.list_warnings(_list_monitored_interfaces(config)),
    }


def _list_monitored_interfaces(config: "Config") -> list[str]:
    """Return the source's `interfaces` option or, if it has none, all interfaces of this host."""
    return getattr(config.live_source.options, "interfaces", None) or [name for _, name in socket.if_nameindex()]


def _print_fields(fields: Fields, as_json: bool) -> None:
    if as_json:
        print_json(fields)
        return
    warnings = fields.pop("inventory_warnings")
    rows = [
        (key.replace("_", " "), value if isinstance(value, str) else ", ".join(value))
        for key, value in fields.items()
        if value
    ]
    print_columns([*rows, *(("warning", warning) for warning in warnings)])
    if warnings:
        print(f"Configuration is valid, with {format_count(len(warnings), 'warning')} about the inventory.")
    else:
        print("Configuration is valid.")


def _build_test_event() -> Event:
    """The addresses are reserved for documentation, so that automation cannot act on a real device."""
    return Event(
        kind="spoof",
        severity="high",
        time=format_current_time(),
        frame=0,
        ip="192.0.2.10",
        suspect_mac="00:00:5e:00:53:66",
        owner_mac="00:00:5e:00:53:0a",
        reasons=("This is a test, sent by `arpwarden check --send-test`. There is no attack.",),
        test=True,
    )
