"""Finds the first packet of each conversation (a five-tuple in both directions), and how its peer replied."""

import numpy as np

from arpwarden import SECOND, Column
from arpwarden_plugins.extractors.hosts.hash_groups import group_hashes
from arpwarden_plugins.extractors.hosts.headers import PacketType, hash_address, hash_columns
from arpwarden_plugins.extractors.hosts.window import Window

# The low bits of a table entry. Its other bits are those of the conversation's hash.
INITIATOR_DIRECTION = 1
ACCEPTED = 2  # the peer sent something other than a TCP reset
REFUSED = 4  # the peer sent a TCP reset
REPLY_BITS = ACCEPTED | REFUSED
STATE_BITS = INITIATOR_DIRECTION | REPLY_BITS

SLOT_BITS = 18
EPOCH_US = 300 * SECOND  # every conversation is new once per epoch, so that a repeated scan is seen again


class ConversationTable:
    """A direct-mapped cache. A conversation that a collision evicts is merely reported as new again."""

    def __init__(self) -> None:
        self._entries = np.zeros(1 << SLOT_BITS, np.int64)

    def update(self, window: Window) -> Column:
        """Fill the `reply` column of `window`, and return the indices of the packets that start a conversation."""
        columns = window.columns
        sources = hash_columns(hash_address(columns, "src"))
        sources += columns["src_port"]
        targets = hash_columns(hash_address(columns, "dst"))
        targets += columns["dst_port"]
        directions = sources > targets
        context = columns["segment"] << 9 | columns["protocol"]
        epoch = np.array([window.end.clock // EPOCH_US << 40])
        keys = hash_columns(np.maximum(sources, targets), np.minimum(sources, targets), context + epoch)
        slots = (keys.view(np.uint64) >> (64 - SLOT_BITS)).view(np.intp)
        keys &= ~STATE_BITS
        states = self._entries.take(slots) ^ keys  # at most `STATE_BITS` for a known conversation
        is_known = (states >> 3) == 0
        columns["reply"][:] = states.astype(np.uint8) & REPLY_BITS

        # Only conversations that are new, or still wait for a reply, need to be sorted.
        rows = np.flatnonzero((~is_known | (columns["reply"] == 0)) & (columns["type"] != PacketType.NOT_IP.value))
        first_indices, conversations = group_hashes(keys[rows])
        first_rows = rows[first_indices]
        new_states = np.where(is_known[first_rows], states[first_rows], directions[first_rows])
        is_reply = directions[rows] != new_states[conversations]
        is_reset = columns["type"][rows] == PacketType.TCP_RESET.value
        new_states[conversations.compress(is_reply & ~is_reset)] |= ACCEPTED
        new_states[conversations.compress(is_reply & is_reset)] |= REFUSED
        columns["reply"][rows] = new_states[conversations] & REPLY_BITS
        self._entries[slots[first_rows]] = keys[first_rows] | new_states
        return np.sort(first_rows.compress(~is_known[first_rows]))
