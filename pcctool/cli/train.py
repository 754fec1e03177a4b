"""pcctool train: make weights from your own data."""

from pathlib import Path
from typing import Annotated

import typer

from pcctool.atomic import atomic_write, refuse_existing
from pcctool.cli import train_dpcc
from pcctool.cli.report import say
from pcctool.cli.shared import Device, DeviceName
from pcctool.cli.training import (
    Force,
    Minutes,
    Output,
    Scratch,
    Seed,
    Weights,
    beside,
    naming,
    save_weights,
    training_run,
)
from pcctool.errors import UsageError

app = typer.Typer(no_args_is_help=True, help="Train weights.\n\nExample: pcctool train grnet meshes/ -o my.safetensors")

_MINUTES = 60

Meshes = Annotated[Path, typer.Argument(exists=True, help="A folder of Y-up meshes, or an .npz corpus of them.")]


@app.command()
def grnet(
    data: Annotated[
        Path,
        typer.Argument(exists=True, help="Meshes, whole clouds, partial/ and complete/ folders, or an MVP file."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", dir_okay=False, help="The .safetensors file; with --paper, a .pth file.")
    ],
    minutes: Annotated[
        float | None,
        typer.Option(help="Time budget, earlier runs with the same output included: 60, or with --paper 150 epochs."),
    ] = None,
    weights: Weights = None,
    scratch: Scratch = False,
    paper: Annotated[
        bool, typer.Option("--paper", help="Train the paper's full-size network, with its losses and schedule.")
    ] = False,
    boxes: Annotated[
        bool, typer.Option("--boxes", help="Train the network for road users in labelled boxes, on labelled shapes.")
    ] = False,
    up: Annotated[str, typer.Option(metavar="AXIS", help="The axis that points up in the data.")] = "y",
    scale: Annotated[int, typer.Option(min=1, max=4, help="With --scratch: 2 to 4 are larger, for a GPU.")] = 1,
    batch_size: Annotated[
        int | None, typer.Option(min=2, help="Scans per step: 16 on a CPU, 64 on a GPU; with --paper 4 and 32.")
    ] = None,
    seed: Seed = 0,
    device: Device = DeviceName.auto,
    force: Force = False,
) -> None:
    """Train the completion network, and keep the weights that score best on held-out shapes.

    Curves and a few results are drawn in OUTPUT.png. After a kill, the same command resumes.

    Example: pcctool train grnet meshes/ -o my.safetensors --minutes 30

    Example: pcctool train grnet PCN/ --paper -o my.pth
    """
    if (scratch and weights) or (scale > 1 and (paper or not scratch)):
        raise UsageError("--scale needs --scratch and excludes --paper, and --scratch excludes --weights")
    if paper and boxes:
        raise UsageError("--paper and --boxes train different networks; give one of them")
    if paper and output.suffix.lower() == ".safetensors":
        raise UsageError("--paper writes a torch checkpoint, as the authors do; end the output's name in .pth")
    picture = beside(output, ".png")
    if not force:
        refuse_existing(output)
        refuse_existing(picture)
    with training_run(data, output, _MINUTES if minutes is None and not paper else minutes, seed, force) as run:
        from pcctool.ops.device import use_device
        from pcctool.training.data import open_data
        from pcctool.training.trainers import CompactTrainer, PaperTrainer, Settings, train_and_judge

        subjects = open_data(data, up, labelled_only=boxes)
        for remark in subjects.remarks:
            say(f"warning: {remark}")
        with use_device(device.value, repeatable=False) as where:
            settings = Settings(weights, scratch, scale, batch_size, where, boxes)
            trainer = (PaperTrainer if paper else CompactTrainer)(settings)
            result = train_and_judge(trainer, subjects, run, say)
    if result.kept.step:
        say(f"kept the weights of step {result.kept.step}: {result.kept}  (starting weights: {result.start})")
    else:
        say("kept the starting weights, as none scored better; train for longer, or on more shapes")
    save_weights(result.weights, output, force, result.steps)
    with atomic_write(picture, overwrite=force) as file:
        result.picture().save(file, "png")
    say(f"{picture}: the curves and a few results")


app.command()(train_dpcc.dpcc)


@app.command(hidden=True)
def scenes(
    data: Meshes,
    scans: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder of PLY scans of scenes.")],
    output: Output,
    minutes: Minutes = 10,
    scratch: Scratch = False,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Train the network that tells a scene from one object, which ships as weights/scenes.safetensors.

    Example: pcctool train scenes meshes/ rooms/ -o scenes.safetensors
    """
    with training_run(data, output, minutes, seed, force) as run:
        from pcctool.completion.compact.weights import dump_weights
        from pcctool.completion.scenes.recogniser import SceneNet, shipped_network
        from pcctool.formats import read
        from pcctool.training.recogniser import train_recogniser
        from pcctool.training.shapes import load_meshes

        real = []
        for path in sorted(scans.rglob("*.ply")):
            with naming(path):
                cloud = read(path)
            real.append(cloud.xyz[cloud.finite])
        with naming(data):
            meshes = load_meshes(data)
        model = SceneNet() if scratch else shipped_network()
        progress = train_recogniser(model, meshes, real, run)
    save_weights(dump_weights(model), output, force, progress.step)


@app.command(hidden=True)
def road_users(data: Meshes, output: Output, minutes: Minutes = 5, seed: Seed = 0, force: Force = False) -> None:
    """Train the network that finds road users in a sweep, which ships as weights/road-users.safetensors.

    Example: pcctool train road-users meshes/ -o road-users.safetensors
    """
    with training_run(data, output, minutes, seed, force) as run:
        from pcctool.completion.compact.weights import dump_weights
        from pcctool.completion.scenes.road_users import RoadUserNet
        from pcctool.training.road_users import train_road_users
        from pcctool.training.shapes import load_shapes

        model = RoadUserNet()
        with naming(data):
            progress = train_road_users(model, load_shapes(data), run)
    save_weights(dump_weights(model), output, force, progress.step)
