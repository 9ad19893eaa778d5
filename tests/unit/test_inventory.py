"""Inventories in the configuration, in CSV files and in workbooks."""

import io
import zipfile
from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import InputError, Segment, mac_text
from arpwarden.addresses import parse_ip, parse_mac
from arpwarden.config import inventory_loader, workbook
from arpwarden.config.loader import load_config

IP = "192.0.2.10"
MAC = "00:00:5e:00:53:0a"
OTHER_MAC = "00:00:5e:00:53:0b"
UNTAGGED_SEGMENT = Segment("eth0")


@pytest.fixture
def load_yaml(tmp_path):
    def load(text):
        (tmp_path / "site.yaml").write_text(text)
        return load_config(tmp_path / "site.yaml").inventory

    return load


@pytest.fixture
def load_file(load_yaml, tmp_path):
    def load(content, name="devices.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_yaml(f"inventory: {name}")

    return load


def get_owners(inventory, segment=UNTAGGED_SEGMENT, ip=IP):
    return [mac_text(mac) for mac in inventory.get_entries(segment, parse_ip(ip))]


def build_workbook(sheets, hidden=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def edit_worksheet_xml(content, old, new):
    edited = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(edited, "w") as target:
        for name in source.namelist():
            member = source.read(name)
            if name.endswith("sheet1.xml"):
                assert old in member
                member = member.replace(old, new)
            target.writestr(name, member)
    return edited.getvalue()


@pytest.mark.parametrize(
    ("text", "expected_mac"),
    [
        ("00:00:5E:00:53:0A", MAC),
        ("00-00-5E-00-53-0A", MAC),
        ("0000.5e00.530a", MAC),
        ("00005e-00530a", MAC),
        ("0:0:5e:0:53:a", MAC),
        ("10:20:30:40:50:59", "10:20:30:40:50:59"),
        ("001122334455", "00:11:22:33:44:55"),
        ("102030405060", "10:20:30:40:50:60"),
        ("1020.3040.5060", "10:20:30:40:50:60"),
        ("00005e005301", "00:00:5e:00:53:01"),
    ],
)
def test_mac_notations(load_yaml, load_file, text, expected_mac):
    assert get_owners(load_yaml(f"inventory:\n- ip: {IP}\n  mac: {text}")) == [expected_mac]
    assert get_owners(load_file(f"ip,mac\n{IP},{text}")) == [expected_mac]


@pytest.mark.parametrize(
    "content",
    [
        f"ip,mac,name,critical\n{IP},{MAC},Station Süd,true\n",
        f"\ufeffIP Address;MAC Address;Name;Critical\r\n{IP};{MAC};Station Süd;TRUE\r\n;;;\r\n",
        f"Ward 4, devices\n\nName\tRoom\tMAC\tIP\tCritical\n\nStation Süd\t12\t{MAC}\t{IP}\tx",
        f'sep=,\n ip , mac , name, critical,\n# spare\n{IP} , "{MAC}", "Station Süd", Yes,\n',
        f"ip\tmac\tname\tcritical\r\n{IP}\t{MAC}\tStation Süd\t1\r\n".encode("utf-16"),
        f"\ufeffip,mac,name,critical\n{IP},{MAC},Station Süd,✓\n".encode("utf-16-be"),
        f"ip,mac,name,critical\n192.000.002.010,{MAC},Station Süd,y\n",
    ],
    ids=["plain", "excel", "title", "padding", "utf-16", "utf-16-be", "zero-padded"],
)
def test_csv_variants_give_same_entry(load_file, content):
    (entry,) = load_file(content).get_entries(Segment(), parse_ip(IP)).values()
    assert entry.mac == MAC
    assert entry.name == "Station Süd"
    assert entry.critical


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (f"{IP},{MAC}", "no header row with the columns ip and mac"),
        (f"ip,mac\n\n{IP},1.02E+11", "line 3: '1.02E\\+11' is not a MAC"),
        (f"ip,mac\n{IP},aa:bb:cc:dd:ee", "line 2: 'aa:bb:cc:dd:ee' is not a MAC"),
        (f"ip,mac\n192.0.2.256,{MAC}", "line 2: '192.0.2.256' is not an IP"),
        ("ip,mac,critcal\n", "did you mean 'critical'"),
        ("ip,mac,mac address\n", "two columns"),
        (f"ip,mac,critical\n{IP},{MAC},maybe", "line 2: critical: Expected `bool`"),
        (f"ip,mac,name,critical\n{IP},{MAC},bed,1,yes", "line 2: more cells"),
        (f"asset,ip,mac,name\n#1001,{IP},{MAC},bed,1", "line 2: more cells"),
        (f'ip,mac,name\n{IP},{MAC},"bed\n192.0.2.11,{OTHER_MAC},pump\n', "line 3"),
        (f"ip,mac,name\n{IP},{MAC},Süd".encode("cp1252"), 'line 2 is not UTF-8.*"CSV UTF-8"'),
        (f"ip,mac,vlan\n{IP},{MAC},4095", "line 2: vlan: .*4094"),
    ],
)
def test_malformed_csv_is_rejected_with_line_number(load_file, content, expected_error):
    with pytest.raises(InputError, match=f"devices.csv: .*{expected_error}"):
        load_file(content)


