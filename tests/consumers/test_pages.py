"""The result page, driven in headless Chromium."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from scripted import HOSTILE, QUOTE, SUMS, TSP_CONDITIONS, TWO_PROMPTS, assert_nothing_injected, write_tsp_study

# The parts that TSP's protocol asks of a report.
SECTIONS = (
    "state corpus models prompts resources rows comparison failures evidence checks limitations reproduce receipt"
)
STORED = sorted(ledger.parent for ledger in (Path(__file__).parent.parent / "formats").glob("v*/*/ledger"))
PHONE = {"width": 390, "height": 844}
TOOL_STUDY = """
name = "tools"
suite = "heldout"
seed = 1
conditions = ["FULL", "SR-1", "ORACLE"]
catalog_sizes = [30, 100]
tasks = { source = "builtin:dev", limit = 12 }
model = { id = "scripted", runtime = { kind = "fixture" } }
retriever = { kind = "bm25" }
"""
VOTING = TWO_PROMPTS.replace("[conditions.terse]", "[conditions.terse]\nsamples = 8")
LADDER = '[conditions.terse]\n[conditions.careful]\nprompt = "Think carefully. {{ input }}"\n[[budget]]\nname = "ladder"\ntotal_tokens = [1200, 1600]\nspend = "fill"\n'
JUDGED = '[scorer]\nkind = "judge"\nmodel = "grader"\n[models.grader]\nid = "grader"\nruntime = RUNTIME\n'


@pytest.fixture
def study_page(model, rtinctl, open_report):
    """Runs a study of the doubling tasks, and opens its page."""

    def run_and_open(tables=TWO_PROMPTS, **options):
        model.write_study(tables)
        rtinctl("run study.toml --out bundle")
        return open_report("bundle", **options)

    return run_and_open


@pytest.fixture
def tsp_page(rtinctl, open_report, tmp_path):
    write_tsp_study(tmp_path)
    rtinctl("run study.toml --out bundle")
    return open_report("bundle")


def assert_sound(page):
    """Every part is drawn, in words, and nothing is wider than a phone."""
    text = page.locator("main").inner_text()
    assert not re.search(r"\b(undefined|NaN|null)\b|\[object|could not be drawn", text)
    assert "NaN" not in page.locator("main").inner_html()
    page.set_viewport_size(PHONE)
    page.wait_for_function(
        "() => [...document.querySelectorAll('figure > svg')].every(svg => svg.viewBox.baseVal.width < 390)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def open_task(page, task):
    page.locator("#rows").get_by_role("link", name=task, exact=True).first.click()
    return page.locator("dialog")


@pytest.mark.parametrize("viewport", [{"width": 1280, "height": 720}, PHONE], ids=["laptop", "phone"])
def test_the_first_screen_has_the_sides_their_rates_the_verdict_and_the_cost(page, study_page, viewport):
    page.set_viewport_size(viewport)
    answer = study_page().locator("#answer")
    expect(answer.locator("h1")).to_have_text("Yes: “careful” passes more tasks than “terse”, for the same tokens.")
    for words in ["90.0%", "50.0%", "100 tokens a task", "Think carefully.", "+40.0 points", "differ in the prompt"]:
        expect(answer.get_by_text(words).first).to_be_in_viewport(ratio=1)
    expect(answer).not_to_contain_text("VERIFIED")
    expect(page.locator("#state")).to_contain_text("VERIFIED_MECHANISM")
    assert_sound(page)


def test_a_suites_labels_are_explained_and_its_parts_are_all_there(tsp_page, tmp_path):
    expect(tsp_page.locator(".side").first).to_contain_text(re.compile("C4.*Separate calls frame the task"))
    expect(tsp_page.locator("#answer table")).to_contain_text(re.compile("C1.*planning first"))
    assert set(tsp_page.locator("section").evaluate_all("parts => parts.map(part => part.id)")) > set(SECTIONS.split())
    receipt = json.loads((tmp_path / "bundle/receipt.json").read_text())
    expect(tsp_page.locator("#receipt")).to_contain_text(receipt["receipt_digest"])
    expect(tsp_page.locator("#checks tbody tr")).to_have_count(9)
    expect(tsp_page.locator("#resources figure > svg")).to_have_count(2)
    assert_sound(tsp_page)


def test_refuted_and_cancelled_do_not_look_alike(study_page, model, rtinctl, start, open_report):
    def looks(page):
        badge = page.locator("#answer .badge")
        return badge.text_content(), *badge.evaluate(
            "node => ['color', 'backgroundColor'].map(key => getComputedStyle(node)[key])"
        )

    page = study_page(TWO_PROMPTS.replace('condition = "careful"', 'condition = "terse"\nbaseline = "careful"'))
    expect(page.locator("h1")).to_contain_text("No: “terse” passes fewer tasks than “careful”")
    refuted = looks(page)

    coordinator = start("coordinator --data data --listen 127.0.0.1:0")
    address = next(found[0] for line in coordinator.stderr if (found := re.search(r"127\.0\.0\.1:\d+", line)))
    run = rtinctl(f"submit study.toml --coordinator {address}").strip()
    rtinctl(f"cancel {run} --coordinator {address}")
    rtinctl(f"fetch --out cancelled --coordinator {address}")
    page = open_report("cancelled")
    expect(page.locator("h1")).to_have_text("This run was cancelled after 0 of 120 rows, and has no verdict.")
    expect(page.locator("#answer")).not_to_contain_text("0.0%")
    assert all(one != other for one, other in zip(refuted, looks(page), strict=True))
    assert_sound(page)


def test_an_unfinished_run_says_what_its_figures_rest_on(open_report):
    page = open_report(next(bundle for bundle in STORED if bundle.name == "killed"))
    expect(page.locator("h1")).to_contain_text("There is no answer yet")
    expect(page.locator("#answer")).to_contain_text(re.compile(r"rest on the \d+ of \d+ rows that have run"))
    expect(page.locator("#failures")).not_to_contain_text("not run")


@pytest.mark.parametrize("bundle", STORED, ids=lambda bundle: f"{bundle.parent.name}-{bundle.name}")
def test_every_stored_bundle_has_a_page(open_report, bundle):
    page = open_report(bundle, address="#rows&row=0")
    expect(page.locator("dialog .pane").first).to_contain_text("row 0")
    expect(page.locator("#failures")).not_to_contain_text("not needed")
    assert_sound(page)


def test_a_single_condition_has_its_score_for_a_headline(study_page):
    page = study_page("")
    expect(page.locator("h1")).to_have_text("doubler passes 50.0% of 60 tasks.")
    assert_sound(page)


def test_a_bank_is_a_curve_and_its_card_has_the_point_that_was_judged(study_page, rtinctl):
    page = study_page(VOTING)
    points = json.loads(rtinctl("report bundle --json --no-html"))["curves"][0]["points"]
    curve = page.get_by_role("img", name="Pass rate against cost")
    expect(curve.locator(".series")).to_have_count(2)
    expect(curve.locator(".series").first.locator(".marker")).to_have_count(8)
    expect(curve).to_contain_text(f"terse, 8 samples: {points[7]['passed']:.1%} for 800 tokens")
    expect(page.locator(".side").last).to_contain_text(
        re.compile(f"{points[0]['passed']:.1%}.*100 tokens.*With 1 sample")
    )
    assert_sound(page)


def test_budgets_are_the_columns_of_a_table(study_page, rtinctl):
    page = study_page(LADDER)
    arms = json.loads(rtinctl("report bundle --json --no-html"))["conditions"]
    expect(page.locator("#cost th")).to_have_count(3)
    for condition in ["terse", "careful"]:
        rates = [f"{arm['metrics']['passed']['mean']:.1%}" for arm in arms if arm["condition"] == condition]
        expect(page.locator("#cost tbody tr", has_text=condition).locator("strong")).to_have_text(rates)
    assert_sound(page)


def test_totals_are_by_any_field_and_lead_to_their_rows(study_page):
    page = study_page()
    totals = page.locator("#totals")
    totals.get_by_label("Group tasks by").select_option("language")
    expect(totals.locator("tbody td:first-child")).to_have_text(["en", "es", "ko", "All"])
    totals.get_by_label("Group tasks by").select_option("size")
    expect(totals.locator("tr", has_text="small").locator("a")).to_have_text(["50% 10/20", "90% 18/20"])
    totals.get_by_role("link", name="18/20").click()
    expect(page.locator("#rows").get_by_role("status")).to_have_text("1–20 of 20 rows")
    expect(page.locator("#rows h2")).to_be_in_viewport()
    totals.get_by_label("Columns").select_option("language")
    expect(totals.locator("table")).to_have_count(2)


def test_disagreements_have_both_replies_the_expected_answer_and_why(study_page):
    part = study_page().locator("#disagreements")
    expect(part).to_contain_text(
        "careful did better on 27 tasks, and terse did better on 3 tasks. They did the same on 30."
    )
    part.get_by_label("Show").select_option("second")
    expect(part.locator(".card")).to_have_count(3)
    part.get_by_label("Search").fill("DOUBLE  20 ")
    expect(part.locator(".card")).to_have_count(1)
    expect(part.locator(".expected pre")).to_have_text("40")
    careful, terse = part.locator(".reply").all()
    expect(careful).to_contain_text(re.compile(r"failed.*read as “1\d+”, does not match.*The answer is 1\d+\."))
    expect(terse).to_contain_text(re.compile(r"passed.*read as “40”, matches.*The answer is 40\."))
    assert careful.bounding_box()["y"] == terse.bounding_box()["y"]


def test_a_judges_reason_is_shown(model, tmp_path, rtinctl, open_report):
    model.write_study(TWO_PROMPTS + JUDGED)
    study = tmp_path / "study.toml"
    study.write_text(study.read_text().replace("model = { id", "models.doubler = { id"))
    rtinctl("run study.toml --out bundle")
    page = open_report("bundle")
    expect(page.locator("#answer")).to_contain_text("A model judged the replies, and its bias is not corrected")
    expect(page.locator("#disagreements .why").first).to_contain_text("The judge said: I checked the sum.")
    assert_sound(page)


def test_a_structured_task_names_the_requirement_that_was_missed(tsp_page):
    part = tsp_page.locator("#disagreements")
    part.get_by_label("With").select_option(label="C1")
    expect(part.locator(".expected")).to_contain_text("R1 (its depth): 40")
    expect(part.locator(".why")).to_contain_text(["meets every requirement", "does not meet R1 (its depth)"])


def test_a_tool_use_run_shows_calls_retrieval_and_languages(open_report, rtinctl, tmp_path):
    (tmp_path / "tools.toml").write_text(TOOL_STUDY)
    rtinctl("run tools.toml --fixture --out tools")
    page = open_report("tools", address="#totals&by=language")
    expect(page.locator(".side").nth(1)).to_contain_text("The agent sees the 1 tool")
    expect(page.get_by_role("img", name="Against catalog size").locator(".marker")).not_to_have_count(0)
    expect(page.locator("#totals tr", has_text="ko")).to_contain_text("%")
    page.locator("#rows").get_by_label("Search").fill("1. Call")
    expect(page.locator("#rows tbody .badge").first).to_contain_text("failed")
    page.locator("#rows tbody tr").first.click()
    expect(page.locator("dialog .pane")).to_have_count(3)
    expect(page.locator("dialog .expected")).to_contain_text(re.compile(r"1\. Call [\w.]+\("))
    expect(page.locator("dialog .why").first).to_contain_text(re.compile("was not done|changed state"))
    assert_sound(page)


def test_filters_and_the_open_row_live_in_the_address(study_page, open_report):
    page = study_page()
    rows, status = page.locator("#rows"), page.locator("#rows").get_by_role("status")
    rows.get_by_label("Condition").select_option("terse")
    rows.get_by_role("button", name="Next").click()
    expect(status).to_have_text("21–40 of 60 rows")
    rows.get_by_label("Search").press_sequentially("double 1")
    expect(status).to_have_text("1–11 of 11 rows")
    expect(open_task(page, "t12")).to_contain_text("Double 12 please.")
    address = page.evaluate("location.hash")

    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    page.go_back()
    expect(status).to_have_text("21–40 of 60 rows")
    expect(rows.get_by_label("Search")).to_have_value("")

    page = open_report("bundle", address=address)
    expect(page.locator("dialog")).to_contain_text("Double 12 please.")
    page.keyboard.press("Escape")
    expect(status).to_have_text("1–11 of 11 rows")
    expect(status).to_be_in_viewport()
    page.wait_for_function("() => !location.hash.includes('row=')")
    page = open_report("bundle", address="#%&row=999999&page=-3&side=nobody&first=x&by=%zz")
    expect(status).to_have_text("1–20 of 120 rows")


def test_back_returns_from_a_section_to_where_the_reader_was(study_page):
    page = study_page()
    page.get_by_role("navigation").get_by_text("Caveats").click()
    expect(page.locator("#limitations h2")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("h1")).to_be_in_viewport()


def test_long_prompts_are_shown_where_they_differ(study_page):
    opening = "Follow the house rules. " * 20
    tables = TWO_PROMPTS.replace('prompt = "', f'prompt = "{opening}')
    page = study_page(
        tables.replace("[conditions.terse]", f'[conditions.terse]\nprompt = "{opening}Be quick. {{{{ input }}}}"')
    )
    expect(page.locator(".side q")).to_contain_text(["Think carefully.", "Be quick."])


def test_the_keyboard_reaches_a_row_and_keeps_its_place(study_page):
    page = study_page()
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Answer")
    page.get_by_role("navigation").get_by_text("Rows").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#rows").get_by_label("Search")).to_be_focused()
    page.locator("#rows").get_by_role("button", name="Next").press("Enter")
    expect(page.locator("#rows").get_by_role("status")).to_contain_text("21–40")
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("t10")
    page.keyboard.press("Enter")
    expect(page.locator("dialog .pane")).to_have_count(2)
    page.keyboard.press("Escape")
    expect(page.locator(":focus")).to_have_text("t10")


def test_it_reads_in_the_dark(page, study_page):
    page.emulate_media(color_scheme="dark")
    style = study_page().evaluate("['backgroundColor', 'color'].map(key => getComputedStyle(document.body)[key])")
    paper, ink = (sum(map(int, re.findall(r"\d+", colour))) / 3 for colour in style)
    assert paper < 50
    assert ink > 200


def test_a_comparison_with_no_variation_says_so_and_draws_no_interval(tsp_page):
    plot = tsp_page.get_by_role("img", name="Primary hypothesis against its margin")
    expect(plot).to_contain_text("no variation")
    expect(plot.locator(".interval")).to_have_count(0)


def test_what_was_not_measured_is_unknown(tsp_page):
    rows = tsp_page.locator("#rows")
    rows.get_by_label("Metric shown").select_option("energy_joules")
    expect(rows.locator("tbody td.number").first).to_have_text("unknown")


def test_search_covers_a_tasks_text_and_sources(tsp_page):
    rows = tsp_page.locator("#rows")
    rows.get_by_label("Search").fill("井戸")
    expect(rows.locator("tbody tr")).to_have_count(len(TSP_CONDITIONS))
    rows.get_by_label("Condition").select_option("C4")
    rows.get_by_label("Search").fill("PLUS")
    expect(rows.locator("tbody tr")).to_have_count(SUMS)
    rows.get_by_label("Result").select_option("failed")
    expect(rows).to_contain_text("No row matches")


def test_a_row_opens_its_task_side_by_side(tsp_page):
    panes = open_task(tsp_page, "sum-2").locator(".pane")
    expect(panes.locator("option:checked")).to_have_text([f"{condition} (passed)" for condition in TSP_CONDITIONS])
    assert len({pane.bounding_box()["y"] for pane in panes.all()}) == 1
    expect(panes.first.locator(".call")).to_have_count(1)
    expect(panes.last.locator(".call")).to_have_count(3)
    panes.first.get_by_text("Prompt", exact=True).click()
    expect(panes.first).to_contain_text("What is 2 plus 5?")


def test_a_task_left_out_of_the_page_keeps_its_answers_and_points_to_show(study_page):
    page = study_page(edit=lambda html: html.replace('data-block="tasks-0"', 'data-block="left-out"'))
    expect(page.locator("#disagreements .reply").first).to_contain_text("read as")
    expect(open_task(page, "t3")).to_contain_text("rtinctl show")


def test_the_cited_bytes_are_highlighted(tsp_page):
    assert tsp_page.locator("#evidence mark").first.text_content() == QUOTE


def test_markup_stays_text(tsp_page):
    expect(tsp_page.locator("#failures pre").first).to_contain_text("</script><script>")
    dialog = open_task(tsp_page, "markup")
    expect(dialog.locator(".call pre").first).to_contain_text(HOSTILE)
    dialog.evaluate("dialog => dialog.querySelectorAll('details').forEach(fold => fold.open = true)")
    expect(dialog.locator(".call details").first).to_contain_text(HOSTILE)
    assert_nothing_injected(tsp_page)


def test_a_fixture_is_labelled_on_every_plot_and_table_of_figures(tsp_page):
    figures = tsp_page.locator(
        "figure > svg, #comparison table:has-text('%'), #rows table, .figures, .card, .side"
    ).all()
    assert len(figures) > 10
    for figure in figures:
        expect(figure).to_contain_text("FIXTURE: not model performance")
    tsp_page.locator("#receipt").scroll_into_view_if_needed()
    expect(tsp_page.locator(".fixture-banner")).to_be_in_viewport()
