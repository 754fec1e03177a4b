"""The label coder: columns with few distinct values, without loss, each point voted on by points coded before it.

Points are coded from coarse to fine, one more at each split, so that the voters lie on all sides. A value is a place in
the column's palette. The coder asks whether it is the value with the most votes, then the next, and so on.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from pcctool.compression.stream.attributes.hierarchy import COUNT, LANES, NEAR, Hierarchy
from pcctool.compression.stream.columns.packing import unpack
from pcctool.compression.stream.columns.scales import from_bits
from pcctool.compression.stream.octree.mlp import CHANCES
from pcctool.compression.stream.rangecoder import ONE, Coder, code_bit, code_bits
from pcctool.compression.stream.wire import Reader, damaged
from pcctool.runtime.lanes import f32, fill, i64, inlined, kernel, leading_zeros, shifted, store, vmax, vmin

VOTERS = 6
VOTES = np.array([8, 6, 4, 3, 2, 2])  # of each voter, nearest first
SHORT_PALETTE = 24  # a longer one is packed
_AGREED = 4  # times the votes, for a voter that has had this point's value in every column so far
_ALL_VOTERS = (1 << VOTERS) - 1
_TABLE_BITS = 14
_LOGIT_BITS = 10  # logits are whole numbers, this many bits finer than the places of CHANCES
_LONGEST_JUMP = 24  # bits; a palette is no longer than a tile
_WORDS_PER_POINT = VOTERS + _LONGEST_JUMP + 5
_POINTS_AT_ONCE = 1 << 14
_RATES = 16 + 8000 // (np.arange(1024) + 16)  # of learning, in 1024ths, by how often an entry has been used


class Order(NamedTuple):
    """The order in which the N points of a tile are coded."""

    rows: np.ndarray  # (N,) int32: the point at each turn
    voters: np.ndarray  # (N, VOTERS) int32: earlier turns, nearest first; the first turn names itself

    @classmethod
    def of(cls, tree: Hierarchy) -> Order:
        """Let the larger child of each split keep its parent's point, and bring in a point of the other."""
        count = len(tree.leaves)
        order = cls(np.empty(count, np.int32), np.zeros((count, VOTERS), np.int32))
        rows, turns = np.empty((2, len(tree.centres)), np.int32)
        rows[tree.leaves] = np.arange(count)
        _take_turns(tree, rows, turns, order.rows)
        points, keys = tree.centres.take(tree.leaves[order.rows], axis=0), np.zeros((2, LANES), np.float32)
        _find_voters(tree, turns, points, order.voters, np.zeros(LANES, np.int32), keys, keys.view(np.int32))
        return order


class History(NamedTuple):
    """What the columns coded so far tell about each turn."""

    agreeing: np.ndarray  # (N,) uint8: a bit for each voter that has always had the point's value
    recent: np.ndarray  # (N,) uint8: a hash of the point's last two values

    @classmethod
    def blank(cls, count: int) -> History:
        return cls(np.full(count, _ALL_VOTERS, np.uint8), np.zeros(count, np.uint8))


def read_labels(reader: Reader, order: Order, dtypes: list[np.dtype]) -> list[np.ndarray]:
    """Read a column of each type."""
    count, columns = len(order.rows), []
    history = History.blank(count)
    for dtype in dtypes:
        size = reader.uint(count - 1) + 1
        first = reader.sint()
        gaps = unpack(reader, size - 1) if size > SHORT_PALETTE else [reader.sint() for _ in range(size - 1)]
        palette = from_bits(np.cumsum(np.append(first, np.array(gaps, np.int64))), dtype)
        places = np.zeros(count, np.int32)
        if size > 1:
            code_places(Coder(reader.blob()), places, order, history)
        if not 0 <= places.min() <= places.max() < size:
            raise damaged("a label is not in its column's palette")
        columns.append(np.empty(count, dtype))
        columns[-1][order.rows] = palette[places]
    return columns


def code_places(coder: Coder, places: np.ndarray, order: Order, history: History) -> None:
    """Encode the int32 places of a column, given by turn, or decode into zeros. Bring `history` up to date."""
    tables = np.zeros((3, 1 << _TABLE_BITS, 2), np.int32)  # each entry has a logit and its number of uses
    for start in range(0, len(places), _POINTS_AT_ONCE):
        coder.reserve(_POINTS_AT_ONCE * _WORDS_PER_POINT)
        turns = start, min(start + _POINTS_AT_ONCE, len(places))
        _code_turns(coder.state, coder.words, tables, places, order.voters, history, turns)
    coder.reserve(0)


@kernel
def _take_turns(tree: Hierarchy, rows: np.ndarray, turns: np.ndarray, in_turn: np.ndarray) -> None:
    """Given the `rows` of the leaves, give every node a point and that point's turn."""
    for split in range(len(tree.parents) - 1, -1, -1):
        rows[tree.parents[split]] = rows[_heir(tree, split)]
    turns[0], in_turn[0] = 0, rows[0]
    for split in range(len(tree.parents)):
        heir = _heir(tree, split)
        other = 4 * split + 3 - heir
        turns[heir], turns[other], in_turn[split + 1] = turns[tree.parents[split]], split + 1, rows[other]


@inlined
def _heir(tree: Hierarchy, split: int) -> int:
    return 2 * split + 1 + (tree.centres[2 * split + 2, COUNT] > tree.centres[2 * split + 1, COUNT])


