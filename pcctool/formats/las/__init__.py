"""LAS and LAZ. laspy knows the point formats and lazrs compresses; the header and records are kept as they were."""

from pcctool.formats.las.reader import read
from pcctool.formats.las.writer import write

__all__ = ["read", "write"]
