// What is stored for each task, unpacked on demand: transcripts side by side, and evidence traces.

const PANES = 3;
const CONTEXT_LETTERS = 180;
// Bounds what the page unpacks unasked while it looks for a trace to show.
const TASKS_SEARCHED = 40;

const taskBlock = (index) => document.getElementById(`task-${index}`);

// Null when the task was left out of the page.
async function loadTask(index) {
  const block = taskBlock(index);
  if (!block) return null;
  const packed = Uint8Array.from(atob(block.textContent.trim()), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const leftOut = () =>
  el(
    "p.empty",
    "This task's transcripts were left out to keep the page small. ",
    code("rtinctl show"),
    " prints them.",
  );
const unreadable = (error) => el("p.empty", `This task could not be unpacked: ${error.message}`);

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
        claim.contradicted && badge("bad", "contradicted"),
      ),
      claim.paths.map((path) => evidencePath(path, task)),
    ),
  );
}

function callView(call, index) {
  const promptOf = () => [
    call.earlier_messages > 0 && note(`After the first ${count(call.earlier_messages, "message")} of the call before.`),
    call.messages.map((message) => [el("h5", message.role), pre(message.content ?? "")]),
    call.tools > 0 && note(`${count(call.tools, "tool")} offered.`),
  ];
  const time = known(call.served_ms) ? `${number(call.served_ms)} ms` : "time unknown";
  return el(
    "div.call",
    el("h5", `${index + 1}. ${call.step}`, call.sample > 0 && `, sample ${call.sample}`),
    note(`${call.model} · tokens in ${number(call.input_tokens)}, out ${number(call.output_tokens)} · ${time}`),
    fold("Prompt", promptOf),
    known(call.reasoning) && fold("Reasoning", () => pre(call.reasoning)),
    known(call.reply) && pre(call.reply),
    known(call.error) && el("p", badge("bad", "error"), " ", call.error),
  );
}

function transcriptView(row, stored) {
  const entry = stored?.rows[row.row];
  const claims = entry?.details?.evidence_trace ?? [];
  const measured = [...metricSpecs.keys()].filter((metric) => metric !== "passed");
  const metricsOf = () =>
    table(
      ["Metric", "#Value"],
      measured.map((metric) => [metricName(metric), metricValue(metric, row[metric])]),
    );
  const output = entry?.output ?? row.answer;
  return [
    el("header", resultBadge(row), el("span.note", `row ${row.row} · total tokens ${number(row.total_tokens)}`)),
    fixtureLabel(),
    known(row.reason) && el("p", row.reason),
    known(output) && [el("h5", "Output"), pre(output)],
    fold("Metrics", metricsOf),
    known(entry?.details) && fold("Scoring details", () => pre(entry.details)),
    claims.length > 0 &&
      fold(`Evidence for ${count(claims.length, "claim")}`, () => evidenceTrace(claims, stored.task)),
    entry ? entry.calls.map(callView) : stored && el("p.empty", "This row has no recorded attempt."),
  ];
}

function taskView(task) {
  return [
    pre(task.input ?? task.query ?? task),
    known(task.target) && el("p", "Expected: ", code(asText(task.target))),
    fold("The whole task", () => pre(task)),
  ];
}

// The chosen row beside its baseline, then other conditions under the same settings. Each pane can show any row.
function sideBySide(chosen, stored) {
  const siblings = rowsByTask.get(chosen.task_index);
  const isAlike = (row) => ["model", "budget", "catalog_size", "repeat"].every((key) => row[key] === chosen[key]);
  const alike = siblings.filter(isAlike);
  const shown = distinct([chosen, ...alike, ...siblings])
    .slice(0, PANES)
    .sort((a, b) => a.row - b.row);
  const pane = (first) => {
    const options = distinct([first, ...siblings]).map((row) => [row, `${rowName(row)} (${resultOf(row)})`]);
    const view = chosenView([["Condition", options]], (row) => transcriptView(row, stored));
    return el("article.pane", options.length < 2 && el("strong", rowName(first)), view);
  };
  return el("div.panes", shown.map(pane));
}

async function showTask(row) {
  const body = await loadTask(row.task_index).then(
    (stored) => [stored ? taskView(stored.task) : leftOut(), sideBySide(row, stored)],
    unreadable,
  );
  document.querySelector("dialog")?.remove();
  const heading = el(
    "header",
    el("h3", "Task ", code(row.task_id)),
    fixtureLabel(),
    button("Close", () => dialog.close()),
  );
  const dialog = el("dialog", heading, el("div.body", body));
  dialog.setAttribute("aria-label", `Transcripts of task ${row.task_id}`);
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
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
  if (!metricSpecs.has("evidence_recoverability")) {
    return el(
      "p.empty",
      "This suite makes no claims about sources. Each row's transcript has its calls and their results.",
    );
  }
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
