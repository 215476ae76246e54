"""Fixtures for tests that open rtinctl's output with the programs that really consume it."""

import os
import shlex
import subprocess

import pytest


@pytest.fixture
def environment(tmp_path):
    """An environment in which rtinctl sees nothing of the user's state or settings."""
    settings = tmp_path / "settings.toml"
    settings.touch()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RTIN_")}
    return inherited | {"RTIN_STATE_DIR": str(tmp_path / "state"), "RTIN_SETTINGS": str(settings)}


@pytest.fixture
def rtinctl(tmp_path, environment):
    """Runs `rtinctl ARGUMENTS` in `tmp_path`, requires success, and returns stdout."""

    def run(arguments):
        command = ["rtinctl", *shlex.split(arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == 0, f"rtinctl {arguments} exited with {done.returncode}:\n{done.stderr}"
        return done.stdout

    return run