@kernel
def _find_voters(
    tree: Hierarchy,
    turns: np.ndarray,
    points: np.ndarray,  # by turn
    voters: np.ndarray,
    candidates: np.ndarray,
    keys: np.ndarray,
    key_bits: np.ndarray,
) -> None:
    for split in range(len(tree.parents)):
        for slot in range(NEAR + 1):
            candidates[slot] = turns[unsigned(tree.near[split, slot] if slot < NEAR else tree.parents[split])]
            square = f32(1)
            for axis in range(3):
                offset = points[unsigned(candidates[slot]), axis] - points[split + 1, axis]
                square += offset * offset
            keys[0, slot] = square
        for slot in range(LANES):
            key_bits[0, slot] = key_bits[0, slot] & -LANES | slot  # so that the sorted keys name their slots
        best = fill(np.inf, 8)
        for slot in range(NEAR + 1):
            best = vmin(best, vmax(shifted(best, 1), keys[0, slot]))
        store(keys, LANES, best)
        for k in range(VOTERS):
            voters[split + 1, k] = candidates[unsigned(key_bits[1, k] & LANES - 1)]


@kernel
def _code_turns(
    state: np.ndarray,
    words: np.ndarray,
    tables: np.ndarray,
    places: np.ndarray,
    voters: np.ndarray,
    history: History,
    turns: tuple[int, int],
) -> None:
    for turn in range(turns[0], turns[1]):
        agreeing, recent, place = i64(history.agreeing[turn]), i64(history.recent[turn]), i64(places[turn])
        left, rank, favourite, backers = _ALL_VOTERS if turn else 0, 0, 0, 0
        while left:
            candidate, backers, votes = _most_voted(places, voters, turn, left, agreeing)
            favourite = favourite if rank else candidate
            contexts = (
                (votes >> 2) * VOTERS + rank,
                (backers * 64 + agreeing) * 2 + (rank > 0),
                _hashed((candidate * 256 + recent) * 4 + 2 * (rank > 0) + (backers == left)),
            )
            if _decide(state, words, tables, contexts, i64(place == candidate)):
                place = candidate
                break
            left, rank, backers = left & ~backers, rank + 1, 0
        if not backers:
            place = favourite + _code_jump(state, words, tables, favourite * 256 + recent, place - favourite)
        places[turn] = place
        history.agreeing[turn], history.recent[turn] = agreeing & backers, (recent << 4 | place & 15) & 255


@inlined
def _most_voted(places: np.ndarray, voters: np.ndarray, turn: int, left: int, agreeing: int) -> tuple[int, int, int]:
    """Return the place that the voters in `left` favour, the bits of those that have it, and their votes."""
    winner = winners = most = 0
    for first in range(VOTERS):
        if left >> first & 1:
            place, backers, votes = i64(places[unsigned(voters[turn, first])]), 0, 0
            for k in range(VOTERS):
                has_it = i64(places[unsigned(voters[turn, k])] == place)
                backers |= has_it << k
                votes += has_it * VOTES[k] * (1 + (_AGREED - 1) * (agreeing >> k & 1))
            left &= ~backers
            if votes > most:
                winner, winners, most = place, backers, votes
    return winner, winners, most


@inlined
def _code_jump(state: np.ndarray, words: np.ndarray, tables: np.ndarray, context: int, jump: int) -> int:
    """Code how far a place is from the favourite: the sign, the length in bits, and the bits."""
    negative = _decide(state, words, tables, _jump_contexts(context, 0), i64(jump < 0))
    size = -jump if negative else jump + 1
    wanted, length = 64 - leading_zeros(size), 1
    while length < _LONGEST_JUMP:
        if not _decide(state, words, tables, _jump_contexts(context, 2 * length + negative), i64(wanted > length)):
            break
        length += 1
    result = 1
    if length > 1:
        question = 2 * (_LONGEST_JUMP + length) + negative
        result = 2 + _decide(state, words, tables, _jump_contexts(context, question), size >> length - 2 & 1)
        result = result << length - 2 | code_bits(state, words, length - 2, size)
    return -result if negative else result - 1


@inlined
def _jump_contexts(context: int, question: int) -> tuple[int, int, int]:
    entry = (1 << _TABLE_BITS) - 1 - question  # beyond those of the votes
    return entry, entry, _hashed(~(context * 128 + question))


@inlined
def _hashed(key: int) -> int:
    return key * 0x2545F4914F6CDD1D >> 64 - _TABLE_BITS & (1 << _TABLE_BITS) - 1


@inlined
def _decide(state: np.ndarray, words: np.ndarray, tables: np.ndarray, contexts: tuple[int, int, int], bit: int) -> int:
    """Code a bit with the sum of an entry of each table as its logit, and move those entries towards it."""
    logit = 0
    for table in range(3):
        logit += tables[table, unsigned(contexts[table]), 0]
    chance = CHANCES[unsigned(min(max((logit >> _LOGIT_BITS) + len(CHANCES) // 2, 0), len(CHANCES) - 1))]
    bit = code_bit(state, words, chance, bit)
    error = bit * ONE - chance
    for table in range(3):
        entry = unsigned(contexts[table])
        uses = tables[table, entry, 1]
        tables[table, entry, 0] += error * _RATES[unsigned(uses)] + 512 >> 10
        tables[table, entry, 1] = min(uses + 1, len(_RATES) - 1)
    return bit
