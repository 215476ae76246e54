// The page's evidence traces: each claim, followed back to the words that it cites.

const CONTEXT_LETTERS = 180;
// Bounds what the page unpacks unasked while it looks for a trace to show.
const TASKS_SEARCHED = 40;

// Spans count UTF-8 bytes, where a string counts UTF-16 units.
function highlightedSpan(text, [start, end]) {
  const encoded = new TextEncoder().encode(text);
  const slice = (from, to) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(encoded.subarray(from, to));
  const [before, after] = [[...slice(0, start)], [...slice(end)]];
  return el(
    "blockquote",
    before.length > CONTEXT_LETTERS && "…",
    before.slice(-CONTEXT_LETTERS).join(""),
    el("mark", slice(start, end)),
    after.slice(0, CONTEXT_LETTERS).join(""),
    after.length > CONTEXT_LETTERS && "…",
  );
}

function evidencePath(path, task) {
  const via = path.via.length > 0 && `Through ${path.via.join(" → ")}. `;
  if (path.end === "summary") return note(via, "Ends at a summary, which is no evidence.");
  if (path.end === "broken") return note(via, "Broken: it cites nothing that exists.");
  const quote = el("blockquote", path.quote);
  if (path.end !== "span") return [note(via, "This quote is not in ", code(path.source), ":"), quote];
  const source = task.sources?.find(({ id }) => id === path.source);
  const verdict = path.supports ? "supports the claim" : "does not support the claim";
  return [
    note(via, code(path.source), `, bytes ${path.span[0]}–${path.span[1]}, ${verdict}:`),
    known(source?.text) ? highlightedSpan(source.text, path.span) : quote,
  ];
}

function evidenceTrace(claims, task) {
  return claims.map((claim) =>
    el(
      "article.claim",
      el(
        "header",
        el("strong", `${claim.subject}: ${claim.value}`),
        claim.supported ? badge("good", "supported") : badge("bad", "unsupported"),
        claim.supported && !claim.recovered && badge("open", "a path is broken"),
        claim.links_unquoted > 0 && badge("open", `no support for ${count(claim.links_unquoted, "link")}`),
        claim.misstated_by && badge("bad", `misstated by ${claim.misstated_by.join(", ")}`),
        claim.contradicted && badge("bad", "contradicted"),
      ),
      claim.paths.map((path) => evidencePath(path, task)),
    ),
  );
}

const claimsOf = (row, stored) => stored?.rows[row.row]?.details?.evidence_trace ?? [];
const hasSpan = (claim) => claim.paths.some((path) => path.end === "span");

function tracesOfTask(index, stored) {
  if (!stored) return leftOut();
  const traced = rowsByTask.get(index).filter((row) => claimsOf(row, stored).length);
  if (!traced.length) return el("p.empty", "No row of this task made a claim that could be traced.");
  const withSpansFirst = distinct([...traced.filter((row) => claimsOf(row, stored).some(hasSpan)), ...traced]);
  return chosenView([["Row", withSpansFirst.map((row) => [row, rowName(row)])]], (row) => [
    el(
      "p",
      `${rowName(row)} `,
      resultBadge(row),
      " ",
      button("Transcripts", () => showTask(row), "button.link"),
    ),
    fixtureLabel(),
    el("div.claims", evidenceTrace(claimsOf(row, stored), stored.task)),
  ]);
}

// The first task with a span to highlight, or else the first with any claim.
async function firstTracedTask(indexes) {
  let fallback;
  for (const index of indexes.filter(taskBlock).slice(0, TASKS_SEARCHED)) {
    const stored = await loadTask(index).catch(() => null);
    const claims = rowsByTask.get(index).flatMap((row) => claimsOf(row, stored));
    if (claims.some(hasSpan)) return index;
    if (claims.length) fallback ??= index;
  }
  return fallback;
}

async function evidenceBrowser() {
  // The metrics tell which tasks are likely to have traces, without unpacking any.
  const tasksWhere = (test) => allRows.filter(test).map((row) => row.task_index);
  const indexes = distinct([
    ...tasksWhere((row) => row.evidence_recoverability > 0),
    ...tasksWhere((row) => known(row.unsupported_claim_rate) || known(row.evidence_recoverability)),
    ...rowsByTask.keys(),
  ]);
  const first = await firstTracedTask(indexes);
  const view = el("div");
  const options = distinct(present([first, indexes])).map((index) => [index, rowsByTask.get(index)[0].task_id]);
  const menu = chooser("Task", options, redraw);

  async function redraw() {
    const index = menu.value();
    const traces = await loadTask(index).then((stored) => tracesOfTask(index, stored), unreadable);
    if (index === menu.value()) fill(view, traces);
  }

  if (options.length) await redraw();
  return [note("Each claim, followed back to the words that it cites."), el("div.controls", menu.node), view];
}

suite.parts.push(["evidence", "Evidence", "Evidence traces", withRows(evidenceBrowser)]);
suite.rowFolds.push((row, stored) => {
  const claims = claimsOf(row, stored);
  const title = `Evidence for ${count(claims.length, "claim")}`;
  return claims.length > 0 && fold(title, () => evidenceTrace(claims, stored.task));
});
