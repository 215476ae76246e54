// A run's progress. Under `rtinctl view`, the page also asks for news and draws itself again.

const POLL_MILLISECONDS = 1000;

/** @type {Maybe<LiveStatus>} */
let liveStatus = null;
let isCutOff = false;
let shownProgress = "";

/** @param {LiveStatus} status */
function narrowingPlot({ history: steps, metric }) {
  if (steps.length < 2) return null;
  const width = plotWidth();
  const [left, right, bottom] = [58, width - 22, 170];
  const x = axis([0, ...steps.map((step) => step.tasks)], left, right);
  const y = axis([0, ...present(steps.flatMap((step) => [step.estimate, step.ci_low, step.ci_high]))], bottom, 12);
  const path = svg("polyline", { points: pointList(steps.map((step) => [x.at(step.tasks), y.at(step.estimate)])) });
  const isDifference = records.views.length > 0;
  /** @param {number} tick */
  const show = (tick) => (isDifference ? difference(metric, tick).replace(/\.0$/, "") : tickValue(metric, tick));
  const marks = [
    valueAxis(isDifference && isRate(metric) ? "points" : metricName(metric), y, left, right, show),
    bottomAxis("tasks so far", x, (left + right) / 2, bottom, number),
    series(
      0,
      band(steps, (step) => x.at(step.tasks), y),
      path,
    ),
  ];
  const title = `The ${isDifference ? "difference" : "pass rate"} and its interval, as tasks come in`;
  return plot(
    title,
    width,
    bottom + 48,
    marks,
    "A look at a run in progress is no verdict: an early lead can be luck.",
  );
}

function workersTable() {
  const connected = new Map((liveStatus?.workers ?? []).map((worker) => [worker.name, worker]));
  const done = new Map(Object.entries(summary.workers));
  const names = distinct([...done.keys(), ...connected.keys()]).sort();
  if (!names.length) return empty("No worker has joined yet.");
  if (!known(liveStatus?.workers))
    return table(
      ["Worker", "#Rows done"],
      names.map((name) => [name, number(done.get(name))]),
      { figures: false },
    );
  const body = names.map((name) => [
    name,
    number(done.get(name) ?? 0),
    connected.get(name)?.state ?? "gone",
    number(connected.get(name)?.leased_rows ?? 0),
  ]);
  return table(["Worker", "#Rows done", "State", "#Rows in hand"], body, { figures: false });
}

/** Since the last change of a run that is watched and has not ended. */
function idleMinutes() {
  const isWatched = known(summary.version) && !known(receipt.ending);
  return isWatched ? Math.max(0, Math.floor((Date.now() - Date.parse(summary.updated_at)) / 60_000)) : 0;
}

function progressPart() {
  const { rows, totals } = records;
  const [planned, errors] = [allRows.length, rows.error];
  const ended = planned - rows.missing;
  const { input_tokens_total: input, output_tokens_total: output, estimated_cost_usd: dollars } = totals;
  const spent = present([
    known(totals.model_invocations) && count(totals.model_invocations, "call"),
    known(input) && known(output) && count(input + output, "token"),
    known(dollars) && `$${number(dollars)}`,
  ]);
  return [
    isCutOff &&
      withAttributes(empty("This page no longer updates: ", code("rtinctl view"), " does not answer."), {
        role: "alert",
      }),
    withAttributes(el("progress"), { max: planned, value: ended, "aria-label": "Rows ended" }),
    facts([
      [
        "Rows ended",
        `${number(ended)} of ${number(planned)}${errors ? `, with ${count(errors, "error")}` : ""}${rows.skipped ? `, of which ${number(rows.skipped)} were not needed` : ""}`,
      ],
      ["Spent", spent.length ? `${totals.at_least ? "at least " : ""}${spent.join(", ")}` : UNKNOWN],
      [
        "Last change",
        [
          moment(summary.updated_at),
          idleMinutes() > 0 && `, ${count(idleMinutes(), "minute")} ago: is it still running?`,
        ],
      ],
    ]),
    liveStatus && [list(liveStatus.notes), narrowingPlot(liveStatus)],
    workersTable(),
  ];
}

/** @param {string} path */
async function fetchText(path) {
  const response = await fetch(path, { cache: "no-store" });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.text();
}

async function poll() {
  try {
    liveStatus = /** @type {LiveStatus} */ (JSON.parse(await fetchText("status")));
    if (liveStatus.version !== summary.version)
      await loadRun(new DOMParser().parseFromString(await fetchText("./"), "text/html"));
    isCutOff = false;
  } catch {
    isCutOff = true;
  }
  const progress = JSON.stringify([liveStatus, isCutOff, idleMinutes()]);
  await drawParts(progress === shownProgress ? [] : ["progress"]);
  shownProgress = progress;
  followAddress();
  // A server that has gone will not come back at this address.
  if (!isCutOff) setTimeout(poll, POLL_MILLISECONDS);
}
