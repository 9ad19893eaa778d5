"""The `device_identity` inspector: records what devices report about themselves, and their services. No alerts."""

import re
from collections.abc import Iterator
from heapq import merge
from typing import Any

import numpy as np

from arpwarden import SECOND, Column, Inspector, Moment, Options, Packets, hookimpl, is_station, whole_ip
from arpwarden.packets.messages import SelfReports
from arpwarden.packets.services import SERVICES, TCP, UDP

WINDOW = 60 * SECOND  # each distinct observation is recorded once in a window
MAX_OBSERVATIONS_PER_WINDOW = 2000  # of services, and as many of self-reports
FIELD_NAMES = {SelfReports.MODEL: "model", SelfReports.VENDOR_CLASS: "vendor_class", SelfReports.MUD_URL: "mud_url"}
INITIAL_TTLS = (30, 32, 60, 64, 128, 255)
WEB_PORTS = (80, 443, 8080, 8443)  # most packets of a network have one, so only their handshakes are examined
SYN_ACK = 0x12
SYN_RST_ACK_MASK = 0x16

IS_EXAMINED_PORT = np.zeros(1 << 16, bool)
IS_EXAMINED_PORT[[port for _, port in SERVICES if port not in WEB_PORTS]] = True
SERVICE_KEYS = np.array([protocol << 16 | port for protocol, port in SERVICES])


class WindowSampler:
    """Selects the first row of each key in each `WINDOW`, up to a limit that bounds the work during a flood."""

    def __init__(self) -> None:
        self._window = -1
        self._seen_keys: set[bytes] = set()

    def select_indexes(self, clock: Column, key_columns: list[Column]) -> Iterator[int]:
        key_matrix = np.column_stack([clock // WINDOW, *key_columns]).astype(np.int64)
        keys = key_matrix.view(f"V{key_matrix.strides[0]}")[:, 0]
        windows = key_matrix[:, 0]
        _, first_indexes = np.unique(keys, return_index=True)
        first_indexes.sort()
        for indexes in np.split(first_indexes, np.flatnonzero(np.diff(windows[first_indexes])) + 1):
            if windows[indexes[0]] != self._window:
                self._window = windows[indexes[0]]
                self._seen_keys.clear()
            for index in indexes.tolist():
                if len(self._seen_keys) >= MAX_OBSERVATIONS_PER_WINDOW:
                    break
                if (key := keys[index].tobytes()) not in self._seen_keys:
                    self._seen_keys.add(key)
                    yield index


class DeviceIdentityInspector(Inspector):
    """Records each device's model, DHCP vendor class, MUD URL and services."""

    kinds = ()
    wants_transport = True

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._service_sampler = WindowSampler()
        self._report_sampler = WindowSampler()

    def inspect(self, packets: Packets) -> Iterator[Moment]:
        """Each update follows its `Moment`, so that an incident shows only what was known at its frame."""
        for row, record, argument in merge(
            self._select_self_reports(packets), self._select_service_packets(packets), key=lambda item: item[0]
        ):
            yield Moment.from_row(packets, row)
            record(packets, row, argument)

    def export_state(self) -> object:
        return self.network.identities.export_state()

    def restore_state(self, state: Any) -> None:
        self.network.identities.restore_state(state)

    def _select_self_reports(self, packets: Packets) -> Iterator[tuple[int, Any, int]]:
        reports = packets.self_reports
        if len(reports):
            for index in self._report_sampler.select_indexes(
                packets.clock[reports.row], [reports.device_mac, reports.field]
            ):
                yield int(reports.row[index]), self._record_self_report, index

    def _record_self_report(self, packets: Packets, row: int, index: int) -> None:
        reports = packets.self_reports
        text = re.sub(r'[^ -~]|"', "?", reports.text[index].partition(b"\0")[0].decode("latin-1"))
        if reports.field[index] == SelfReports.MUD_URL:
            text = re.sub(r"(?<=//)[^/]*@|[?#].*", "", text)  # credentials and a query can identify a person
        if text and is_station(mac := int(reports.device_mac[index])):
            self.network.identities.record_self_report(mac, FIELD_NAMES[int(reports.field[index])], text)

    def _select_service_packets(self, packets: Packets) -> Iterator[tuple[int, Any, int]]:
        """A SYN-ACK, TCP data or a UDP response shows a service. A probe that gets no such answer does not."""
        transport = packets.transport
        if transport is None:
            return
        is_handshake = transport.tcp_flags & SYN_RST_ACK_MASK == SYN_ACK
        has_examined_port = IS_EXAMINED_PORT.take(transport.src_port) | IS_EXAMINED_PORT.take(transport.dst_port)
        rows = np.flatnonzero(is_handshake | has_examined_port)
        if not len(rows):
            return
        protocols = packets.protocol[rows].astype(np.int64)
        src_ports = transport.src_port[rows]
        dst_ports = transport.dst_port[rows]
        has_payload = transport.body_length[rows] > transport.header_length[rows]
        is_from_service = np.isin(protocols << 16 | src_ports, SERVICE_KEYS)
        is_to_service = np.isin(protocols << 16 | dst_ports, SERVICE_KEYS) & ~is_handshake[rows]
        is_from_server = is_from_service & ~(is_to_service & (dst_ports <= src_ports))
        is_tcp_evidence = (protocols == TCP) & (is_handshake[rows] | has_payload) & (is_from_server | is_to_service)
        is_udp_evidence = (protocols == UDP) & has_payload & is_from_server
        is_evidence = (is_tcp_evidence | is_udp_evidence) & (packets.dst_mac[rows] >> 40 & 1 == 0)
        # The server's port, which is negative if the server is the destination.
        signed_ports = np.where(is_from_server, src_ports, -dst_ports)[is_evidence]
        rows = rows[is_evidence]
        if len(rows):
            keys = [packets.segment[rows], *packets.get_src_ips(rows), *packets.get_dst_ips(rows), signed_ports]
            for index in self._service_sampler.select_indexes(packets.clock[rows], keys):
                yield int(rows[index]), self._record_service, int(signed_ports[index])

    def _record_service(self, packets: Packets, row: int, signed_port: int) -> None:
        identities = self.network.identities
        segment = packets.segments[packets.segment[row]]
        time = int(packets.time[row])
        rows = np.array([row])
        src_ip, dst_ip = (
            whole_ip(prefix.item(), ip.item()) for prefix, ip in (packets.get_src_ips(rows), packets.get_dst_ips(rows))
        )
        sender = identities.record_host(segment, src_ip, time)
        sender.last_seen = time
        if packets.ttl[row] in INITIAL_TTLS:
            sender.local_mac = int(packets.src_mac[row])
        receiver = identities.record_host(segment, dst_ip, time)
        server, client = (sender, receiver) if signed_port > 0 else (receiver, sender)
        name = SERVICES[int(packets.protocol[row]), abs(signed_port)].name
        server.offered_services.add(name)
        client.used_services.add(name)


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return DeviceIdentityInspector
