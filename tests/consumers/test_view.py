"""`rtinctl view`, while a run goes on."""

import re
import signal
import socket
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

SLOW = 60_000


def follow(page, model, url):
    """The run is held after 40 calls. Lets it go on in two steps, and watches the page keep up."""
    page.goto(url + "#rows&side=careful")
    progress = page.locator("#progress")
    expect(progress).to_contain_text("40 of 120", timeout=SLOW)
    expect(progress).to_contain_text("40 calls, 4,000 tokens")
    expect(page.locator("h1")).to_have_text("There is no answer yet: 40 of 120 rows have run.")

    model.permits.release(40)
    expect(progress).to_contain_text("80 of 120", timeout=SLOW)
    expect(progress.get_by_role("img", name="The difference and its interval")).to_be_visible()
    page.evaluate("location.hash += '&row=' + allRows.find(row => row.result === 'not run').row")
    expect(page.locator("dialog .badge").first).to_contain_text("not run")
    model.permits.release(1000)
    expect(page.locator("dialog .badge").first).to_contain_text(re.compile("passed|failed"), timeout=SLOW)
    page.keyboard.press("Escape")
    expect(page.locator("h1")).to_contain_text("Yes: “careful” passes more tasks", timeout=SLOW)
    expect(page.locator("#receipt")).not_to_contain_text("unsigned", timeout=SLOW)
    expect(page.locator("#rows").get_by_role("status")).to_have_text("1–20 of 60 rows")
    steps = page.evaluate("async () => (await (await fetch('status')).json()).history")
    widths = [step["ci_high"] - step["ci_low"] for step in steps if step["tasks"] >= 15]
    assert widths[-1] < widths[0]
    return progress


def test_a_local_run_is_followed_from_before_its_first_row(page, model, start, tmp_path, problems):
    model.write_study()
    model.hold_after(40)
    (tmp_path / "bundle").mkdir()
    viewer = start("view bundle")
    assert "Waiting for a run" in viewer.stderr.readline()
    run = start("run study.toml --out bundle")
    progress = follow(page, model, viewer.stdout.readline().strip())
    expect(progress.locator("tbody td")).to_have_text(["local-1", "120"])
    assert run.wait() == 0
    assert problems == []

    viewer.send_signal(signal.SIGINT)
    assert viewer.wait(timeout=60) == 0
    expect(page.get_by_role("alert")).to_contain_text("no longer updates")
    problems.clear()


def test_a_run_on_a_cluster_is_followed_with_its_workers(page, model, start, rtinctl):
    model.write_study()
    model.hold_after(40)
    coordinator = start("coordinator --data data --listen 127.0.0.1:0")
    address = next(found[0] for line in coordinator.stderr if (found := re.search(r"127\.0\.0\.1:\d+", line)))
    start(f"worker --data worker --name gpu-a --config study.toml --coordinator {address}")
    run = rtinctl(f"submit study.toml --coordinator {address}").strip()
    progress = follow(page, model, start(f"view {run} --coordinator {address}").stdout.readline().strip())
    expect(progress.locator("tbody td")).to_have_text(["gpu-a", "120", "connected", "0"])

    coordinator.kill()
    expect(progress).to_contain_text("may be out of date", timeout=SLOW)
    expect(page.locator("h1")).to_contain_text("Yes:")
    page.goto("about:blank")


def test_it_listens_on_loopback_and_answers_only_its_token(model, rtinctl, start):
    model.write_study(tasks=2)
    rtinctl("run study.toml --out bundle")
    url = urlsplit(start("view bundle").stdout.readline().strip())
    assert url.hostname == "127.0.0.1"
    assert re.fullmatch("/[0-9a-f]{32}/", url.path)
    for path in ["/", "/status", f"/{'0' * 32}/", f"{url.path}receipt.json"]:
        with pytest.raises(urllib.error.HTTPError, match="404"):
            urllib.request.urlopen(url._replace(path=path).geturl())
    # The port is free on another address only if the viewer did not take them all.
    with socket.socket() as other:
        other.bind(("127.0.0.2", url.port))

    refused = start("view nowhere")
    assert "nowhere" in refused.stderr.read()
    assert refused.wait() == 2
