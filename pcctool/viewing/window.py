"""The same clouds and colours in Open3D's interactive viewer."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pcctool.comparison.geometry import Mesh, cloud_in, geometry_of
from pcctool.errors import PcctoolError
from pcctool.formats.meshes import make_mesh
from pcctool.open3d_bridge import import_open3d
from pcctool.viewing.paint import paint
from pcctool.viewing.picture import upright_axes
from pcctool.viewing.render import view_axes


def has_display() -> bool:
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def show(clouds: Sequence[Any], title: str, *, colour: str | None = None, reference: Any = None, up: str = "z") -> None:
    """Open a window with the clouds and meshes side by side, and return when it is closed."""
    open3d = import_open3d()
    shown = [geometry_of(cloud) for cloud in clouds]
    colouring = paint([cloud_in(each) for each in shown], colour, None if reference is None else geometry_of(reference))
    axes, left = view_axes(-60, 25) @ upright_axes(up), 0.0
    window = open3d.visualization.Visualizer()
    if not window.create_window(title):
        raise PcctoolError("Open3D cannot open a window on this display; write a picture with -o picture.png")
    for each, colours in zip(shown, colouring.colours, strict=True):
        points = cloud_in(each).xyz @ axes.T
        points -= np.median(points, axis=0)  # the viewer works in float32, too coarse for map coordinates
        points[:, 0] += left - points[:, 0].min()
        left += 1.1 * np.ptp(points[:, 0])
        if isinstance(each, Mesh):
            geometry = make_mesh(points, each.triangles, colours / 255).compute_vertex_normals()
        else:
            geometry = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
            geometry.colors = open3d.utility.Vector3dVector(colours / 255)
            geometry.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(12))
        window.add_geometry(geometry)
    window.get_render_option().mesh_show_back_face = True
    window.run()
    window.destroy_window()
