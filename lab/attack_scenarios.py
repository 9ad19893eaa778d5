"""Attacks other than ARP spoofing, and their benign counterparts. Each function returns once its last tool runs."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from lab import SUBNET
from lab.attack_lab import CLIENT_NAME, AttackLab, build_dhcp_server_command
from lab.record_cases import GATEWAY_IP, MONITOR_IP, STATION_IP
from lab.recorded_lab import SERVER_IP, SERVER_IPV6

SETTLE_SECONDS = 7  # for the legitimate daemons to send their first messages
LAPTOP_IP = f"{SUBNET}.102"
ETTERCAP = "ettercap", "-Tq", "-i", "eth0"
YERSINIA_OPTIONS = "-interface", "eth0", "-attack"
LLMNR = "224.0.0.252", 5355
MDNS = "224.0.0.251", 5353


class Scenario(NamedTuple):
    set_up: Callable[[AttackLab], None]
    act: Callable[[AttackLab], None]
    kind: str | None = None  # of the expected incident; None if the scenario is benign
    has_suspect: bool = True  # whether the frames or the bridge show that the laptop is the attacker


def run_tool(*command: object, seconds: float = 15) -> Callable[[AttackLab], None]:
    return lambda lab: lab.start_attack(*command, seconds=seconds)


def do_nothing(lab: AttackLab) -> None:
    pass


def disable_learning(lab: AttackLab) -> None:
    """Turn the switch into a hub, for tools that react to other hosts' packets."""
    lab.switch.run_ip("link set bridge0 type bridge ageing_time 0")


def set_up_dhcp(lab: AttackLab) -> None:
    lab.start_dhcp_server(lab.gateway, 150)
    lab.start_dhcp_clients()


def add_dhcp_peer(lab: AttackLab) -> None:
    lab.start_dhcp_server(lab.station, 200)


def restore_power(lab: AttackLab) -> None:
    lab.start_dhcp_server(lab.gateway, 150)
    lab.start_dhcp_clients(12)


def limit_laptop_rate(lab: AttackLab) -> None:
    """Keep the recording of a tool that has no rate limit small."""
    lab.laptop.run("sh", "-c", "tc qdisc add dev eth0 root tbf rate 400kbit burst 8k limit 8k")


def set_up_dhcp_flood(lab: AttackLab) -> None:
    set_up_dhcp(lab)
    limit_laptop_rate(lab)


def set_up_ipv6(lab: AttackLab) -> None:
    lab.start_radvd(lab.gateway)
    for host in (lab.monitor, lab.laptop):
        host.enable_ipv6()
    lab.start_pinging(lab.monitor, lab.gateway.address6)


def set_up_ipv6_flood(lab: AttackLab) -> None:
    set_up_ipv6(lab)
    limit_laptop_rate(lab)


def set_up_dhcpv6_client(lab: AttackLab) -> None:
    for host in (lab.monitor, lab.laptop):
        host.enable_ipv6(host.link_local)
    client = f"timeout 3 dhclient -6 -d -1 -cf /dev/null -sf /bin/true --no-pid -lf {lab.directory}/leases eth0"
    lab.monitor.start("sh", "-c", f"while :; do : > {lab.directory}/leases; {client}; sleep 1; done")


def add_backup_router(lab: AttackLab) -> None:
    lab.start_radvd(lab.station, "AdvDefaultPreference low;")


def add_border_router(lab: AttackLab) -> None:
    lab.start_radvd(lab.station, "AdvDefaultLifetime 0; route fd00:1::/64 {};", "fd00:2::")


def run_rogue_radvd(lab: AttackLab) -> None:
    lab.attack_start_time = time.monotonic()
    lab.start_radvd(lab.laptop, "AdvDefaultPreference high;", "2001:db8:bad::")


def add_second_router(lab: AttackLab) -> None:
    """The gateway's kernel redirects the monitor to the station, which routes another subnet."""
    lab.gateway.run_ip(f"route add 198.51.100.0/24 via {STATION_IP}")
    lab.station.run_ip("address add 198.51.100.1/32 dev lo")
    lab.start_pinging(lab.monitor, "198.51.100.1", 1)


def set_up_dns(lab: AttackLab) -> None:
    lab.start_dns_server()
    lab.start_queries(SERVER_IP, 53, f"{CLIENT_NAME}.example.org")


def run_ettercap_icmp(lab: AttackLab) -> None:
    """Ettercap redirects only the TCP and UDP packets that it sees."""
    disable_learning(lab)
    lab.start_attack(*ETTERCAP, "-M", f"icmp:{lab.gateway.mac}/{GATEWAY_IP}")


def run_ettercap_dns(lab: AttackLab) -> None:
    options = "-P", "dns_spoof", "-M", "arp:remote", f"/{MONITOR_IP}//", f"/{GATEWAY_IP}//"
    lab.start_attack(*ETTERCAP, *options, files={"/etc/ettercap/etter.dns": f"*.example.org A {LAPTOP_IP}\n"})


def run_dnsspoof(lab: AttackLab) -> None:
    disable_learning(lab)
    lab.start_attack("dnsspoof", "-i", "eth0")


def set_up_llmnr(lab: AttackLab) -> None:
    lab.station.start("llmnrd", "-H", CLIENT_NAME)
    lab.gateway.start("llmnrd", "-H", "gateway")
    lab.start_queries(*LLMNR, CLIENT_NAME, "wpad", "gateway")


def set_up_mdns(lab: AttackLab) -> None:
    lab.start_queries(*MDNS, *(f"{CLIENT_NAME}-{index}.local" for index in range(8)))


