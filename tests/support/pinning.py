"""Steps that the lab tests of the actors share."""

import subprocess

from lab.agent import wait_until
from tests.support import wire

LEARNING = {"inventory": [], "trust_after_hours": 0.0003}  # settings by which an owner is trusted after about 1 s


def send_spoofed_reply(lab, count=1, interval_seconds=0.0, ip=None):
    """The laptop tells the gateway that it has `ip`, by default the monitor's."""
    frame = wire.build_reply(lab.laptop.mac, ip or lab.monitor.address, lab.gateway.mac, lab.gateway.address)
    lab.laptop.send(*[frame] * count, interval_seconds=interval_seconds)


def start_pinned_agent(lab, start_agent, **settings):
    agent = start_agent(**settings)
    lab.gateway.ping(lab.monitor.address)
    send_spoofed_reply(lab)
    assert wait_until(agent.get_pins) == {lab.monitor.address: lab.monitor.mac}
    return agent


def replace_monitor(lab, keeps_old_connected=False):
    """Return a new host with the monitor's address. The old one is disconnected, or moved to another address."""
    if keeps_old_connected:
        lab.monitor.run_ip("address flush dev eth0")
        lab.monitor.run_ip("address add 192.0.2.99/24 dev eth0")
    else:
        lab.monitor.run_ip("link set eth0 down")
    replacement = lab.add_host(11, addressed=False)
    replacement.run_ip(f"address add {lab.monitor.address}/24 dev eth0")
    return replacement


def start_keepalived(host, directory, virtual_ip, priority, *extra_settings):
    path = directory / host.name
    settings = ("interface eth0", "virtual_router_id 7", f"priority {priority}", *extra_settings)
    path.write_text("\n".join(["vrrp_instance ward {", *settings, "virtual_ipaddress {", virtual_ip, "}", "}", ""]))
    return host.start("keepalived", "-nP", "-f", path, "-p", f"{path}.pid", "-r", f"{path}.vrrp")


def start_dhcp_server(host, ip):
    """Return a dnsmasq process that is ready to lease `ip`."""
    options = f"--dhcp-range={ip},{ip}", "--leasefile-ro", "--pid-file=", "--no-ping", "--conf-file=/dev/null"
    server = host.start("dnsmasq", "-k", "--port=0", "--interface=eth0", *options)
    wait_until(lambda: ":67" in host.run("ss", "-Hlun"))
    return server


def obtain_lease(host):
    """Return udhcpc's log. The address is not assigned to the interface."""
    return host.run("sh", "-c", "udhcpc -qfn -T1 -t12 -i eth0 -s /bin/true 2>&1")


def start_tcpdump(namespace, *arguments):
    """Return a tcpdump process that is capturing, with its output in `stdout`."""
    process = namespace.start("tcpdump", "--immediate-mode", *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    wait_until(lambda: "listening on" in process.stderr.readline())
    return process


def read_counter(host, protocol, name):
    """Return a counter of /proc/net/snmp, such as Icmp's InEchos."""
    names, values = (line.split() for line in host.run("grep", f"^{protocol}:", "/proc/net/snmp").splitlines())
    return int(values[names.index(name)])
