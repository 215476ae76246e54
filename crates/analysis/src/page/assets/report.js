// The page's parts, in a reader's order: the answer, what supports it, then how to check it.

const STATE_TONES = {
  VERIFIED_MECHANISM: "good",
  REPRODUCED: "good",
  FAILED: "bad",
  INVALID: "bad",
  INCONCLUSIVE: "open",
};
const VERDICT_TONES = { holds: "good", holds_at_higher_cost: "open", refuted: "bad", negligible: "bad", undecided: "open" };
const CHECK_TONES = { passed: "good", tripped: "bad", undecided: "open" };
const VIEW_TONES = { matched: "good", unmatched: "bad", unmeasured: "open" };
const LIMITS_UP_FRONT = 4;

const stateBadge = (state) => badge(STATE_TONES[state] ?? "plain", state);
const moment = (time) => (known(time) ? `${time.slice(0, 19).replace("T", " ")} UTC` : null);

function opening() {
  const [headline, ...rest] = summary.answer;
  const limits = receipt.known_limitations;
  const hidden = limits.length - LIMITS_UP_FRONT;
  return el(
    "header.opening",
    el("p.eyebrow", el("strong", receipt.name), ` · run ${receipt.run_id} `, stateBadge(receipt.result_state)),
    el("h1", headline ?? receipt.result_reason),
    rest.map((sentence) => el("p.lead", sentence)),
    limits.length > 0 &&
      el(
        "aside",
        el("h4", "Limits of this answer"),
        list(limits.slice(0, LIMITS_UP_FRONT)),
        hidden > 0 && withProps(el("a", `and ${hidden} more`), { href: "#limitations" }),
      ),
  );
}

function statePart() {
  const outcomes = Object.entries(records.rows).filter(([, rows]) => rows > 0);
  const reviews = receipt.reviews ?? [];
  const reviewOf = (review) => [`${review.reviewer}, ${moment(review.at)}: ${review.note ?? ""} `, code(review.key)];
  return facts([
    ["State", [stateBadge(receipt.result_state), " ", receipt.result_reason]],
    [
      "Design",
      `${count(records.tasks, "task")} × ${count(manifest.conditions.length, "condition")}, ${count(manifest.repeats, "repeat")}`,
    ],
    ["Rows", outcomes.map(([outcome, rows]) => `${number(rows)} ${words(outcome)}`).join(", ")],
    ["Ran", `from ${moment(receipt.started_at) ?? UNKNOWN} to ${moment(receipt.finished_at) ?? "(not finished)"}`],
    ["Reviews", reviews.length ? list(reviews.map(reviewOf)) : "none on record"],
  ]);
}

function hypothesisView(hypothesis, index) {
  const { metric, margin } = hypothesis;
  const comparison = records.comparisons.find((other) => isAbout(hypothesis, other));
  const isCorrected = known(hypothesis.confidence);
  const entry = comparison && {
    ...comparison,
    ...(isCorrected && { ci_low: hypothesis.ci_low, ci_high: hypothesis.ci_high }),
    estimate: hypothesis.estimate ?? comparison.estimate,
    exploratory: false,
    name: pairName(comparison),
    remark: ["registered", ...settingOf(comparison), count(comparison.n, "task")].join(" · "),
    margins: [margin],
  };
  const claim =
    `${pairName(hypothesis)} in ${metricName(metric)} is ` +
    `${hypothesis.direction} ${difference(metric, margin)}${isRate(metric) ? " points" : ""}` +
    `, ${hypothesis.view === "none" ? "at whatever cost" : `at the same ${hypothesis.view} or less`}.`;
  const level = numberFormat({ style: "percent", maximumFractionDigits: 2 })(hypothesis.confidence ?? 0.95);
  const correction = isCorrected && records.hypotheses.length > 1 ? ", by Holm's correction" : "";
  const allowance =
    entry?.method === "no_variation" &&
    entry.ci_low < entry.ci_high &&
    ` With no variation, it is judged on what so many tasks could have missed: ${difference(metric, entry.ci_low)} to ${difference(metric, entry.ci_high)}.`;
  const caption = [`The interval's level is ${level}${correction}.`, allowance];
  const title = index === 0 ? "Primary hypothesis" : `Hypothesis ${index + 1}`;
  return [
    el(
      "p",
      el("strong", `${title}. `),
      claim,
      " ",
      badge(VERDICT_TONES[hypothesis.verdict], words(hypothesis.verdict)),
      " ",
      hypothesis.reason,
    ),
    entry && forestPlot(`${title} against its margin`, metric, [entry], caption),
  ];
}

