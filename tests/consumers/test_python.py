"""The Python module, as pip installs it from a wheel."""

import base64
import hashlib
import importlib
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
import tomllib
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas
import pytest

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests/formats"
BUNDLES = sorted(ledger.parent for ledger in FORMATS.rglob("ledger"))
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
PROGRAM = f"rtinctl-{VERSION}.data/scripts/rtinctl"
REPLY = "Zürich\u2028東京\u0085end"
TASKS = 12
STUDY = """
name = "served"
tasks.source = "tasks.jsonl"
model = {{ id = "served", runtime = {{ kind = "openai", url = "{url}", slots = 1 }} }}
conditions.plain.prompt = "{{{{ input }}}}"
conditions.polite.prompt = "Please: {{{{ input }}}}"
hypothesis = [{{ condition = "polite" }}]
"""
LOAD = f"import rtinctl; print(len(rtinctl.load({str(FORMATS / 'v1/finished')!r}).rows))"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """maturin packs the real project around an empty crate, and the rtinctl on PATH then takes that crate's place."""
    project = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "python", project / "python")
    files = {name: (ROOT / name).read_text() for name in ["pyproject.toml", "LICENSE", "docs/python.md"]} | {
        "Cargo.toml": f'workspace = {{ members = ["cli"], package.version = "{VERSION}" }}',
        "Cargo.lock": f'version = 4\n\n[[package]]\nname = "rtinctl"\nversion = "{VERSION}"\n',
        "cli/Cargo.toml": 'package = { name = "rtinctl", version.workspace = true }',
        "cli/src/main.rs": "fn main() {}",
        "python/rtinctl/__pycache__/stale.pyc": "",
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    maturin = Path(sysconfig.get_path("scripts"), "maturin")
    subprocess.run([maturin, "build", "--target-dir", "target", "--out", "empty"], cwd=project, check=True)

    [empty] = (project / "empty").iterdir()
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(project / empty.name, "w") as packed:
        program = Path(shutil.which("rtinctl")).read_bytes()
        old, new = record_line(source.read(PROGRAM)), record_line(program)
        for entry in source.infolist():
            content = program if entry.filename == PROGRAM else source.read(entry).replace(old, new)
            packed.writestr(entry, content, zipfile.ZIP_STORED)
    yield project / empty.name
    shutil.rmtree(project)


def record_line(program):
    digest = base64.urlsafe_b64encode(hashlib.sha256(program).digest()).rstrip(b"=").decode()
    return f"{PROGRAM},sha256={digest},{len(program)}".encode()


def install(wheel, python, *options, environment=None):
    command = [sys.executable, "-m", "pip", "--isolated", "--python", python, "install", "--quiet", "--no-index"]
    subprocess.run([*command, *options, wheel], env=environment, check=True)


def new_python(folder, *options):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", *options, folder], check=True)
    return folder / "bin/python"


def script(python, code, environment):
    return subprocess.run([python, "-c", code], env=environment, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    """That of a virtual environment which has the wheel, and is never activated."""
    folder = tmp_path_factory.mktemp("venv")
    python = new_python(folder)
    install(wheel, python)
    yield python
    shutil.rmtree(folder)


@pytest.fixture
def module(python, tmp_path, environment, monkeypatch):
    """The installed module, imported here beside pandas."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name not in environment]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    [packages] = python.parent.parent.glob("lib/*/site-packages")
    monkeypatch.syspath_prepend(packages)
    return importlib.import_module("rtinctl")


@pytest.fixture
def decoy(tmp_path, environment):
    """An environment with some other rtinctl first on PATH."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/rtinctl").write_text("#!/bin/sh\necho 'error: the decoy ran' >&2\nexit 1\n")
    (tmp_path / "bin/rtinctl").chmod(0o755)
    return environment | {"PATH": f"{tmp_path / 'bin'}:{environment['PATH']}"}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.calls += 1
        time.sleep(self.server.delay)
        if self.server.refuses and self.server.refuses in request:
            status, body = 400, {"error": {"message": "refused"}}
        else:
            choices = [{"message": {"content": REPLY}, "finish_reason": "stop"}]
            status, body = 200, {"choices": choices, "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model(tmp_path):
    """Serves the model of `study.toml`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.calls, server.delay, server.refuses = 0, 0, None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        (tmp_path / "study.toml").write_text(STUDY.format(url=f"http://127.0.0.1:{server.server_port}/v1"))
        tasks = [{"input": f"Name city {n}.", "target": "Oslo" if n % 2 else REPLY} for n in range(TASKS)]
        (tmp_path / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
        yield server
        server.shutdown()


def test_the_wheel_holds_the_module_and_the_program_and_needs_nothing(wheel):
    assert wheel.name.startswith(f"rtinctl-{VERSION}-py3-none-")
    with zipfile.ZipFile(wheel) as packed:
        names = {name for name in packed.namelist() if ".dist-info/" not in name}
        assert b"Requires-Dist" not in packed.read(f"rtinctl-{VERSION}.dist-info/METADATA")
    sources = {f"rtinctl/{path.name}" for path in (ROOT / "python/rtinctl").glob("*.py")}
    assert names == sources | {PROGRAM, "rtinctl/py.typed"}


def test_run_and_load_give_what_the_commands_print(module, model, rtinctl, tmp_path, capsys):
    result = module.run("study.toml", workers=2)
    printed = capsys.readouterr()
    assert printed.out == "" and "24/24 rows" in printed.err
    assert result.path == tmp_path / "runs/study"
    assert result == module.load("runs/study")
    assert result.report == json.loads(rtinctl("report runs/study --json --no-html"))
    assert result.rows == [json.loads(line) for line in rtinctl("export runs/study").rstrip("\n").split("\n")]
    assert {row["answer"] for row in result.rows} == {REPLY}
    assert repr(result) == "<rtinctl.Result 'served': INCONCLUSIVE, verdict 'undecided', 24 rows>"


def test_pandas_takes_the_rows_or_the_result(module, rtinctl):
    rtinctl("init")
    result = module.run("fixture.toml")
    assert result.verdict is None and result.rows[0]["energy_joules"] is None
    frame = pandas.DataFrame(result.rows)
    pandas.testing.assert_frame_equal(pandas.DataFrame(result), frame)
    assert frame["energy_joules"].isna().all()
    rates = {arm["condition"]: arm["metrics"]["passed"]["mean"] for arm in result.report["conditions"]}
    assert frame.groupby("condition")["passed"].mean().to_dict() == pytest.approx(rates)


def test_the_manuals_example_runs(module, model, capsys):
    example = (ROOT / "docs/python.md").read_text().split("```python\n")[1].split("```")[0]
    exec(example, {})  # noqa: S102
    assert capsys.readouterr().out.split()[:6] == ["undecided", "condition", "plain", "0.5", "polite", "0.5"]


def test_a_rehearsal_calls_no_model_and_has_the_commands_folder(module, model, rtinctl):
    rtinctl("run study.toml --fixture")
    rehearsed = module.load("runs/study-fixture")
    assert module.run("study.toml", fixture=True) == rehearsed
    assert model.calls == 0


def test_paths_may_have_dashes_spaces_and_any_letters(module, model, tmp_path):
    study = Path("study.toml").rename("--étude 一.toml")
    first = module.run(study, out="-first run é")
    assert first.path == tmp_path / "-first run é" and module.load("-first run é") == first
    second = module.run(str(study), reuse="-first run é")
    assert second.path == tmp_path / "runs/--étude 一"
    assert all(row["reused_calls"] == 1 for row in second)


def test_output_is_utf8_in_any_locale(module, model, python, environment):
    plain = environment | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = script(python, "import rtinctl; print(ascii(rtinctl.run('study.toml').rows[0]['answer']))", plain)
    assert done.stdout.strip() == ascii(REPLY), done.stderr


@pytest.mark.parametrize("stored", BUNDLES, ids=lambda path: str(path.relative_to(FORMATS)))
def test_stored_bundles_load_and_are_unchanged(module, stored, tmp_path):
    bundle = shutil.copytree(stored, tmp_path / "bundle")

    def files():
        return {path: path.stat().st_mtime_ns for path in [bundle, *bundle.rglob("*")]}

    before = files()
    result = module.load(bundle)
    assert files() == before
    outcomes = pandas.DataFrame(result)["outcome"].value_counts().to_dict()
    assert outcomes and outcomes == {outcome: result.report["rows"][outcome] for outcome in outcomes}
    assert result.report["result_state"] in repr(result)


def test_bad_input_raises_with_the_commands_message(module, model, monkeypatch):
    monkeypatch.setenv("RTIN_LOG_FORMAT", "json")
    module.run("study.toml", out="taken", fixture=True)
    for attempt, words in [
        (lambda: module.run("absent.toml"), "absent.toml"),
        (lambda: module.run("study.toml", workers=0), "--workers"),
        (lambda: module.run("study.toml", out="taken"), "taken"),
        (lambda: module.load("nowhere"), "nowhere"),
    ]:
        with pytest.raises(module.Error, match=words) as raised:
            attempt()
        assert (raised.value.exit_code, raised.value.bundle) == (2, None)
        assert not str(raised.value).startswith(("error", "{", "rtinctl exited"))


def test_a_damaged_bundle_raises(module, tmp_path):
    bundle = shutil.copytree(FORMATS / "v1/finished", tmp_path / "bundle")
    min((bundle / "ledger").iterdir()).write_bytes(b"damaged")
    with pytest.raises(module.Error) as raised:
        module.load(bundle)
    assert raised.value.exit_code == 1


def test_a_run_with_too_many_errors_raises_and_names_its_bundle(module, model, tmp_path):
    model.refuses = "city 7"
    with pytest.raises(module.Error, match="^2 of 24 rows ended in error") as raised:
        module.run("study.toml", out="out")
    # As it would come back from a process pool.
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.exit_code, error.bundle) == (1, tmp_path / "out") and str(error.bundle) in str(error)
    assert module.load(error.bundle).report["rows"]["error"] == 2


@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["as a terminal does", "to Python alone"])
def test_ctrl_c_stops_the_run_cleanly_and_it_resumes(module, model, python, send, capsys):
    model.delay = 0.7
    # A shell's background job starts with SIGINT ignored.
    code = "import rtinctl, signal; signal.signal(signal.SIGINT, signal.default_int_handler); rtinctl.run('study.toml')"
    with subprocess.Popen([python, "-c", code], stderr=subprocess.PIPE, text=True, start_new_session=True) as caller:
        while model.calls < 3 and caller.poll() is None:
            time.sleep(0.02)
        send(caller.pid, signal.SIGINT)
        said = caller.communicate(timeout=60)[1]
    assert "the same command resumes" in said and said.endswith("KeyboardInterrupt\n"), said
    assert 0 < module.load("runs/study").report["rows"]["missing"] < 2 * TASKS

    model.delay = 0
    result = module.run("study.toml")
    assert "Resuming" in capsys.readouterr().err
    assert [(row["outcome"], row["attempts"]) for row in result] == [("completed", 1)] * 2 * TASKS


def test_an_inactive_virtual_environment_uses_its_own_program(python, decoy):
    done = script(python, LOAD, decoy)
    assert done.returncode == 0, done.stderr
    version = subprocess.check_output([python, "-m", "rtinctl", "--version"], env=decoy, text=True)
    assert version == f"rtinctl {VERSION}\n"


def test_a_user_install_uses_its_own_program(wheel, decoy, tmp_path):
    python = new_python(tmp_path / "venv", "--system-site-packages")
    environment = decoy | {"PYTHONUSERBASE": str(tmp_path / "user")}
    install(wheel, python, "--user", environment=environment)
    done = script(python, LOAD, environment)
    assert done.returncode == 0, done.stderr
    (tmp_path / "user/bin/rtinctl").unlink()
    assert "install the wheel again" in script(python, LOAD, environment).stderr


def test_a_target_install_uses_its_own_program(wheel, decoy, tmp_path):
    # pip records the program as ../../bin/rtinctl, which from here is the decoy.
    python, target = new_python(tmp_path / "venv"), tmp_path / "lib/target"
    install(wheel, python, "--target", target)
    environment = decoy | {"PYTHONPATH": str(target)}
    done = script(python, LOAD, environment)
    assert done.returncode == 0, done.stderr
    (target / "bin/rtinctl").unlink()
    assert "install the wheel again" in script(python, LOAD, environment).stderr