@pytest.mark.parametrize("key", ["inventory", "authorised"])
def test_reserved_vlan_id_is_rejected(load_yaml, key):
    with pytest.raises(InputError, match=rf"{key}\[0\].vlan: .*4094"):
        load_yaml(f"{key}: [{{ip: {IP}, mac: {MAC}, vlan: 4095}}]")


def test_entry_limit(load_file, monkeypatch):
    monkeypatch.setattr(inventory_loader, "MAX_ENTRIES", 1)
    with pytest.raises(InputError, match=r"line 3: .*limit of 1 entries"):
        load_file(f"ip,mac\n{IP},{MAC}\n192.0.2.11,{OTHER_MAC}")


@pytest.mark.parametrize("heading", ["Asset No", "Name"])
@pytest.mark.parametrize("first_cell", ["#1001", "#BME-17", "#3 pump", "#N/A", "#REF!"])
def test_first_cell_with_number_sign_is_data(load_file, heading, first_cell):
    assert get_owners(load_file(f"{heading},ip,mac\n{first_cell},{IP},{MAC}")) == [MAC]


@pytest.mark.parametrize(
    "content",
    [f"ip,mac\n#{IP},{MAC}", f"mac,ip\n#{MAC},{IP}", f"name,ip,mac\n#pump1,{IP},{MAC}", f"id,ip,mac\n# 7,{IP},{MAC}"],
)
def test_commented_out_row_is_reported(load_file, content):
    inventory = load_file(content)
    assert inventory.records == []
    assert inventory.warnings[-1].endswith("devices.csv: line 2: not used: commented out with #")


@pytest.mark.parametrize("port", ["Gi1/0/12", "ge-0/0/1", "Eth1/12", "A12", "12", "ether5", "Port 7", "wireless"])
def test_switch_port_in_interface_column_does_not_restrict_row(load_file, port):
    inventory = load_file(f"ip,mac,interface\n{IP},{MAC},{port}")
    assert get_owners(inventory) == [MAC]
    (warning,) = inventory.list_warnings(["eth0"])
    assert "line 2: the interface is not one of the sensor's" in warning


def test_sensor_interface_restricts_row_and_is_reported_if_not_monitored(load_file):
    inventory = load_file(f"ip,mac,interface\n{IP},{MAC},eth1")
    assert get_owners(inventory, Segment("eth1")) == [MAC]
    assert get_owners(inventory, Segment("eth0")) == []
    assert inventory.list_warnings(["eth0", "eth1"]) == []
    assert inventory.list_warnings(["eth0"]) == ["interface 'eth1' is not monitored; inventory entries not used: 1"]


