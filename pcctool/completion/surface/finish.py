"""How a surface weighs the network's prediction against the measured points."""

from typing import NamedTuple

from pcctool.completion.labels import ROOFED


class Finish(NamedTuple):
    valley: float  # percent of the diagonal: where distances fall to this without reaching zero, there is a thin part
    reaches: tuple[float, ...]  # cells over which a point's misfit moves the surface, in each round
    backed: bool  # whether there is solid behind every measured point, even where none was predicted
    prior: float  # the weight of a vertex's own place beside that of one measured point


FINE = Finish(1.4, (3.0, 1.5), True, 0.02)


def lidar_finish(label: str | None) -> Finish:
    """A LiDAR's returns scatter by centimetres, so FINE would raise a spike at each. Those off a vehicle are strays."""
    return Finish(2.2, (6.0,), label not in ROOFED, 0.5)
