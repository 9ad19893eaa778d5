"""Benign traffic that resembles a scan or a flood. Each function adds one episode with random parameters."""

from collections.abc import Callable

import numpy as np

from arpwarden import Column
from arpwarden_training.hosts.network import (
    ACK,
    ECHO_REPLY,
    ECHO_REQUEST,
    ICMP,
    MQTT_CONNECT,
    MQTT_PORT,
    MQTT_PUBLISH,
    MULTICAST_IP,
    PSH,
    RST,
    SUBNET,
    SYN,
    TCP,
    UDP,
    UNREACHABLE,
    Endpoint,
    SimulatedNetwork,
)

MAX_PACKETS = 10_000  # of one episode
MAX_POLL_ROUNDS = 300
ESP = 50


def draw_packet_count(network: SimulatedNetwork, rate: float, minimum: int = 100) -> int:
    """Return the size of a stream of up to 30 s at `rate`."""
    return int(np.clip(rate * network.rng.draw_log_uniform(0.2, 30), minimum, MAX_PACKETS))


def _draw_clients(network: SimulatedNetwork, count: int) -> Column:
    """Return addresses on the subnet, or on another subnet of the site."""
    return network.draw_local_ips(count) + network.rng.choice([0, 0, 256])


def _exchange_datagrams(
    network: SimulatedNetwork, times: Column, client: Endpoint, server: Endpoint, is_answered: Column | bool = True
) -> None:
    payload_bytes = network.rng.choice([12, 30, 48, 60, 100, 1200])
    network.send(times, client, server, UDP, 0, payload_bytes)
    network.send_reply(times, client, server, UDP, 0, network.rng.randrange(20, 600), where=is_answered)


