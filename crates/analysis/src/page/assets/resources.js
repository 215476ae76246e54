// What the run used: compute, memory and money, and whether the sides used the same.

/** @typedef {{arm: Arm, cost: number, quality: number}} ParetoPoint */
/** @typedef {{x: number, y: number, width: number}} Box */

/** @type {Record<string, Tone>} */
const VIEW_TONES = { matched: "good", unmatched: "bad" };

/** The points that no other beats on both cost and quality, cheapest first. @param {ParetoPoint[]} points */
function paretoFront(points) {
  /** @param {ParetoPoint} a @param {ParetoPoint} b */
  const beats = (a, b) => a.cost <= b.cost && a.quality >= b.quality && (a.cost < b.cost || a.quality > b.quality);
  return points.filter((point) => !points.some((other) => beats(other, point))).sort((a, b) => a.cost - b.cost);
}

/** Puts each name in the nearest free place. One that finds none is left to its tooltip and the table.
 * @param {{x: number, y: number, text: string}[]} spots @param {number} left @param {number} right @param {number} bottom */
function placeNames(spots, left, right, bottom) {
  const taken = spots.map(({ x, y }) => ({ x: x - 6, y: y - 6, width: 12 }));
  /** @param {Box} a @param {Box} b */
  const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && Math.abs(a.y - b.y) < 12.5;
  /** @param {Box} box */
  const isFree = (box) =>
    box.x > left &&
    box.x + box.width < right &&
    box.y >= 0 &&
    box.y + 13 < bottom &&
    !taken.some((other) => overlap(box, other));
  return spots.map(({ x, y, text }) => {
    const width = text.length * LETTER_WIDTH;
    const places = [-10, 10, -24, 24, -38, 38, -52, 52].flatMap((rise) =>
      [x + 10, x - 10 - width].map((start) => ({ x: start, y: y + rise - 6, width, rise })),
    );
    const box = places.find(isFree);
    if (!box) return null;
    taken.push(box);
    const side = box.x > x ? 1 : -1;
    return [
      Math.abs(box.rise) > 10 && line(x, y, x + 9 * side, box.y + 6, "leader"),
      label(x + 10 * side, box.y + 10, text, side > 0 ? "start" : "end", "halo"),
    ];
  });
}

/** @param {string} title @param {string} costMetric @param {Arm[]} arms */
function paretoPlot(title, costMetric, arms) {
  const points = arms.flatMap((arm) => {
    const [spent, quality] = [arm.metrics[costMetric]?.mean, arm.metrics.passed?.mean];
    return known(spent) && known(quality) ? [{ arm, cost: spent, quality }] : [];
  });
  if (!points.length) {
    return el(
      "figure",
      el("h4", title),
      empty(`Unknown: ${arms[0]?.metrics[costMetric]?.reason ?? "no row has a measurement"}.`),
    );
  }
  const width = Math.min(470, plotWidth());
  const [left, right, bottom] = [58, width - 26, 280];
  const x = metricAxis(costMetric, [0, ...points.map((point) => point.cost * 1.05)], left, right);
  const y = axis([0, 1], bottom, 18);
  const front = paretoFront(points);
  const steps = front.map(
    (point, index) => `${index ? "H" : "M"}${x.at(point.cost)}${index ? "V" : " "}${y.at(point.quality)}`,
  );
  const frontFirst = distinct([...front, ...points]);
  const spots = frontFirst.map((point) => ({
    x: x.at(point.cost),
    y: y.at(point.quality),
    text: shorten(sideName(point.arm), 28),
  }));
  /** @param {ParetoPoint} point */
  const drawPoint = (point) => {
    const { ci_low: low, ci_high: high } = point.arm.metrics.passed ?? {};
    const at = x.at(point.cost);
    const text = `${armName(point.arm)}: ${percent(point.quality)}, ${metricValue(costMetric, point.cost)}`;
    return [
      known(low) && known(high) && line(at, y.at(low), at, y.at(high), "whisker"),
      marker(at, y.at(point.quality), 0, front.includes(point) ? "" : "hollow", text),
    ];
  };
  const marks = [
    valueAxis("pass rate", y, left, right, (tick) => tickValue("passed", tick)),
    bottomAxis(`mean ${metricName(costMetric)} per row`, x, (left + right) / 2, bottom, (tick) =>
      tickValue(costMetric, tick),
    ),
    svg("path", { d: `${steps.join("")}H${right}`, class: "front" }),
    frontFirst.map(drawPoint).reverse(),
    placeNames(spots, left, width, bottom),
  ];
  const unmeasured = arms.length - points.length;
  return plot(title, width, bottom + 48, marks, [
    "Filled points, on the dashed line, are the Pareto front of the means. Whiskers are 95% intervals.",
    unmeasured > 0 && ` Left out as unknown: ${count(unmeasured, "condition")}.`,
  ]);
}

