"""MQTT 3.1.1 and 5: the control packet type. Client identifiers, topics and messages are never read."""

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.fields import UINT8
from arpwarden.packets.messages import Mqtt

FLAGS_BY_TYPE = np.array([-1, 0, 0, 0, 0, 0, 2, 0, 2, 0, 2, 0, 0, 0, 0, 0])  # fixed, except in PUBLISH
QOS_MASK = 0x06  # both bits set is invalid


def decode_mqtt(batch: Batch, cursor: Cursor) -> None:
    first_byte = cursor.read_or_zero(UINT8)
    packet_type = first_byte >> 4
    flags = first_byte & 0xF
    is_valid = np.where(packet_type == Mqtt.PUBLISH, flags & QOS_MASK != QOS_MASK, flags == FLAGS_BY_TYPE[packet_type])
    batch.add_messages(Mqtt, cursor, is_valid, packet_type=packet_type)
