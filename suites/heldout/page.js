// The page's tool calls, retrieval plots and claim gates.

/** @typedef {Setting & {by: string, value: string, metrics: Record<string, Maybe<number>>}} SizeBreakdown */
/** @typedef {{number: number, requirement: string, met: Maybe<boolean>, reason: string}} GatePart */
/** @typedef {Setting & {against: string, met: Maybe<boolean>, bar: Maybe<string>, parts: GatePart[]}} ClaimGate */
/** @typedef {{route: string, arguments: unknown, fate: string, result: unknown}} ToolCall */

/** @type {Record<string, [Tone, string]>} */
const FATES = {
  done: ["good", "an expected call"],
  failed_once: ["plain", "right, but the tool failed once"],
  repeated: ["plain", "a repeat"],
  stray: ["open", "not the tool or the arguments that were due"],
  invalid: ["bad", "blocked: its arguments are invalid"],
  invisible: ["bad", "blocked: it was not shown this tool"],
};

/** An episode's calls in order, and how it ended. @param {string} output */
function episodeView(output) {
  /** @type {{calls: ToolCall[], closing: Maybe<Record<string, string>>}} */
  const { calls, closing } = JSON.parse(output);
  const [ending] = Object.entries(closing ?? {});
  return [
    calls.map((call) => [pre(`${call.route}(${JSON.stringify(call.arguments)})`), el("p", badge(...FATES[call.fate]))]),
    calls.length === 0 && note("It called no tool."),
    ending ? [el("h5", `It closed with: ${ending[0]}`), pre(ending[1])] : note("It gave no closing reply."),
  ];
}

/** One line for each condition, from breakdowns by catalog size. @param {string} metric @param {SizeBreakdown[]} breakdowns */
function catalogPlot(metric, breakdowns) {
  const measured = breakdowns.flatMap((entry) => {
    const value = entry.metrics[metric];
    return known(value) ? [{ name: sideName(entry), size: Number(entry.value), value }] : [];
  });
  if (!measured.length) return empty(`Unknown: ${metricSpec(metric)?.absent ?? "not measured"}.`);
  const width = plotWidth();
  const [left, right, bottom] = [62, width - 22, 280];
  const sizes = distinct(breakdowns.map((entry) => Number(entry.value))).sort((a, b) => a - b);
  const x = { ...logAxis(sizes, left, right), ticks: sizes };
  const y = metricAxis(metric, [0, ...(isRate(metric) ? [1] : measured.map(({ value }) => value))], bottom, 18);
  const lines = [...groupBy(measured, ({ name }) => name)];
  const drawn = lines.map(([name, points], index) => {
    points.sort((a, b) => a.size - b.size);
    const path = svg("polyline", { points: pointList(points.map(({ size, value }) => [x.at(size), y.at(value)])) });
    return series(
      index,
      path,
      points.map(({ size, value }) =>
        marker(x.at(size), y.at(value), index, "", `${name}: ${metricValue(metric, value)}`),
      ),
    );
  });
  const marks = [
    valueAxis(metricName(metric), y, left, right, (tick) => tickValue(metric, tick)),
    bottomAxis("tools in the catalog (log scale)", x, (left + right) / 2, bottom, number),
    drawn,
  ];
  const caption = [legend(lines.map(([name]) => name)), "Means. Lines that agree hide each other."];
  const body = lines.map(([name, points]) => [
    name,
    ...sizes.map((size) => metricValue(metric, points.find((point) => point.size === size)?.value)),
  ]);
  return [
    plot(`Against catalog size: ${metricName(metric)}`, width, bottom + 48, marks, caption),
    table(["Condition", ...sizes.map((size) => `#${number(size)} tools`)], body),
  ];
}

/** @param {ClaimGate} gate */
function claimGateView(gate) {
  /** @param {Maybe<boolean>} value */
  const met = (value) =>
    known(value) ? badge(value ? "good" : "bad", value ? "met" : "not met") : badge("open", UNKNOWN);
  const body = gate.parts.map((part) => [`${part.number}. ${part.requirement}`, met(part.met), part.reason]);
  return fold([`${armName(gate)} against ${gate.against} `, met(gate.met)], () => [
    known(gate.bar) && note(gate.bar),
    table(["Requirement", "Status", "Why"], body),
  ]);
}

/** @param {{breakdowns: SizeBreakdown[], gates?: ClaimGate[]}} findings */
async function retrieval({ breakdowns, gates = [] }) {
  const bySize = breakdowns.filter((entry) => entry.by === "catalog_size");
  const metrics = [
    "first_set_recall",
    "first_set_coverage",
    "mrr",
    "ndcg",
    "required_route_recall",
    "passed",
    "total_tokens",
  ];
  const measured = metrics.filter((metric) => bySize.some((entry) => known(entry.metrics[metric])));
  const menus = [
    metricMenu("retrieval", [...measured, "passed"]),
    menuOf(
      "retrieval-model",
      "Model",
      bySize.map((entry) => entry.model),
    ),
  ];
  return [
    el("h3", "Retrieval"),
    await chosenView(menus, (metric, model) =>
      catalogPlot(
        metric,
        bySize.filter((entry) => entry.model === model),
      ),
    ),
    gates.length > 0 && [el("h3", "Claim gates"), gates.map(claimGateView)],
  ];
}

suite.outputView = episodeView;
suite.comparisons.push(() => {
  const { tool_use: findings } = /** @type {Findings & {tool_use?: Parameters<typeof retrieval>[0]}} */ (records);
  return findings && retrieval(findings);
});