function paretoPlots() {
  const arms = records.conditions;
  const models = distinct(arms.map((arm) => arm.model));
  const menus = [
    menuOf("model", "Model", models.length > 1 ? ["", ...models] : models, (model) => model || "all"),
    menuOf(
      "size",
      "Catalog size",
      arms.map((arm) => String(arm.catalog_size)),
    ),
  ];
  return chosenView(menus, (model, size) => {
    const shown = arms.filter((arm) => (!model || arm.model === model) && String(arm.catalog_size) === size);
    // Weights would hide any difference within one model, and must count between several.
    const mixesModels = !model || records.views.some((view) => view.memory.metric === "peak_needed_bytes");
    return el(
      "div.pair",
      paretoPlot("Quality against compute", "total_tokens", shown),
      paretoPlot("Quality against memory", mixesModels ? "peak_needed_bytes" : "peak_kv_bytes", shown),
    );
  });
}

function matchingTable() {
  /** @param {CostView} view */
  const viewOf = ({ status, metric, condition_mean: used, baseline_mean: baseline }) => [
    badge(VIEW_TONES[status] ?? "open", status),
    (known(used) || known(baseline)) &&
      ` ${metricValue(metric, used)} against ${metricValue(metric, baseline)} (${metricName(metric)})`,
  ];
  const body = records.views.map((view) => [
    [pairName(view), ...settingOf(view)].join(" · "),
    viewOf(view.compute),
    viewOf(view.memory),
  ]);
  return table(["Comparison", "Compute", "Memory"], body);
}

function spendingTable() {
  /** @param {string} title @param {Spending} total */
  const cellsOf = (title, total) => {
    const amounts = [
      total.model_invocations,
      total.input_tokens_total,
      total.output_tokens_total,
      total.estimated_cost_usd,
    ];
    const shown = amounts.map((amount) => `${total.at_least && known(amount) ? "at least " : ""}${number(amount)}`);
    return [title, number(total.attempts), number(total.lost_attempts), ...shown];
  };
  const headings = ["Spent", "#Attempts", "#Lost", "#Calls", "#Input tokens", "#Output tokens", "#Cost, USD"];
  return table(headings, [cellsOf("In all", records.totals), cellsOf("Of which wasted", records.totals.waste)]);
}

function limitsTable() {
  /** @param {Maybe<number>} value */
  const limit = (value, format = number) => (known(value) ? format(value) : "no limit");
  const body = manifest.budgets.map((budget) => [
    budget.name,
    limit(budget.total_tokens),
    limit(budget.output_tokens),
    limit(budget.model_invocations),
    limit(budget.peak_memory_bytes, bytes),
    words(budget.spend),
  ]);
  return table(["Budget", "#Tokens", "#Output tokens", "#Calls", "#Memory", "#Spending"], body, { figures: false });
}

async function resourcesPart() {
  const means = ["total_tokens", "model_invocations", "peak_kv_bytes", "peak_needed_bytes", "wall_time_ms"];
  const body = records.conditions.map((arm) => [
    armName(arm),
    ...means.map((metric) => metricValue(metric, arm.metrics[metric]?.mean)),
  ]);
  return [
    await paretoPlots(),
    el("h3", "Mean use per row"),
    table(["Condition", "#Tokens", "#Calls", "#Peak KV cache", "#Peak memory needed", "#Wall time, ms"], body),
    records.views.length > 0 && [el("h3", "Did the sides use the same?"), matchingTable()],
    el("h3", "The whole run"),
    spendingTable(),
    manifest.budgets.length > 0 && [el("h3", "Budgets"), limitsTable()],
  ];
}
