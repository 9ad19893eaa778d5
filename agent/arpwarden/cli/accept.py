"""`arpwarden accept`"""

from argparse import ArgumentParser, Namespace

from arpwarden.cli.arguments import add_agent_options, get_state_directory, parse_uint32
from arpwarden.cli.output import print_json, print_lines
from arpwarden.errors import InputError

DESCRIPTION = "accept a MAC as the owner of an IP address"
EXAMPLE = "192.0.2.10 00:00:5e:00:53:0b"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ip", metavar="IP", help="the IPv4 or IPv6 address")
    parser.add_argument("mac", metavar="MAC", help="the MAC of its owner")
    parser.add_argument("-i", "--interface", metavar="IFACE", help="required if the address is on several interfaces")
    parser.add_argument("--vlan", type=parse_uint32, help="required if the address is on several VLANs; 0 is untagged")
    parser.add_argument("--force", action="store_true", help="accept even if another device is using the address")
    parser.add_argument("--undo", action="store_true", help="revoke an acceptance")
    add_agent_options(parser)


def run(args: Namespace) -> int:
    from arpwarden.service.control_messages import AcceptRequest
    from arpwarden.service.control_socket import send_request

    request = AcceptRequest(args.ip, args.mac, args.interface, args.vlan, args.force, args.undo)
    response = send_request(get_state_directory(args), request)
    if args.json:
        print_json(response)
    else:
        print_lines(*response.evidence)
    if response.refused:
        raise InputError(response.refused)
    if response.action and not args.json:
        print_lines(response.action)
    return 0
