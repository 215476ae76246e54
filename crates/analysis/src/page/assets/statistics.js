// The hypotheses, and every comparison with its interval.

/** @type {Record<string, Tone>} */
const VERDICT_TONES = { holds: "good", refuted: "bad", negligible: "plain" };

/** Why an interval must not be drawn, if there is a reason. @param {Comparison} entry */
function intervalCaveat(entry) {
  if (entry.method === "no_variation") return "no variation";
  if (entry.method === "too_few_clusters") return "too few tasks";
  return known(entry.ci_low) && known(entry.ci_high) ? null : "no interval";
}

/** The ends of its interval, or none. @param {Comparison} entry */
const endsOf = (entry) => (intervalCaveat(entry) ? [] : present([entry.ci_low, entry.ci_high]));

/** On a narrow screen each entry's words stand above its line, and not beside it.
 * @param {string} title @param {string} metric @param {ForestEntry[]} entries @param {Child} caption */
function forestPlot(title, metric, entries, caption) {
  const width = plotWidth();
  const isNarrow = width < 800;
  const [left, right, pitch] = isNarrow ? [20, width - 20, 76] : [290, width - 240, 44];
  const bottom = entries.length * pitch;
  const values = [0, ...entries.flatMap((entry) => [entry.estimate, ...entry.margins, ...endsOf(entry)])];
  const pad = Math.max(isRate(metric) ? 0.005 : 0, (Math.max(...values) - Math.min(...values)) * 0.04) || 1;
  const padded = values.flatMap((value) => [value - pad, value + pad]);
  const x = metricAxis(
    metric,
    isRate(metric) ? padded.map((value) => Math.max(-1, Math.min(1, value))) : padded,
    left,
    right,
  );

  /** @param {ForestEntry} entry @param {number} index */
  const drawEntry = (entry, index) => {
    const [top, ends, caveat] = [index * pitch, endsOf(entry), intervalCaveat(entry)];
    const y = top + pitch - 22;
    const room = isNarrow ? (width - 110) / LETTER_WIDTH : 38;
    /** @param {number} margin */
    const drawMargin = (margin) => [
      line(x.at(margin), y - 16, x.at(margin), y + 18, "margin"),
      label(x.at(margin) + 4, y - 8, "margin", "start", "small"),
    ];
    return [
      line(0, top, width, top, "grid"),
      shortLabel(0, top + 18, entry.name, room, "start", "strong halo"),
      shortLabel(0, top + 33, entry.remark, room * 1.2, "start", "small halo"),
      entry.margins.map(drawMargin),
      ends.length > 0 && line(x.at(ends[0]), y, x.at(ends[1]), y, "interval"),
      ends.map((end) => line(x.at(end), y - 4, x.at(end), y + 4, "interval")),
      marker(x.at(entry.estimate), y, entry.exploratory ? 0 : 2, caveat ? "hollow" : ""),
      label(width, top + 18, difference(metric, entry.estimate), "end", "strong halo"),
      label(
        width,
        top + 33,
        caveat ?? ends.map((end) => difference(metric, end)).join(" to "),
        "end",
        caveat ? "caveat halo" : "small halo",
      ),
    ];
  };
  const scale = metricSpec(metric)?.scale;
  const better = scale === "good_rate" ? "; right is better" : scale === "bad_rate" ? "; left is better" : "";
  const name = `${isRate(metric) ? "percentage points" : metricName(metric)}${better}`;
  const marks = [
    x.ticks.map((tick) => line(x.at(tick), 0, x.at(tick), bottom + 4, tick === 0 ? "zero" : "grid")),
    entries.map(drawEntry),
    line(0, bottom, width, bottom, "grid"),
    bottomAxis(name, x, (left + right) / 2, bottom, (tick) => difference(metric, tick).replace(/\.0$/, "")),
  ];
  return plot(title, width, bottom + 48, marks, caption);
}

/** @param {Hypothesis} hypothesis @param {Comparison} comparison */
function isAbout(hypothesis, comparison) {
  const keys = /** @type {const} */ ([
    "model",
    "condition",
    "metric",
    "budget",
    "baseline",
    "baseline_model",
    "baseline_budget",
  ]);
  return keys.every((key) => (hypothesis[key] ?? null) === (comparison[key] ?? null));
}

/** @param {Comparison} comparison @returns {ForestEntry} */
function forestEntry(comparison) {
  const standing = comparison.exploratory ? "exploratory" : "registered";
  return {
    ...comparison,
    name: pairName(comparison),
    remark: [standing, ...settingOf(comparison), count(comparison.n, "task")].join(" · "),
    margins: records.hypotheses.filter((hypothesis) => isAbout(hypothesis, comparison)).map(({ margin }) => margin),
  };
}

