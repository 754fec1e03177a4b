"""The frozen package stands alone, and cannot drift unseen."""

import ast
from pathlib import Path

import coded_clouds as clouds
import numpy as np
import pytest

from pcctool.cloud import LasHeader
from pcctool.compression import decode, encode, stream
from pcctool.compression.stream.rounding import nearest_of_type, snap
from pcctool.compression.stream.schema import Schema
from pcctool.errors import PcctoolError

ALLOWED = (
    "pcctool.compression.stream",
    "pcctool.runtime",
    "pcctool.bundled",
    "pcctool.cloud",
    "pcctool.errors",
    "pcctool.ops.cells.group_rows",  # a stable sort, which has one right answer
    "pcctool.formats.STREAM_MAGIC",
)


def imported_names():
    for path in Path(stream.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, prefix + alias.name) for alias in node.names)


def test_it_imports_no_encoder_and_no_library_whose_results_vary():
    imports = list(imported_names())
    assert len(imports) > 100
    ours = [(file, name) for file, name in imports if name.startswith(("pcctool", "kernels_cupy"))]
    assert [(file, name) for file, name in ours if not name.startswith(ALLOWED)] == []
    assert not {name.split(".")[0] for _, name in imports} & {"torch", "scipy", "open3d", "laspy", "lazrs"}


def test_rounding_is_that_of_the_first_release():
    """Golden streams seldom hit a tie or the end of a type's range."""
    values, top = np.array([-1e30, -2.5, -0.5, 0.5, 1.5, 2.5, 1e30]), 2**63 - 1024
    assert {name: nearest_of_type(values, np.dtype(name)).tolist() for name in ("i1", "u1", "i8", "u8")} == {
        "i1": [-128, -2, 0, 0, 2, 2, 127],
        "u1": [0, 0, 0, 0, 2, 2, 255],
        "i8": [-(2**63), -2, 0, 0, 2, 2, top],
        "u8": [0, 0, 0, 0, 2, 2, top],
    }
    snapped = snap(
        np.array([[0.5, 1.2345, -3.33], [1.0, 0.07, 0.3]]), LasHeader((0.5, 0.01, 0.1), (0.25, 0.003, 7), b"")
    )
    assert snapped.tolist() == [
        [0.25, 1.2329999999999999, -3.3000000000000007],
        [1.25, 0.07300000000000001, 0.2999999999999998],
    ]


@pytest.mark.parametrize("options", [{}, {"max_error": 0.01}, {"quality": 2}], ids=str)
def test_a_decoder_that_drifts_gives_an_error_and_no_data(options, monkeypatch):
    def drifting(schema, columns, count):
        columns[1][5] = np.nextafter(columns[1][5], 9)
        return assemble(schema, columns, count)

    data, assemble = encode(clouds.surface(300), **options), Schema.assemble
    monkeypatch.setattr(Schema, "assemble", drifting)
    with pytest.raises(PcctoolError, match="decodes to other values than were encoded"):
        decode(data)
