"""What became of each object, in plain values."""

from typing import Any

import numpy as np

from pcctool.completion.objects import Completed
from pcctool.completion.scenes.target import LeftAlone
from pcctool.formats.boxes import Box


def overview(outcomes: list[Completed | LeftAlone]) -> dict[str, Any]:
    done = [each.new.confidence for each in outcomes if isinstance(each, Completed)]
    confidence = np.concatenate([np.empty(0), *done])
    totals = {"generated": len(confidence), "confidence": _mean(confidence), "objects": len(done)}
    return totals | {"per_object": list(map(_described, outcomes))}


def _described(outcome: Completed | LeftAlone) -> dict[str, Any]:
    if isinstance(outcome, LeftAlone):
        number, label, box, measured, reason = outcome
        confidence = np.empty(0)
    else:
        number, label, measured = outcome.target.number, outcome.target.label, len(outcome.target.rows)
        box, confidence, reason = outcome.box, outcome.new.confidence, None
    facts = {"id": number, "label": label, "box": _box(box), "measured": measured, "added": len(confidence)}
    return facts | {"confidence": _mean(confidence), "left_alone": reason}


def _mean(confidence: np.ndarray) -> float | None:
    return round(float(confidence.mean()), 3) if len(confidence) else None


def _box(box: Box) -> dict[str, Any]:
    """`yaw` is given where the box stands on a level floor with Z up, so that `--boxes` could read it."""
    facts = {"center": box.centre.tolist(), "size": box.size.tolist(), "axes": box.axes.tolist()}
    return facts | ({"yaw": float(np.arctan2(box.axes[0, 1], box.axes[0, 0]))} if box.axes[2, 2] > 0.99 else {})
