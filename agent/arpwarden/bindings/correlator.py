"""Turns scored claims into incidents. Only the model decides `spoof`; the binding table decides the owner."""

import dataclasses
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from arpwarden.addresses import BROADCAST, ip_text, is_ipv6, is_link_local, is_station, mac_text
from arpwarden.bindings.attribution import is_protected, verify_suspect_ip
from arpwarden.bindings.table import NO_MAC, UNKNOWN_DEVICE, Binding, BindingTable
from arpwarden.engine.incident_tracker import IncidentTracker, ReasonBuilder
from arpwarden.engine.scoring import DetectionScore
from arpwarden.events import Event, Trust
from arpwarden.findings import Claim
from arpwarden.incident_kinds import CHANGED, CONFLICT, NEW_DEVICE, SEVERITIES, SPOOF, IncidentKind, Severity
from arpwarden.incident_state import IncidentState
from arpwarden.packets import SECOND

REPORT_DELAY = 15 * SECOND  # most attacks are identified within this, and then open as `spoof` rather than `changed`
MAX_REASONS = 5
MAX_RANKED_INCIDENTS = 1000  # with more open, only those with a trusted owner have their reasons ranked by the model
SUSPECT_TIMEOUT = 60 * SECOND
SUSPECT_SCORE_MARGIN = 0.25
TRUST_DESCRIPTIONS: dict[Trust, str] = {
    "own": "{ip} is this host's own address.",
    "accepted": "An operator accepted {macs} for {ip}.",
    "inventory": "The inventory gives {ip} to {macs}.",
    "shared": "The configuration gives {ip} to {macs}.",
    "learned": "{macs} had held {ip} undisputed for long enough to be trusted.",
}


