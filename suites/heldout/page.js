// The page's retrieval plots and claim gates.

// One line for each condition, from breakdowns by catalog size.
function catalogPlot(metric, breakdowns) {
  const title = `Against catalog size: ${metricName(metric)}`;
  const measured = breakdowns.filter((entry) => known(entry.metrics[metric]));
  if (!measured.length) return el("p.empty", `Unknown: ${metricSpecs.get(metric)?.absent ?? "not measured"}.`);
  const [left, right, bottom] = [70, 700, 280];
  const sizes = distinct(breakdowns.map((entry) => Number(entry.value))).sort((a, b) => a - b);
  const octaves = Math.log2(sizes.at(-1) / sizes[0]);
  const xAt = (size) => left + 30 + (octaves ? Math.log2(size / sizes[0]) / octaves : 0.5) * (right - left - 60);
  const values = isRate(metric) ? [1] : measured.map((entry) => entry.metrics[metric]);
  const y = metricAxis(metric, [0, ...values], bottom, 18);
  const series = [...groupBy(measured, armName)];
  const drawSeries = ([name, entries], index) => {
    const points = entries
      .map((entry) => ({ size: Number(entry.value), value: entry.metrics[metric] }))
      .sort((a, b) => a.size - b.size);
    const keyY = 24 + index * 22;
    return svg(
      "g",
      { class: `series series-${index % 5}` },
      svg("polyline", { points: points.map(({ size, value }) => `${xAt(size)},${y.at(value)}`).join(" ") }),
      points.map(({ size, value }) =>
        marker(xAt(size), y.at(value), index, "", `${name}: ${metricValue(metric, value)}`),
      ),
      svg("polyline", { points: `724,${keyY} 764,${keyY}` }),
      marker(744, keyY, index, ""),
      shortLabel(772, keyY + 4, name, 26),
    );
  };
  const marks = [
    valueAxis(metric, y, left, right, 150),
    sizes.map((size) => label(xAt(size), bottom + 20, number(size), "middle", "small")),
    label((left + right) / 2, bottom + 40, "tools in the catalog (log scale)", "middle"),
    series.map(drawSeries),
  ];
  const valueAt = (entries, size) => entries.find((entry) => Number(entry.value) === size)?.metrics[metric];
  return [
    plot(
      title,
      WIDE,
      Math.max(bottom + 48, 30 + series.length * 22),
      marks,
      "Means. Lines that agree hide each other.",
    ),
    table(
      ["Condition", ...sizes.map((size) => `#${number(size)} tools`)],
      series.map(([name, entries]) => [name, ...sizes.map((size) => metricValue(metric, valueAt(entries, size)))]),
    ),
  ];
}

function retrieval({ breakdowns, gates = [] }) {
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
  const isMeasured = (metric) => bySize.some((entry) => known(entry.metrics[metric]));
  const menus = [
    metricMenu([...metrics.filter(isMeasured), "passed"]),
    menuOf(
      "Model",
      bySize.map((entry) => entry.model),
    ),
  ];
  const met = (value) =>
    known(value) ? badge(value ? "good" : "bad", value ? "met" : "not met") : badge("open", UNKNOWN);
  const gateView = (gate) =>
    fold([`${armName(gate)} against ${gate.against} `, met(gate.met)], () => [
      known(gate.bar) && note(gate.bar),
      table(
        ["Requirement", "Status", "Why"],
        gate.parts.map((part) => [`${part.number}. ${part.requirement}`, met(part.met), part.reason]),
      ),
    ]);
  return [
    el("h3", "Retrieval"),
    chosenView(menus, (metric, model) =>
      catalogPlot(
        metric,
        bySize.filter((entry) => entry.model === model),
      ),
    ),
    gates.length > 0 && [el("h3", "Gates"), gates.map(gateView)],
  ];
}

suite.comparisons.push(() => records.tool_use && retrieval(records.tool_use));
