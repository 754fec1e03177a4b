"""Time pcctool beside its peers and print Markdown tables. Example: python -m benchmarks search --sizes 2000 200000"""

import argparse
import platform
import re
import tempfile
from importlib import import_module, metadata
from pathlib import Path

from benchmarks.measure import Row
from benchmarks.scans import Workload
from pcctool import __version__
from pcctool.runtime.threads import thread_count

SECTIONS = ("summary", "files", "search", "scaling")
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def describe_machine() -> str:
    listing = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else []
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "numba", "open3d"))
    processor = models[0] if models else platform.machine()
    return (
        f"{processor}, threads: {thread_count()}; Python {platform.python_version()}, pcctool {__version__}, {versions}"
    )


def update_page(table: list[str]) -> None:
    """Replace the page's table, and the line above it that names the machine."""
    figures = "\n".join([f"Measured on {describe_machine()}.", "", *table, ""])
    PAGE.write_text(re.sub(r"Measured on .*\n\n(\|.*\n)+", lambda _: figures, PAGE.read_text("utf-8")), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; the first by default")
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=int,
        default=(2_000, 200_000, 2_000_000),
        metavar="POINTS",
        help="of the scans generated for search and scaling; add 20000000 for the largest (default: %(default)s)",
    )
    parser.add_argument("--scans", type=Path, metavar="FOLDER", help="run search and scaling on these clouds instead")
    parser.add_argument("--update", action="store_true", help="put the summary's table into docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    if min(arguments.sizes) < 100 or (arguments.scans and not arguments.scans.is_dir()):
        parser.error("--sizes start at 100, and --scans takes a folder")
    print(describe_machine())
    for name in arguments.sections or SECTIONS[:1]:
        section = import_module(f"benchmarks.{name}")
        print(f"\n## {name.capitalize()}\n\n{str(section.__doc__).splitlines()[0]}\n\n{Row.HEADER}")
        table = [Row.HEADER]
        with tempfile.TemporaryDirectory() as folder:
            for row in section.run(Workload(tuple(sorted(arguments.sizes)), arguments.scans, Path(folder))):
                table.append(row.markdown())
                print(table[-1], flush=True)
        if arguments.update and name == "summary":
            update_page(table)


if __name__ == "__main__":
    main()