class ClaimCorrelator:
    def __init__(self, table: BindingTable, incidents: IncidentTracker) -> None:
        self._table = table
        self._incidents = incidents

    def process_claim(self, claim: Claim, detection: DetectionScore) -> Iterator[Event]:
        key = claim.place
        policy = self._table.policy
        static_macs = self._table.get_static_binding(key).macs
        is_allowed = claim.ours or claim.mac in static_macs  # hosts cache `mac`, whatever the Ethernet source is
        if policy.is_authorised(*key, claim.sender) and not is_allowed:
            return
        if claim.rival and policy.is_authorised(*key, claim.rival) and claim.rival not in static_macs:
            claim = dataclasses.replace(claim, rival=None, contested=False)
        for mac, last_used in claim.holders.items():
            self._table.reset_trust_timer(key, mac, last_used, claim.stated if mac == claim.mac else None)

        incident = self._incidents.open.get(key)
        spoof = incident.state if incident and incident.state.kind == SPOOF.name else None
        is_flagged = detection.score >= detection.threshold and not is_allowed
        is_unlisted = bool(static_macs) and not is_allowed
        if spoof and (is_flagged or is_unlisted) and self._hides_second_attacker(spoof, claim):
            spoof = None
        if not spoof and self._is_finished_spoof(claim, is_flagged):
            return
        if spoof and spoof.claimed_mac == claim.mac:
            yield from self._record_spoof(claim, detection._replace(score=max(detection.score, spoof.score or 0)))
        elif is_flagged and (not spoof or self._replaces_suspect(claim, detection, spoof)):
            yield from self._record_spoof(claim, detection)
        elif claim.stated is not None and not is_flagged:
            time = claim.at.time - (claim.at.clock - claim.stated)
            yield from self._record_device(claim, time)
            if spoof:
                return
            previous = self._bind_claim(claim, claim.stated, time, is_allowed)
            has_moved = previous and (incident or not static_macs)
            is_change = is_unlisted or has_moved or (incident and claim.contested)
            if is_change and (incident or claim.active > self._get_binding(claim).last_change_activity):
                yield from self._record_change(claim, detection, previous, is_unlisted)

    def _get_binding(self, claim: Claim) -> Binding:
        return self._table.get_or_create_binding(claim.place, claim.at.clock)

    def _is_finished_spoof(self, claim: Claim, is_flagged: bool) -> bool:
        """A claim is scored again after its incident has closed. Only new activity may open another."""
        binding = self._table.bindings.get(claim.place)
        if not binding or claim.active > binding.last_spoof_activity:
            return False
        return is_flagged or claim.mac in binding.barred

    def _bind_claim(self, claim: Claim, stated: int, time: int, is_allowed: bool) -> Binding | None:
        """Record `claim` in the table, and return the binding that it contradicts, if any."""
        if not is_station(claim.mac) and not is_allowed:
            # A load-balancing cluster can hold an address with a multicast MAC, but it displaces no host.
            binding = self._table.bindings.get(claim.place)
            if binding and is_station(binding.mac):
                return binding
            if claim.mac in (NO_MAC, BROADCAST):
                return None
        return self._table.bind(claim.place, claim.mac, stated, time, claim.leased)

    def _hides_second_attacker(self, spoof: IncidentState, claim: Claim) -> bool:
        """Return whether a suppression for one MAC would hide another that spoofs the same address."""
        if not spoof.suppressed or claim.mac in (spoof.claimed_mac, spoof.owner_mac):
            return False
        return not self._table.policy.is_exempt(replace(spoof, suspect_mac=self._get_suspect_mac(claim)))

    def _replaces_suspect(self, claim: Claim, detection: DetectionScore, spoof: IncidentState) -> bool:
        """Attacks end with frames that restore the owner, so only a higher score makes the owner the suspect."""
        if spoof.suspect_mac is None and claim.mac == spoof.ethernet_src:
            return False  # the attacker uses the owner's MAC as its Ethernet source
        is_suspect_gone = claim.active - self._incidents.open[claim.place].active > SUSPECT_TIMEOUT
        return detection.score > (spoof.score or 0) or (is_suspect_gone and claim.mac != spoof.owner_mac)

    def _record_spoof(self, claim: Claim, detection: DetectionScore) -> Iterator[Event]:
        key = claim.place
        self._table.record_conflict(key, claim.at.clock, claim.mac)
        self._table.unbind(key, claim.mac)
        binding = self._get_binding(claim)
        binding.last_spoof_activity = max(binding.last_spoof_activity, claim.active)
        rival = claim.rival if claim.rival and is_station(claim.rival) else binding.mac
        severity: Severity = "critical" if self._table.get_static_binding(key).critical else "high"
        state, add_reasons = self._build_dispute(claim, detection, SPOOF, severity, rival)
        yield from self._incidents.upsert_incident(key, state, claim.at, claim.active, add_reasons=add_reasons)

    def _record_device(self, claim: Claim, time: int) -> Iterator[Event]:
        is_device = claim.ethernet_src == claim.mac and is_station(claim.mac)
        is_new = is_device and self._table.record_device((claim.segment, claim.mac), time)
        if is_new and claim.mac not in self._table.inventory.macs:
            state = replace(
                self._build_state(claim, NEW_DEVICE, "info"),
                suspect_ip=claim.ip,
                reasons=(f"First seen, with the address {ip_text(claim.ip)} (frame {claim.at.frame}).",),
                cited_frames=(claim.at.frame,),
            )
            yield self._incidents.emit_single_event(state)

    def _record_change(
        self, claim: Claim, detection: DetectionScore, previous: Binding | None, is_unlisted: bool
    ) -> Iterator[Event]:
        """Open or update a `changed` or `conflict`. `is_unlisted` means that the claim contradicts a static binding."""
        key = claim.place
        incident = self._incidents.open.get(key)
        earlier = incident.state if incident else None
        kind = CONFLICT if claim.contested or (earlier and earlier.kind == CONFLICT.name) else CHANGED
        if kind is CONFLICT:
            parties = [claim.mac] if claim.rival is None else [claim.mac, claim.rival]
            # A MAC that is not unicast casts no doubt on the other party.
            invalid_macs = [mac for mac in parties if not is_station(mac)]
            self._table.record_conflict(key, claim.at.clock, *(invalid_macs or parties))
        severity = "high" if is_unlisted else _get_severity(kind, claim, previous)
        if severity == "low" and previous and self._displaces_router(claim, previous):
            severity = "medium"
        # The second address of a multihomed host appears after the first, often before the incident is reported.
        is_explained = claim.is_multihomed and incident is not None and incident.reported_state is None
        if earlier and not is_explained:
            severity = max(severity, earlier.severity, key=SEVERITIES.index)
        is_suspect = not earlier or claim.mac == earlier.claimed_mac or is_unlisted
        if earlier and not is_suspect and not _has_stronger_evidence(claim, detection, earlier):
            # The suspect stays, and the owner's ordinary traffic does not keep the incident open.
            state = replace(earlier, kind=kind.name, severity=severity)
            add_reasons = incident.add_reasons if incident else None
            active = claim.active if previous else 0
        else:
            rival = previous.mac if previous else claim.rival
            state, add_reasons = self._build_dispute(claim, detection, kind, severity, rival)
            active = claim.active
        binding = self._get_binding(claim)
        binding.last_change_activity = max(binding.last_change_activity, active)
        report_delay = 0 if is_unlisted else REPORT_DELAY
        yield from self._incidents.upsert_incident(key, state, claim.at, active, report_delay, add_reasons)

    def _displaces_router(self, claim: Claim, previous: Binding) -> bool:
        """Return whether a host that keeps another address has taken one of an IPv6 router."""
        devices = self._table.devices
        was_router = devices.get((claim.segment, previous.mac), UNKNOWN_DEVICE).is_router
        is_router = devices.get((claim.segment, claim.mac), UNKNOWN_DEVICE).is_router
        return was_router and not is_router and not claim.shared and claim.own_ip is not None

    def _build_dispute(
        self,
        claim: Claim,
        detection: DetectionScore,
        kind: IncidentKind,
        severity: Severity,
        rival: int | None,
    ) -> tuple[IncidentState, ReasonBuilder]:
        owners, trust, name, _ = self._table.get_static_binding(claim.place)
        learned_owner = self._get_binding(claim).owner
        if not owners and learned_owner is not None and learned_owner != claim.mac:
            owners = (learned_owner,)
            trust = "learned"
        if rival is not None and not is_station(rival) and rival not in owners:
            rival = None
        if not trust and len(self._incidents.open) > MAX_RANKED_INCIDENTS:
            claim.scorer = None
        state = replace(
            self._build_state(claim, kind, severity),
            name=name,
            owner_mac=owners[0] if owners and rival not in owners else rival,
            owner_trust=trust,
            victims=tuple(sorted(claim.told)),
            broadcast=claim.broadcast,
            score=detection.score,
            threshold=detection.threshold,
            model=detection.model,
        )
        return state, partial(_add_reasons, claim, owners, MAX_REASONS if kind is SPOOF else None)

    def _get_suspect_mac(self, claim: Claim) -> int | None:
        """A MAC that is not unicast leaves only the Ethernet source, which is no suspect if it is the owner's."""
        if is_station(claim.mac):
            return claim.mac
        binding = self._get_binding(claim)
        owners = self._table.get_static_binding(claim.place).macs or (binding.owner, binding.mac, claim.rival)
        return claim.ethernet_src if is_station(claim.ethernet_src) and claim.ethernet_src not in owners else None

    def _build_state(self, claim: Claim, kind: IncidentKind, severity: Severity) -> IncidentState:
        suspect_mac = self._get_suspect_mac(claim)
        own_ip = claim.own_ip if is_station(claim.mac) else None
        return IncidentState(
            kind=kind.name,
            severity=severity,
            time=claim.at.time,
            frame=claim.at.frame,
            segment=claim.segment,
            ip=claim.ip,
            claimed_mac=claim.mac,
            suspect_mac=suspect_mac,
            suspect_ip=verify_suspect_ip(self._table, self._incidents, claim.segment, own_ip, suspect_mac),
            ethernet_src=claim.ethernet_src,
            corroborated=claim.corroborated,
            suspect_protected=is_protected(self._table, suspect_mac) or bool(claim.shared),
        )


