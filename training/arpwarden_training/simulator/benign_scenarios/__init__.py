"""Benign events that resemble ARP spoofing. Each scenario is a process whose details are drawn at random."""

from collections.abc import Callable
from typing import NamedTuple

from arpwarden_training.simulator.benign_scenarios import churn, middleboxes, redundancy
from arpwarden_training.simulator.lan import Process, SimulatedLan


class BenignScenario(NamedTuple):
    simulate: Callable[[SimulatedLan], Process]
    weight: float  # relative frequency
    is_ipv4_only: bool = False


# The keys are the `tags` of `labels.json`.
BENIGN_SCENARIOS = {
    "reboot": BenignScenario(churn.simulate_reboot, 2),
    "power_cut": BenignScenario(churn.simulate_power_outage, 0.4),
    "migration": BenignScenario(churn.simulate_vm_migration, 0.7),
    "replacement": BenignScenario(churn.simulate_device_replacement, 4),
    "containers": BenignScenario(churn.simulate_container_restarts, 1),
    "broadcast_sender": BenignScenario(churn.simulate_broadcast_sender_address, 0.3, is_ipv4_only=True),
    "readdressing": BenignScenario(churn.simulate_readdressing, 2),
    "stale_lease": BenignScenario(churn.simulate_stale_lease, 1, is_ipv4_only=True),
    "duplicate": BenignScenario(churn.simulate_duplicate_address, 5),
    "many_addresses": BenignScenario(churn.simulate_secondary_addresses, 1.5),
    "sleep_proxy": BenignScenario(churn.simulate_sleep_proxy, 0.8),
    "scanner": BenignScenario(churn.simulate_scanner, 2),
    "floating_address": BenignScenario(redundancy.simulate_floating_address, 3.5),
    "virtual_router": BenignScenario(redundancy.simulate_virtual_router, 1.5),
    "redundant_gateway": BenignScenario(redundancy.simulate_redundant_gateway, 1.5),
    "balanced_gateway": BenignScenario(redundancy.simulate_glbp, 1, is_ipv4_only=True),
    "balanced_bond": BenignScenario(redundancy.simulate_alb_bond, 1.5, is_ipv4_only=True),
    "load_balancer": BenignScenario(redundancy.simulate_nlb_cluster, 0.6),
    "two_cards": BenignScenario(redundancy.simulate_arp_flux, 1.2, is_ipv4_only=True),
    "teaming": BenignScenario(redundancy.simulate_nic_teaming, 0.8),
    "proxy_arp": BenignScenario(middleboxes.simulate_proxy_arp, 1.5),
    "access_point": BenignScenario(middleboxes.simulate_wireless_controller, 1),
    "extender": BenignScenario(middleboxes.simulate_wifi_extender, 1.5),
    "device_tracking": BenignScenario(middleboxes.simulate_device_tracking, 0.7),
    "second_router": BenignScenario(middleboxes.simulate_second_router, 0.7),
    "hairpin": BenignScenario(middleboxes.simulate_hairpin_routing, 0.7),
    "stray_forwarding": BenignScenario(middleboxes.simulate_flooded_unicast_forwarding, 0.5),
}


def start_scenarios(lan: SimulatedLan, count: int) -> list[str]:
    """Start `count` random scenarios on `lan`, and return their names."""
    weights = {
        name: scenario.weight
        for name, scenario in BENIGN_SCENARIOS.items()
        if not (lan.is_ipv6 and scenario.is_ipv4_only)
    }
    names = [lan.rng.draw_weighted(**weights) for _ in range(count)]
    for name in names:
        lan.start_process(BENIGN_SCENARIOS[name].simulate(lan))
    return names
