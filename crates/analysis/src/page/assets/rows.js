// The planned rows: their table, and the gallery of those that failed.

const ROWS_PER_PAGE = 20;
const FAILURES_PER_PAGE = 6;

/** @typedef {Menu & {valueOf: (row: Row) => Maybe<string | number>}} RowFilter */

/** @param {string} key @param {string} title @param {Maybe<string | number>[]} values
 * @param {RowFilter["valueOf"]} valueOf @returns {RowFilter} */
function rowFilter(key, title, values, valueOf) {
  const choices = distinct(values).filter(known).map(String);
  return { ...menuOf(key, title, choices.length > 1 ? ["", ...choices] : [""], (value) => value || "all"), valueOf };
}

/** @param {Row[]} rows @param {RowFilter[]} filters */
function filtered(rows, filters) {
  const wanted = filters.map((filter) => ({ filter, value: chosen(filter) })).filter(({ value }) => value);
  return rows.filter((row) => wanted.every(({ filter, value }) => String(filter.valueOf(row)) === value));
}

function rowFilters() {
  const names = records.conditions.map(sideName);
  return [
    rowFilter("side", "Condition", names, (row) => names[row.arm]),
    rowFilter(
      "result",
      "Result",
      allRows.map((row) => row.result),
      (row) => row.result,
    ),
    rowFilter("catalog", "Catalog size", manifest.catalog_sizes, (row) => row.catalog_size),
    ...[...taskFields].map(([field, values]) =>
      rowFilter(`field-${field}`, words(field), [...values].sort(), (row) => values[row.task]),
    ),
  ];
}

/** The changes to the address that show every row. @returns {Changes} */
function withoutRowFilters() {
  const keys = [
    "side",
    "result",
    "catalog",
    "search",
    "page",
    ...[...taskFields.keys()].map((field) => `field-${field}`),
  ];
  return Object.fromEntries(keys.map((key) => [key, null]));
}

/** @param {Row[]} rows @param {string} metric */
async function rowPage(rows, metric) {
  const [values, answers, reasons, questions] = await Promise.all([
    metricColumn(metric),
    texts("answer"),
    texts("why"),
    texts("question"),
  ]);
  /** @param {Row} row */
  const cellsOf = (row) => [
    [link(taskIds[row.task], { row: row.row, beside: null }), el("span.clip", shorten(questions[row.task] ?? "", 120))],
    rowName(row),
    resultBadge(row),
    el("span.clip", answers[row.row] ?? reasons[row.row] ?? "–"),
    metricValue(metric, values[row.row]),
  ];
  const node = table(["Task", "Condition", "Result", "Answer", `#${metricName(metric)}`], rows.map(cellsOf));
  node.classList.add("clickable");
  for (const tr of node.querySelectorAll("tbody tr")) {
    const opener = tr.querySelector("a");
    tr.addEventListener("click", (event) => event.target !== opener && opener?.click());
  }
  return node;
}

async function rowsPart() {
  const [filters, firstPage] = [rowFilters(), { page: null }];
  const metrics = ["total_tokens", ...metricNames()].filter((name) => name !== "passed");
  const metric = { ...metricMenu("shown", metrics), title: "Metric shown" };
  const view = await addressedView([...filters.map((filter) => filter.key), "shown", "search", "page"], async () => {
    const matches = filtered(allRows, filters).filter(await rowSearch(param("search")));
    return paged("page", matches, ROWS_PER_PAGE, "row", (rows) => rowPage(rows, chosen(metric)));
  });
  return [
    note("A row is one try at one task under one condition. Open one to read its prompts and replies."),
    el(
      "div.controls",
      searchBox("search", firstPage),
      filters.map((filter) => chooser(filter, firstPage)),
      chooser(metric),
    ),
    view,
  ];
}

/** Deals from each group in turn, so that the first page is not one condition's failures alone. @param {Row[][]} groups */
function interleave(groups) {
  const dealt = groups.flatMap((members) => members.map((item, rank) => ({ item, rank })));
  return dealt.sort((a, b) => a.rank - b.rank).map(({ item }) => item);
}

/** @param {Row} row */
async function failureCard(row) {
  const [questions, answers, reasons] = await Promise.all(["question", "answer", "why"].map(texts));
  const passedUnder = distinct(
    rowsOfTask(row.task)
      .filter((other) => other.passed)
      .map(armName),
  );
  const [answer, reason] = [answers[row.row], reasons[row.row]];
  return el(
    "article.card",
    el("header", el("strong", rowName(row)), resultBadge(row)),
    fixtureLabel(),
    el("p", shorten(questions[row.task] ?? "", 160)),
    known(answer) && pre(answer),
    known(reason) && el("p.why", withCode(sentence(reason))),
    note(
      passedUnder.length ? `Passed under ${shorten(passedUnder.join(", "), 90)}.` : "No condition passed this task.",
    ),
    link(["Open task ", code(taskIds[row.task])], { row: row.row, beside: null }),
  );
}

async function failuresPart() {
  const failures = allRows.filter((row) => row.passed === false);
  if (!failures.length) return empty("No row that ran failed.");
  const dealt = interleave([...groupBy(failures, (row) => `${row.result} ${row.condition}`).values()]);
  const filters = [
    rowFilter(
      "failed-under",
      "Condition",
      failures.map((row) => row.condition),
      (row) => row.condition,
    ),
    rowFilter(
      "failed-as",
      "Kind",
      failures.map((row) => row.result),
      (row) => row.result,
    ),
  ];
  /** @param {Row[]} rows */
  const cards = async (rows) => el("div.cards", await Promise.all(rows.map(failureCard)));
  const draw = () => paged("failure-page", filtered(dealt, filters), FAILURES_PER_PAGE, "failure", cards);
  return [
    note("Every failure, not a selection: each condition and kind takes a turn."),
    el(
      "div.controls",
      filters.map((filter) => chooser(filter, { "failure-page": null })),
    ),
    await addressedView([...filters.map((filter) => filter.key), "failure-page"], draw),
  ];
}
