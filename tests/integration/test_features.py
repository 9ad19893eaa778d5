"""`arpwarden features`, with its flows compared against tshark and NFStream."""

import random
import subprocess
import sys
from collections import defaultdict
from typing import NamedTuple

import polars as pl
import pytest

from arpwarden_training.data.extraction import create_extractor
from tests.support import wire
from tests.support.environment import COMMAND, require, require_programs, require_public_data
from tests.support.flow_frames import TCP, TCP_CONNECTION, UDP, build_frame
from tests.support.reference_flows import ACK, FIN, PSH, SYN, URG

FLOWS = create_extractor("flows")
FLOW_COLUMNS = [*FLOWS.identities, *FLOWS.features]
FIVE_TUPLE = ["Source IP", "Source Port", "Destination IP", "Destination Port", "Protocol"]
FLOW_COUNT = 40


class DissectedPacket(NamedTuple):
    is_backward: bool
    microseconds: int
    payload_bytes: int
    header_bytes: int


def build_mixed_traffic():
    """Return `FLOW_COUNT` IPv4 and IPv6 flows that reach no timeout, and some ARP."""
    rng = random.Random(1)
    timed_frames = []
    for index in range(FLOW_COUNT):
        prefix = rng.choice(["192.0.2.", "2001:db8::"])
        protocol = rng.choice([TCP, UDP])
        endpoints = [(f"{prefix}{rng.randint(1, 4)}", 20_000 + index), (f"{prefix}{rng.randint(5, 9)}", 9)]
        for _ in range(rng.randint(1, 30)):
            flags = rng.choice([ACK, ACK | PSH, SYN, ACK | URG])
            payload_bytes = rng.choice([0, 1, rng.randrange(1400)])
            option_bytes = rng.choice([0, 12])
            time = rng.randrange(25_000) / 1000
            frame = build_frame(*rng.sample(endpoints, 2), protocol, flags, payload_bytes, option_bytes)
            timed_frames.append((time, frame))
        timed_frames.append((25, build_frame(*endpoints, protocol, FIN)))
    return wire.merge_timelines(timed_frames, wire.build_poisoning())


@pytest.fixture
def write_capture(tmp_path):
    def write_capture(content, name="in.pcap"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else wire.build_pcap(content))
        return tmp_path / name

    return write_capture


@pytest.fixture
def extract_table(run, tmp_path):
    def extract_table(*arguments, output_name="out.csv"):
        result = run("features", *arguments, "-o", tmp_path / output_name)
        assert result.err == ""
        assert result.status == 0
        read_table = pl.read_csv if output_name.endswith("csv") else pl.read_parquet
        table = read_table((tmp_path / output_name).read_bytes())
        assert result.out.startswith(f"Wrote {len(table):,} row")
        return table

    return extract_table


def run_offline(*command):
    require(subprocess.run(["unshare", "-rn", "true"]).returncode == 0, "network namespaces")
    return subprocess.run(["unshare", "-rn", *command], check=True, capture_output=True, text=True).stdout


def index_by_five_tuple(table, *columns):
    return {row[:5]: row[5:] for row in table.select(*FIVE_TUPLE, *columns).rows()}


def dissect_flows(path):
    """Return tshark's packets by the five-tuple of each flow's first packet."""
    fields = "frame.time_relative _ws.col.Source _ws.col.Destination tcp.port udp.port tcp.len tcp.hdr_len udp.length"
    output = run_offline(
        "tshark", "-nr", path, "-Y", "tcp or udp", "-Tfields", *(f"-e{name}" for name in fields.split())
    )
    flows = defaultdict(list)
    for line in output.splitlines():
        time, src_ip, dst_ip, tcp_ports, udp_ports, tcp_length, tcp_header_length, udp_length = line.split("\t")
        src_port, dst_port = map(int, (tcp_ports or udp_ports).split(","))
        protocol = TCP if tcp_ports else UDP
        key = src_ip, src_port, dst_ip, dst_port, protocol
        reverse_key = dst_ip, dst_port, src_ip, src_port, protocol
        is_backward = reverse_key in flows
        sizes = (int(tcp_length), int(tcp_header_length)) if tcp_ports else (int(udp_length) - 8, 8)
        flows[reverse_key if is_backward else key].append(
            DissectedPacket(is_backward, round(float(time) * 1e6), *sizes)
        )
    return flows