function conditionTable() {
  return chosenView([metricMenu(["passed", ...metricSpecs.keys()])], (metric) => {
    const cellsOf = (arm) => {
      const { n, mean, sd, ci_low: low, ci_high: high, reason } = arm.metrics[metric] ?? {};
      const value = (amount) => metricValue(metric, amount);
      const centre = known(mean) || !reason ? value(mean) : `${UNKNOWN}: ${reason}`;
      return [armName(arm), number(n), centre, value(sd), known(low) ? `${value(low)} to ${value(high)}` : "–"];
    };
    return table(
      ["Condition", "#Rows", `#Mean ${metricName(metric)}`, "#SD", "#95% interval"],
      records.conditions.map(cellsOf),
    );
  });
}

function humanRatings(ratings) {
  const scale = ratings.scale.map((text, index) => `${index + 1} ${text}`).join(", ");
  return [
    el("h3", "Human ratings"),
    facts([
      ["Question", ratings.question],
      ["Scale", scale],
      ["Raters", ratings.raters.join(", ")],
      ["Ratings", `${number(ratings.ratings)}, of ${count(ratings.rows, "row")}`],
      [
        "Disagreement",
        `on ${number(ratings.disagreements)} of the ${count(ratings.rows_rated_twice, "row")} rated more than once`,
      ],
      ["Krippendorff's alpha", number(ratings.alpha)],
    ]),
    table(
      ["Condition", "#Rated", "#Mean rating"],
      ratings.conditions.map((arm) => [armName(arm), number(arm.n), number(arm.mean)]),
    ),
    note("Ratings never override a deterministic score."),
  ];
}

const contrastOf = (view) => [
  [pairName(view), ...settingOf(view)].join(" · "),
  view.differences.join("; ") || "nothing but their seeds",
];

function comparisonPart() {
  const { hypotheses, ratings } = records;
  return [
    hypotheses.length ? hypotheses.map(hypothesisView) : el("p", "The study registered no hypothesis."),
    el("h3", "What varies"),
    table(["Comparison", "Differs in"], records.views.map(contrastOf), { figures: false }),
    el("h3", "Every comparison"),
    differences(),
    el("h3", "Each condition"),
    conditionTable(),
    el("h3", "By stratum"),
    withRows(strataMap)(),
    suite.comparisons.map((build) => build()),
    ratings && humanRatings(ratings),
  ];
}

