"""The `dns_spoof` inspector: conflicting answers to one DNS query, or an answer from the wrong MAC."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from arpwarden import (
    SECOND,
    Alert,
    IncidentKind,
    Inspector,
    Moment,
    Options,
    Packets,
    Severity,
    hookimpl,
    ip_text,
    is_ipv6,
    mac_text,
    whole_ip,
)
from arpwarden.packets.messages import Dns
from arpwarden_plugins.inspectors.base import CAPACITY, MessageInspector, build_alert
from arpwarden_plugins.inspectors.hosts import get_expected_macs, is_virtual_router_mac
from arpwarden_plugins.inspectors.messages import Message
from arpwarden_plugins.inspectors.tables import BoundedDict

DNS_SPOOF = IncidentKind(
    name="dns_spoof",
    title="DNS spoofing",
    default_severity="high",
    headline="Forged DNS answers from {suspect}",
    technique="T1557",
    rule_id=1_557_016,
    advice="Find the suspect's switch port and disconnect it, unless it is a medical device.\n"
    "Flush the DNS caches of the listed hosts, and check what they sent to the forged address.",
    display_filter="dns",
    retention_priority=1,
)

TRANSACTION_TIMEOUT = 10 * SECOND
MIN_RETRANSMISSION_INTERVAL = SECOND // 20  # a faster repetition is a mirror port's or a relay's copy
NXDOMAIN = 3


@dataclass(slots=True)
class Transaction:
    clock: int
    query: Message | None = None
    is_retransmitted: bool = False  # then two different answers are normal, because servers rotate addresses
    response: Message | None = None


class DnsSpoofInspector(MessageInspector):
    """Reports forged answers to unicast DNS queries."""

    kinds = (DNS_SPOOF,)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._transactions: BoundedDict[tuple[int, ...], Transaction] = BoundedDict(CAPACITY)

    def select_tables(self, packets: Packets) -> Sequence[Any]:
        dns = packets.dns
        if not len(dns):
            return ()
        is_for_address = (dns.record_type == Dns.A) | (dns.record_type == Dns.AAAA)
        is_answer = (dns.address_count > 0) | (dns.rcode == NXDOMAIN)
        return (dns.select((dns.protocol == Dns.DNS) & is_for_address & (is_answer | ~dns.is_response)),)

    def inspect_message(self, message: Message) -> Iterator[Alert | Moment]:
        body = message.body
        clock = message.at.clock
        if body.is_response:
            key = message.dst_ip, message.src_ip, body.dst_port, body.transaction_id, body.name_hash, body.record_type
        else:
            key = message.src_ip, message.dst_ip, body.src_port, body.transaction_id, body.name_hash, body.record_type
        transaction = self._transactions.get(key)
        if transaction is None or clock - transaction.clock > TRANSACTION_TIMEOUT:
            transaction = self._transactions.add(key, Transaction(clock))

        if not body.is_response:
            if transaction.response and clock - transaction.response.at.clock > MIN_RETRANSMISSION_INTERVAL:
                transaction = self._transactions.add(key, Transaction(clock))  # some clients reuse their ids
            transaction.is_retransmitted |= clock - transaction.clock > MIN_RETRANSMISSION_INTERVAL
            transaction.clock = clock
            transaction.query = transaction.query or message
        elif transaction.response and transaction.response.body.addresses_hash != body.addresses_hash:
            yield message.at
            yield from self._inspect_conflict(transaction, transaction.response, message)
        else:
            transaction.response = transaction.response or message
            if message.is_unrouted and body.address_count and not message.outgoing:
                yield message.at
                yield from self._inspect_response(message)

    def _inspect_conflict(self, transaction: Transaction, first: Message, second: Message) -> Iterator[Alert]:
        if transaction.is_retransmitted and first.is_unrouted == second.is_unrouted and first.src_mac == second.src_mac:
            return
        ranks = {response.at.frame: self._rank_forgery(response, transaction.query) for response in (first, second)}
        genuine, forged = sorted((first, second), key=lambda response: ranks[response.at.frame])
        is_identified = forged.is_unrouted and ranks[forged.at.frame] > ranks[genuine.at.frame]
        is_same_path = first.src_mac == second.src_mac and first.ttl == second.ttl
        if transaction.is_retransmitted and not is_identified:
            return
        severity: Severity = "high"
        if is_same_path:  # a duplicated query that the sensor did not see would explain it too
            severity = "low"
            is_identified = False
        elif not is_identified:  # a router that only forwards the forgery is not its suspect
            severity = "medium"
        reasons = [f"One query got two different answers. {_describe_response(forged)}", _describe_response(genuine)]
        yield self._build_alert(second, forged, is_identified, severity, reasons, [first.at.frame, second.at.frame])

    def _inspect_response(self, response: Message) -> Iterator[Alert]:
        """Examine a response that its Ethernet source created, since the legitimate one may never arrive."""
        answer = _get_answer(response)
        if self._is_from_server(response) is True:
            return
        if response.body.record_type == Dns.AAAA and not is_ipv6(answer):
            reason = "It answers a query for an IPv6 address with an IPv4 record, which no DNS server does."
        elif answer == response.src_ip or not self._points_to_sender(response):
            return
        elif self._is_from_server(response) is False:
            reason = (
                f"The answer is the sender's own address, and the server {ip_text(response.src_ip)} has another MAC."
            )
        elif self.network.is_spoof_suspect(response.segment, response.src_mac):
            reason = "The answer is the sender's own address, and the sender is also spoofing ARP or NDP."
        else:
            return
        yield self._build_alert(response, response, True, "high", [_describe_response(response), reason], [])

    def _rank_forgery(self, response: Message, query: Message | None) -> tuple[bool, ...]:
        """Return the evidence that `response` is the forged one of two, the strongest first."""
        return (
            not response.outgoing,
            response.is_unrouted,
            self._is_from_server(response) is not True,
            self._points_to_sender(response),
            query is not None and query.dst_mac != response.src_mac,
        )

    def _is_from_server(self, response: Message) -> bool | None:
        """Return whether the Ethernet source holds the source IP, or None if that is unknown."""
        macs = get_expected_macs(self.network, response.segment, response.src_ip)
        if not macs or any(map(is_virtual_router_mac, macs)):
            return None
        return response.src_mac in macs

    def _points_to_sender(self, response: Message) -> bool:
        return self.network.get_holder_mac(response.segment, _get_answer(response)) == response.src_mac

    def _build_alert(
        self,
        message: Message,
        forged: Message,
        is_identified: bool,
        severity: Severity,
        reasons: list[str],
        cited_frames: list[int],
    ) -> Alert:
        has_own_ip = is_identified and self._points_to_sender(forged)
        return build_alert(
            DNS_SPOOF,
            message,
            severity=severity,
            suspect_mac=(forged.src_mac or None) if is_identified else None,
            suspect_ip=_get_answer(forged) if has_own_ip else None,
            corroborated=has_own_ip,
            victims=[forged.dst_ip],
            reasons=reasons,
            cited_frames=cited_frames,
        )


def _get_answer(response: Message) -> int:
    return whole_ip(response.body.answer_prefix, response.body.answer_ip)


def _describe_response(response: Message) -> str:
    answer = ip_text(_get_answer(response)) if response.body.address_count else "no such name"
    return (
        f"{mac_text(response.src_mac)} answered {answer} in the name of {ip_text(response.src_ip)}, "
        f"with IP TTL {response.ttl} (frame {response.at.frame})."
    )


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return DnsSpoofInspector