def sum_direction(packets, is_backward):
    packets = [packet for packet in packets if packet.is_backward == is_backward]
    payload_bytes = sum(packet.payload_bytes for packet in packets)
    return len(packets), payload_bytes, sum(packet.header_bytes for packet in packets)


def test_flow_counts_bytes_and_durations_match_tshark(write_capture, extract_table):
    require_programs("tshark")
    path = write_capture(build_mixed_traffic())
    expected = {}
    for key, packets in dissect_flows(path).items():
        duration = packets[-1].microseconds - packets[0].microseconds
        expected[key] = *sum_direction(packets, False), *sum_direction(packets, True), duration
    forward_columns = "Total Fwd Packets", "Total Length of Fwd Packets", "Fwd Header Length"
    backward_columns = "Total Backward Packets", "Total Length of Bwd Packets", "Bwd Header Length"
    assert len(expected) == FLOW_COUNT
    assert index_by_five_tuple(extract_table(path), *forward_columns, *backward_columns, "Flow Duration") == expected


def list_nfstream_columns():
    """Return NFStream's column name for each feature that both tools compute."""
    columns = {
        "Flow Duration": "bidirectional_duration_ms",
        "Packet Length Std": "bidirectional_stddev_ps",
        "Total Fwd Packets": "src2dst_packets",
        "Total Backward Packets": "dst2src_packets",
    }
    for flag in ("SYN", "ACK", "FIN", "PSH", "URG"):
        columns[f"{flag} Flag Count"] = f"bidirectional_{flag.lower()}_packets"
    for statistic, nfstream_statistic in {"Max": "max", "Min": "min", "Mean": "mean", "Std": "stddev"}.items():
        columns[f"Flow IAT {statistic}"] = f"bidirectional_{nfstream_statistic}_piat_ms"
        for direction, nfstream_direction in {"Fwd": "src2dst", "Bwd": "dst2src"}.items():
            columns[f"{direction} Packet Length {statistic}"] = f"{nfstream_direction}_{nfstream_statistic}_ps"
            columns[f"Total Length of {direction} Packets"] = f"{nfstream_direction}_bytes"
            columns[f"{direction} IAT Std"] = f"{nfstream_direction}_stddev_piat_ms"
    return columns


def test_flow_statistics_match_nfstream(write_capture, extract_table, tmp_path):
    path = write_capture(build_mixed_traffic())
    streamer = "NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0, accounting_mode=3, n_meters=1)"
    script = f"import sys; from nfstream import NFStreamer; {streamer}.to_csv(sys.argv[2])"
    run_offline(sys.executable, "-c", script, path, tmp_path / "nfstream.csv")
    key_names = dict(zip(["src_ip", "src_port", "dst_ip", "dst_port", "protocol"], FIVE_TUPLE, strict=True))
    columns = list_nfstream_columns()
    scaled_columns = [pl.col(name) * (1000 if name.endswith("_ms") else 1) for name in columns.values()]
    expected = index_by_five_tuple(pl.read_csv(tmp_path / "nfstream.csv").rename(key_names), *scaled_columns)
    assert len(expected) == FLOW_COUNT
    actual = index_by_five_tuple(extract_table(path), *columns)
    assert actual == {key: pytest.approx(values) for key, values in expected.items()}


def test_every_flow_feature_is_a_cicids2017_column():
    header, _, _ = require_public_data("tables/cicids2017/Friday-DDos_head_85col.csv").read_text().partition("\n")
    assert set(FLOWS.features) <= {name.strip() for name in header.split(",")}


@pytest.mark.parametrize("output_name", ["out.csv", "[x]=1 *.PARQUET"])
def test_output_does_not_depend_on_chunk_size(write_capture, extract_table, monkeypatch, output_name):
    path = write_capture([(offset + time, frame) for offset in range(0, 1000, 200) for time, frame in TCP_CONNECTION])
    expected = extract_table(path)
    assert len(expected) == 5
    assert expected.columns == FLOW_COLUMNS
    monkeypatch.setattr("arpwarden_training.data.feature_table.MIN_CHUNK_ROWS", 1)
    monkeypatch.setattr("arpwarden_plugins.extractors.flows.extractor.MAX_ROWS_PER_BATCH", 2)
    assert extract_table(path, output_name=output_name).equals(expected)


