// One task in full: its question, and each condition's reply and calls side by side.

const PANES = 3;

const leftOut = () =>
  empty("This task's calls were left out to keep the page small. ", code("rtinctl show"), " prints them.");

/** @param {number} task */
async function questionView(task) {
  const [question, context, expected] = (await Promise.all(["question", "context", "expected"].map(texts))).map(
    (column) => column[task],
  );
  return [
    pre(question ?? ""),
    known(context) && (context.length > 400 ? fold("What else the task gives", () => pre(context)) : pre(context)),
    known(expected) && el("div.expected", el("h5", "Expected"), pre(expected)),
  ];
}

/** Why the row passed or failed, and what was scored. @param {Row} row @param {Maybe<StoredTask>} stored */
async function replyView(row, stored) {
  const entry = stored?.rows[row.row];
  const [answer, reason] = [(await texts("answer"))[row.row], entry?.why ?? (await texts("why"))[row.row]];
  const scored = entry?.abridged?.output;
  const output = known(scored) ? suite.outputView(scored) : known(answer) && pre(answer);
  return [known(reason) && el("p.why", withCode(sentence(reason))), output];
}

/** @param {string} text @param {Maybe<ToolRequest>[]} calls */
const withCalls = (text, calls) => [text, ...present(calls).map((call) => `${call.name} ${call.arguments}`)].join("\n");

/** @param {Call} call @param {number} index */
function callView({ step, sample, model, request, completion: reply, served_ms: time, error }, index) {
  const promptOf = () => [
    request.earlier_messages > 0 &&
      note(`After the first ${count(request.earlier_messages, "message")} of the call before.`),
    request.new_messages.map((message) => [
      el("h5", message.role),
      pre(withCalls(message.content, [message.tool_call])),
    ]),
    request.tool_count > 0 && note(`${count(request.tool_count, "tool")} offered.`),
  ];
  const tokens = `tokens in ${number(reply?.usage?.input_tokens)}, out ${number(reply?.usage?.output_tokens)}`;
  return el(
    "div.call",
    el("h5", `Call ${index + 1}: ${step}`, sample > 0 && `, sample ${sample}`),
    note(`${model} · ${tokens} · ${number(time)} ms`),
    fold("Prompt", promptOf),
    known(reply?.reasoning) && fold("Reasoning", () => pre(reply.reasoning)),
    known(reply?.refusal) && el("p", badge("bad", "refused"), " ", reply.refusal),
    reply && pre(withCalls(reply.text, reply.tool_calls ?? [])),
    known(error) && el("p", badge("bad", "error"), " ", error),
  );
}

/** @param {Row} row @param {Maybe<StoredTask>} stored */
async function transcriptView(row, stored) {
  const entry = stored?.rows[row.row];
  /** @param {string} metric */
  const cellsOf = async (metric) => [metricName(metric), metricValue(metric, (await metricColumn(metric))[row.row])];
  const metricsOf = async () =>
    table(
      ["Metric", "#Value"],
      await Promise.all(
        metricNames()
          .filter((name) => name !== "passed")
          .map(cellsOf),
      ),
    );
  return [
    el(
      "header",
      resultBadge(row),
      el("span.note", `row ${row.row} · ${cost((await metricColumn(summary.cost.metric))[row.row])}`),
    ),
    fixtureLabel(),
    await replyView(row, stored),
    fold("Metrics", metricsOf),
    entry && Object.keys(entry.details).length > 0 && fold("Scoring details", () => pre(entry.details)),
    suite.rowFolds.map((build) => build(row, stored)),
    entry ? entry.abridged?.calls.map(callView) : stored && empty("This row has no recorded attempt."),
  ];
}

/** The row that the address names under `key`. @param {string} key @returns {Maybe<Row>} */
const addressedRow = (key) => (/^\d+$/.test(param(key)) ? allRows[Number(param(key))] : null);

/** The opened row, then other conditions under the same settings. Each pane can show any row of the task.
 * @param {Row} opened @param {Maybe<StoredTask>} stored */
async function sideBySide(opened, stored) {
  const siblings = rowsOfTask(opened.task);
  const alike = siblings.filter((row) => row.catalog_size === opened.catalog_size && row.repeat === opened.repeat);
  const nearest = alike.filter((row) => row.model === opened.model && row.budget === opened.budget);
  const keys = ["row", "beside", "third"];
  const asked = keys
    .map(addressedRow)
    .filter(known)
    .filter((row) => row.task === opened.task);
  const shown = [
    ...asked,
    ...distinct([...nearest, ...alike, ...siblings]).filter((row) => !asked.includes(row)),
  ].slice(0, Math.min(PANES, siblings.length));
  /** @param {Row} row @param {number} position */
  const pane = async (row, position) => {
    const options = siblings.map(
      (other) => new Option(`${rowName(other)} (${other.result})`, String(other.row), false, other === row),
    );
    const select = withAttributes(fill(document.createElement("select"), options), {
      "aria-label": `Condition in pane ${position + 1}`,
      "data-key": keys[position],
    });
    const now = Object.fromEntries(shown.map((each, index) => [keys[index], each.row]));
    select.addEventListener("change", () => go({ ...now, [keys[position]]: select.value }, select, { replace: true }));
    return el("article.pane", select, await transcriptView(row, stored));
  };
  return el("div.panes", await Promise.all(shown.map(pane)));
}

/** They change while a run goes on. */
function resultsOfOpenTask() {
  const opened = addressedRow("row");
  return opened && rowsOfTask(opened.task).map((row) => row.result);
}

/** Open while the address names a row. */
async function taskDialog() {
  const dialog = document.createElement("dialog");
  const close = () => go({ row: null, beside: null, third: null }, dialog);
  const closer = withAttributes(el("button", "Close"), { "data-key": "close" });
  closer.addEventListener("click", close);
  dialog.addEventListener("click", (event) => event.target === dialog && close());
  dialog.addEventListener("close", () => !dialog.open && addressedRow("row") && close());
  const title = el("h3");
  const draw = async () => {
    const row = addressedRow("row");
    if (!row) {
      dialog.close();
      return null;
    }
    fill(title, "Task ", code(taskIds[row.task]));
    dialog.setAttribute("aria-label", `Task ${taskIds[row.task]}`);
    if (!dialog.open) dialog.showModal();
    const stored = await loadTask(row.task);
    const whole = stored ? fold("The whole task", () => pre(stored.task)) : leftOut();
    return el("div.body", await questionView(row.task), whole, await sideBySide(row, stored));
  };
  document.body.append(fill(dialog, el("header", title, fixtureLabel(), closer)));
  dialog.append(await addressedView(["row", "beside", "third"], draw, resultsOfOpenTask));
}
