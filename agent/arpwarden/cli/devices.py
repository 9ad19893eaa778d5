"""`arpwarden devices`"""

import logging
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import msgspec

from arpwarden.cli.arguments import add_agent_options, add_source_option, get_state_directory
from arpwarden.cli.output import print_json, print_table
from arpwarden.errors import InputError
from arpwarden.text import format_count

if TYPE_CHECKING:
    from arpwarden.bindings.inventory_export import InventoryExport
    from arpwarden.engine.pipeline import Pipeline
    from arpwarden.service.control_messages import Request, Response

DESCRIPTION = "list the devices and their services, or export the inventory"
EXAMPLE = "--csv > devices.csv"

COLUMNS = (
    "segment",
    "ip",
    "mac",
    "trust",
    "first_seen",
    "last_seen",
    "name",
    "vendor",
    "services",
    "unverified",
    "note",
)

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="captures, read as one timeline (default: query the running agent)"
    )
    add_source_option(parser)
    parser.add_argument("--csv", action="store_true", help="write an inventory, to edit in a spreadsheet")
    parser.add_argument(
        "--cisco-acl", action="store_true", help="write the inventory as an ARP access list for Dynamic ARP Inspection"
    )
    parser.add_argument("--ethers", action="store_true", help="write the inventory in the format of /etc/ethers")
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        choices=("observed", "disputed", "leased"),
        help="also export these addresses; repeatable; --csv implies observed",
    )
    add_agent_options(parser)


def run(args: Namespace) -> int:
    formats = {"--csv": args.csv, "--cisco-acl": args.cisco_acl, "--ethers": args.ethers, "--json": args.json}
    selected_formats = [option for option, is_set in formats.items() if is_set]
    if len(selected_formats) > 1:
        raise InputError(f"{' and '.join(selected_formats)} cannot be combined")
    if args.csv or args.cisco_acl or args.ethers:
        _print_inventory(args)
    elif args.include:
        raise InputError("--include requires --csv, --cisco-acl or --ethers; the list already has every address")
    else:
        _print_devices(args)
    return 0


def _print_devices(args: Namespace) -> None:
    from arpwarden.bindings.device_list import list_identified_devices
    from arpwarden.plugin.identities import format_self_report, format_services
    from arpwarden.plugin.vendors import get_vendor
    from arpwarden.service.control_messages import DevicesRequest

    if args.files:
        pipeline = _replay_files(args)
        devices = list_identified_devices(pipeline.network, pipeline.incidents.identities, pipeline.decoder.clock.now)
        rows = msgspec.to_builtins(devices)
    else:
        rows = msgspec.to_builtins(_query_agent(args, DevicesRequest()))
    for row in rows:
        row["vendor"] = get_vendor(row["mac"])
    if args.json:
        print_json(*rows)
        return
    for row in rows:
        row["services"] = format_services(row["offers"], row["uses"])
        row["unverified"] = format_self_report(row["unverified"])
        if row["overrides_inventory"]:
            row["trust"] += " (overrides the inventory)"
    print_table(rows, COLUMNS, "No devices observed.")


def _print_inventory(args: Namespace) -> None:
    from arpwarden.bindings.inventory_formats import write_cisco_acl, write_csv, write_ethers

    export = _build_export(args)
    if args.cisco_acl:
        write_cisco_acl(sys.stdout, export)
    elif args.ethers:
        write_ethers(sys.stdout, export)
    else:
        write_csv(sys.stdout, export)
    for category, count in sorted(export.excluded_counts.items()):
        addresses = format_count(count, f"{category} address", f"{category} addresses")
        hint = "" if category == "invalid" else f", or add --include {category}"
        logger.warning("omitted %s; see `arpwarden devices`%s", addresses, hint)


def _build_export(args: Namespace) -> "InventoryExport":
    """Export from the captures, else from the running agent, else from the configured inventory alone."""
    from arpwarden.bindings.inventory_export import OBSERVED, export_inventory
    from arpwarden.bindings.table import BindingTable
    from arpwarden.config.loader import find_service_config, load_config
    from arpwarden.service.control_messages import ExportRequest
    from arpwarden.service.control_socket import AgentNotRunningError

    # The CSV is for review. The other formats are enforced, so they include unreviewed bindings only on request.
    include = [*args.include, OBSERVED] if args.csv else args.include
    if args.files:
        pipeline = _replay_files(args)
        return export_inventory(pipeline.network, pipeline.decoder.clock.now, include)
    try:
        return _query_agent(args, ExportRequest(include))
    except AgentNotRunningError:
        if include:
            raise
    config = load_config(find_service_config(args.config))
    table = BindingTable(config.inventory, config.trust_after)
    table.policy = config.policy
    if config.inventory.records:
        logger.warning("no agent is running, so bindings declared with `arpwarden accept` are not exported")
    return export_inventory(table, 0, include)


def _query_agent(args: Namespace, request: "Request[Response]") -> "Response":
    from arpwarden.service.control_socket import AgentNotRunningError, send_request

    try:
        return send_request(get_state_directory(args), request)
    except AgentNotRunningError as error:
        raise AgentNotRunningError(f"{error}; start it, or name a capture") from None


def _replay_files(args: Namespace) -> "Pipeline":
    """Return the pipeline at the end of `args.files`."""
    from arpwarden.config.loader import load_config
    from arpwarden.engine.pipeline import Pipeline
    from arpwarden.reporting.progress import progress_bar

    config = load_config(args.config)
    pipeline = Pipeline(config, [detector.start() for detector in config.detectors])
    source = config.source_named(args.source).start()
    with progress_bar(args.files) as progress:
        for _ in pipeline.replay(source, args.files, logger.warning, progress):
            pass
    pipeline.decoder.raise_if_unreadable(", ".join(args.files))
    return pipeline
