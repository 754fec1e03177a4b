"""pcctool convert."""

from pcctool.batch.command import Command, unchanged
from pcctool.cli.shared import file_command


@file_command(writes_clouds=True)
def convert() -> Command:
    """Convert clouds between formats, losing nothing unless asked to.

    Examples:

    pcctool convert scan.pcd -o scan.ply

    pcctool convert scans/ -o sweeps/ --to bin --fields x,y,z,intensity
    """
    return Command(unchanged, bytes_per_worker=16 << 20)
