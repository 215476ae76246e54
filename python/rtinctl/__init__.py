"""Runs rtinctl's studies, and reads their results.

    result = rtinctl.run("study.toml")
    print(result.verdict)
    table = pandas.DataFrame(result.rows)

The `rtinctl` program that was installed with this module does all of the work.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rtinctl._program import Error, call

__all__ = ["Error", "Result", "load", "run"]


@dataclass(frozen=True, repr=False)
class Result:
    """A run's report and rows. Iterating gives the rows, so `pandas.DataFrame(result)` works."""

    path: Path
    """The bundle: the folder that holds the run."""
    report: dict[str, Any]
    """What `rtinctl report --json` prints."""
    rows: list[dict[str, Any]]
    """What `rtinctl export` writes: one dict for each planned row. An unknown value is None."""

    @property
    def verdict(self) -> str | None:
        """The first hypothesis's verdict, such as "holds" or "undecided". None if the study has no hypothesis."""
        hypotheses = self.report["hypotheses"]
        return hypotheses[0]["verdict"] if hypotheses else None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def __repr__(self) -> str:
        name, state = self.report["name"], self.report["result_state"]
        return f"<rtinctl.Result {name!r}: {state}, verdict {self.verdict!r}, {len(self.rows):,} rows>"


def run(
    study: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    reuse: str | os.PathLike[str] | None = None,
    fixture: bool = False,
) -> Result:
    """Runs a study on this machine, with progress on stderr. After Ctrl-C or a crash, the same call resumes it.

    Args:
        study: The study's TOML file.
        out: The bundle's folder. The default is `runs/` and the study file's name.
        workers: How many workers share the model. The default is `RTIN_WORKERS`, or 1.
        reuse: An earlier run's bundle. Its replies are taken wherever the request is the same.
        fixture: Rehearse with scripted replies in place of every model.

    Raises:
        Error: The input is bad, or the run failed, is invalid or has too many rows in error.
    """
    if out is None:
        out = Path("runs", Path(study).stem + ("-fixture" if fixture else ""))
    bundle = _absolute(out)
    options = [f"--out={bundle}"]
    if workers is not None:
        options.append(f"--workers={workers}")
    if reuse is not None:
        options.append(f"--reuse={_absolute(reuse)}")
    if fixture:
        options.append("--fixture")
    try:
        call("run", str(_absolute(study)), *options)
    except Error as error:
        # After bad input, whatever the folder holds is some other run.
        if error.exit_code in (None, 2) or not (bundle / "ledger").is_dir():
            raise
        message = f"{error}\nThe bundle is in {bundle}."
        raise Error(message, error.exit_code, bundle) from None
    return load(bundle)


def load(bundle: str | os.PathLike[str]) -> Result:
    """Reads a run from its folder, finished or not, and writes nothing there.

    Raises:
        Error: The folder is not a bundle, or is damaged.
    """
    path = _absolute(bundle)
    report = json.loads(call("report", str(path), "--json", "--no-html"))
    # Not splitlines(), which also splits at characters that a reply may hold, such as U+2028.
    lines = call("export", str(path)).split("\n")
    return Result(path, report, [json.loads(line) for line in lines if line])


def _absolute(path: str | os.PathLike[str]) -> Path:
    """An absolute path is never taken for a flag, and stays right when the working directory changes."""
    return Path(os.path.expanduser(path)).absolute()
