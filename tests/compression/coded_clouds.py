"""Clouds for the compression tests, made without trigonometry or other functions that differ between machines."""

import hashlib
import json

import numpy as np

from pcctool.cloud import LasHeader, Metadata, PointCloud, Ragged
from pcctool.compression.stream.rounding import snap


def relief(u, v):
    return 0.3 * u * u - 0.2 * u * v + 0.1 * v * v * v


def surface(count=4000, seed=0, dtype="f4"):
    """An unordered curved sheet with colours that follow the position."""
    random = np.random.default_rng(seed)
    u, v = random.random((2, count)) * 2 - 1
    shade = 120 + 80 * u * v + random.random(count) * 6
    colours = {name: (shade + 9 * k).astype("u1") for k, name in enumerate(("red", "green", "blue"))}
    return PointCloud.from_xyz(np.column_stack([u, v, relief(u, v)]).astype(dtype), **colours)


def depth_image(height=60, width=80, organised=True):
    """A pinhole camera's frame, with stepped depth and a patch of no returns."""
    v, u = (np.mgrid[:height, :width].reshape(2, -1) - np.array([[height / 2], [width / 2 - 0.5]])).astype("f4")
    z = (300 / np.rint(300 / (2 + relief(u / 40, v / 40)))).astype("f4")
    z[(abs(u - 10) < 5) & (abs(v) < 7)] = np.nan
    xyz = np.column_stack([u * z / np.float32(70), v * z / np.float32(70), z])
    cloud = PointCloud.from_xyz(xyz, grey=(u + 2 * v + 128).astype("u1"))
    if organised:
        return PointCloud(
            cloud.fields, Metadata("pcd", "binary", organised=(height, width), viewpoint=(0, 0, 1, 1, 0, 0, 0))
        )
    return cloud.take(np.flatnonzero(cloud.finite))


def sweep(lasers=16, firings=250):
    """A spinning LiDAR in a square room, with missed returns at the origin and unit normals."""
    random = np.random.default_rng(1)
    turn, laser = np.mgrid[:firings, :lasers].reshape(2, -1)
    t = turn / firings * 6 - 3
    rays = np.column_stack([(1 - t * t) / (1 + t * t), 2 * t / (1 + t * t), laser / 40 - 0.21])
    ranges = (5 / abs(rays[:, :2]).max(axis=1) + random.random(len(t)) * 0.02) * (random.random(len(t)) > 0.04)
    normals = random.random((3, len(t))) - np.array([[0.5], [0.5], [2]])
    normals = (normals / np.sqrt(normals[0] ** 2 + normals[1] ** 2 + normals[2] ** 2)).astype("f4")
    fields = dict(zip(("nx", "ny", "nz"), normals, strict=True)) | {"intensity": (laser * 3 / 100).astype("f4")}
    return PointCloud.from_xyz((rays * ranges[:, None]).astype("f4"), **fields)


def survey(count=4000):
    """Flight lines in UTM on a LAS lattice."""
    random = np.random.default_rng(2)
    line, along = np.divmod(np.arange(count), 100)
    ground = (
        np.column_stack([along * 0.7, line * 0.9, 20 * relief(along / 100, line / 40)]) + random.random((count, 3)) / 9
    )
    las = LasHeader((0.01, 0.01, 0.001), (500_000.0, 4_000_000.0, -10.0), b"LASF\0 and the rest")
    fields = {
        "intensity": (900 + 5 * along + random.integers(40, size=count)).astype("u2"),
        "classification": np.where(along % 50 < 40, 2, 6).astype("u1"),
        "gps_time": 3e5 + np.arange(count) * 1e-5,
    }
    return PointCloud(PointCloud.from_xyz(snap(ground + las.offset, las), **fields).fields, Metadata("laz", las=las))


def mesh(side=60):
    """Vertices as a text file holds them, with faces, a list per vertex and a field of several values."""
    v, u = np.mgrid[:side, :side].reshape(2, -1)
    xyz = np.column_stack([u / 50 + relief(v / 90, u / 70), v / 50 + u * u / 7000, relief(u / 9, v / 9)])
    xyz = np.array([float(f"{value:.6g}") for value in xyz.ravel()], "f4").reshape(-1, 3)
    corners = np.flatnonzero((u < side - 1) & (v < side - 1))
    faces = Ragged(np.full(len(corners), 3, "u1"), (corners[:, None] + [0, 1, side]).ravel().astype("i4"))
    meta = Metadata("ply", "ascii", ("made by [bold]\udcff",), ("scanner 2",), elements={"face": {"corners": faces}})
    fields = PointCloud.from_xyz(xyz, uv=np.column_stack([u, v]).astype("i2")).fields
    return PointCloud(fields, meta, {"views": Ragged((u % 3).astype("u1"), np.arange((u % 3).sum(), dtype="u2"))})


def marched(count=4000):
    """Unordered vertices on the edges of a grid: two coordinates of each are on it."""
    random = np.random.default_rng(3)
    xyz = random.integers(60, size=(count, 3)) + random.random((count, 1)) * np.eye(3)[random.integers(3, size=count)]
    return PointCloud.from_xyz(np.rint(xyz / 61 * 1e5).astype("f4") / np.float32(1e5))


def voxels(radius=17):
    """The shell of a ball, as whole numbers in floats."""
    cells = np.argwhere(np.ones((2 * radius + 3,) * 3))
    squares = ((cells - radius - 1) ** 2).sum(axis=1)
    return PointCloud.from_xyz(cells[abs(squares - radius**2) <= radius].astype("f4"))


def fingerprint(cloud):
    """Return a hash of every name, type, bit and piece of metadata of a cloud."""
    meta, digest = cloud.meta, hashlib.sha256()
    las = meta.las and (meta.las.scale, meta.las.offset, meta.las.template.hex())
    viewpoint = meta.viewpoint and [float(value) for value in meta.viewpoint]
    said = meta.format, meta.encoding, meta.comments, meta.obj_info, viewpoint, meta.organised, las, list(meta.elements)
    digest.update(json.dumps(said).encode())
    for group in (cloud.fields, cloud.lists, *meta.elements.values()):
        for name, column in group.items():
            for array in (column.lengths, column.values) if isinstance(column, Ragged) else (column,):
                digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
                digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()[:32]
