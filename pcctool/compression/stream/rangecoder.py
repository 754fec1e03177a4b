"""A range coder for use inside kernels, whose models learn from each symbol before they predict the next.

Every function serves both directions: when decoding it ignores the value it is given and returns the one it reads, so a
model is written once and its two sides cannot disagree. Probabilities are integers out of 65536. The range is kept
between 2^32 and 2^48, and leaves in big-endian 16-bit words.
"""

from __future__ import annotations

import numpy as np

from pcctool.compression.stream.wire import damaged
from pcctool.runtime.lanes import i64, inlined

LOW, RANGE, POSITION, DECODING = range(4)  # when decoding, LOW holds the code's distance above the range's start
ONE = 1 << 16
_WINDOW = 1 << 48


class Coder:
    """The state and the words that kernels work on. Give it `data` to decode, and nothing to encode."""

    def __init__(self, data: bytes | None = None) -> None:
        self.decoding = data is not None
        self.state = np.array([0, _WINDOW, 0, self.decoding], np.int64)
        self.words = np.zeros(16, np.uint16)
        if data is not None:
            self.words = np.frombuffer(data + bytes(6 + len(data) % 2), ">u2").astype(np.uint16)
            self.state[[LOW, POSITION]] = int.from_bytes(data[:6].ljust(6, b"\0"), "big"), 3

    def reserve(self, words: int) -> None:
        """Call before a kernel writes up to so many words: makes room or, when decoding, checks that data is left."""
        if self.decoding:
            self.check()
        elif (needed := self.state[POSITION] + words + 2) > len(self.words):
            written, self.words = self.words[: self.state[POSITION]], np.empty(2 * needed, np.uint16)
            self.words[: len(written)] = written

    def check(self) -> None:
        """Raise if the decoder has read more than any encoder wrote."""
        if self.state[POSITION] > len(self.words):
            raise damaged("coded data ends early")

    def finish(self) -> bytes:
        """Return the shortest bytes that, followed by zeros, lie in the encoder's range."""
        low, size, position = map(int, self.state[:DECODING])
        tail = next(code for unit in (_WINDOW, 1 << 40, 1 << 32) if (code := -(-low // unit) * unit) < low + size)
        words = self.words[:position].astype(">u2")
        if tail >= _WINDOW:
            last = np.flatnonzero(words != 0xFFFF)[-1]
            words[last:] += np.uint16(1)
        return words.tobytes() + (tail % _WINDOW >> 32).to_bytes(2, "big").rstrip(b"\0")


@inlined
def target(state: np.ndarray) -> int:
    """Return where, out of 65536, the code lies: the symbol to decode is the one whose interval holds it."""
    return min(state[LOW] // (state[RANGE] >> 16), ONE - 1)


@inlined
def narrow(state: np.ndarray, words: np.ndarray, start: int, size: int) -> None:
    """Code the symbol that owns `size` of 65536, from `start`."""
    unit, position = state[RANGE] >> 16, state[POSITION]
    span = unit * size
    if state[DECODING]:
        low = min(state[LOW] - unit * start, span - 1)  # only damaged data reaches the limit
        if span < 1 << 32:
            low = low << 16 | words[min(position, len(words) - 1)]
    else:
        low = state[LOW] + unit * start
        if span < 1 << 32:
            carry, earlier = low >> 48, position
            while carry:
                earlier -= 1
                words[earlier] += 1
                carry = words[earlier] == 0
            words[position] = low >> 32
            low = (low & 0xFFFFFFFF) << 16
    state[LOW] = low
    state[RANGE] = span << 16 if span < 1 << 32 else span
    state[POSITION] = position + (span < 1 << 32)


@inlined
def code_bit(state: np.ndarray, words: np.ndarray, chance: int, bit: int) -> int:
    """Code a bit that is 1 with `chance`, from 1 to 65535, out of 65536."""
    if state[DECODING]:
        bit = i64(state[LOW] < (state[RANGE] >> 16) * chance)
    narrow(state, words, 0 if bit else chance, chance if bit else ONE - chance)
    return bit


@inlined
def code_bits(state: np.ndarray, words: np.ndarray, count: int, value: int) -> int:
    """Code the lowest `count` bits of a value, up to 64, as equally likely."""
    result = 0
    while count > 0:
        taken = min(count, 16)
        count -= taken
        digit = target(state) >> 16 - taken if state[DECODING] else value >> count & (1 << taken) - 1
        narrow(state, words, digit << 16 - taken, ONE >> taken)
        result = result << taken | digit
    return result