@pytest.mark.parametrize("vlan", ["30", "30.0", "VLAN 30", "Vlan030", "30 (biomed)"])
def test_vlan_column_matches_its_tag_and_untagged_frames(load_file, vlan):
    inventory = load_file(f"ip,mac,vlan\n{IP},{MAC},{vlan}")
    assert get_owners(inventory, Segment("eth0", vlans=(30,))) == [MAC]
    assert get_owners(inventory, UNTAGGED_SEGMENT) == [MAC]
    assert get_owners(inventory, Segment("eth0", vlans=(40,))) == []


def test_row_with_vlan_0_takes_untagged_frames(load_file):
    inventory = load_file(f"ip,mac,vlan\n{IP},{MAC},30\n{IP},{OTHER_MAC},0")
    assert get_owners(inventory, UNTAGGED_SEGMENT) == [OTHER_MAC]
    assert get_owners(inventory, Segment("eth0", vlans=(30,))) == [MAC]
    assert inventory.warnings == []


@pytest.mark.parametrize("vlan", ["Biomed", "icu2", "30 40", "1.000"])
def test_vlan_name_does_not_restrict_row(load_file, vlan):
    inventory = load_file(f"ip,mac,vlan\n{IP},{MAC},{vlan}")
    assert get_owners(inventory, Segment("eth0", vlans=(7,))) == [MAC]
    assert "line 2: the VLAN is not a single number" in inventory.warnings[0]


def test_scope_in_configuration_is_exact(load_yaml):
    inventory = load_yaml(f"inventory: [{{ip: {IP}, mac: {MAC}, interface: eth1, vlan: 20}}]")
    assert get_owners(inventory, Segment("eth1", vlans=(20,))) == [MAC]
    assert get_owners(inventory, Segment(vlans=(20,))) == [MAC]
    assert get_owners(inventory, Segment("eth0", vlans=(20,))) == []
    assert get_owners(inventory, Segment("eth1")) == []


@pytest.mark.parametrize(
    "ip", ["", "DHCP", "n/a", "-", "0", "0.0.0.0", "255.255.255.255", "127.0.0.1", "224.0.0.5", "::", "ff02::1"]
)
def test_row_without_address_is_known_device(load_file, ip):
    inventory = load_file(f"ip,mac,critical\n{IP},{MAC},no\n{ip},{OTHER_MAC},yes")
    assert [record.ip for record in inventory.records] == [parse_ip(IP), None]
    assert parse_mac(OTHER_MAC) in inventory.macs
    assert inventory.critical_macs == {parse_mac(OTHER_MAC)}
    (warning,) = inventory.warnings
    assert "line 3: no fixed IP address" in warning


@pytest.mark.parametrize("mac", ["", "TBD", "0", "see attached"])
def test_row_without_mac_is_reported(load_file, mac):
    inventory = load_file(f"ip,mac\n{IP},{mac}\n{IP},{MAC}")
    assert get_owners(inventory) == [MAC]
    (warning,) = inventory.warnings
    assert warning.endswith("devices.csv: line 2: not used: no MAC address")


@pytest.mark.parametrize("mac", ["00:00:00:00:00:00", "FF:FF:FF:FF:FF:FF", "01:00:5e:00:00:01"])
def test_placeholder_mac_is_no_owner(load_yaml, load_file, mac):
    from_csv = load_file(f"ip,mac\n{IP},{mac}")
    assert from_csv.records == []
    assert "devices.csv: line 2: not used" in from_csv.warnings[0]
    from_yaml = load_yaml(f"inventory: [{{ip: {IP}, mac: '{mac}'}}]")
    assert from_yaml.records == []
    assert "site.yaml: inventory[0]: not used" in from_yaml.warnings[0]


