// The planned rows: their table, and the gallery of those that failed.

const ROWS_PER_PAGE = 20;
const FAILURES_PER_PAGE = 6;

// Rows stay the arrays they were parsed as, read through shared getters: copying every cell would slow the opening.
function readRows() {
  const { columns, rows } = takeBlock("rows");
  const cells = Symbol("cells");
  class Row {
    constructor(values) {
      this[cells] = values;
    }
  }
  columns.forEach((column, index) => {
    Object.defineProperty(Row.prototype, column, {
      configurable: true,
      get() {
        return this[cells][index];
      },
    });
  });
  return rows.map((values) => new Row(values));
}

const allRows = readRows();
const rowsByTask = groupBy(allRows, (row) => row.task_index);
const rowName = (row) => armName(row) + (manifest.repeats > 1 ? ` · repeat ${row.repeat}` : "");

function withRows(build) {
  const absent = "This run has more rows than a page holds. `rtinctl export` writes them, and `rtinctl show` prints one.";
  return summary.lists_rows ? build : () => el("p.empty", absent);
}

// A stratum may end in its language, which the page shows apart.
function stratumOf({ stratum, language }) {
  const suffix = `/${language}`;
  return words(known(language) && stratum.endsWith(suffix) ? stratum.slice(0, -suffix.length) : (stratum ?? UNKNOWN));
}

function resultOf(row) {
  if (row.outcome !== "completed") return words(row.outcome);
  if (!known(row.passed)) return "no verdict";
  return row.passed ? "passed" : "failed";
}

function resultBadge(row) {
  const isUnanswered = row.outcome === "error" || !known(row.passed);
  return badge(row.passed ? "good" : isUnanswered ? "open" : "bad", resultOf(row));
}

// A menu whose value is a test of a row.
function rowFilter(title, rows, valueOf) {
  const values = distinct(rows.map(valueOf)).filter(known);
  const choices = values.length > 1 ? values.map((value) => [(row) => valueOf(row) === value, String(value)]) : [];
  return [title, [[() => true, "all"], ...choices]];
}

function paged(items, size, noun, draw) {
  const view = el("div");
  const position = withProps(el("span.position"), { role: "status" });
  let start = 0;
  const turn = (pages) => {
    start += pages * size;
    const end = Math.min(start + size, items.length);
    fill(view, draw(items.slice(start, end)));
    fill(position, `${number(start + 1)}–${number(end)} of ${count(items.length, noun)}`);
    previous.disabled = start === 0;
    next.disabled = end === items.length;
  };
  const previous = button("Previous", () => turn(-1));
  const next = button("Next", () => turn(1));
  if (!items.length) return el("p.empty", `No ${noun} matches.`);
  turn(0);
  return [view, el("div.pager", position, previous, next)];
}

function rowPage(rows, metric) {
  const cellsOf = (row) => [
    String(row.row),
    // It gives the keyboard a way in. Its click reaches the row's handler.
    button(row.task_id, null, "button.link"),
    rowName(row),
    resultBadge(row),
    metricValue(metric, row[metric]),
    el("span.clip", row.answer ?? row.reason ?? "–"),
  ];
  const node = table(["Row", "Task", "Condition", "Result", `#${metricName(metric)}`, "Answer"], rows.map(cellsOf));
  node.classList.add("clickable");
  node.querySelectorAll("tbody tr").forEach((tr, index) => tr.addEventListener("click", () => showTask(rows[index])));
  return node;
}

function rowTable() {
  const view = el("div");
  const search = withProps(el("input"), { type: "search", placeholder: "task, answer or reason", oninput: redraw });
  const filters = [
    rowFilter("Condition", allRows, (row) => row.condition),
    rowFilter("Result", allRows, resultOf),
    rowFilter("Model", allRows, (row) => row.model),
    rowFilter("Budget", allRows, (row) => row.budget),
    rowFilter("Catalog size", allRows, (row) => row.catalog_size),
    rowFilter("Stratum", allRows, stratumOf),
    rowFilter("Language", allRows, (row) => row.language),
  ].map(([title, options]) => chooser(title, options, redraw));
  const metrics = distinct(["total_tokens", ...metricSpecs.keys()]).filter((name) => name !== "passed");
  const metric = chooser(
    "Metric shown",
    metrics.map((name) => [name, metricName(name)]),
    redraw,
  );

  function redraw() {
    const tests = filters.map((filter) => filter.value());
    const sought = search.value.trim().toLowerCase();
    const mentions = (row) =>
      [row.task_id, row.answer, row.reason].some((text) => text?.toLowerCase().includes(sought));
    const matches = allRows.filter((row) => tests.every((test) => test(row)) && (!sought || mentions(row)));
    fill(
      view,
      paged(matches, ROWS_PER_PAGE, "row", (rows) => rowPage(rows, metric.value())),
    );
  }

  redraw();
  const menus = [...filters, metric].map((menu) => menu.node);
  return [el("div.controls", el("label", el("span", "Search"), search), menus), view];
}

// Deals from each group in turn, so that the first page is not one condition's failures alone.
function interleave(groups) {
  const dealt = groups.flatMap((members) => members.map((item, rank) => ({ item, rank })));
  return dealt.sort((a, b) => a.rank - b.rank).map(({ item }) => item);
}

function failureCard(row) {
  const passedUnder = distinct(
    rowsByTask
      .get(row.task_index)
      .filter((other) => other.passed)
      .map(armName),
  );
  return el(
    "article.card",
    el("header", el("strong", rowName(row)), resultBadge(row)),
    fixtureLabel(),
    el("p", "Task ", code(row.task_id)),
    known(row.reason) && el("p", shorten(row.reason, 300)),
    known(row.answer) && pre(row.answer),
    note(
      passedUnder.length ? `Passed under ${shorten(passedUnder.join(", "), 90)}.` : "No condition passed this task.",
    ),
    button("Transcripts", () => showTask(row)),
  );
}

function failureGallery() {
  const failures = allRows.filter((row) => row.passed === false);
  if (!failures.length) return el("p.empty", "No row that ran failed.");
  const dealt = interleave([...groupBy(failures, (row) => `${row.outcome} ${row.condition}`).values()]);
  const menus = [rowFilter("Condition", failures, (row) => row.condition), rowFilter("Kind", failures, resultOf)];
  return [
    note("Every failure, not a selection: each condition and kind takes a turn, in the plan's order."),
    chosenView(menus, (...tests) => {
      const matches = dealt.filter((row) => tests.every((test) => test(row)));
      return paged(matches, FAILURES_PER_PAGE, "failure", (rows) => el("div.cards", rows.map(failureCard)));
    }),
  ];
}

function strataMap() {
  if (!allRows.some((row) => known(row.language))) {
    const settings = groupBy(allRows, (row) => settingOf(row).join(" · "));
    const menu = ["Setting", [...settings].map(([setting, rows]) => [rows, setting])];
    return chosenView([menu], (rows = []) =>
      heatMap("Pass rate by stratum and condition", rows, (row) => row.condition),
    );
  }
  const arms = groupBy(allRows, armName);
  return chosenView([menuOf("Condition", [...arms.keys()])], (arm) =>
    heatMap(`Pass rate by stratum and language: ${arm}`, arms.get(arm), (row) => row.language ?? UNKNOWN),
  );
}
