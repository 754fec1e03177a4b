"""Where the weights that ship with pcctool are."""

import os
from pathlib import Path

from pcctool.errors import PcctoolError

GRNET, BOXED_GRNET = "grnet.safetensors", "grnet-boxes.safetensors"


def bundled_weights(name: str) -> Path:
    """Return the path of a file of weights/, which a wheel carries inside the package."""
    package = Path(__file__).parent
    installed = package / "_weights"
    return (installed if installed.is_dir() else package.parent / "weights") / name


def readable_weights(given: str | os.PathLike[str] | None, bundled: str) -> Path:
    """Return the user's weights, or else the bundled file of this name, after checking that they can be read."""
    path = Path(given) if given else bundled_weights(bundled)
    try:
        path.open("rb").close()
    except OSError as error:
        remedy = "check the path" if given else "reinstall pcctool"
        raise PcctoolError(f"the weights {path} cannot be read: {error.strerror}; {remedy}") from error
    return path