def test_claim_rows_have_frame_and_segment(write_capture, extract_table):
    path = write_capture(wire.build_pcapng(wire.ATTACK, name=b"eth0"))
    table = extract_table(path, "--extractor", "claims", output_name="out.parquet")
    assert table.columns == ["Frame", "Segment", "IP", "MAC", *create_extractor("claims").features]
    spoofed_claim = table.filter(IP=wire.GATEWAY_IP, MAC=wire.LAPTOP).row(0, named=True)
    assert spoofed_claim["Frame"] == wire.ATTACK.index(wire.build_poisoning()[0]) + 1
    assert spoofed_claim["Segment"] == "eth0"


def test_formula_in_interface_name_is_escaped(write_capture, extract_table):
    table = extract_table(write_capture(wire.build_pcapng(wire.ATTACK, name=b"=1;@A1\n")), "--extractor", "claims")
    assert set(table["Segment"]) == {"'=1;'@A1\\n"}


def test_files_are_separate_timelines_unless_continuous(write_capture, extract_table):
    paths = [write_capture(TCP_CONNECTION[:3], "a.pcap"), write_capture(TCP_CONNECTION[3:], "b.pcap")]
    assert extract_table(*paths)["Capture"].to_list() == list(map(str, paths))
    assert extract_table(*paths[::-1], "--continuous").equals(extract_table(write_capture(TCP_CONNECTION)))


@pytest.mark.parametrize("output_name", ["out.csv", "out.parquet"])
def test_empty_table_has_header(write_capture, extract_table, output_name):
    assert extract_table(write_capture(wire.build_poisoning()), output_name=output_name).columns == FLOW_COLUMNS


def test_undecoded_packets_are_reported(write_capture, run, tmp_path):
    _, first_frame = TCP_CONNECTION[0]
    truncated_capture = wire.build_pcap([*TCP_CONNECTION, (10, first_frame[:20]), (11, first_frame)])[:-5]
    result = run("features", write_capture(truncated_capture), "-o", tmp_path / "out.csv")
    assert result.status == 0
    assert len(result.err.splitlines()) == 2
    assert "1 of 8 packets not fully decoded: short IPv4 header (1)" in result.err
    assert len(pl.read_csv(tmp_path / "out.csv")) == 1


def snapshot_directory(directory):
    return {path: path.read_bytes() if path.is_file() else None for path in directory.iterdir()}


def test_usage_errors_modify_no_file(write_capture, run, tmp_path):
    capture = write_capture(TCP_CONNECTION)
    capture_named_csv = write_capture(TCP_CONNECTION, "capture.csv")
    existing_output = write_capture(b"earlier", "old.csv")
    (tmp_path / "link.csv").symlink_to(capture_named_csv)
    (tmp_path / "directory.csv").mkdir()
    (tmp_path / "\udcfe").mkdir()
    expected = snapshot_directory(tmp_path)
    run("features", capture_named_csv, "-o", tmp_path / "link.csv").assert_usage_error("one of the inputs")
    run("features", capture, "-o", tmp_path / "\udcfe/out.parquet").assert_usage_error("not UTF-8")
    run("features", capture, "-o", capture).assert_usage_error(".csv or .parquet")
    run("features", capture, "-o", tmp_path / "directory.csv").assert_usage_error("cannot write")
    run("features", capture, "-o", tmp_path / "missing/out.csv").assert_usage_error("cannot write")
    run("features", capture, tmp_path / "missing.pcap", "-o", existing_output).assert_usage_error("missing.pcap")
    run("features", capture, "--extractor", "flow", "-o", existing_output).assert_usage_error("did you mean 'flows'")
    assert snapshot_directory(tmp_path) == expected


@pytest.mark.parametrize("output_name", ["out.csv", "out.parquet"])
def test_failed_write_leaves_no_file(tmp_path, output_name):
    require_programs("prlimit")
    process = subprocess.run(
        ["prlimit", "--fsize=2000", COMMAND, "features", "-", "-o", tmp_path / output_name],
        input=wire.build_pcap(build_mixed_traffic()),
        capture_output=True,
    )
    assert process.returncode == 2
    assert process.stderr.count(b"\n") == 1
    assert b"not written" in process.stderr
    assert list(tmp_path.iterdir()) == []
