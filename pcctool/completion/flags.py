"""The fields `generated` and `confidence`. A scan's own fields of those names are never mixed with ours."""

import re
from typing import NamedTuple

import numpy as np

Fields = dict[str, np.ndarray]


class Flags(NamedTuple):
    generated: str  # the names that our two fields take in this cloud
    confidence: str
    earlier: np.ndarray  # (N,) bool: points that an earlier completion added, which are no measurements


def find_flags(fields: Fields) -> Flags:
    """An earlier result is known by a pair of fields in which every measured point has a confidence of exactly 1."""
    marks = [name for name in _named(fields, "generated") if np.isin(fields[name], (0, 1)).all()]
    for mark in marks:
        earlier = fields[mark] == 1
        for rating in _named(fields, "confidence"):
            values = fields[rating]
            if values.dtype.kind == "f" and (values[~earlier] == 1).all() and ((values >= 0) & (values <= 1)).all():
                return Flags(mark, rating, earlier)
    earlier = np.zeros(len(fields["x"]), bool)
    if marks and not fields[marks[0]].all():
        earlier = fields[marks[0]] == 1
    return Flags(free_name(fields, "generated"), free_name(fields, "confidence"), earlier)


def free_name(fields: Fields, name: str) -> str:
    return next(free for free in [name, *(f"{name}_{n}" for n in range(2, len(fields) + 2))] if free not in fields)


def _named(fields: Fields, name: str) -> list[str]:
    """Return the columns that `free_name` may have called so, the latest first."""
    return [own for own in reversed(fields) if re.fullmatch(rf"{name}(_\d+)?", own) and fields[own].ndim == 1]
