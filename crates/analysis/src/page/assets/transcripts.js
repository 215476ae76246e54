// What is stored for each task, unpacked on demand: transcripts side by side.

const PANES = 3;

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
    suite.rowFolds.map((build) => build(row, stored)),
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
  const isAlike = (row) => ["catalog_size", "repeat"].every((key) => row[key] === chosen[key]);
  const hasSetting = (row) => row.model === chosen.model && row.budget === chosen.budget;
  const alike = siblings.filter(isAlike);
  const shown = distinct([chosen, ...alike.filter(hasSetting), ...alike, ...siblings])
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

