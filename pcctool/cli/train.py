"""pcctool train: make weights from your own data."""

from pathlib import Path
from typing import Annotated

import typer

from pcctool.cli import train_dpcc
from pcctool.cli.shared import Device, DeviceName
from pcctool.cli.training import Force, Minutes, Output, Scratch, Seed, Weights, naming, save_weights, training_run
from pcctool.errors import UsageError

app = typer.Typer(no_args_is_help=True, help="Train weights.\n\nExample: pcctool train grnet meshes/ -o my.safetensors")

Meshes = Annotated[Path, typer.Argument(exists=True, help="A folder of Y-up meshes, or an .npz corpus of them.")]


@app.command()
def grnet(
    data: Meshes,
    output: Output,
    minutes: Minutes = 60,
    weights: Weights = None,
    scratch: Scratch = False,
    scale: Annotated[int, typer.Option(min=1, max=4, help="With --scratch: 2 to 4 are larger, for a GPU.")] = 1,
    batch_size: Annotated[int | None, typer.Option(min=2, help="Scans per step: 16 on a CPU, 64 on a GPU.")] = None,
    seed: Seed = 0,
    device: Device = DeviceName.auto,
    force: Force = False,
) -> None:
    """Train the completion network on virtual scans of meshes. After a kill, the same command resumes.

    Example: pcctool train grnet meshes/ -o my.safetensors --minutes 30
    """
    if (scratch and weights) or (scale > 1 and not scratch):
        raise UsageError("--scale needs --scratch, and --scratch excludes --weights")
    with training_run(data, output, minutes, seed, force) as run:
        from pcctool.completion.compact.weights import dump_weights
        from pcctool.ops.device import use_device
        from pcctool.training.examples import MeshExamples
        from pcctool.training.grnet import first_model, train_grnet
        from pcctool.training.shapes import load_shapes

        with use_device(device.value, repeatable=False) as where:
            model = first_model(weights, scale if scratch else None).to(where)
            with naming(data):
                examples = MeshExamples(load_shapes(data))
            progress = train_grnet(model, examples, run, batch_size or (64 if where == "cuda" else 16), scratch=scratch)
    save_weights(dump_weights(model), output, force, progress.step)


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
