"""Finding the rows of a column that repeat an earlier value, by hashing."""

from __future__ import annotations

import numpy as np

from pcctool.runtime.lanes import kernel


def last_equal(keys: np.ndarray) -> np.ndarray:
    """Return, as int32, the last earlier row with the same int64 key as each row, or -1."""
    earlier = np.empty(len(keys), np.int32)
    _find_last_equal(np.ascontiguousarray(keys), np.full(2 << len(keys).bit_length(), -1, np.int32), earlier)
    return earlier


def number_distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows at which int64 keys first appear, and each row's place among them."""
    places = last_equal(keys)
    firsts = np.flatnonzero(places < 0)
    _number(places)
    return firsts, places


@kernel
def _find_last_equal(keys: np.ndarray, slots: np.ndarray, earlier: np.ndarray) -> None:
    for i in range(len(keys)):
        slot = (keys[i] ^ keys[i] >> 32) * 0x2545F4914F6CDD1D >> 36 & len(slots) - 1
        while slots[slot] >= 0 and keys[slots[slot]] != keys[i]:
            slot = slot + 1 & len(slots) - 1
        earlier[i], slots[slot] = slots[slot], i


@kernel
def _number(earlier: np.ndarray) -> None:
    count = 0
    for i in range(len(earlier)):
        is_new = earlier[i] < 0
        earlier[i] = count if is_new else earlier[earlier[i]]
        count += is_new
