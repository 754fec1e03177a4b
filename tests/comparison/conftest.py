import sys

import pytest

from pcctool.cli import main
from pcctool.viewing import window


@pytest.fixture
def run(tmp_path, monkeypatch, capsysbinary):
    """Run a command in an empty folder, and return its exit code, its output as bytes, and its errors as text."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(window, "has_display", lambda: False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["pcctool", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        output, errors = capsysbinary.readouterr()
        return stop.value.code, output, errors.decode()

    return run
