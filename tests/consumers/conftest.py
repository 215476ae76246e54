"""Fixtures for tests that open rtinctl's output with the programs that really consume it."""

import os
import shlex
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright
from scripted import ScriptedModel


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


@pytest.fixture
def start(tmp_path, environment):
    """Starts `rtinctl ARGUMENTS` in `tmp_path`, and kills it when the test ends."""
    started = []

    def start_one(arguments):
        command = ["rtinctl", *shlex.split(arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes))
        return started[-1]

    yield start_one
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def model(tmp_path):
    with ScriptedModel(tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()


@pytest.fixture
def problems():
    """What the browser's console complained of. A test that expects some clears them."""
    logged = []
    yield logged
    assert logged == []


@pytest.fixture
def page(browser, problems):
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    yield page
    page.close()


@pytest.fixture
def open_report(rtinctl, page, tmp_path):
    """Opens a bundle's page. Whatever the test then does, the page must fetch nothing."""
    requests = []

    def open_page(bundle, edit=lambda html: html, address=""):
        path = tmp_path / "report.html"
        rtinctl(f"report {bundle} --html {path}")
        path.write_text(edit(path.read_text(encoding="utf-8")), encoding="utf-8")
        page.goto("about:blank")
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri() + address)
        page.wait_for_selector("html[data-ready=true]")
        return page

    yield open_page
    assert [url for url in requests if not url.endswith("/report.html")] == []
