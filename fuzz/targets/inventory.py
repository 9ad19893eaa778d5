"""The inventory as a CSV file or a workbook."""

import io

import openpyxl

from arpwarden import is_station, parse_ip, parse_mac
from arpwarden.config.inventory_loader import load_inventory
from arpwarden.config.validation import ConfigLocation


def build_seeds(directory):
    yield b"ip,mac,name,critical\n192.0.2.1,00:00:5e:00:53:01,gateway,no\n2001:db8::a,0000.5e00.530a,'=a,x\n"
    yield b'\xef\xbb\xbfWard 4\r\n\r\nMAC Address;IP Address;VLAN;Note\r\n# a\r\n00005E005301;192.0.2.1;7;"a;\n""b"\r\n'
    yield b"ip\tmac\tinterface\r192.0.2.1\t0-0-5e-0-53-1\teth0\r"
    yield "asset,ip,mac,interface,vlan\n#1,DHCP,00005e005301,Gi1/0/2,VLAN 7\n".encode("utf-16")
    workbook = openpyxl.Workbook()
    workbook.active.append(["ip", "mac", "critical", "vlan"])
    workbook.active.append(["192.0.2.1", "00:00:5e:00:53:01", True, 7])
    content = io.BytesIO()
    workbook.save(content)
    yield content.getvalue()


def run_input(data, directory):
    path = directory / ("inventory.xlsx" if data.startswith(b"PK") else "inventory.csv")
    path.write_bytes(data)
    for record in load_inventory([(str(path), ConfigLocation("site.yaml"))]).records:
        assert is_station(record.mac)
        assert parse_mac(record.entry.mac) == record.mac
        assert record.ip is None or parse_ip(record.entry.ip) == record.ip
