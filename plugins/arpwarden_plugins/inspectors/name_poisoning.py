"""The `name_poisoning` inspector: a host that answers LLMNR, NBNS or mDNS queries for names that are not its own."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from arpwarden import (
    SECOND,
    Alert,
    IncidentKind,
    Inspector,
    Moment,
    Options,
    Packets,
    Segment,
    hookimpl,
    ip_text,
    mac_text,
    whole_ip,
)
from arpwarden.packets.messages import Dns
from arpwarden_plugins.inspectors.base import CAPACITY, MessageInspector, build_alert
from arpwarden_plugins.inspectors.hosts import HostList
from arpwarden_plugins.inspectors.messages import Message
from arpwarden_plugins.inspectors.tables import BoundedDict

NAME_POISONING = IncidentKind(
    name="name_poisoning",
    title="Name poisoning",
    default_severity="high",
    headline="{suspect} answers for other hosts' names",
    technique="T1557.001",
    rule_id=1_557_015,
    advice="Find the suspect's switch port and disconnect it, unless it is a medical device.\n"
    "Change the passwords of the accounts that were in use on the listed hosts: they may have been captured.\n"
    "Turn off LLMNR and NetBIOS name resolution where devices allow it.",
    display_filter="llmnr || nbns || mdns",
    retention_priority=1,
)

PROTOCOL_NAMES = {Dns.LLMNR: "LLMNR", Dns.NBNS: "NBNS", Dns.MDNS: "mDNS"}
# A host has one name in LLMNR. In NBNS it also answers for its workgroup and domain, and in mDNS it may have aliases.
NAME_WEIGHTS = {Dns.LLMNR: 4, Dns.NBNS: 3, Dns.MDNS: 2}
CONTESTED_WEIGHT = 4  # added for a name that another host answers too
WEIGHT_LIMIT = 12
NAME_TIMEOUT = 3600 * SECOND
QUERY_TIMEOUT = 2 * SECOND
MAX_NAMES = 64  # for one responder


class NamePoisoningOptions(Options):
    responders: tuple[str, ...] = ()  # the MACs or IPs of hosts that legitimately have many names


class Answer(NamedTuple):
    at: Moment
    weight: int


class NamePoisoningInspector(MessageInspector):
    """Reports a host that maps many names, or the proxy name `wpad`, to one address."""

    options: NamePoisoningOptions
    kinds = (NAME_POISONING,)

    def __init__(self, options: NamePoisoningOptions) -> None:
        super().__init__(options)
        self._listed_responders = HostList("inspectors.name_poisoning.responders", options.responders)
        # By segment, responder and answered address, so that a WINS server or an mDNS reflector does not count.
        self._answers: BoundedDict[tuple[Segment, int, int], dict[int, Answer]] = BoundedDict(CAPACITY, len)
        # The following are by segment and name hash.
        self._mdns_queries: BoundedDict[tuple[Segment, int], Message] = BoundedDict(CAPACITY)
        self._mdns_owners: BoundedDict[tuple[Segment, int], int] = BoundedDict(CAPACITY)
        self._llmnr_answers: BoundedDict[tuple[Segment, int], Message] = BoundedDict(CAPACITY)

    def select_tables(self, packets: Packets) -> Sequence[Any]:
        dns = packets.dns
        if not len(dns):
            return ()
        is_answer = dns.is_response & (dns.address_count > 0) & (dns.rcode == 0)
        is_for_address = (dns.record_type == Dns.A) | (dns.record_type == Dns.AAAA) | (dns.record_type == Dns.NB)
        is_mdns_query = (dns.protocol == Dns.MDNS) & ~dns.is_response
        return (
            dns.select((dns.protocol != Dns.DNS) & (dns.opcode == 0) & is_for_address & (is_answer | is_mdns_query)),
        )

    def inspect_message(self, message: Message) -> Iterator[Alert | Moment]:
        body = message.body
        name_key = message.segment, body.name_hash
        if not body.is_response:
            self._mdns_queries.add(name_key, message)
            return
        is_listed = self._listed_responders.includes(message.src_mac, message.src_ip)
        if is_listed:
            yield message.at
            if self._listed_responders.includes_sender(self.network, message.segment, message.src_mac, message.src_ip):
                return
        victim = message.dst_ip
        if body.protocol == Dns.MDNS:
            query = self._mdns_queries.get(name_key)
            if not query or query.src_mac == message.src_mac or message.at.clock - query.at.clock > QUERY_TIMEOUT:
                self._mdns_owners.add(name_key, message.src_mac)  # an owner announces its names unasked
                return
            if self._mdns_owners.get(name_key) == message.src_mac:
                return
            victim = query.src_ip

        address = whole_ip(body.answer_prefix, body.answer_ip)
        answers = self._record_answer(message, address)
        if sum(answer.weight for answer in answers) < WEIGHT_LIMIT:
            return
        frames = [answer.at.frame for answer in answers[-5:]]
        count = f"{'at least ' if len(answers) == MAX_NAMES else ''}{len(answers)}"
        subject = "a name" if len(answers) == 1 else f"{count} different names"
        reasons = [
            f"{mac_text(message.src_mac)} answered for {subject} with {ip_text(address)}, "
            f"most recently in {PROTOCOL_NAMES[body.protocol]} (frame {', frame '.join(map(str, frames))})."
        ]
        if any(answer.weight >= WEIGHT_LIMIT for answer in answers):
            reasons.append("It answered for wpad or isatap, by which hosts look for a proxy or a tunnel router.")
        yield build_alert(
            NAME_POISONING,
            message,
            suspect_mac=message.src_mac or None,
            suspect_ip=None if is_listed else message.src_ip,  # a listed address was forged
            corroborated=address == message.src_ip and not is_listed,
            victims=[victim],
            reasons=reasons,
            cited_frames=frames,
        )

    def _record_answer(self, message: Message, address: int) -> list[Answer]:
        """Return the current answers, one for each name, that the sender of `message` has given with `address`."""
        body = message.body
        clock = message.at.clock
        weight = WEIGHT_LIMIT if body.well_known_name else NAME_WEIGHTS[body.protocol]
        if body.protocol == Dns.LLMNR:
            other = self._llmnr_answers.get((message.segment, body.name_hash))
            if other and other.src_mac != message.src_mac and clock - other.at.clock < QUERY_TIMEOUT:
                weight += CONTESTED_WEIGHT
            self._llmnr_answers.add((message.segment, body.name_hash), message)

        key = message.segment, message.src_mac, address
        answers = self._answers.get(key) or self._answers.add(key, {})
        previous = answers.pop(body.name_hash, None)  # reinserted, to keep the order of time
        answers[body.name_hash] = Answer(message.at, max(weight, previous.weight if previous else 0))
        while len(answers) > MAX_NAMES or clock - next(iter(answers.values())).at.clock > NAME_TIMEOUT:
            del answers[next(iter(answers))]
        return list(answers.values())


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return NamePoisoningInspector
