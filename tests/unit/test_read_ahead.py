"""Reading and decoding a large capture in a child process must change nothing but the speed."""

import gzip
import multiprocessing
import os
import signal
import subprocess
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from arpwarden import InputError
from arpwarden.decode import Decoder
from arpwarden.engine.child_process import SLOT_BYTES, is_fork_safe, iterate_in_child
from arpwarden.engine.read_ahead import read_packets
from arpwarden_plugins.sources import pcap
from arpwarden_plugins.sources.pcap.reader import MAX_BATCH_FRAMES
from benchmarks.traffic import write_lan
from tests.support import wire
from tests.support.environment import COMMAND

PCAP = wire.build_pcap(wire.ATTACK)
PCAPNG = wire.build_pcapng(wire.ATTACK)
CAPTURES = {
    "pcap": PCAP,
    "sections": PCAPNG + wire.build_pcapng(wire.ATTACK, ">", name=b"eth1") + PCAPNG,
    "gzip": gzip.compress(PCAP),
    "truncated": PCAPNG[:-9],
    "text": b"not a capture " * 9,
}


@pytest.fixture(scope="module")
def run_single_threaded():
    """Return a function that calls its argument in a process with one thread, where forking is safe."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
            assert executor.submit(is_fork_safe).result()
        yield lambda *call: executor.submit(*call).result()


def list_child_pids():
    return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))


def read_batches(path, block_bytes, in_child=True, decoder=None, warn=print, progress=abs):
    source = pcap.PcapSource(pcap.PcapOptions(block_bytes))
    source.prefers_child_process = lambda _: in_child
    return read_packets(decoder or Decoder(), source, [str(path)], warn, progress)


def read_everything(path, block_bytes, in_child):
    """Return the packets and warnings in order with the total progress and the counts, or the error message."""
    results = []
    byte_counts = []
    decoder = Decoder()
    try:
        for packets in read_batches(path, block_bytes, in_child, decoder, results.append, byte_counts.append):
            columns = packets.number, packets.time, packets.clock, packets.src_mac, packets.dst_mac, packets.src_ip
            results += zip(*(column.tolist() for column in columns), strict=True)
            results.append([packets.segments[index] for index in packets.segment])
            results.append(packets.arp.sender_ip.tolist())
    except InputError as error:
        return str(error)
    return results, sum(byte_counts), decoder.packets, decoder.arp_packets, decoder.links, decoder.clock.last_time


def list_batch_sizes(path):
    return list(map(len, read_batches(path, 8 << 20)))


def list_item_sizes(sizes):
    return list(map(len, iterate_in_child(map(bytes, sizes))))


def has_builtin_dtypes(path):
    return all(packets.clock.dtype is np.dtype(np.int64) for packets in read_batches(path, 8 << 20))


def count_children_of_source(path):
    """Return the number of child processes while the source reads `path`, and after it is closed."""
    batches = read_packets(Decoder(), pcap.PcapSource(pcap.PcapOptions()), [str(path)], print, abs)
    earlier_pids = list_child_pids()
    next(batches)
    while_reading = len(list_child_pids() - earlier_pids)
    batches.close()
    return {"while reading": while_reading, "after close": len(list_child_pids() - earlier_pids)}


def read_and_kill_child(path):
    batches = read_batches(path, 100)
    next(batches)
    (child_pid,) = list_child_pids()
    os.kill(child_pid, signal.SIGKILL)
    list(batches)


def read_shrinking_file(path):
    """The file is one block, which is mapped whole and holds more batches than the child can be ahead."""
    batches = read_batches(path, path.stat().st_size)
    next(batches)
    os.truncate(path, 0)
    list(batches)


@pytest.fixture(scope="module")
def large_capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "lan.pcap"
    write_lan(path, 100_000)
    assert path.stat().st_size > pcap.MIN_SUBPROCESS_FILE_BYTES
    return path


@pytest.mark.parametrize("block_bytes", [7, 300, 2500, 8 << 20])
@pytest.mark.parametrize("name", CAPTURES)
def test_packets_warnings_progress_and_errors_are_the_same(run_single_threaded, tmp_path, name, block_bytes):
    path = tmp_path / "capture"
    path.write_bytes(CAPTURES[name])
    expected = read_everything(path, block_bytes, in_child=False)
    assert run_single_threaded(read_everything, path, block_bytes, True) == expected


def test_block_of_small_records_is_split(run_single_threaded, tmp_path):
    path = tmp_path / "capture"
    path.write_bytes(PCAP[:24] + bytes(16 * 600_000))
    sizes = run_single_threaded(list_batch_sizes, path)
    assert sum(sizes) == 600_000
    assert max(sizes) <= MAX_BATCH_FRAMES


def test_columns_keep_the_dtype_objects_that_numpy_has_fast_paths_for(run_single_threaded, large_capture):
    assert run_single_threaded(has_builtin_dtypes, large_capture)


def test_item_larger_than_its_slot_is_delivered(run_single_threaded):
    sizes = [1, SLOT_BYTES + 1, 2, 3, 4]
    assert run_single_threaded(list_item_sizes, sizes) == sizes


def test_large_file_gives_the_same_events_with_and_without_child(run, large_capture, monkeypatch):
    with_child = subprocess.check_output([COMMAND, "replay", "--json", large_capture], text=True)
    monkeypatch.setattr(pcap, "MIN_SUBPROCESS_FILE_BYTES", 1 << 40)
    without_child = run("replay", "--json", large_capture)
    assert without_child.summary["packets"] == 100_000
    assert with_child == without_child.out


def test_child_is_started_for_a_large_file_and_exits_with_its_caller(run_single_threaded, large_capture):
    assert run_single_threaded(count_children_of_source, large_capture) == {"while reading": 1, "after close": 0}


def test_no_child_is_forked_while_another_thread_runs(large_capture):
    stop = threading.Event()
    thread = threading.Thread(target=stop.wait)
    thread.start()
    try:
        assert count_children_of_source(large_capture)["while reading"] == 0
    finally:
        stop.set()
        thread.join()


def test_killed_child_is_an_error(run_single_threaded, tmp_path):
    path = tmp_path / "capture"
    path.write_bytes(PCAP)
    with pytest.raises(InputError, match="has been killed"):
        run_single_threaded(read_and_kill_child, path)


def test_file_that_shrinks_while_mapped_is_an_error(run_single_threaded, tmp_path):
    path = tmp_path / "capture"
    write_lan(path, 6 * MAX_BATCH_FRAMES, frame_sizes={66: 1})
    with pytest.raises(InputError, match="has shrunk"):
        run_single_threaded(read_shrinking_file, path)
