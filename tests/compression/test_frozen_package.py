"""The frozen package stands alone."""

import ast
from pathlib import Path

from pcctool.compression import stream

ALLOWED = (
    "pcctool.compression.stream",
    "pcctool.runtime",
    "pcctool.bundled",
    "pcctool.cloud",
    "pcctool.errors",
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
