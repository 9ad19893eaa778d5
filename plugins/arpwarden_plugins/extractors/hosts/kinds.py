"""The incident kinds of the `hosts` extractor."""

from arpwarden import IncidentKind

SCAN_ADVICE = (
    "Ask whether the suspect is an approved scanner or management tool. If so, add it to `suppress`.\n"
    "If not, find it from the switch, or at the firewall if it is on another subnet. A scan often precedes an attack.\n"
    "Check that the scanned devices still work. Some medical devices fail when they are probed."
)

PORT_SCAN = IncidentKind(
    name="port_scan",
    title="Port scan",
    headline="Port scan from {suspect}",
    technique="T1046",
    rule_id=1_557_021,
    advice=SCAN_ADVICE,
    display_filter="ip || ipv6",
)
HOST_SWEEP = IncidentKind(
    name="host_sweep",
    title="Host sweep",
    headline="Host sweep from {suspect}",
    technique="T1018",
    rule_id=1_557_022,
    advice=SCAN_ADVICE,
    display_filter="ip || ipv6 || arp",
)
DOS_FLOOD = IncidentKind(
    name="dos_flood",
    title="Denial-of-service flood",
    default_severity="high",
    headline="Flood against {address}",
    technique="T1498",
    rule_id=1_557_023,
    advice=(
        "Patients first. Check that alarms and readings to and from the target arrive. If in doubt, follow your "
        "downtime procedure.\n"
        "Stop the traffic. Ask the network team to find the suspect's switch port or, if the packets come through a "
        "router, to filter them there. Their source addresses may be forged.\n"
        "Check the sender. A faulty device or a load test can cause a flood too."
    ),
    display_filter="ip || ipv6",
)
