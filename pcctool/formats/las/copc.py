"""The index of a Cloud Optimized Point Cloud: an octree whose every node is one compressed chunk.

Its records hold offsets in the file. In a LasFile, those of pages count from the start of the hierarchy's data.
"""

import numpy as np

from pcctool.formats.las.parts import LasFile

USER_ID = b"copc"
INFO, HIERARCHY = (USER_ID, 1), (USER_ID, 1000)

_ENTRY = np.dtype([("key", "<i4", 4), ("offset", "<i8"), ("size", "<i4"), ("count", "<i4")])
_INFO = np.dtype([("cube", "<f8", 5), ("root_offset", "<i8"), ("root_size", "<i8"), ("rest", "V104")])
_PAGE = -1  # the count of an entry that points to more entries


def with_pages_moved(file: LasFile, distance: int) -> LasFile:
    """Return the file with this added to the offset of each page of the hierarchy."""
    if (tables := _tables(file)) is None:
        return file
    info, entries = tables
    info["root_offset"] += distance
    entries["offset"][entries["count"] == _PAGE] += distance
    return _with_table(_with_table(file, INFO, info), HIERARCHY, entries)


def chunk_counts(file: LasFile) -> list[int]:
    """Return the points in each node, in the file's order; nothing unless the index is whole and fits the points."""
    if (tables := _tables(file)) is None:
        return []
    info, entries = tables
    pages = np.append(entries["offset"][entries["count"] == _PAGE], info["root_offset"])
    counts = entries["count"][_nodes(entries)].tolist()
    return counts if sum(counts) == file.count and ((pages >= 0) & (pages < entries.nbytes)).all() else []


def with_chunks_at(file: LasFile, places: list[tuple[int, int]]) -> LasFile:
    """Return the file with the new offset and size of each node's chunk."""
    tables = _tables(file)
    assert tables
    entries, nodes = tables[1], _nodes(tables[1])
    entries["offset"][nodes], entries["size"][nodes] = np.transpose(places)
    entries["offset"][entries["count"] == 0] = entries["size"][entries["count"] == 0] = 0
    return _with_table(file, HIERARCHY, entries)


def _nodes(entries: np.ndarray) -> np.ndarray:
    filled = np.flatnonzero(entries["count"] > 0)
    return filled[np.argsort(entries["offset"][filled])]


def _tables(file: LasFile) -> tuple[np.ndarray, np.ndarray] | None:
    info, hierarchy = file.find(INFO), file.find(HIERARCHY)
    if not info or not hierarchy or len(info.data) != _INFO.itemsize or len(hierarchy.data) % _ENTRY.itemsize:
        return None
    return np.frombuffer(info.data, _INFO).copy(), np.frombuffer(hierarchy.data, _ENTRY).copy()


def _with_table(file: LasFile, key: tuple[bytes, int], table: np.ndarray) -> LasFile:
    record = file.find(key)
    assert record
    return file.with_record(record.holding(table.tobytes()))
