"""Names and tactics of the MITRE ATT&CK techniques that apply to attacks on a LAN."""

from typing import NamedTuple


class Tactic(NamedTuple):
    id: str
    name: str


class Technique(NamedTuple):
    id: str
    name: str | None = None
    tactics: tuple[Tactic, ...] = ()


CREDENTIAL_ACCESS = Tactic("TA0006", "Credential Access")
DISCOVERY = Tactic("TA0007", "Discovery")
COLLECTION = Tactic("TA0009", "Collection")
IMPACT = Tactic("TA0040", "Impact")

TECHNIQUES = {
    technique.id: technique
    for technique in (
        Technique("T1018", "Remote System Discovery", (DISCOVERY,)),
        Technique("T1040", "Network Sniffing", (CREDENTIAL_ACCESS, DISCOVERY)),
        Technique("T1046", "Network Service Discovery", (DISCOVERY,)),
        Technique("T1498", "Network Denial of Service", (IMPACT,)),
        Technique("T1498.001", "Direct Network Flood", (IMPACT,)),
        Technique("T1499", "Endpoint Denial of Service", (IMPACT,)),
        Technique("T1499.002", "Service Exhaustion Flood", (IMPACT,)),
        Technique("T1557", "Adversary-in-the-Middle", (CREDENTIAL_ACCESS, COLLECTION)),
        Technique("T1557.001", "LLMNR/NBT-NS Poisoning and SMB Relay", (CREDENTIAL_ACCESS, COLLECTION)),
        Technique("T1557.002", "ARP Cache Poisoning", (CREDENTIAL_ACCESS, COLLECTION)),
        Technique("T1557.003", "DHCP Spoofing", (CREDENTIAL_ACCESS, COLLECTION)),
    )
}


def get_technique(technique_id: str) -> Technique:
    """A technique that is not in `TECHNIQUES` has no name, and the tactics of its parent if that is listed."""
    parent = TECHNIQUES.get(get_parent_id(technique_id))
    return TECHNIQUES.get(technique_id) or Technique(technique_id, tactics=parent.tactics if parent else ())


def get_parent_id(technique_id: str) -> str:
    """Return "T1557" for "T1557.002" and for "T1557"."""
    return technique_id.partition(".")[0]
