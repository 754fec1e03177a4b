"""The kinds of object that the shipped network can be told about, and the data sets' names for them."""

import re

LABELS = ("car", "truck", "bicycle", "pedestrian")
ROOFED = ("car", "truck")

_NAMES = {
    "car": "car cars van minivan suv taxi vehicle police",
    "truck": "truck trucks lorry bus buses trailer tram construction_vehicle ambulance",
    "bicycle": "bicycle bicycles bike cycle cyclist bicyclist motorcycle motorbike motorcyclist",
    "pedestrian": "pedestrian pedestrians person people human person_sitting",
}
_LABEL_OF = {name: label for label, names in _NAMES.items() for name in names.split()}
_NUSCENES_GROUPS = ("vehicle", "emergency")


def known_label(name: str | None) -> str | None:
    """Return the one of LABELS that a name of KITTI, nuScenes ("vehicle.bus.rigid") or Waymo ("TYPE_CYCLIST") means."""
    name = re.sub(r"[\s-]+", "_", (name or "").strip().lower()).removeprefix("type_")
    if name == "vehicle.construction":
        return "truck"
    *groups, last = name.split(".")
    return _LABEL_OF.get(next((part for part in groups if part not in _NUSCENES_GROUPS), last))


def same_label(first: str | None, second: str) -> bool:
    """Tell whether `first` is what a user means by `second`: a label of LABELS stands for all of its names."""
    wanted = second.strip().lower()
    return wanted in ((first or "").strip().lower(), known_label(first))
