"""Imports a script's libraries once, and runs the script for each row in a fork of this process.

Nothing passes from one row to the next. This process never reads a row's data, it empties the only folder that a
row can write in, and it ends if a row leaves a process behind. It exits with status 3 if it cannot work this way.
"""

import ast
import contextlib
import ctypes
import gc
import importlib
import json
import os
import runpy
import select
import shutil
import socket
import sys
import threading
from pathlib import Path

UNSUITED = 3
SET_CHILD_SUBREAPER = 36
TREE, HOME, SCRIPT = Path.cwd(), Path(os.environ["TMPDIR"]), Path(sys.argv[1])
OWN = {path.stem for path in (TREE / SCRIPT).parent.iterdir() if path.is_dir() or path.suffix == ".py"}


def import_leading(script: Path, seen: set[str]) -> bool:
    """Does the imports that stand before the script's own code. Returns whether they are all that it has."""
    for statement in ast.parse(script.read_bytes()).body:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            continue
        if isinstance(statement, ast.Import):
            names = [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            names = [statement.module]
        else:
            return False
        for name in names:
            if name.split(".")[0] not in OWN:
                module = importlib.import_module(name)
                # Packages load much of themselves only when it is asked for.
                for alias in statement.names if isinstance(statement, ast.ImportFrom) else []:
                    getattr(module, alias.name, None)
                seen.add(name.split(".")[0])
            elif not import_leading(script.parent / f"{name.replace('.', '/')}.py", seen):
                return False
    return True


def warm_up() -> bool:
    """Returns whether forks of this process can stand in for fresh starts, and would save time."""
    seen: set[str] = set()
    del sys.path[0]
    with contextlib.suppress(FileNotFoundError, RecursionError):
        import_leading(TREE / SCRIPT, seen)
    gc.freeze()
    is_clean = threading.active_count() == 1 and not any(HOME.iterdir()) and not OWN & set(sys.modules)
    return is_clean and bool(seen - sys.stdlib_module_names) and ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1) == 0


def report(worker: socket.socket, status: int | None) -> bool:
    """Hands in a row's output, which also asks for the next row. Returns whether this process can run one."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        is_clean = False
    except ChildProcessError:
        shutil.rmtree(HOME / "row", ignore_errors=True)
        is_clean = not any(HOME.iterdir())
    sizes = [os.fstat(output).st_size for output in (1, 2)]
    ending = {"status": status, "stdout_bytes": sizes[0], "is_clean": is_clean, "folder": str(HOME.parent)}
    body = f"{json.dumps(ending)}\n".encode()
    head = f"POST /warm HTTP/1.1\r\nhost: worker\r\nx-api-key: {os.environ['OPENAI_API_KEY']}\r\n"
    worker.sendall(f"{head}content-length: {len(body) + sum(sizes)}\r\n\r\n".encode() + body)
    for output, name, size in zip((1, 2), ("stdout", "stderr"), sizes):
        with open(HOME.parent / name, "rb") as file:
            if size:
                worker.sendfile(file, 0, size)
        os.ftruncate(output, 0)
    return is_clean


def become_row(worker: socket.socket) -> None:
    with worker, worker.makefile("rb") as response:
        length = 0
        while line := response.readline().strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line.split(b":")[1])
        row = json.loads(response.read(length))
    work, home = HOME / "row" / "tree", HOME / "row" / "home"
    shutil.copytree(TREE, work)
    home.mkdir()
    os.chdir(work)
    Path("rtin-task.json").write_text(row["task"], encoding="utf-8")
    (HOME / "row" / "stdin").write_bytes(row["stdin"].encode())
    os.dup2(os.open(HOME / "row" / "stdin", os.O_RDONLY), 0)
    os.environ.update(HOME=str(home), TMPDIR=str(home))
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["tempdir"] = None
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    sys.path.insert(0, str((work / SCRIPT).parent))
    del sys.argv[0]


def serve() -> None:
    """Returns in each fork."""
    worker = socket.create_connection(("127.0.0.1", int(os.environ["RTIN_PORT"])))
    status = None
    while report(worker, status):
        select.select([worker], [], [])
        row = os.fork()
        if row == 0:
            return become_row(worker)
        status = os.waitstatus_to_exitcode(os.waitpid(row, 0)[1])
    worker.recv(1)
    os._exit(0)


if not warm_up() or os.fstat(1).st_size:
    os._exit(UNSUITED)
sys.stdout.flush()
serve()
runpy.run_path(str(SCRIPT), run_name="__main__")
