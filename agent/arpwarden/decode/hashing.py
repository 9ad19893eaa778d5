"""Keyed 64-bit hashes, the only form in which names and identifiers leave the decoder."""

import os

import numpy as np

from arpwarden.decode.cursor import Cursor
from arpwarden.packets import Column

WORD = np.dtype("<u8")
SEED, FIRST_MULTIPLIER, SECOND_MULTIPLIER = np.frombuffer(os.urandom(24), np.uint64) | np.uint64(1)
LOWERCASE = np.frombuffer(bytes(range(256)).lower(), np.uint8)


def hash_integers(*columns: Column) -> Column:
    """Return a non-zero int64 hash of each row of `columns`."""
    state = np.full(len(columns[0]), SEED)
    for column in columns:
        state = _mix_word(state, column.astype(np.uint64))
    return state.view(np.int64) | 1


def hash_bytes(cursor: Cursor, ignore_case: bool = False) -> Column:
    """Return a non-zero int64 hash of each range of `cursor`, or zero if the range is empty."""
    lengths = cursor.end - cursor.offset
    state = _mix_word(np.full(len(cursor), SEED), lengths.astype(np.uint64))
    cursor = cursor.renumber_rows()
    while len(cursor := cursor.select(cursor.has_bytes(1))):
        state[cursor.rows] = _mix_word(state[cursor.rows], read_word(cursor, ignore_case))
        cursor = cursor.advance(WORD.itemsize)
    return np.where(lengths > 0, state.view(np.int64) | 1, 0)


def read_word(cursor: Cursor, ignore_case: bool) -> Column:
    """Return the first eight bytes of each non-empty range as a little-endian integer, padded with zeros."""
    # A short range is read together with the header bytes before it, since the buffer can end where the range does.
    missing_bytes = np.maximum(cursor.offset + WORD.itemsize - cursor.end, 0)
    words = cursor.advance(-missing_bytes).read(WORD) >> (missing_bytes * 8).astype(np.uint64)
    return np.asarray(LOWERCASE.take(words.view(np.uint8)).view(np.uint64) if ignore_case else words)


def _mix_word(state: Column, words: Column) -> Column:
    state = (state ^ words) * FIRST_MULTIPLIER
    state ^= state >> 32
    state *= SECOND_MULTIPLIER
    state ^= state >> 29
    return state
