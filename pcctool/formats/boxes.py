"""3D boxes around objects: JSON, KITTI labels with their calibration, or the corner files of the GRNet release."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcctool.errors import PcctoolError

_OTHER_TURNS = re.compile("rot|head|angle|theta|orient|quat|euler|pitch|roll|yaw.|^r[xyz]?$")  # must not pass unheeded
_FORMS = 'JSON such as [{"center": [x, y, z], "size": [l, w, h], "yaw": 0}], KITTI labels, or 8 lines of x y z a box'
_KITTI_COLUMNS = (15, 16)  # a detector's output adds a score


@dataclass(frozen=True, eq=False)
class Box:
    centre: np.ndarray  # (3,) in the scan's coordinates
    axes: np.ndarray  # (3, 3) orthonormal rows: front, left, up
    size: np.ndarray  # (3,) length, width, height
    label: str | None = None  # as the user wrote it

    def __post_init__(self) -> None:
        if self.centre.shape != (3,) or self.size.shape != (3,):
            raise PcctoolError("a box needs three numbers for its centre and three for its size")
        if not (np.isfinite([self.centre, self.size, *self.axes]).all() and (self.size > 0).all()):
            raise PcctoolError("a box needs finite numbers and sides above zero")

    @classmethod
    def upright(cls, centre: ArrayLike, size: ArrayLike, yaw: float = 0.0, label: str | None = None) -> "Box":
        """Make a Z-up box whose length is turned `yaw` radians from +X towards +Y."""
        cos, sin = np.cos(yaw), np.sin(yaw)
        axes = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        return cls(np.array(centre, float), axes, np.array(size, float), label)

    def relative(self, points: np.ndarray) -> np.ndarray:
        """Map points (N, 3) so that the box spans -1 to 1 on each of its axes."""
        return (points - self.centre) @ (self.axes.T * (2 / self.size))

    def contains(self, points: np.ndarray, scale: float = 1.0) -> np.ndarray:
        """Tell which points (N, 3) lie in the box, enlarged by `scale`."""
        return (np.abs(self.relative(points)) <= scale).all(axis=1)


def read_boxes(path: str | Path, calibration: str | Path | None = None) -> list[Box]:
    """Read the boxes of one scan. KITTI labels need `calibration`, by default calib/NAME beside their own folder."""
    path = Path(path)
    try:
        text = _text(path)
        if text.lstrip().startswith(("[", "{")):
            return _from_json(json.loads(text, object_hook=_with_plain_keys))
        rows = [re.split(r"[\s,;]+", line.strip(" \t,;")) for line in text.splitlines()]
        rows = [row for row in rows if row[0] and not row[0].startswith("#") and row[0].lower() != "x"]
        if all(len(row) == 3 for row in rows):
            return _from_corners(np.array(rows, float))
        if all(len(row) in _KITTI_COLUMNS for row in rows):
            return _from_kitti(rows, Path(calibration or path.absolute().parent.parent / "calib" / path.name))
        raise ValueError("its lines have neither 3 nor 15 values")
    except (PcctoolError, OSError) as error:
        raise PcctoolError(f"boxes in {path}: {error}") from error
    except (ValueError, TypeError) as error:
        raise PcctoolError(f"boxes in {path}: expected {_FORMS} ({error})") from error


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig")


def _with_plain_keys(entry: dict[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("centre", "center"): value for key, value in entry.items()}


def _from_json(content: Any) -> list[Box]:
    entries = content.get("boxes", [content]) if isinstance(content, dict) else content
    boxes = []
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict):
            raise TypeError(f"box {number} has no keys")
        if not {"center", "size"} <= entry.keys() or any(map(_OTHER_TURNS.search, entry)):
            raise PcctoolError(f"box {number} has the keys {sorted(entry)}; expected center, size and optionally yaw")
        yaw = float(entry.get("yaw", 0))
        if abs(yaw) > 2 * np.pi + 0.01:
            raise PcctoolError(f"box {number} has a yaw of {yaw:g}, which looks like degrees; give radians")
        label = entry.get("label")
        boxes.append(Box.upright(entry["center"], entry["size"], yaw, None if label is None else str(label)))
    return boxes


def _from_corners(corners: np.ndarray) -> list[Box]:
    if len(corners) % 8:
        raise PcctoolError(f"{len(corners)} corners; a box has 8")
    boxes = []
    for box in corners.reshape(-1, 8, 3):
        x, y, _ = box[3] - box[0]
        centre, yaw = (box.min(axis=0) + box.max(axis=0)) / 2, np.arctan2(y, x)
        local = np.abs((box - centre) @ Box.upright(centre, np.ones(3), yaw).axes.T)
        if np.ptp(local, axis=0).max() > 0.05 * local.max():
            raise PcctoolError("the corners are not those of a Z-up box with an edge from its first to its fourth")
        boxes.append(Box.upright(centre, 2 * local.max(axis=0), yaw))
    return boxes


def _from_kitti(rows: list[list[str]], calibration: Path) -> list[Box]:
    if not calibration.is_file():
        raise PcctoolError(f"KITTI labels need their calibration, and {calibration} is missing; name it with --calib")
    lines = [line.replace(":", " ").split() for line in _text(calibration).splitlines()]
    matrices = {line[0].lower(): line[1:] for line in lines if line}
    if not {"r0_rect", "tr_velo_to_cam"} <= matrices.keys():
        raise PcctoolError(f"{calibration} lacks R0_rect or Tr_velo_to_cam")
    rectify, mount = (np.array(matrices[name], float) for name in ("r0_rect", "tr_velo_to_cam"))
    to_camera = rectify.reshape(3, 3) @ mount.reshape(3, 4)
    to_sensor = np.linalg.inv(to_camera[:, :3])
    boxes = []
    for row in rows:
        if row[0].lower() != "dontcare":
            height, width, length, x, y, z, turn = map(float, row[8:15])
            centre = np.array([x, y - height / 2, z])  # a label gives the middle of the floor, and Y points down
            axes = np.array([[np.cos(turn), 0, -np.sin(turn)], [np.sin(turn), 0, np.cos(turn)], [0, -1, 0]])
            size = np.array([length, width, height])
            boxes.append(Box(to_sensor @ (centre - to_camera[:, 3]), axes @ to_sensor.T, size, row[0]))
    return boxes
