"""`arpwarden pinning`"""

from argparse import ArgumentParser, Namespace

DESCRIPTION = "enable or disable pinning, or another actor such as bridge_filter, in the systemd service"
EXAMPLE = "on arp_pin bridge_filter arp_restore"

PINNING_MESSAGES = {
    "on": "Pinning is on. `arpwarden pins` lists the pinned addresses.",
    "dry-run": "Pinning is in dry-run mode: events report what would be pinned.",
    "off": "Pinning is off.",
}
ACTOR_MESSAGES = {
    "on": "{name} is on. `arpwarden actions` lists its actions.",
    "dry-run": "{name} is in dry-run mode: events report what it would do.",
    "off": "{name} is off.",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("mode", choices=list(PINNING_MESSAGES), help="dry-run only reports what would be done")
    parser.add_argument("actors", nargs="*", metavar="ACTOR", help="responders that act (default arp_pin)")


def run(args: Namespace) -> int:
    from arpwarden.service.actor_setup import set_actor_mode

    names = args.actors or ["arp_pin"]
    is_running = set_actor_mode(names, args.mode)
    for name in names:
        print(PINNING_MESSAGES[args.mode] if name == "arp_pin" else ACTOR_MESSAGES[args.mode].format(name=name))
    if not is_running:
        print("The service remains stopped.")
    return 0