function resourcesPart() {
  const means = ["total_tokens", "model_invocations", "peak_kv_bytes", "peak_needed_bytes", "wall_time_ms"];
  const meansOf = (arm) => [armName(arm), ...means.map((metric) => metricValue(metric, arm.metrics[metric]?.mean))];
  const viewOf = ({ status, metric, condition_mean: own, baseline_mean: base }) => [
    badge(VIEW_TONES[status] ?? "plain", status),
    (known(own) || known(base)) &&
      ` ${metricValue(metric, own)} against ${metricValue(metric, base)} (${metricName(metric)})`,
  ];
  const viewsOf = (view) => [
    [pairName(view), ...settingOf(view)].join(" · "),
    viewOf(view.compute),
    viewOf(view.memory),
  ];
  const spent = ["model_invocations", "input_tokens_total", "output_tokens_total", "estimated_cost_usd"];
  const totalOf = (title, total) => [
    title,
    number(total.attempts),
    number(total.lost_attempts),
    ...spent.map((key) => `${total.at_least && known(total[key]) ? "at least " : ""}${number(total[key])}`),
  ];
  const limit = (value, format) => (known(value) ? format(value) : "no limit");
  const budgetOf = (budget) => [
    budget.name,
    limit(budget.total_tokens, number),
    limit(budget.model_invocations, number),
    limit(budget.peak_memory_bytes, bytes),
    words(budget.spend),
  ];
  return [
    costPlots(),
    el("h3", "Mean use per row"),
    table(
      ["Condition", "#Tokens", "#Calls", "#Peak KV cache", "#Peak memory needed", "#Wall time, ms"],
      records.conditions.map(meansOf),
    ),
    records.views.length > 0 && [
      el("h3", "Was use matched?"),
      table(["Comparison", "Compute", "Memory"], records.views.map(viewsOf)),
    ],
    el("h3", "The whole run"),
    table(
      ["Spent", "#Attempts", "#Lost", "#Calls", "#Input tokens", "#Output tokens", "#Cost, USD"],
      [totalOf("In all", records.totals), totalOf("Of which wasted", records.totals.waste)],
    ),
    manifest.budgets.length > 0 && [
      el("h3", "Budgets"),
      table(["Budget", "#Tokens", "#Calls", "#Memory", "#Spending"], manifest.budgets.map(budgetOf), {
        figures: false,
      }),
    ],
  ];
}

function checksPart() {
  const cellsOf = (check) => [
    `${check.number}. ${check.condition}`,
    badge(CHECK_TONES[check.status] ?? "plain", words(check.status)),
    check.detail,
  ];
  return table(["The run is invalid if", "Check", "Detail"], receipt.invalid_conditions_checked.map(cellsOf), {
    figures: false,
  });
}

function limitationsPart() {
  const unlisted = manifest.disclosures.filter(
    (text) => !receipt.known_limitations.some((limit) => limit.includes(text)),
  );
  return [
    list([...receipt.known_limitations, ...unlisted.map((text) => `Disclosed: ${text}`)]),
    el(
      "p",
      "This page claims nothing about other models, tasks, prompts or budgets. An exploratory comparison is a lead to test, not a finding.",
    ),
  ];
}

function earlierRuns(runs) {
  if (!known(runs)) return el("p.empty", "Unknown: no history of runs was at hand.");
  if (!runs.length) return el("p", "None is on record.");
  const cellsOf = (run) => [
    code(run.run_id),
    run.name,
    stateBadge(run.result_state),
    run.other_prompts ? "different" : "the same",
  ];
  return table(["Run", "Study", "State", "Prompts"], runs.map(cellsOf), { figures: false });
}

function corpusPart() {
  const { source, split, digest } = manifest.corpus;
  return [
    facts([
      ["Source", code(source)],
      ["Split", split ?? "not stated"],
      ["Size", `${count(records.tasks, "task")} in ${count(records.clusters, "independent cluster")}`],
      ["Digest", code(digest)],
      ["Seed", code(manifest.seed)],
    ]),
    el("h3", "Earlier runs on this corpus"),
    earlierRuns(receipt.earlier_runs),
  ];
}

