"""The result page and the rating page, driven in headless Chromium."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

SECTIONS = {
    "state",
    "corpus",
    "models",
    "prompts",
    "resources",
    "rows",
    "comparison",
    "failures",
    "evidence",
    "checks",
    "limitations",
    "reproduce",
    "receipt",
}
HOSTILE = (
    "</script><script>window.injected = 1</script><!-- <img src=x onerror='window.injected = 1'>"
    "<svg onload='window.injected = 1'><b class=injected>bold</b> &amp;"
)
QUOTE = "The well at Sørby is 40 metres deep."
CONDITIONS = ["C0", "C1", "C4"]
SUMS = 5

STUDY = f"""
name = "pages"
suite = "tsp"
seed = 1
conditions = {json.dumps(CONDITIONS)}

[tasks]
source = "tasks.jsonl"

[model]
id = "scripted"
memory = {{ weights = "1 GiB", kv_per_token = "128 KiB" }}

[model.runtime]
kind = "fixture"
script = "replies.toml"

[[hypothesis]]
condition = "C4"
"""
TOOL_STUDY = """
name = "tools"
suite = "heldout"
seed = 1
conditions = ["FULL", "SR-5", "ORACLE"]
catalog_sizes = [30, 100]
tasks = { source = "builtin:dev", limit = 12 }
model = { id = "scripted", runtime = { kind = "fixture" } }
retriever = { kind = "bm25" }
"""
RUBRIC = """
question = "Is it <b class=injected>right</b>?"
scale = ["wrong", "partly right", "right"]
guidance = "Judge the answer alone."
"""
TASKS = [
    {"id": "markup", "input": f"Repeat this markup. {HOSTILE}", "target": "never said"},
    {
        "id": "well",
        "family": "synthesis",
        "input": "Report on the well.",
        # Bytes, code points and UTF-16 units all differ before the quote.
        "sources": [{"id": "survey", "text": f"Überblick 井戸 🪣 <b class=injected>. {QUOTE} It rained."}],
        "requirements": [
            {"id": "R1", "text": "its depth", "facts": [{"value": 40, "spans": [{"source": "survey", "quote": QUOTE}]}]}
        ],
    },
    *({"id": f"sum-{n}", "input": f"What is {n} plus {7 - n}?", "target": "7"} for n in range(SUMS)),
]
ROWS = len(TASKS) * len(CONDITIONS)
CLAIM = {"id": "c1", "subject": "R1", "value": "40", "evidence": [{"source": "survey", "quote": QUOTE}]}
REPLIES = {
    "Repeat this markup": f"Final answer: {HOSTILE}",
    "Report on the well": json.dumps({"claims": [CLAIM], "unmet": []}),
    " plus ": "Final answer: 7",
}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    page = browser.new_page()
    yield page
    page.close()


@pytest.fixture
def bundle(rtinctl, tmp_path):
    rules = (
        f"[[reply]]\nwhen = {json.dumps([when, 'the result.'])}\nsay = {json.dumps([say])}\n"
        for when, say in REPLIES.items()
    )
    (tmp_path / "replies.toml").write_text("".join(rules))
    (tmp_path / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in TASKS))
    (tmp_path / "study.toml").write_text(STUDY)
    rtinctl("run study.toml --out bundle")
    return tmp_path / "bundle"


@pytest.fixture
def open_report(rtinctl, page):
    """Opens a bundle's page. Whatever the test then does, the page must fetch nothing and log no error."""
    requests, problems = [], []

    def open_page(bundle, edit=lambda html: html):
        rtinctl(f"report {bundle.name} --html")
        path = bundle / "report.html"
        path.write_text(edit(path.read_text(encoding="utf-8")), encoding="utf-8")
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.goto(path.as_uri())
        page.wait_for_selector("html[data-ready=true]")
        return page

    yield open_page
    assert problems == []
    assert [url for url in requests if not url.endswith("/report.html")] == []


@pytest.fixture
def report(open_report, bundle):
    return open_report(bundle)