def run_ettercap_mdns(lab: AttackLab) -> None:
    lab.start_attack(
        *ETTERCAP, "-z", "-P", "mdns_spoof", files={"/etc/ettercap/etter.mdns": f"*.local A {LAPTOP_IP}\n"}
    )


def set_up_vrrp(lab: AttackLab, option: str = "") -> None:
    router = lab.add_host(2)
    router.start(*lab.build_keepalived_command(router, 100, option))


def add_primary_vrrp_router(lab: AttackLab) -> None:
    router = lab.add_host(3)
    router.start(*lab.build_keepalived_command(router, 150))


def run_rogue_keepalived(lab: AttackLab, priority: int) -> None:
    lab.start_attack(*lab.build_keepalived_command(lab.laptop, priority))


def set_up_stp(lab: AttackLab) -> None:
    lab.start_switch(2, 32_768)


def run_rogue_bridge(lab: AttackLab) -> None:
    lab.attack_start_time = time.monotonic()
    lab.laptop.add_bridge()
    lab.laptop.run_ip("link set bridge1 type bridge stp_state 1 priority 0")


def move_monitor(lab: AttackLab) -> None:
    """The monitor roams between two ports, and announces itself after each move."""
    for _ in range(4):
        lab.switch.run_ip(f"link delete {lab.monitor.port}")
        lab.monitor.port += "b"
        lab.monitor.connect_to_switch()
        lab.monitor.ping(GATEWAY_IP, 5)


def steal_port(mode: str) -> Callable[[AttackLab], None]:
    return run_tool(*ETTERCAP, "-M", mode, f"/{MONITOR_IP}//", f"/{STATION_IP}//", seconds=10)


SCENARIOS = {
    "dnsmasq-pair": Scenario(set_up_dhcp, add_dhcp_peer),
    "dnsmasq-rogue": Scenario(set_up_dhcp, run_tool(*build_dhcp_server_command(200, LAPTOP_IP)), "rogue_dhcp"),
    "ettercap-dhcp": Scenario(
        set_up_dhcp, run_tool(*ETTERCAP, "-M", f"dhcp:{SUBNET}.200-220/255.255.255.0/{LAPTOP_IP}"), "rogue_dhcp"
    ),
    "mitm6": Scenario(set_up_dhcpv6_client, run_tool("mitm6", "-i", "eth0"), "rogue_dhcp"),
    "power-restored": Scenario(do_nothing, restore_power),
    "dhcpstarv": Scenario(set_up_dhcp, run_tool("dhcpstarv", "-i", "eth0"), "dhcp_starvation"),
    "yersinia-dhcp": Scenario(
        set_up_dhcp_flood, run_tool("yersinia", "dhcp", *YERSINIA_OPTIONS, 1, seconds=3), "dhcp_starvation", False
    ),
    "router-redirect": Scenario(do_nothing, add_second_router),
    "ettercap-icmp": Scenario(set_up_dns, run_ettercap_icmp, "icmp_redirect"),
    "thc-redir6": Scenario(
        set_up_ipv6,
        run_tool("atk6-redir6", "eth0", "2001:db8::10", SERVER_IPV6, "fe80::1", "fe80::102"),
        "icmp_redirect",
    ),
    "radvd-pair": Scenario(set_up_ipv6, add_backup_router),
    "radvd-border-router": Scenario(set_up_ipv6, add_border_router),
    "radvd-rogue": Scenario(set_up_ipv6, run_rogue_radvd, "rogue_ra"),
    "thc-fake-router": Scenario(
        set_up_ipv6, run_tool("atk6-fake_router26", "-A", "2001:db8:bad::/64", "eth0"), "rogue_ra"
    ),
    "thc-kill-router": Scenario(set_up_ipv6, run_tool("atk6-kill_router6", "eth0", "fe80::1", seconds=5), "rogue_ra"),
    "thc-flood-router": Scenario(
        set_up_ipv6_flood, run_tool("atk6-flood_router26", "eth0", seconds=1), "rogue_ra", False
    ),
    "llmnrd": Scenario(set_up_llmnr, do_nothing),
    "llmnrd-wpad": Scenario(set_up_llmnr, run_tool("llmnrd", "-H", "wpad"), "name_poisoning"),
    "ettercap-mdns": Scenario(set_up_mdns, run_ettercap_mdns, "name_poisoning"),
    "dnsmasq-resolver": Scenario(set_up_dns, do_nothing),
    "dnsspoof": Scenario(set_up_dns, run_dnsspoof, "dns_spoof"),
    "ettercap-dns": Scenario(set_up_dns, run_ettercap_dns, "dns_spoof"),
    "keepalived-preemption": Scenario(set_up_vrrp, add_primary_vrrp_router),
    "keepalived-rogue": Scenario(set_up_vrrp, partial(run_rogue_keepalived, priority=255), "fhrp_hijack"),
    "keepalived-rogue-physical-mac": Scenario(
        partial(set_up_vrrp, option="use_vmac"), partial(run_rogue_keepalived, priority=200), "fhrp_hijack"
    ),
    "bridge-election": Scenario(set_up_stp, lambda lab: lab.start_switch(3, 0)),
    "bridge-rogue": Scenario(set_up_stp, run_rogue_bridge, "stp_takeover"),
    "yersinia-stp": Scenario(set_up_stp, run_tool("yersinia", "stp", *YERSINIA_OPTIONS, 4), "stp_takeover", False),
    "macof": Scenario(do_nothing, run_tool("macof", "-i", "eth0", "-n", 1200), "mac_flood", False),
    "roaming": Scenario(do_nothing, move_monitor),
    "ettercap-port": Scenario(do_nothing, steal_port("port"), "port_stealing"),
    "ettercap-port-tree": Scenario(do_nothing, steal_port("port:tree"), "port_stealing"),
}
