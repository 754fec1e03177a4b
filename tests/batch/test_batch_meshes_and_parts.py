"""Outputs that are meshes, and outputs in several parts."""

from dataclasses import replace
from pathlib import Path

import open3d
import pytest
from batch_support import save, tree

from pcctool import batch, formats
from pcctool.errors import UsageError


def task(source):
    if source.wants_mesh:
        whole = open3d.geometry.TriangleMesh.create_box()
        return batch.Result(whole, "", parts={1: whole, 3: whole})
    return batch.Result(source.content, "", parts={1: source.content.take([0]), 3: source.content.take([1, 2])})


SPLITTING = batch.Command(task, marker=".completed", meshes="by format", splits=True)


def run(inputs, command=SPLITTING, **options):
    settings = batch.Settings(jobs=1, **options)
    return list(batch.run(command, batch.make_plan(command, inputs, settings), settings, print))


@pytest.mark.parametrize(
    ("meshes", "options", "target"),
    [
        ("by format", {"to": "stl"}, "a.completed.stl"),
        ("by format", {"output": "b.glb"}, "b.glb"),
        ("always", {}, "a.completed.ply"),
    ],
)
def test_a_mesh_is_asked_for_by_format_or_flag(meshes, options, target):
    save("a.pcd")
    (outcome,) = run(["a.pcd"], replace(SPLITTING, meshes=meshes), **options)
    assert outcome.target == target
    assert [len(formats.read_mesh(name).triangles) for name in (target, *outcome.facts["parts"].values())] == [12] * 3


@pytest.mark.parametrize(
    ("meshes", "options", "cause"),
    [
        ("never", {"output": "b.stl"}, "holds a mesh"),
        ("always", {"to": "las"}, "cannot hold a mesh"),
        ("always", {"output": "-"}, "several files"),
        ("always", {"output": "a.ply", "force": True}, "could write a part"),
    ],
)
def test_wrong_usage_is_found_before_any_work(meshes, options, cause):
    save("a.1.ply")
    with pytest.raises(UsageError, match=cause):
        run(["a.1.ply"], replace(SPLITTING, meshes=meshes), **options)


def test_parts_are_named_and_are_no_inputs_of_the_next_run():
    save("in/a.ply")
    (outcome,) = run(["in"])
    assert outcome.facts == {"parts": {"1": "in/a.completed.1.ply", "3": "in/a.completed.3.ply"}}
    assert len(formats.read("in/a.completed.3.ply")) == 2
    assert [each.source for each in run(["in"], force=True)] == ["in/a.ply"]


def test_a_part_replaces_no_file_and_a_stopped_run_can_be_finished():
    save("a.ply")
    Path("a.completed.3.ply").write_text("mine")
    (outcome,) = run(["a.ply"])
    assert (outcome.status, tree(".")) == ("failed", ["a.completed.3.ply", "a.ply"])
    assert run(["a.ply"], force=True)[0].status == "done"
    Path("a.completed.ply").unlink()
    Path("a.completed.3.ply").unlink()
    assert (run(["a.ply"], skip_existing=True)[0].status, len(tree("."))) == ("done", 4)


def test_a_batch_that_fails_as_a_whole_is_reported():
    def together(sources):
        raise MemoryError

    save("a.ply", "b.ply")
    outcomes = run(["a.ply", "b.ply"], replace(SPLITTING, together=together, group_size=2))
    assert [(each.status, "batch of 2 failed (out of memory" in each.notes[0]) for each in outcomes] == [
        ("done", True)
    ] * 2
