// What a sceptic checks: the run's state, its checks and limits, and what exactly was run.

/** @type {Record<string, Tone>} */
const CHECK_TONES = { passed: "good", tripped: "bad", undecided: "open" };

function statePart() {
  const outcomes = Object.entries(records.rows).filter(([, rows]) => rows > 0);
  const reviews = (receipt.reviews ?? []).map((review) => [
    `${review.reviewer}, ${moment(review.at)}: ${review.note} `,
    code(review.key),
  ]);
  return facts([
    ["Run", code(receipt.run_id)],
    ["State", [code(receipt.result_state), `: ${receipt.result_reason}`]],
    [
      "Design",
      `${count(records.tasks, "task")} × ${count(manifest.conditions.length, "condition")}, ${count(manifest.repeats, "repeat")}`,
    ],
    ["Rows", outcomes.map(([outcome, rows]) => `${number(rows)} ${words(outcome)}`).join(", ")],
    ["Ran", `from ${moment(receipt.started_at)} to ${moment(receipt.finished_at) ?? "(not finished)"}`],
    ["Reviews", reviews.length ? list(reviews) : "none on record"],
  ]);
}

function checksPart() {
  const body = receipt.invalid_conditions_checked.map((check) => [
    `${check.number}. ${check.condition}`,
    badge(CHECK_TONES[check.status] ?? "plain", words(check.status)),
    check.detail,
  ]);
  return table(["The run is invalid if", "Check", "Detail"], body, { figures: false });
}

function limitationsPart() {
  const limits = receipt.known_limitations;
  const unlisted = manifest.disclosures.filter((text) => !limits.some((limit) => limit.includes(text)));
  return [
    list([...limits, ...unlisted.map((text) => `Disclosed: ${text}`)]),
    el(
      "p",
      "This page claims nothing about other models, tasks, prompts or budgets. An exploratory comparison is a lead to test, not a finding.",
    ),
  ];
}

function earlierRuns() {
  const runs = receipt.earlier_runs;
  if (!known(runs)) return empty("Unknown: no history of runs was at hand.");
  if (!runs.length) return el("p", "None is on record.");
  const body = runs.map((run) => [
    code(run.run_id),
    run.name,
    code(run.result_state),
    run.other_prompts ? "different" : "the same",
  ]);
  return table(["Run", "Study", "State", "Prompts"], body, { figures: false });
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
    el("h3", "Earlier runs on these tasks"),
    earlierRuns(),
  ];
}

/** @param {Model} model */
function modelView(model) {
  const { pin } = model;
  /** @param {unknown} value */
  const pinned = (value) => code(known(value) ? asText(value) : null);
  const temperature = known(model.temperature) ? `temperature ${model.temperature}` : "the server's own temperature";
  const context = known(model.context_tokens)
    ? `a context of ${number(model.context_tokens)}`
    : "the server's own context";
  return [
    el("h3", model.name),
    facts([
      ["Model", code(model.id)],
      ["Runtime", pin && `${pin.runtime}, version ${pin.runtime_version ?? UNKNOWN}`],
      ["Assurance", pin && words(pin.assurance)],
      ["Commit", code(pin?.commit ?? model.commit)],
      ["Weights", pinned(pin?.weights)],
      ["Tokenizer", pinned(pin?.tokenizer)],
      ["Quantization", pinned(pin?.quantization)],
      ["Decoding", `${temperature}, up to ${count(model.max_output_tokens, "token")} in ${context}`],
    ]),
    fold("All settings and the pin", () => pre(model)),
  ];
}

const modelsPart = () => [
  receipt.model_and_runtime.map(modelView),
  fold("Builds and hardware", () => pre(receipt.environment)),
];

function promptsPart() {
  return [
    note("Frozen before the first call. Each row has the prompts as they were filled in."),
    el(
      "div.files",
      Object.entries(summary.prompts).map(([file, text]) => fold(code(file), () => pre(text))),
    ),
    fold("Protocol and conditions", () => pre({ protocol: manifest.protocol, conditions: manifest.conditions })),
  ];
}

function reproducePart() {
  return [
    note(
      "BUNDLE is the run's folder. The first command checks every signature and figure, and the second runs the study again.",
    ),
    pre(summary.reproduce.join("\n")),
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
      ["Ledger head", code(receipt.raw_artifact_refs.ledger_head.digest)],
      known(receipt.previous_receipt) && ["Previous receipt", code(receipt.previous_receipt)],
      ["Suite", `${receipt.suite_id}, version ${receipt.suite_version}`],
      ["rtinctl commit", code(receipt.commit)],
    ]),
    fold("The whole receipt", () => pre(receipt)),
  ];
}