def test_unused_columns_and_address_with_two_macs_are_reported(load_file, tmp_path):
    header = "Name,Hostname,IP,MAC,Criticality,Status,,vendor,note"
    inventory = load_file(f"{header}\nPump,p1,{IP},{MAC},High,Active\nPump,p1,{IP},{OTHER_MAC},High,Retired,old")
    assert inventory.warnings == [
        f"{tmp_path}/devices.csv: line 1: columns not used: 'Hostname', 'Criticality', 'Status'",
        f"{tmp_path}/devices.csv: line 3: cells in a column without a heading are not used",
        f"{IP} is listed with 2 MACs, and each of them may use it: {MAC}, {OTHER_MAC}",
    ]


def test_warnings_are_bounded(load_file):
    rows = [f"192.0.2.{host},{mac}" for host in range(1, 201) for mac in (MAC, OTHER_MAC, "")]
    warnings = load_file("\n".join(["ip,mac", *rows])).warnings
    assert warnings[0].endswith("line 61 and 180 more: not used: no MAC address")
    assert warnings[inventory_loader.MAX_WARNINGS :] == ["151 more warnings are not shown"]


def test_workbook_reads_every_visible_sheet_and_reports_the_others(load_file, tmp_path):
    sheets = {
        "Cover": [["Exported by the asset system"]],
        "ICU": [["Ward 4"], [], ["MAC Address", "IP Address", "Critical", "VLAN"], [MAC, IP, True, 30], [None, "?"]],
        "Radiology": [["ip", "mac", "name"], ["192.0.2.11", 102030405060, 7]],
        "Retired": [["ip", "mac"], [IP, OTHER_MAC]],
        "Empty": [],
    }
    inventory = load_file(build_workbook(sheets, hidden=["Retired"]), "devices.xlsx")
    monitor, scanner = (record.entry for record in inventory.records)
    assert monitor.mac == MAC
    assert monitor.critical
    assert monitor.vlan == 30
    assert scanner.mac == "10:20:30:40:50:60"
    assert scanner.name == "7"
    assert [warning.removeprefix(f"{tmp_path}/devices.xlsx: ") for warning in inventory.warnings] == [
        "sheet 'Cover': not used: no header row with the columns ip and mac",
        "sheet 'ICU': row 5: not used: no MAC address",
        "sheet 'Retired': not used: the sheet is hidden",
    ]


def test_workbook_rows_beyond_stored_dimension_are_read(load_file):
    content = edit_worksheet_xml(build_workbook({"A": [["ip", "mac"], [IP, MAC]]}), b"A1:B2", b"A1:A1")
    assert get_owners(load_file(content, "devices.XLSX")) == [MAC]


def test_workbook_limits(load_file, monkeypatch):
    content = build_workbook({"A": [["ip", "mac"], [IP, MAC]]})
    monkeypatch.setattr(workbook, "MAX_CELLS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 cells"):
        load_file(edit_worksheet_xml(content, b'<row r="2"', b'<row r="999999999999"'), "devices.xlsx")
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacked size exceeds"):
        load_file(content, "devices.xlsx")


def test_corrupt_workbook_is_rejected(load_file):
    content = build_workbook({"A": [["ip", "mac"], [IP, MAC]]})
    for corrupt_content in (b"", b"ip,mac", content[:-100], edit_worksheet_xml(content, b"</row>", b"<row>")):
        with pytest.raises(InputError, match=r"devices.xlsx: not a valid .xlsx workbook"):
            load_file(corrupt_content, "devices.xlsx")


@given(st.lists(st.lists(st.sampled_from([IP, MAC, "", "#1", "# x", "DHCP", "30", "eth0", '"', "x"]), max_size=6)))
def test_every_row_with_mac_is_loaded_reported_or_rejected(load_file, rows):
    lines = ["asset,ip,mac,interface,vlan", *map(",".join, rows)]
    with suppress(InputError):
        inventory = load_file("\n".join(lines))
        has_complete_row = any(row[1:3] == [IP, MAC] for row in rows)
        if has_complete_row and '"' not in "".join(lines):
            assert get_owners(inventory, Segment()) == [MAC] or "commented out" in str(inventory.warnings)