@pytest.fixture
def rating_url(bundle, tmp_path, environment):
    (tmp_path / "rubric.toml").write_text(RUBRIC)
    command = ["rtinctl", "rate", bundle.name, "--rater", "ada", "--rubric", "rubric.toml"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def assert_nothing_injected(page):
    assert page.evaluate("window.injected") is None
    expect(page.locator("img, .injected, [onload]")).to_have_count(0)


def open_task(page, task):
    page.locator("#rows tbody tr", has_text=task).first.click()
    return page.locator("dialog")


def test_the_report_opens_with_its_answer_and_has_all_thirteen_parts(report, bundle):
    assert set(report.locator("section").evaluate_all("parts => parts.map(part => part.id)")) == SECTIONS
    html = (bundle / "report.html").read_text(encoding="utf-8")
    summary = json.loads(re.search(r'id="summary">(.*?)</script>', html, re.DOTALL)[1])
    expect(report.locator("h1")).to_have_text(summary["answer"][0])
    receipt = json.loads((bundle / "receipt.json").read_text())
    expect(report.locator("#receipt")).to_contain_text(receipt["receipt_digest"])
    expect(report.locator("#checks tbody tr")).to_have_count(9)
    expect(report.locator("#resources svg")).to_have_count(2)
    assert not re.search(r"\b(undefined|NaN|null)\b|\[object", report.locator("main").inner_text())


def test_a_comparison_with_no_variation_says_so_and_draws_no_interval(report):
    plot = report.get_by_role("img", name="Differences in pass rate")
    for phrase in ["no variation", "registered", "exploratory"]:
        expect(plot).to_contain_text(phrase)
    expect(plot.locator(".interval")).to_have_count(0)


def test_what_was_not_measured_is_unknown(report):
    rows = report.locator("#rows")
    rows.get_by_label("Metric shown").select_option("energy joules")
    expect(rows.locator("tbody td.number").first).to_have_text("unknown")


def test_rows_are_paged_and_filtered(report):
    rows = report.locator("#rows")
    rows.get_by_role("button", name="Next").click()
    expect(rows.get_by_role("status")).to_have_text(f"21–{ROWS} of {ROWS} rows")
    rows.get_by_label("Condition").select_option("C4")
    expect(rows.locator("tbody tr")).to_have_count(len(TASKS))
    rows.get_by_label("Search").fill("SUM-")
    expect(rows.locator("tbody tr")).to_have_count(SUMS)
    rows.get_by_label("Result").select_option("failed")
    expect(rows).to_contain_text("No row matches")


def test_rows_that_a_stop_skipped_are_no_failures(open_report, tmp_path):
    stopped = shutil.copytree(Path(__file__).parent / "../formats/v2/stopped", tmp_path / "stopped")
    report = open_report(stopped)
    expect(report.locator("#failures")).to_contain_text("failed")
    expect(report.locator("#failures")).not_to_contain_text("skipped")
    assert report.locator("svg", has_text="40/40").count() == 1


def test_a_row_opens_its_task_side_by_side(report):
    panes = open_task(report, "sum-2").locator(".pane")
    expect(panes.locator("option:checked")).to_have_text([f"{condition} (passed)" for condition in CONDITIONS])
    assert len({pane.bounding_box()["y"] for pane in panes.all()}) == 1
    expect(panes.first.locator(".call")).to_have_count(1)
    expect(panes.last.locator(".call")).to_have_count(3)
    panes.first.get_by_text("Prompt", exact=True).click()
    expect(panes.first).to_contain_text("What is 2 plus 5?")


def test_a_task_left_out_of_the_page_points_to_show(open_report, bundle):
    page = open_report(bundle, edit=lambda html: html.replace('id="task-0"', 'id="left-out"'))
    expect(open_task(page, "markup")).to_contain_text("rtinctl show")


def test_a_run_too_large_to_list_keeps_its_findings(open_report, bundle):
    def without_rows(html):
        html = html.replace('"lists_rows":true', '"lists_rows":false')
        return re.sub(r'(id="rows">).*?(</script>)', r'\1{"columns":[],"rows":[]}\2', html, count=1, flags=re.DOTALL)

    page = open_report(bundle, edit=without_rows)
    expect(page.locator("#comparison table").first).to_contain_text("C4")
    for part in ["#rows", "#failures", "#evidence"]:
        expect(page.locator(part)).to_contain_text("rtinctl export")


def test_the_cited_bytes_are_highlighted(report):
    assert report.locator("#evidence mark").first.text_content() == QUOTE


def test_markup_stays_text_in_the_report(report):
    expect(report.locator("#failures pre").first).to_contain_text("</script><script>")
    dialog = open_task(report, "markup")
    expect(dialog.locator(".call pre").first).to_contain_text(HOSTILE)
    dialog.evaluate("dialog => dialog.querySelectorAll('details').forEach(fold => fold.open = true)")
    expect(dialog.locator(".call details").first).to_contain_text(HOSTILE)
    assert_nothing_injected(report)


def test_a_fixture_is_labelled_on_every_plot_and_table_of_figures(report):
    figures = report.locator("svg, #comparison table:has-text('%'), #rows table, .figures, .card").all()
    assert len(figures) > 10
    for figure in figures:
        expect(figure).to_contain_text("FIXTURE: not model performance")
    report.locator("#receipt").scroll_into_view_if_needed()
    expect(report.locator(".fixture-banner")).to_be_in_viewport()


def test_a_tool_use_run_plots_retrieval_and_languages(open_report, rtinctl, tmp_path):
    (tmp_path / "tools.toml").write_text(TOOL_STUDY)
    rtinctl("run tools.toml --fixture --out tools")
    page = open_report(tmp_path / "tools")
    expect(page.get_by_role("img", name="Against catalog size").locator(".marker")).not_to_have_count(0)
    expect(page.get_by_role("img", name="Pass rate by stratum and language")).to_contain_text("%")
    page.locator("#rows tbody tr").first.click()
    expect(page.locator("dialog .pane")).to_have_count(3)


def test_rating_is_blind_keeps_markup_as_text_and_reaches_the_report(page, rating_url, open_report, bundle):
    responses = []
    page.on("response", lambda response: responses.append(response))
    page.goto(rating_url)
    expect(page.locator("#progress")).to_contain_text("0 of")
    total = int(page.locator("#bar").get_attribute("max"))
    answers = []
    for done in range(1, total + 1):
        answers.append(page.locator("#answer").text_content())
        assert_nothing_injected(page)
        page.keyboard.press("3")
        expect(page.locator("#progress")).to_have_text(f"{done} of {total} rated")
    assert any(HOSTILE in answer for answer in answers)

    assert len(responses) > total
    for response in responses:
        sent = f"{response.headers}\n{response.text()}"
        assert not re.search(rf"\b({'|'.join(CONDITIONS)}|scripted)\b", sent), response.url

    page.get_by_role("button", name="Finish").click()
    expect(page.locator("#finish")).to_be_hidden()
    expect(open_report(bundle).locator("#comparison")).to_contain_text("Human ratings")
    assert_nothing_injected(page)


def test_a_refused_rating_loses_nothing(page, rating_url):
    page.goto(rating_url)
    note = page.get_by_label("Note")
    note.press_sequentially("2 doubts")
    page.route("**/rating", lambda route: route.fulfill(status=500, body="the disk is full"), times=1)
    page.get_by_role("button", name="partly right").click()
    expect(page.get_by_role("alert")).to_have_text("the disk is full")
    expect(note).to_have_value("2 doubts")
    expect(page.locator("#progress")).to_contain_text(re.compile("^0 of"))

    with page.expect_request("**/rating") as sent:
        page.keyboard.press("2")
    assert sent.value.post_data_json.items() >= {"score": 2, "note": "2 doubts"}.items()
    expect(page.locator("#progress")).to_contain_text(re.compile("^1 of"))
    expect(page.get_by_role("alert")).to_be_hidden()
