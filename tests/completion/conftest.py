from pathlib import Path

import pytest

import pcctool

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def chair():
    return pcctool.read(EXAMPLES / "scans/chair.ply").xyz


@pytest.fixture(scope="session")
def chamfer():
    """Chamfer L1 to an example's whole surface, in thousandths of its diagonal."""
    import numpy as np

    from pcctool.ops.neighbours import nearest

    def distance(points, name="chair"):
        whole = pcctool.read(EXAMPLES / f"whole/{name}.ply").xyz
        both = nearest(points, whole)[0].mean() + nearest(whole, points)[0].mean()
        return 500 * both / np.linalg.norm(np.ptp(whole, axis=0))

    return distance
