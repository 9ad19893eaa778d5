"""DNS (RFC 1035) and the protocols that share its format: LLMNR (RFC 4795), mDNS (RFC 6762) and NBNS (RFC 1002)."""

from functools import partial

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.dispatch import Signature
from arpwarden.decode.dns_names import MAX_LABEL_BYTES, find_labels, hash_names
from arpwarden.decode.fields import IPV6_ADDRESS, UINT8, UINT16, UINT32
from arpwarden.decode.hashing import hash_integers
from arpwarden.decode.transport import read_udp_header
from arpwarden.headers import layout
from arpwarden.packets import Column
from arpwarden.packets.messages import Dns

HEADER = layout(12, id=(0, ">u2"), flags=(2, ">u2"), question_count=(4, ">u2"), answer_count=(6, ">u2"))
RECORD = layout(10, type=(0, ">u2"), ttl=(4, ">u4"), length=(8, ">u2"))  # follows the record's name
SIGNATURE = Signature(offset=4, value=0, mask=0xFF00_FF00)  # fewer than 256 questions and answers
QUESTION_FIELD_BYTES = 4  # type and class
NB_FLAG_BYTES = 2
ADDRESS_COLUMNS = ("address_count", "answer_prefix", "answer_ip", "ttl_seconds", "addresses_hash")


def _decode_messages(batch: Batch, cursor: Cursor, protocol: int) -> None:
    cursor = cursor.select(cursor.has_bytes(HEADER.itemsize))  # a short snap length is not malformed
    header = cursor.read(HEADER)
    udp_header = read_udp_header(cursor)
    is_response = header["flags"] >> 15 == 1
    has_name = (header["question_count"] | header["answer_count"]) != 0
    body = cursor.advance(HEADER.itemsize)
    labels = find_labels(body.truncate(np.where(has_name, body.end - body.offset, 0)))
    name_hash, well_known_name = hash_names(labels, protocol)

    name_end = body.advance(labels.end - labels.offset)
    record_type = name_end.advance(_get_terminator_size(name_end.read_or_zero(UINT8))).read_or_zero(UINT16)
    answer_count = np.where(is_response, header["answer_count"], 0)
    batch.add_messages(
        Dns,
        cursor,
        protocol=protocol,
        src_port=udp_header["src_port"],
        dst_port=udp_header["dst_port"],
        transaction_id=header["id"],
        is_response=is_response,
        opcode=header["flags"] >> 11 & 0xF,
        rcode=header["flags"] & 0xF,
        record_type=np.where(name_hash, record_type, 0),
        name_hash=name_hash,
        well_known_name=well_known_name,
        answer_count=header["answer_count"],
        **_read_answers(name_end, header["question_count"], answer_count, protocol),
    )


decode_dns = partial(_decode_messages, protocol=Dns.DNS)
decode_nbns = partial(_decode_messages, protocol=Dns.NBNS)
decode_mdns = partial(_decode_messages, protocol=Dns.MDNS)
decode_llmnr = partial(_decode_messages, protocol=Dns.LLMNR)


def _get_terminator_size(length_bytes: Column) -> Column:
    """A name ends in a root label of one byte or a compression pointer of two."""
    return np.where(length_bytes, 2, 1)


def _read_answers(start: Cursor, question_count: Column, answer_count: Column, protocol: int) -> dict[str, Column]:
    """Return `ADDRESS_COLUMNS`. Each step passes one label or one entry, so the message size bounds the step count."""
    columns = {name: np.zeros(len(start), np.int64) for name in ADDRESS_COLUMNS}
    remaining_entries = question_count.astype(np.int64) + answer_count
    cursor = start.renumber_rows().select(answer_count > 0)
    while len(cursor := cursor.select(cursor.has_bytes(1) & (remaining_entries[cursor.rows] > 0))):
        length = cursor.read(UINT8).astype(np.int64)
        is_name_end = (length == 0) | (length > MAX_LABEL_BYTES)
        is_answer = is_name_end & (remaining_entries[cursor.rows] <= answer_count[cursor.rows])
        remaining_entries[cursor.rows[is_name_end]] -= 1
        cursor = cursor.advance(np.where(is_name_end, _get_terminator_size(length), length + 1))
        field_bytes = np.where(is_name_end, QUESTION_FIELD_BYTES, 0)
        if is_answer.any():
            answers = cursor.select(is_answer)
            record = answers.read_or_zero(RECORD)
            _add_addresses(columns, answers.advance(RECORD.itemsize).truncate(record["length"]), record, protocol)
            field_bytes[is_answer] = record["length"].astype(np.int64) + RECORD.itemsize
        cursor = cursor.advance(field_bytes)
    return columns


def _add_addresses(columns: dict[str, Column], record_data: Cursor, record: Column, protocol: int) -> None:
    if protocol == Dns.NBNS:
        record_data = record_data.advance(NB_FLAG_BYTES)
    is_ipv4 = (record["type"] == (Dns.NB if protocol == Dns.NBNS else Dns.A)) & record_data.has_bytes(UINT32.itemsize)
    is_ipv6 = (record["type"] == Dns.AAAA) & record_data.has_bytes(IPV6_ADDRESS.itemsize)
    address = np.zeros(len(record), IPV6_ADDRESS)
    address["ip"][is_ipv4] = record_data.select(is_ipv4).read(UINT32)
    address[is_ipv6] = record_data.select(is_ipv6).read(IPV6_ADDRESS)

    is_address = is_ipv4 | is_ipv6
    is_first = is_address & (columns["address_count"][record_data.rows] == 0)
    first_rows = record_data.rows[is_first]
    columns["answer_prefix"][first_rows] = address["prefix"][is_first]
    columns["answer_ip"][first_rows] = address["ip"][is_first]
    columns["ttl_seconds"][first_rows] = record["ttl"][is_first]
    rows = record_data.rows[is_address]
    columns["address_count"][rows] += 1
    columns["addresses_hash"][rows] += hash_integers(address["prefix"], address["ip"])[is_address]
