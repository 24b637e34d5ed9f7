import sys

import pytest

from snugfit.cli.main import main


@pytest.fixture
def run(monkeypatch, capfd):
    """Run a command line; give its exit status, stdout and stderr."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["snugfit", *line.split()])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run