def _add_reasons(claim: Claim, owners: tuple[int, ...], max_count: int | None, state: IncidentState) -> IncidentState:
    """Return `state` with up to `max_count` reasons of `claim`, and one that says why `owners` are trusted."""
    claim.rank_reasons()
    reasons = list(claim.reasons[:max_count])
    cited_frames = {frame for reason in reasons for frame in claim.cited_frames.get(reason, ())}
    if state.owner_trust:
        macs = ", ".join(map(mac_text, owners))
        reasons.append(TRUST_DESCRIPTIONS[state.owner_trust].format(ip=ip_text(claim.ip), macs=macs))
    return replace(state, reasons=tuple(reasons), cited_frames=tuple(sorted(cited_frames)) or (claim.at.frame,))


def _has_stronger_evidence(claim: Claim, detection: DetectionScore, dispute: IncidentState) -> bool:
    """An expired lease or a clearly higher score outweighs having been first, but not a trusted binding."""
    if dispute.owner_trust and claim.mac == dispute.owner_mac:
        return False
    return claim.is_reassigned or detection.score > (dispute.score or 0) + SUSPECT_SCORE_MARGIN


def _get_severity(kind: IncidentKind, claim: Claim, previous: Binding | None) -> Severity:
    # An IPv4 link-local fallback address, or probably the subnet's broadcast address.
    is_unassigned = (is_link_local(claim.ip) or claim.ip & 0xFF == 0xFF) and not is_ipv6(claim.ip)
    if kind is CONFLICT:
        return "low" if is_unassigned or claim.is_multihomed else "medium"
    is_routine = claim.leased or is_unassigned or previous is None or claim.mac in previous.former
    return "info" if is_routine else "low"
