"""The rating page, driven in headless Chromium."""

import json
import re
import signal

import pytest
from playwright.sync_api import expect
from scripted import HOSTILE, TSP_CONDITIONS, assert_nothing_injected, write_tsp_study

RUBRIC = """
question = "Is it <b class=injected>right</b>?"
scale = ["wrong", "partly right", "right"]
guidance = "Judge the answer alone."
"""


@pytest.fixture
def rate(start, page):
    """Starts `rtinctl rate`, and opens its page."""

    def begin(flags="--rater first"):
        server = start(f"rate bundle {flags}")
        page.goto(server.stdout.readline().strip())
        expect(page.locator("#progress")).to_contain_text("rated")
        return server

    return begin


@pytest.fixture
def doubled(model, rtinctl):
    model.write_study(tasks=6)
    rtinctl("run study.toml --out bundle")


def score(page, key, done):
    page.keyboard.press(key)
    expect(page.locator("#progress")).to_contain_text(re.compile(f"^{done} of"))


def finish(page, server):
    page.get_by_role("button", name="Finish").click()
    page.get_by_role("button", name="Record and finish").click()
    expect(page.locator("#message")).to_contain_text("entered the ledger")
    assert server.wait(timeout=60) == 0


def test_it_is_blind_shows_requirements_and_keeps_markup_as_text(page, rate, rtinctl, tmp_path, open_report):
    write_tsp_study(tmp_path)
    (tmp_path / "rubric.toml").write_text(RUBRIC)
    rtinctl("run study.toml --out bundle")
    responses, shown = [], []
    page.on("response", lambda response: responses.append(response))
    server = rate("--rater first --rubric rubric.toml")
    total = int(page.locator("#bar").get_attribute("max"))
    for done in range(1, total + 1):
        shown.append(page.locator(".texts").inner_text())
        assert_nothing_injected(page)
        score(page, "3", done)
    assert any(HOSTILE in text for text in shown)
    assert sum("Requirements\nR1: its depth" in text for text in shown) == len(TSP_CONDITIONS)

    assert len(responses) > total
    for response in responses:
        sent = f"{response.headers}\n{response.text()}"
        assert not re.search(rf"\b({'|'.join(TSP_CONDITIONS)}|scripted)\b", sent), response.url
    finish(page, server)
    expect(open_report("bundle").locator("#comparison")).to_contain_text("Human ratings")
    assert_nothing_injected(page)


def test_undo_and_a_reload_keep_the_note_and_the_report_has_it(doubled, page, rate, rtinctl, open_report):
    server, note = rate(), page.get_by_label("Note")
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    first = page.locator(".texts").inner_text()
    note.fill(f"off by one {HOSTILE}")
    page.reload()
    expect(note).to_have_value(f"off by one {HOSTILE}")
    score(page, "1", 1)
    expect(note).to_have_value("")
    score(page, "u", 0)
    assert page.locator(".texts").inner_text() == first
    expect(note).to_have_value(f"off by one {HOSTILE}")
    score(page, "2", 1)
    finish(page, server)

    ratings = json.loads(rtinctl("report bundle --json --no-html"))["ratings"]
    assert [(each["score"], each["note"]) for each in ratings["notes"]] == [(2, f"off by one {HOSTILE}")]
    assert ratings["ratings"] == 1
    assert "off by one" in rtinctl("report bundle --no-html")
    expect(open_report("bundle").locator("#comparison")).to_contain_text(f"off by one {HOSTILE}")
    assert_nothing_injected(page)
    rtinctl("verify bundle")


def test_finish_asks_first(doubled, page, rate):
    page.set_viewport_size({"width": 390, "height": 844})
    server = rate()
    expect(page.locator("#scale button").last).to_be_in_viewport()
    score(page, "3", 1)
    page.get_by_role("button", name="Finish").click()
    expect(page.get_by_role("dialog")).to_contain_text("You have rated 1 of 12")
    page.keyboard.press("3")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()
    score(page, "3", 2)
    assert server.poll() is None


def test_the_first_rating_freezes_the_sample(doubled, page, rate, start):
    server = rate("--rater first --sample 2")
    score(page, "3", 1)
    server.send_signal(signal.SIGINT)
    assert server.wait(timeout=60) == 0
    other = start("rate bundle --rater second --sample 5")
    assert "froze the sample at 2 tasks" in other.stderr.read()
    assert other.wait() == 2
    rate("--rater second")
    expect(page.locator("#progress")).to_have_text("0 of 4 rated")


def test_an_answer_that_is_a_conditions_name_is_shown_and_the_run_stays_valid(model, rtinctl, page, rate):
    model.write_study("[conditions.C0]\n[conditions.C1]\nsystem = 'Be brief.'\n", tasks=1)
    model.reply = lambda _: "C1"
    rtinctl("run study.toml --out bundle")
    server = rate()
    for done in [1, 2]:
        expect(page.locator("#answer")).to_have_text("C1")
        expect(page.locator("#given")).not_to_contain_text("Be brief.")
        score(page, "1", done)
    finish(page, server)
    assert json.loads(rtinctl("report bundle --json --no-html"))["result_state"] != "INVALID"


def test_a_refused_rating_loses_nothing(doubled, page, rate, problems):
    rate()
    note = page.get_by_label("Note")
    note.press_sequentially("2 doubts")
    page.route("**/rating", lambda route: route.fulfill(status=500, body="the disk is full"), times=1)
    page.get_by_role("button", name="partly right").click()
    expect(page.get_by_role("alert")).to_have_text("the disk is full")
    expect(note).to_have_value("2 doubts")
    assert "500" in problems.pop()

    with page.expect_request("**/rating") as sent:
        score(page, "2", 1)
    assert sent.value.post_data_json.items() >= {"score": 2, "note": "2 doubts"}.items()
    expect(page.get_by_role("alert")).to_be_hidden()