def simulate_poller(network: SimulatedNetwork) -> None:
    """Ping, SNMP, BACnet, Modbus or HTTP polling of a list of devices, with some offline and sometimes an outage."""
    rng = network.rng
    count = int(rng.draw_log_uniform(12, 220))
    # Without replies, nothing tells a poll of consecutive addresses from a sweep.
    density = rng.uniform(0.1, 0.7) if network.hidden_direction != "none" else rng.choice([1, rng.uniform(0.1, 1)])
    offsets = np.sort(network.array_rng.choice(min(int(count / density), 250), count, replace=False))
    is_on_link = rng.draw_bool(0.5) and network.hidden_direction == "none"
    targets = SUBNET + 2 + offsets + (0 if is_on_link else 256)
    if network.hidden_direction != "none":
        targets = targets + 256 * (np.arange(count) // 100) * 2 + np.arange(count) % 2 * 1024
    is_up = network.draw_mask(count, rng.choice([1, rng.uniform(0.75, 1)]))
    poller_ip = network.draw_ip(1)
    interval = max(rng.choice([5, 30, 60, 300]), network.duration / MAX_POLL_ROUNDS)
    delays = network.draw_times(count, rng.draw_log_uniform(count / interval, 2000))
    round_starts = np.arange(rng.uniform(0, 5), network.duration + 5, interval)[: MAX_PACKETS // count]
    times = (round_starts[:, None] + delays - delays[0]).ravel()
    outage_start = rng.uniform(round_starts[0] + 2 * interval, network.duration) if rng.draw_bool(0.2) else np.inf
    is_answered = np.resize(is_up, len(times)) & (times < max(outage_start, round_starts[0] + 2 * interval))
    target_ips = np.resize(targets, len(times))
    is_sent = is_answered | (not is_on_link)
    if is_on_link:
        is_resolved = ~is_answered | ((times < round_starts[0] + interval) & rng.draw_bool(0.5))
        network.resolve_addresses(times[is_resolved], poller_ip, target_ips[is_resolved], is_answered[is_resolved])
    times, target_ips, is_answered = (column[is_sent] for column in (times, target_ips, is_answered))
    client = Endpoint(poller_ip, network.draw_ephemeral_ports(len(times) if rng.draw_bool(0.5) else 1))
    method = rng.draw_weighted(ping=3, udp=3, tcp=2)
    if method == "ping":
        network.send(times, Endpoint(poller_ip), Endpoint(target_ips), ICMP, ECHO_REQUEST, rng.choice([0, 32, 56]))
        network.send_reply(times, Endpoint(poller_ip), Endpoint(target_ips), ICMP, ECHO_REPLY, 56, where=is_answered)
    elif method == "udp":
        _exchange_datagrams(
            network, times, client, Endpoint(target_ips, rng.choice([161, 47_808, 24_105])), is_answered
        )
    else:
        network.open_connections(times, client, Endpoint(target_ips, rng.choice([502, 80, 9100, 2575])), is_answered)


def simulate_browsing(network: SimulatedNetwork) -> None:
    """HTTPS or QUIC to many servers, some in one CDN subnet. The uplink may be down."""
    rng = network.rng
    count = int(rng.draw_log_uniform(16, 150))
    servers = network.draw_remote_ips(count)
    is_cdn = network.draw_mask(count, rng.uniform(0, 0.5))
    servers[is_cdn] = (servers[0] & ~0xFF) + network.array_rng.integers(1, 255, is_cdn.sum())
    times = network.draw_times(count, rng.draw_log_uniform(0.02, 50))
    client = Endpoint(network.draw_ip(1), network.draw_ephemeral_ports(count))
    is_answered = network.draw_mask(count, rng.choice([1, 1, 0.9, 0.6, 0]))
    _exchange_datagrams(network, times - 0.1, client, Endpoint(network.draw_ip(), 53))
    if rng.draw_bool(0.3):
        _exchange_datagrams(network, times, client, Endpoint(servers, rng.choice([443, 53, 123])), is_answered)
    elif rng.draw_bool(0.3):  # some connections were open before the capture or the outage
        flags = np.where(network.draw_mask(count, rng.random()), SYN, ACK)
        network.send(times, client, Endpoint(servers, 443), TCP, flags, np.where(flags == SYN, 0, rng.randrange(200)))
    else:
        network.open_connections(times, client, Endpoint(servers, 443), is_answered)


def simulate_peer_to_peer(network: SimulatedNetwork) -> None:
    """BitTorrent or update sharing: many peers, of which many are gone, mostly on one well-known port."""
    rng = network.rng
    count = int(rng.draw_log_uniform(30, 1500))
    ports = np.where(network.draw_mask(count, rng.uniform(0.1, 1)), 6881, network.draw_ephemeral_ports(count))
    peers = Endpoint(network.draw_remote_ips(count), ports)
    times = network.draw_times(count, rng.draw_log_uniform(0.5, 100))
    is_answered = network.draw_mask(count, rng.uniform(0.1, 0.8))
    host = Endpoint(network.draw_ip(1), 51_413)
    if rng.draw_bool(0.5):
        _exchange_datagrams(network, times, host, peers, is_answered)
        network.send(times + 0.5, Endpoint(network.draw_remote_ips(count), ports), host, UDP, 0, 100)
    else:
        network.open_connections(times, host._replace(port=network.draw_ephemeral_ports(count)), peers, is_answered)


def simulate_dynamic_ports(network: SimulatedNetwork) -> None:
    """Passive or active FTP, RPC or a service check: many ports of one server, nearly all open."""
    rng = network.rng
    is_service_check = rng.draw_bool(0.3) and network.hidden_direction == "none"
    count = rng.randrange(12, 30) if is_service_check else int(rng.draw_log_uniform(12, 400))
    ports = network.array_rng.integers(20, 5000, count) if is_service_check else network.draw_ephemeral_ports(count)
    if network.hidden_direction != "none":  # without replies, only the range of dynamic ports tells them from a scan
        ports = 49_152 + ports % 16_384
    client = Endpoint(network.draw_ip(), 20 if rng.draw_bool(0.2) else network.draw_ephemeral_ports(count))
    server = Endpoint(network.draw_ip(), ports)
    times = network.draw_times(count, rng.draw_log_uniform(0.02, 100))
    is_accepted = network.draw_mask(count, rng.choice([1, 0.85]))
    network.open_connections(times, client, server, is_accepted)
    network.send_reply(times, client, server, TCP, RST | ACK, where=~is_accepted)


def simulate_traceroute(network: SimulatedNetwork) -> None:
    count = 3 * network.rng.randrange(4, 31)
    times = network.draw_times(count, network.rng.draw_log_uniform(0.3, 2000))
    client = Endpoint(network.draw_ip(1), network.draw_ephemeral_ports(network.rng.choice([1, count])))
    target = Endpoint(network.draw_ip(0), 33_434 + np.arange(count))
    network.send(times, client, target, UDP, 0, network.rng.choice([0, 12, 32]), ttl=1 + np.arange(count) // 3)


def simulate_backup(network: SimulatedNetwork) -> None:
    """A bulk transfer in either direction, over one or several TCP connections that may predate the capture."""
    rng = network.rng
    rate = rng.draw_log_uniform(50, 80_000)
    times = network.draw_times(draw_packet_count(network, rate), rate)
    ports = network.draw_ephemeral_ports(rng.choice([1, 1, 4, 16, 30]))
    client = Endpoint(network.draw_ip(), network.array_rng.choice(ports, len(times)))
    server = Endpoint(network.draw_ip(), rng.choice([22, 104, 443, 445, 2049, 5201]))
    if rng.draw_bool(0.5):
        network.open_connections(np.full(len(ports), times[0] - 0.2), client._replace(port=ports), server)
    upload_bytes, download_bytes = rng.sample([rng.choice([100, 536, 1448, 8948]), rng.choice([0, 0, 60])], 2)
    network.send(times, client, server, TCP, ACK, upload_bytes)
    network.send_reply(times, client, server, TCP, ACK, download_bytes)


def simulate_video(network: SimulatedNetwork) -> None:
    """RTP, QUIC or a VPN tunnel: large datagrams between fixed ports. The receiver may have closed its port."""
    rng = network.rng
    rate = rng.draw_log_uniform(25, 20_000)
    times = network.draw_times(draw_packet_count(network, rate), rate)
    streams = network.array_rng.integers(rng.choice([1, 1, 2, 4, 16]), size=len(times))
    source_ips = _draw_clients(network, 16)[streams] if rng.draw_bool(0.5) else network.draw_ip()
    source = Endpoint(source_ips, rng.choice([443, 554, 4500, rng.randrange(1024, 65_000)]))
    target_ip = MULTICAST_IP if rng.draw_bool(0.25) else network.draw_ip(0.9)
    target = Endpoint(target_ip, rng.choice([5004, 4500, rng.randrange(1024, 65_000)]) + 2 * streams)
    protocol = ESP if rng.draw_bool(0.1) else UDP
    network.send(times, source, target, protocol, 0, rng.choice([1316, 1472, rng.randrange(300, 1400)]))
    if target_ip != MULTICAST_IP:
        feedback_share = rng.choice([0, 0.002, 0.05, 0.5])
        network.send_reply(times, source, target, protocol, 0, 40, where=network.draw_mask(len(times), feedback_share))
        if not feedback_share and rng.draw_bool(0.3):
            is_reported = network.draw_mask(len(times), rng.choice([1 / rate, 1]))
            network.send_reply(times, source, target, ICMP, UNREACHABLE, 500, where=is_reported)


def simulate_cyclic_data(network: SimulatedNetwork) -> None:
    """EtherNet/IP, voice, waveforms or syslog: small datagrams between fixed ports, from one or many devices."""
    rng = network.rng
    source_count = rng.choice([1, rng.draw_count(200)])
    rate = min(source_count * rng.draw_log_uniform(2, 2000 / source_count**0.7), 4000) + 20
    times = network.draw_times(draw_packet_count(network, rate), rate)
    sources = network.array_rng.integers(source_count, size=len(times))
    target_port = rng.choice([2222, 514, 2055, 24_105, 16_384])
    target = Endpoint(network.draw_ip(0.9), target_port + (2 * sources if target_port == 16_384 else 0))
    source_ports = target.port if rng.draw_bool(0.5) else network.draw_ephemeral_ports(source_count)[sources]
    source = Endpoint(_draw_clients(network, source_count)[sources], source_ports)
    payload_bytes = int(rng.draw_log_uniform(12, 700))
    if rng.draw_bool(0.2):
        network.send(times, source, target._replace(ip=MULTICAST_IP), UDP, 0, payload_bytes)
        return
    network.send(times, source, target, UDP, 0, payload_bytes)
    network.send_reply(times, source, target, UDP, 0, payload_bytes, where=rng.draw_bool(0.5))


def simulate_busy_server(network: SimulatedNetwork) -> None:
    """Short TCP connections or DNS queries from one or many clients. The server may be down."""
    rng = network.rng
    client_count = rng.choice([1, rng.draw_count(250)])
    is_up = rng.draw_bool(0.8)
    is_answer_visible = is_up and network.hidden_direction == "none"
    max_rate = min(100 * client_count**0.5, 600) if is_answer_visible else min(30 * client_count**0.3, 100)
    rate = rng.draw_log_uniform(15, max_rate)
    times = network.draw_times(draw_packet_count(network, rate), rate)
    client_ips = network.array_rng.choice(_draw_clients(network, client_count), len(times))
    client = Endpoint(client_ips, network.draw_ephemeral_ports(len(times)))
    server_ip = network.draw_ip()
    if rng.draw_bool(0.5):
        _exchange_datagrams(network, times, client, Endpoint(server_ip, rng.choice([53, 88, 123, 1812])), is_up)
        return
    server = Endpoint(server_ip, rng.choice([80, 443, 2575, 5432]))
    network.open_connections(times, client, server, is_up)
    network.send_reply(times, client, server, TCP, RST | ACK, where=not is_up and rng.draw_bool(0.5))


def simulate_reconnection(network: SimulatedNetwork) -> None:
    """After an outage, every device reconnects to a server or MQTT broker at once."""
    rng = network.rng
    client_ips = _draw_clients(network, rng.randrange(50, 250))
    times = network.draw_times(len(client_ips), rng.draw_log_uniform(20, 3000))
    client = Endpoint(client_ips, network.draw_ephemeral_ports(len(times)))
    server = Endpoint(network.draw_ip(), rng.choice([MQTT_PORT, 2575]))
    if rng.draw_bool(0.5):  # the server is not yet ready
        network.send(times - 3, client, server, TCP, SYN)
        network.send_reply(times - 3, client, server, TCP, RST | ACK, where=rng.draw_bool(0.5))
    network.open_connections(times, client, server, first_byte=MQTT_CONNECT)


def simulate_mqtt_telemetry(network: SimulatedNetwork) -> None:
    """Devices publish at up to 100 messages per second each, or one flushes a backlog."""
    rng = network.rng
    is_backlog = rng.draw_bool(0.2)
    client_count = 1 if is_backlog else rng.choice([1, rng.draw_count(200)])
    rate = (
        rng.draw_log_uniform(100, 5000) if is_backlog else min(client_count * rng.draw_log_uniform(3, 100), 2000) + 20
    )
    times = network.draw_times(rng.randrange(100, 500) if is_backlog else draw_packet_count(network, rate), rate)
    clients = network.array_rng.integers(client_count, size=len(times))
    client = Endpoint(
        _draw_clients(network, client_count)[clients], network.draw_ephemeral_ports(client_count)[clients]
    )
    broker = Endpoint(network.draw_ip(), MQTT_PORT)
    network.send(times, client, broker, TCP, PSH | ACK, int(rng.draw_log_uniform(10, 1400)), first_byte=MQTT_PUBLISH)
    network.send_reply(times, client, broker, TCP, ACK)


def simulate_link_test(network: SimulatedNetwork) -> None:
    """A technician's ping: sustained at up to 100 per second, or a short burst."""
    rng = network.rng
    rate = rng.draw_log_uniform(20, 100)
    is_burst = rng.draw_bool(0.3)
    times = network.draw_times(rng.randrange(100, 200), 1000) if is_burst else network.draw_times(1000, rate)
    client = Endpoint(network.draw_ip())
    target = Endpoint(network.draw_ip())
    payload_bytes = rng.choice([32, 56, 1472])
    network.send(times, client, target, ICMP, ECHO_REQUEST, payload_bytes)
    network.send_reply(times, client, target, ICMP, ECHO_REPLY, payload_bytes, where=rng.draw_bool(0.8))


def simulate_notifications(network: SimulatedNetwork) -> None:
    """A server sends a datagram to each of its clients, which do not reply."""
    rng = network.rng
    target_ips = network.draw_local_ips(rng.randrange(16, 200))
    times = network.draw_times(len(target_ips), rng.draw_log_uniform(0.05, 1000))
    port = rng.choice([123, 138, rng.randrange(1024, 50_000)])
    network.send(
        times, Endpoint(network.draw_ip(0.8), port), Endpoint(target_ips, port), UDP, 0, rng.randrange(150, 900)
    )


def simulate_unmatched_replies(network: SimulatedNetwork) -> None:
    """DNS, NTP or TCP data reach many ports of a client, whose requests the sensor did not capture."""
    rng = network.rng
    count = int(rng.draw_log_uniform(12, 400))
    times = network.draw_times(count, rng.draw_log_uniform(0.005, 50))
    servers = network.array_rng.choice(network.draw_remote_ips(rng.choice([1, 2, 5, 50])), count)
    is_tcp = network.draw_mask(count, rng.choice([0, 0, 0.3, 1]))
    server = Endpoint(servers, np.where(is_tcp, 443, rng.choice([53, 53, 123, 443, 3478, 5353])))
    client = Endpoint(network.draw_ip(1), network.draw_ephemeral_ports(count))
    payload_bytes = network.array_rng.integers(40, rng.choice([60, 200, 1400]), count)
    network.send(times, server, client, np.where(is_tcp, TCP, UDP), ACK, payload_bytes)


def simulate_asymmetric_route(network: SimulatedNetwork) -> None:
    """TCP data or acknowledgements whose other direction takes another path or VLAN."""
    rng = network.rng
    rate = rng.draw_log_uniform(20, 20_000)
    times = network.draw_times(draw_packet_count(network, rate), rate)
    client = Endpoint(
        network.draw_ip(), network.array_rng.choice(network.draw_ephemeral_ports(rng.draw_count(8)), len(times))
    )
    server = Endpoint(network.draw_ip(0.3), rng.choice([443, 445, 8554]))
    source, target = rng.sample([client, server], 2)
    network.send(times, source, target, TCP, ACK, rng.choice([0, 200, 1400]))


BENIGN_EPISODES: dict[str, Callable[[SimulatedNetwork], None]] = {
    "poller": simulate_poller,
    "browsing": simulate_browsing,
    "peer_to_peer": simulate_peer_to_peer,
    "dynamic_ports": simulate_dynamic_ports,
    "traceroute": simulate_traceroute,
    "backup": simulate_backup,
    "video": simulate_video,
    "cyclic_data": simulate_cyclic_data,
    "busy_server": simulate_busy_server,
    "reconnection": simulate_reconnection,
    "mqtt_telemetry": simulate_mqtt_telemetry,
    "link_test": simulate_link_test,
    "notifications": simulate_notifications,
    "unmatched_replies": simulate_unmatched_replies,
    "asymmetric_route": simulate_asymmetric_route,
}
