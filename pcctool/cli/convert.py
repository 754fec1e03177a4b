"""pcctool convert."""

from typing import TYPE_CHECKING

from pcctool.batch import Command, Input, Result
from pcctool.cli.shared import file_command

if TYPE_CHECKING:
    from pcctool.cloud import PointCloud


@file_command(writes_clouds=True)
def convert() -> Command:
    """Convert clouds between formats, losing nothing unless asked to.

    Examples:

    pcctool convert scan.pcd -o scan.ply

    pcctool convert scans/ -o sweeps/ --to bin --fields x,y,z,intensity
    """
    return Command(_convert, bytes_per_worker=16 << 20)


def _convert(source: "Input[PointCloud]") -> Result:
    cloud = source.content
    return Result(cloud, f"{len(cloud):,} points", {"points": len(cloud)})
