"""Finds the `rtinctl` program, and calls it."""

import csv
import subprocess
import sys
import tempfile
import threading
from importlib import metadata
from pathlib import Path

# Ctrl-C reaches rtinctl too, from a terminal or a notebook, and a second signal would cut its clean stop short.
# So it gets one from here only if it is still running after this long.
SECONDS_TO_STOP = 5


class Error(Exception):
    """rtinctl failed. The text is its own message."""

    __module__ = "rtinctl"

    exit_code: int | None
    """1 if the run or a check failed, 2 for bad input, 130 if it was stopped. None if rtinctl did not start."""
    bundle: Path | None
    """The folder of a run that began and then failed."""

    def __init__(self, message: str, exit_code: int | None = None, bundle: Path | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code
        self.bundle = bundle


def find() -> Path:
    """The program that was installed with this module. One on PATH may be another version."""
    beside = Path(__file__).parent.parent
    installed = next(iter(metadata.distributions(name="rtinctl", path=[str(beside), *sys.path])), None)
    if installed is not None:
        # `pip install --target` moves the program to bin/ after it has recorded another place, so
        # `installed.files` may leave it out, and what is in that place may be someone else's.
        for name, _, size in csv.reader((installed.read_text("RECORD") or "").splitlines()):
            if Path(name).name == "rtinctl":
                for place in beside / "bin" / "rtinctl", Path(str(installed.locate_file(name))):
                    if place.is_file() and str(place.stat().st_size) == size:
                        return place
    raise Error("the rtinctl program that came with this module is missing or was replaced; install the wheel again")


def call(*arguments: str) -> str:
    """Runs rtinctl to its end, and returns its stdout."""
    command = [str(find()), "--log-format=text", *arguments]
    said: list[str] = []
    # A file cannot fill up, as a second pipe could while the first is being read.
    with tempfile.TemporaryFile() as stdout:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise Error(f"rtinctl did not start: {error}") from error
        with process:
            stop_later = threading.Timer(SECONDS_TO_STOP, process.terminate)
            try:
                _follow(process, said)
            except KeyboardInterrupt:
                stop_later.start()
                _follow(process, said)
                raise
            finally:
                stop_later.cancel()
                process.terminate()  # This does nothing once it has ended.
        if process.returncode != 0:
            raise Error(_message(said, process.returncode), process.returncode)
        stdout.seek(0)
        return stdout.read().decode("utf-8")


def _follow(process: subprocess.Popen[str], said: list[str]) -> None:
    """Keeps each line of stderr, and prints it through `sys.stderr`, which a notebook shows."""
    for line in process.stderr or ():
        said.append(line)
        print(line, end="", file=sys.stderr, flush=True)
    process.wait()


def _message(said: list[str], exit_code: int) -> str:
    """The error, without the progress that came before it."""
    for position, line in enumerate(said):
        if line.startswith("error: "):
            return "".join(said[position:]).removeprefix("error: ").strip()
    ending = f"was killed by signal {-exit_code}" if exit_code < 0 else f"exited with {exit_code}"
    return f"rtinctl {ending}\n{''.join(said[-5:])}".strip()
