"""Find what to complete in a scan: the one object, the contents of boxes, or the things in a scene."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from pcctool.completion.labels import known_label
from pcctool.completion.options import Options
from pcctool.completion.prepare.normals import faces_sensor, orientation
from pcctool.completion.prepare.outliers import LEAST_POINTS, trusted_rows
from pcctool.completion.prepare.sensor import find_sensor
from pcctool.completion.scan import Hints
from pcctool.completion.scenes.boxes import in_boxes
from pcctool.completion.scenes.clusters import separate_objects
from pcctool.completion.scenes.layout import lay_out
from pcctool.completion.scenes.rays import scene_rays
from pcctool.completion.scenes.recogniser import recognise
from pcctool.completion.scenes.target import LeftAlone, Source, Target
from pcctool.completion.scenes.things import in_scene
from pcctool.formats.boxes import Box

Kind = Literal["object", "scene", "boxes"]

_SURVEY = 0.2  # the share of pulses with several returns that tells of trees, and so of a scene


def find_objects(
    source: Source, boxes: Sequence[Box] | None, options: Options
) -> tuple[Kind, list[Target | LeftAlone]]:
    """With no boxes, label or verdict among the options, the recogniser decides."""
    if boxes is not None:
        return "boxes", in_boxes(
            source, [replace(box, label=box.label or options.label) for box in boxes], options.only
        )
    trusted = trusted_rows(source.xyz, source.rng)
    points, normals = source.xyz[trusted], source.normals(trusted)
    sensor = find_sensor(points, source.rng)
    if sensor is not None and normals is not None and not faces_sensor(points, normals, sensor):
        sensor = None
    hints = Hints(sensor, options.up, label=known_label(options.label))
    scan = source.scan(trusted, hints)

    verdict = True if options.only else options.scene
    if verdict is None:
        verdict = False if options.label else source.echoing(trusted) > _SURVEY or recognise(scan)
    if verdict is None and normals is not None and orientation(points, np.nan_to_num(normals)) > 0:
        verdict = False  # a room's normals face in
    apart = [] if options.scene is False or options.label or options.only else separate_objects(points, sensor)
    if verdict is not False:
        rays = scene_rays(points, sensor)
        layout = lay_out(source.xyz, trusted, rays, options.up, source.rng)
        floorless = (
            len(apart) > 1 and not any(thing.ground is not None for thing in layout.things) and not layout.bounds
        )
        if (verdict or layout.is_furnished_room(len(source.xyz))) and not floorless:
            return "scene", in_scene(source, layout, rays, options)
    if len(apart) > 1 and min(map(len, apart)) >= LEAST_POINTS:
        parts = enumerate(sorted((trusted[rows] for rows in apart), key=len, reverse=True), 1)
        return "scene", [Target(number, None, rows, rows, source.scan(rows, hints)) for number, rows in parts]
    return "object", [Target(1, options.label, np.arange(len(source.xyz)), trusted, scan)]
