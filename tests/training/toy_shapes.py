"""Boxes, as meshes and as data sets."""

import numpy as np

import pcctool
from pcctool.training.scanner import Camera, Mesh, depth_scan, face_normals, sample_surface
from pcctool.training.shapes import unit_mesh

CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
SIDES = np.array([[0, 1, 2, 3], [4, 5, 6, 7], [0, 1, 4, 5], [2, 3, 6, 7], [0, 2, 4, 6], [1, 3, 5, 7]])


def box(*sides):
    """A box whose faces are wound outwards, with a diagonal of 1."""
    mesh = unit_mesh(CORNERS * sides, np.concatenate([SIDES[:, :3], SIDES[:, 1:]]))
    outward = (face_normals(mesh)[0] * mesh.vertices[mesh.faces[:, 0]]).sum(axis=1, keepdims=True) > 0
    return Mesh(mesh.vertices, np.where(outward, mesh.faces, mesh.faces[:, ::-1]))


def box_distance(points, mesh):
    beyond = np.abs(points) - mesh.vertices.max(axis=0)
    return np.linalg.norm(beyond.clip(min=0), axis=-1) + beyond.max(axis=-1).clip(max=0)


CUBE, BAR = box(1, 1, 1), box(5, 1, 1.5)
CAMERA = Camera.orbiting(0.6, 0.5, 1.5, 80, 80)


def write_obj(path, mesh):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"v {x} {y} {z}" for x, y, z in mesh.vertices] + [f"f {a} {b} {c}" for a, b, c in mesh.faces + 1]
    path.write_text("\n".join(lines))


def write_pairs(folder, count, place=lambda points: points):
    """Write copies of BAR in PCN's layout, each with one view from CAMERA."""
    rng = np.random.default_rng(0)
    for number in range(count):
        pcctool.write(place(sample_surface(BAR, 2048, rng)), folder / f"complete/bars/{number}.npy")
        pcctool.write(place(depth_scan(BAR, CAMERA, 0.001, rng)), folder / f"partial/bars/{number}/00.npy")
    return folder
