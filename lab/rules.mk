.PHONY: recordings attack-recordings

# Needs root, and Debian's dnsmasq-base, dsniff, ettercap-text-only, keepalived, tcpdump and udhcpc.
recordings: .venv/run
	$(BIN)/python -m lab.record_cases $(SCENARIOS)

# Also needs dhcpstarv, isc-dhcp-client, llmnrd, radvd, thc-ipv6 and yersinia, and mitm6 from PyPI.
attack-recordings: .venv/run
	$(BIN)/python -m lab.record_attacks $(SCENARIOS)

.PHONY: host-recordings

# Needs root, and Debian's fping, hping3, iperf3, mosquitto, mosquitto-clients, nmap and tcpdump.
host-recordings: .venv/run
	$(BIN)/python -m lab.record_host_cases $(SCENARIOS)