function modelsPart() {
  const pinned = (value) => code(known(value) && typeof value !== "string" ? JSON.stringify(value) : value);
  const modelOf = ({ pin, ...model }) => [
    el("h3", model.name),
    facts([
      ["Model", code(model.id)],
      ["Runtime", pin && `${pin.runtime}, version ${pin.runtime_version ?? UNKNOWN}`],
      ["Assurance", pin && words(pin.assurance)],
      ["Commit", code(pin?.commit ?? model.commit)],
      ["Weights", pinned(pin?.weights)],
      ["Tokenizer", pinned(pin?.tokenizer)],
      ["Quantization", pinned(pin?.quantization)],
      [
        "Decoding",
        `${known(model.temperature) ? `temperature ${model.temperature}` : "the server's own temperature"}, up to ${count(model.max_output_tokens, "token")} in ${known(model.context_tokens) ? `a context of ${number(model.context_tokens)}` : "the server's own context"}`,
      ],
    ]),
    fold("All settings and the pin", () => pre({ ...model, pin })),
  ];
  return [
    receipt.model_and_runtime.map(modelOf),
    fold("Builds and hardware", () => pre(receipt.environment ?? UNKNOWN)),
  ];
}

function promptsPart() {
  return [
    note("Frozen before the first call. Each transcript has the prompts as they were filled in."),
    el(
      "div.files",
      Object.entries(summary.prompts).map(([file, text]) => fold(code(file), () => pre(text))),
    ),
    fold("Protocol and conditions", () => pre({ protocol: manifest.protocol, conditions: manifest.conditions })),
  ];
}

function receiptPart() {
  return [
    facts([
      [
        "Receipt digest",
        known(summary.receipt_digest) ? code(summary.receipt_digest) : "none: the run is unfinished and unsigned",
      ],
      ["Configuration", code(receipt.configuration_digest)],
      ["Environment", code(receipt.environment_digest)],
      ["Ledger head", code(receipt.raw_artifact_refs?.ledger_head?.digest)],
      receipt.previous_receipt && ["Previous receipt", code(asText(receipt.previous_receipt))],
      ["Suite", `${receipt.suite_id}, version ${receipt.suite_version}`],
      ["rtinctl commit", code(receipt.commit)],
    ]),
    fold("The whole receipt", () => pre(receipt)),
  ];
}

const PARTS = [
  ["state", "State", "Evidence state", statePart],
  ["comparison", "Comparison", "Comparison with the baseline", comparisonPart],
  ["resources", "Resources", "Resources", resourcesPart],
  ["checks", "Checks", "Invalid-run checks", checksPart],
  ["limitations", "Limits", "Limitations and non-claims", limitationsPart],
  ["rows", "Rows", "Rows", withRows(() => [note("Choose a row to read its task's transcripts side by side."), rowTable()])],
  ["failures", "Failures", "Failure gallery", withRows(failureGallery)],
  ...suite.parts,
  ["corpus", "Corpus", "Corpus and split", corpusPart],
  ["models", "Models", "Models and runtimes", modelsPart],
  ["prompts", "Prompts", "Prompts and schemas", promptsPart],
  ["reproduce", "Reproduce", "Reproduce", () => pre(summary.reproduce.join("\n"))],
  ["receipt", "Receipt", "Receipt", receiptPart],
];

// A part that cannot be drawn says so, and does not take the others with it.
async function drawPart([id, , title, build]) {
  const section = withProps(el("section"), { id });
  try {
    return fill(section, el("h2", title), await build());
  } catch (error) {
    console.error(error);
    return fill(section, el("h2", title), el("p.empty", `This part could not be drawn: ${error.message}`));
  }
}

async function drawPage() {
  const links = PARTS.map(([id, title]) => withProps(el("a", title), { href: `#${id}` }));
  const banner =
    summary.is_fixture &&
    el("p.fixture-banner", "FIXTURE RUN. Replies were scripted. Nothing here is model performance.");
  const sections = await Promise.all(PARTS.map(drawPart));
  document.documentElement.classList.toggle("fixture", summary.is_fixture);
  fill(document.getElementById("report"), el("div.masthead", banner, el("nav", links)), opening(), sections);
  // The browser looked for the address's fragment before its section existed.
  sections.find((section) => `#${section.id}` === location.hash)?.scrollIntoView();
  document.documentElement.dataset.ready = "true";
}

drawPage();