/** @param {Hypothesis} hypothesis @param {number} index */
function hypothesisView(hypothesis, index) {
  const { metric, margin, ci_low: low, ci_high: high, verdict, view } = hypothesis;
  const comparison = records.comparisons.find((other) => isAbout(hypothesis, other));
  const claim =
    `${pairName(hypothesis)} in ${metricName(metric)} is ${hypothesis.direction} ${difference(metric, margin)}` +
    `${isRate(metric) ? " points" : ""}, ${view === "none" ? "at whatever cost" : `at the same ${view} or less`}.`;
  const title = index === 0 ? "Primary hypothesis" : `Hypothesis ${index + 1}`;
  const said = el(
    "p",
    el("strong", `${title}. `),
    claim,
    " ",
    badge(VERDICT_TONES[verdict] ?? "open", words(verdict)),
    " ",
    sentence(hypothesis.reason),
  );
  if (!comparison) return said;
  const entry = {
    ...forestEntry(comparison),
    ci_low: low,
    ci_high: high,
    estimate: hypothesis.estimate ?? comparison.estimate,
    margins: [margin],
  };
  const level = numberFormat({ style: "percent", maximumFractionDigits: 2 })(hypothesis.confidence);
  const allowance =
    entry.method === "no_variation" &&
    low !== high &&
    ` With no variation, it is judged on what so many tasks could have missed: ${difference(metric, low)} to ${difference(metric, high)}.`;
  const caption = [
    `The interval's level is ${level}${records.hypotheses.length > 1 ? ", by Holm's correction" : ""}.`,
    allowance,
  ];
  return [said, forestPlot(`${title} against its margin`, metric, [entry], caption)];
}

function differences() {
  const { comparisons, hypotheses } = records;
  if (!comparisons.length) return empty("There is no comparison in this run.");
  const compared = comparisons.map((comparison) => comparison.metric);
  const leading = [hypotheses[0]?.metric, "passed"].filter((metric) => compared.includes(metric));
  const caption =
    "Paired by task, with 95% intervals that are not corrected for multiple comparisons. Diamonds are registered and " +
    "circles exploratory. A hollow mark has no interval to trust, and is not certain.";
  return chosenView([metricMenu("compared", [...leading, ...compared])], (metric) => {
    const entries = comparisons.filter((comparison) => comparison.metric === metric).map(forestEntry);
    return forestPlot(`Differences in ${metricName(metric)}`, metric, entries, caption);
  });
}

/** @param {string} metric */
function conditionTable(metric) {
  /** @param {Arm} arm */
  const cellsOf = (arm) => {
    const { n, mean, sd, ci_low: low, ci_high: high, reason } = arm.metrics[metric] ?? {};
    const centre = known(mean) || !reason ? metricValue(metric, mean) : `${UNKNOWN}: ${reason}`;
    const range = known(low) ? `${metricValue(metric, low)} to ${metricValue(metric, high)}` : "–";
    return [armName(arm), number(n), centre, metricValue(metric, sd), range];
  };
  return table(
    ["Condition", "#Tasks", `#Mean ${metricName(metric)}`, "#SD", "#95% interval"],
    records.conditions.map(cellsOf),
  );
}

/** @param {JudgeAgreement[]} arms */
function judgeAgreement(arms) {
  const body = arms.map((arm) => [
    armName(arm),
    percent(arm.uncorrected),
    number(arm.labels),
    percent(arm.agreement),
    number(arm.kappa),
  ]);
  return [
    el("h3", "The judge against people"),
    table(["Condition", "#The judge passed", "#Labels", "#Agreement", "#Cohen's kappa"], body),
  ];
}

/** @param {Ratings} ratings */
function humanRatings(ratings) {
  /** @param {RatingNote} rated */
  const cellsOf = (rated) => [
    link(rated.task_id, { row: rated.row, beside: null }),
    armName(rated),
    rated.rater,
    ratings.scale[rated.score - 1],
    el("span.written", rated.note),
  ];
  return [
    el("h3", "Human ratings"),
    facts([
      ["Question", ratings.question],
      ["Scale", ratings.scale.map((text, index) => `${index + 1} ${text}`).join(", ")],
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
    ratings.notes && [
      el("h3", "Raters' notes"),
      table(["Task", "Condition", "Rater", "Rating", "Note"], ratings.notes.map(cellsOf), { figures: false }),
    ],
  ];
}

async function comparisonPart() {
  const { hypotheses, ratings, views } = records;
  const contrasts = views.map((view) => [
    [pairName(view), ...settingOf(view)].join(" · "),
    view.differences.join("; ") || "nothing but their seeds",
  ]);
  return [
    hypotheses.length ? hypotheses.map(hypothesisView) : el("p", "The study registered no hypothesis."),
    views.length > 0 && [el("h3", "What varies"), table(["Comparison", "Differs in"], contrasts, { figures: false })],
    el("h3", "Every comparison"),
    wholeRowsNote(),
    await differences(),
    el("h3", "Each condition"),
    await chosenView([metricMenu("measured", ["passed", ...metricNames()])], conditionTable),
    await Promise.all(suite.comparisons.map((build) => build())),
    records.judge_agreement && judgeAgreement(records.judge_agreement),
    ratings && humanRatings(ratings),
  ];
}
