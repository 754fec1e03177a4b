"""The same clouds and colours in Open3D's interactive viewer."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pcctool.comparison import finite_part
from pcctool.errors import PcctoolError
from pcctool.open3d_bridge import import_open3d
from pcctool.viewing.paint import paint
from pcctool.viewing.picture import upright_axes
from pcctool.viewing.render import view_axes


def has_display() -> bool:
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def show(clouds: Sequence[Any], title: str, *, colour: str | None = None, reference: Any = None, up: str = "z") -> None:
    """Open a window with the clouds side by side, and return when it is closed."""
    open3d = import_open3d()
    shown = [finite_part(cloud) for cloud in clouds]
    colouring = paint(shown, colour, None if reference is None else finite_part(reference))
    axes, left = view_axes(-60, 25) @ upright_axes(up), 0.0
    window = open3d.visualization.Visualizer()
    if not window.create_window(title):
        raise PcctoolError("Open3D cannot open a window on this display; write a picture with -o picture.png")
    for cloud, colours in zip(shown, colouring.colours, strict=True):
        points = cloud.xyz @ axes.T
        points -= np.median(points, axis=0)  # the viewer works in float32, too coarse for map coordinates
        points[:, 0] += left - points[:, 0].min()
        left += 1.1 * np.ptp(points[:, 0])
        geometry = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        geometry.colors = open3d.utility.Vector3dVector(colours / 255)
        geometry.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(12))
        window.add_geometry(geometry)
    window.run()
    window.destroy_window()
