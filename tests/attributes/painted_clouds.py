"""Clouds with fields for the attribute tests, and measures of them that share no code with pcctool."""

import numpy as np
from scipy.spatial import cKDTree

from pcctool.cloud import PointCloud

RGB, NORMAL = ("red", "green", "blue"), ("nx", "ny", "nz")
YCBCR = np.array([[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]])
YCBCR *= np.sqrt([[6 / 8], [1 / 8], [1 / 8]])


def terrain(count=5000, seed=0):
    """Hills in the order of a flight, with a field of every kind."""
    random = np.random.default_rng(seed)
    u, v = np.sort(random.random(count)) * 2 - 1, random.random(count) * 2 - 1
    normals = np.stack([-0.9 * np.cos(6 * u) * np.cos(5 * v), 0.75 * np.sin(6 * u) * np.sin(5 * v), np.ones(count)])
    shade = 110 + 60 * u * v + 50 * ((u * 3 + v) % 1 < 0.4) + random.normal(0, 3, count)
    fields = {name: (shade + 30 * k * v).clip(0, 255).astype("u1") for k, name in enumerate(RGB)}
    fields |= dict(zip(NORMAL, (normals / np.linalg.norm(normals, axis=0)).astype("f4"), strict=True))
    fields["intensity"] = (900 + 400 * np.sin(9 * v) + random.normal(0, 30, count)).astype("u2")
    fields["classification"] = np.where(u * u + v * v < 0.3, 6, 2).astype("u1")
    fields["gps_time"] = 3e8 + np.arange(count) * 1e-3
    return PointCloud.from_xyz(np.column_stack([u, v, 0.15 * np.sin(6 * u) * np.cos(5 * v)]), **fields)


def with_fields(cloud, *names, **fields):
    return PointCloud.from_xyz(cloud.xyz, **{name: cloud.fields[name] for name in names}, **fields)


def stacked(cloud, names):
    return np.column_stack([cloud.fields[name] for name in names]).astype(float)


def pairs(source, decoded):
    """Return each source point's nearest decoded point, and each decoded point's nearest source point."""
    return cKDTree(decoded.xyz).query(source.xyz)[1], cKDTree(source.xyz).query(decoded.xyz)[1]


def errors(source, decoded, names, signed=True):
    """Return the mean squared error in the worse direction, and that of copying from the nearest source point."""
    (onward, back), ours, theirs = pairs(source, decoded), stacked(source, names), stacked(decoded, names)
    if names == RGB:
        ours, theirs = ours @ YCBCR.T, theirs @ YCBCR.T

    def mean_square(first, second):
        squares = ((first - second) ** 2).sum(axis=1)
        return np.nanmean(squares if signed else np.minimum(squares, ((first + second) ** 2).sum(axis=1)))

    worse = max(mean_square(ours, theirs[onward]), mean_square(theirs, ours[back]))
    return worse, mean_square(ours, ours[back][onward])


def loss(source, decoded, names, signed=True):
    ours, copying = errors(source, decoded, names, signed)
    return 10 * np.log10(ours / copying)
