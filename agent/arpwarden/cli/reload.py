"""`arpwarden reload`"""

from argparse import ArgumentParser, Namespace

from arpwarden.cli.arguments import add_service_config_option

DESCRIPTION = "reload the configuration of the running agent"
EXAMPLE = "--config site.yaml"


def add_arguments(parser: ArgumentParser) -> None:
    add_service_config_option(parser)


def run(args: Namespace) -> int:
    from arpwarden.config.loader import find_service_config, read_state_dir
    from arpwarden.service.control_messages import ReloadRequest
    from arpwarden.service.control_socket import send_request

    send_request(read_state_dir(find_service_config(args.config)), ReloadRequest())
    print("Reloaded the configuration.")
    return 0
