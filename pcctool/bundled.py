"""Where the weights that ship with pcctool are."""

from pathlib import Path


def bundled_weights(name: str) -> Path:
    """Return the path of a file of weights/, which a wheel carries inside the package."""
    package = Path(__file__).parent
    installed = package / "_weights"
    return (installed if installed.is_dir() else package.parent / "weights") / name
