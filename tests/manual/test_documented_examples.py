import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pcctool

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("weights/*.md"))]


def run_script(name, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([ROOT / "examples" / name, folder], check=True, env=os.environ | {"PATH": path})


def test_complete_a_scan(tmp_path):
    run_script("complete-a-scan.sh", tmp_path / "new folder")
    assert pcctool.read(tmp_path / "new folder/chair.ply").fields["generated"].sum() > 1000
    assert (tmp_path / "new folder/chair.png").read_bytes().startswith(b"\x89PNG")


def test_decode_a_latent(tmp_path):
    run_script("decode-a-latent.sh", tmp_path)
    assert len(pcctool.read(tmp_path / "latent.ply")) == pytest.approx(
        len(pcctool.read(ROOT / "examples/room.ply")), 0.05
    )
    assert (tmp_path / "latent.bin").stat().st_size < (ROOT / "examples/room.ply").stat().st_size / 20


def test_convert_a_folder(tmp_path):
    names = sorted(path.stem + ".pcd" for path in (ROOT / "examples/scans").glob("*.ply"))
    for status in ("done", "skipped"):
        run_script("convert-a-folder.sh", tmp_path)
        lines = (tmp_path / "report.jsonl").read_text().splitlines()
        assert [json.loads(line)["status"] for line in lines] == [status] * len(names)
    assert sorted(path.name for path in (tmp_path / "pcd").iterdir()) == names


def test_the_python_page_runs(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL), {}
    for block in blocks:
        exec(block, names)
    assert len(blocks) >= 4 and len(pcctool.read("chair.completed.pcd")) == len(names["completed"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
