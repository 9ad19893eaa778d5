"""`replay` with directories, `--jobs` and `--scheduler`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.environment import COMMAND
from tests.support.wire import ATTACK


@pytest.fixture
def archive(tmp_path):
    """A directory with two attacks, a benign capture, a corrupt one, and entries that must be skipped."""
    directory = tmp_path / "archive"
    (directory / "week2").mkdir(parents=True)
    (directory / ".trash").mkdir()
    (directory / "a.pcap").write_bytes(wire.build_pcap(ATTACK))
    (directory / "b.pcap").write_bytes(b"no capture")
    (directory / "c").write_bytes(wire.build_pcap(wire.build_benign_traffic()))
    (directory / "week2/d.pcapng").write_bytes(wire.build_pcapng(ATTACK))
    for name in ("README.md", "labels.JSON", ".hidden", ".trash/e.pcap"):
        (directory / name).write_text("not a capture")
    os.mkfifo(directory / "pipe")
    (directory / "week2/loop").symlink_to(directory)
    return directory


def run_process(*arguments):
    """Worker processes end with the command, so it does not run in the test's process."""
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True)


def test_directory_is_replayed_in_order_past_corrupt_file(run, archive):
    result = run("replay", archive, "--json")
    assert result.status == 2
    assert result.err.count("\n") == 1
    assert "b.pcap" in result.err
    summaries = [line for line in result.lines if line["event"] == "summary"]
    assert [line["captures"] for line in summaries] == [
        [f"{archive}/{name}"] for name in ("a.pcap", "c", "week2/d.pcapng")
    ]
    total = result.lines[-1]
    assert total["event"] == "total"
    assert total["captures"] == 4
    assert total["failed"] == [f"{archive}/b.pcap"]
    assert total["packets"] == sum(line["packets"] for line in summaries)
    assert total["incidents"]["spoof"] == 2
    assert total["affected_captures"]["spoof"] == 2


def test_json_of_named_files_ends_with_last_summary(run, archive):
    assert run("replay", archive / "a.pcap", archive / "c", "--json").lines[-1]["event"] == "summary"


def test_text_report_ends_with_total(run, archive):
    total = run("replay", archive).out.split("\n\n")[-1].splitlines()
    assert total[0].startswith("Total: 4 captures, ")
    assert total[0].endswith("; 1 could not be read")
    assert total[1:] == ["  ARP spoofing: 2 incidents in 2 captures", f"  Not read: {archive}/b.pcap"]


def test_fail_on_covers_every_capture(run, archive):
    (archive / "b.pcap").unlink()
    assert run("replay", archive / "week2", archive / "c", "--fail-on", "spoof").status == 1
    assert run("replay", archive, "--fail-on", "conflict").status == 0


def test_directory_without_captures_is_an_error(run, tmp_path):
    (tmp_path / "README.md").touch()
    run("replay", tmp_path).assert_usage_error(str(tmp_path), "holds no capture")


def test_parallel_output_equals_sequential_output(run, archive, tmp_path):
    expected = run("replay", archive, "--json", "--respond", "arp_pin", "--html", tmp_path / "sequential.html")
    result = run_process(
        "replay", archive, "--json", "--respond", "arp_pin", "--html", tmp_path / "parallel.html", "--jobs", "2"
    )
    assert result.returncode == expected.status
    assert result.stdout == expected.out
    assert result.stderr == expected.err
    assert (tmp_path / "parallel.html").read_text() == (tmp_path / "sequential.html").read_text()


def test_forked_workers_give_the_sequential_output(run, archive):
    """Without responders the process has one thread, and so forks its workers."""
    expected = run("replay", archive, "--json")
    result = run_process("replay", archive, "--json", "--jobs", "2")
    assert result.stdout == expected.out
    assert result.stderr == expected.err


@pytest.mark.parametrize(
    ("target", "signal_number", "expected_status", "expected_error"),
    [
        ("group", signal.SIGINT, 130, ""),
        ("parent", signal.SIGKILL, -signal.SIGKILL, ""),
        ("worker", signal.SIGKILL, 2, "a worker process was terminated, possibly for lack of memory; lower --jobs"),
    ],
)
def test_signal_ends_all_processes(archive, target, signal_number, expected_status, expected_error):
    command = [COMMAND, "replay", "--json", "--jobs", "2", *[archive / "a.pcap"] * 2000]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0)
    process.stdout.readline()
    worker_pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    os.kill({"group": -process.pid, "parent": process.pid, "worker": int(worker_pids[-1])}[target], signal_number)
    _, error = process.communicate(timeout=30)  # returns only when the workers have closed the pipes too
    assert process.returncode == expected_status
    assert error.removeprefix("arpwarden: ").strip() == expected_error


def test_dask_output_equals_sequential_output(run, archive):
    from distributed import LocalCluster

    expected = run("replay", archive, "--json")
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        result = run_process("replay", archive, "--json", "--scheduler", cluster.scheduler_address)
    assert result.stdout == expected.out
    assert result.stderr == expected.err


@pytest.mark.parametrize(("argument", "expected_word"), [("--continuous", "--continuous"), ("-", "standard input")])
def test_jobs_rejects_input_that_cannot_be_split(run, archive, argument, expected_word):
    run("replay", "--jobs", "2", archive, argument).assert_usage_error("--jobs", expected_word)


def test_jobs_rejects_responder_that_saves_frames(run, archive, tmp_path):
    (tmp_path / "site.yaml").write_text(f"responders: {{evidence: {{path: {tmp_path}/evidence}}}}")
    result = run("replay", archive, "--jobs", "2", "--respond", "evidence", "--config", tmp_path / "site.yaml")
    result.assert_usage_error("--jobs", "evidence")
