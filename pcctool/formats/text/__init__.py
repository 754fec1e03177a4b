"""XYZ, TXT, CSV and PTS: a row for each point. What is certain is read; otherwise the error names --columns."""

from pcctool.formats.text.reader import read
from pcctool.formats.text.writer import write

__all__ = ["read", "write"]
