"""`arpwarden status`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from arpwarden.cli.arguments import add_agent_options, get_state_directory
from arpwarden.cli.output import print_columns, print_json

if TYPE_CHECKING:
    from arpwarden.service.control_messages import AgentStatus

DESCRIPTION = "show the agent's health and visibility limits"
EXAMPLE = "--json"


def add_arguments(parser: ArgumentParser) -> None:
    add_agent_options(parser)


def run(args: Namespace) -> int:
    from arpwarden.service.control_messages import StatusRequest
    from arpwarden.service.control_socket import send_request

    status = send_request(get_state_directory(args), StatusRequest())
    if args.json:
        print_json(status)
    else:
        print_columns(_format_fields(status))
    return 0


def _format_fields(status: "AgentStatus") -> Iterator[tuple[str, str]]:
    yield "sensor", f"{status.sensor} on {', '.join(map(str, status.interfaces))}, since {status.started[:19]}Z"
    yield "packets", f"{status.packets:,}, of which {status.arp_packets:,} ARP; {status.dropped:,} dropped"
    learning_note = "; new devices are not reported during the learning period" if status.learning else ""
    yield "devices", f"{status.devices:,}{learning_note}"
    yield "incidents", f"{status.open_incidents:,} open"
    yield "pins", str(status.pins)
    for action in status.failed_undos:
        yield "undo failed", f"{action.responder}: {action.action} ({action.error})"
    for responder in status.responders:
        counts = ", ".join(
            f"{getattr(responder, key):,} {key}" for key in ("delivered", "queued", "dropped", "failures")
        )
        last_error = f"; last error: {responder.last_error}" if responder.last_error else ""
        yield "responder", f"{responder.name}: {counts}{last_error}"
    for message in status.faults:
        yield "error", message
    if not status.sees_others_unicast:
        yield (
            "not visible",
            "unicast between other hosts: an attack on them is detected only if it passes here",
        )
    for device in status.unobserved_critical_devices:
        yield "not observed", f"{device.name or 'critical device'} ({device.ip or 'no fixed address'}, {device.mac})"
    for warning in status.inventory_warnings:
        yield "inventory", warning
