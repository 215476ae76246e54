// The plots. Shapes and words carry every distinction, and colour only repeats it.

const WIDE = 960;
const HALF = 470;
const LETTER_WIDTH = 6.8;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return fill(node, children);
}

const line = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });
const tooltip = (text) => svg("title", {}, text);
const label = (x, y, text, anchor = "start", kind = "") =>
  svg("text", { x, y, "text-anchor": anchor, class: kind }, text);
const shortLabel = (x, y, text, length, anchor, kind) =>
  label(x, y, [shorten(text, length), text.length > length && tooltip(text)], anchor, kind);

const SHAPES = [
  "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
  "M-4.5-4.5h9v9h-9z",
  "M0-6.5l6.5 6.5-6.5 6.5-6.5-6.5z",
  "M0-6l6 10.5h-12z",
  "M0 6l6-10.5h-12z",
  "M-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",
];

function marker(x, y, shape, kind, title) {
  const attributes = { d: SHAPES[shape % SHAPES.length], transform: `translate(${x} ${y})`, class: `marker ${kind}` };
  return svg("path", attributes, title && tooltip(title));
}

// A fixture's label is inside the drawing, and again across its marks, so that no crop can lose it.
function plot(title, width, height, marks, caption) {
  const headroom = summary.is_fixture ? 22 : 0;
  const stamps = [];
  for (let y = Math.min(height / 2, 110); summary.is_fixture && y < height - 20; y += 150) {
    stamps.push(label(width / 2, y + 8, "FIXTURE", "middle", "watermark"));
  }
  const drawing = svg(
    "svg",
    { viewBox: `0 ${-headroom} ${width} ${height + headroom}`, role: "img", "aria-label": title },
    summary.is_fixture && label(0, -8, FIXTURE_LABEL, "start", "fixture-text"),
    stamps,
    marks,
  );
  const frame = el(width === WIDE ? "div.scroll.wide" : "div.scroll", drawing);
  return el("figure", el("h4", title), frame, caption && el("figcaption", caption));
}

// A linear scale that ends on round numbers of `unit`.
function axis(values, from, to, unit = 1) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (low === high) high = low + 1;
  const rough = (high - low) / unit / 6;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = unit * power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step + 0);
  return { ticks, at: (value) => from + ((value / step - first) / (last - first)) * (to - from) };
}

function metricAxis(metric, values, from, to) {
  const unit = metric.endsWith("_bytes") ? 1024 ** byteUnit(Math.max(...values.map(Math.abs))) : 1;
  return axis(values, from, to, unit);
}

const tickValue = (metric, value) => (isRate(metric) ? `${number(value * 100)}%` : metricValue(metric, value));

// Why an interval must not be drawn, if there is a reason.
function intervalCaveat(entry) {
  if (entry.method === "no_variation") return "no variation";
  if (entry.method === "too_few_clusters") return "too few tasks";
  return known(entry.ci_low) && known(entry.ci_high) ? null : "no interval";
}

function intervalText(metric, entry) {
  return intervalCaveat(entry) ?? `${difference(metric, entry.ci_low)} to ${difference(metric, entry.ci_high)}`;
}

// An entry is a comparison with a `name`, a second line `remark`, and `margins`.
function forestPlot(title, metric, entries, caption) {
  const [left, right, pitch] = [290, 720, 40];
  const bottom = 26 + entries.length * pitch;
  const reach = (entry) => [entry.estimate, entry.margins, intervalCaveat(entry) ? [] : [entry.ci_low, entry.ci_high]];
  const least = isRate(metric) ? 0.005 : 1e-6;
  const values = present([0, entries.map(reach)]);
  const pad = Math.max(least, (Math.max(...values) - Math.min(...values)) * 0.04);
  const span = values.some((value) => value !== 0) || isRate(metric) ? pad : 1;
  const padded = values.flatMap((value) => [value - span, value + span]);
  const x = metricAxis(metric, isRate(metric) ? padded.map((v) => Math.max(-1, Math.min(1, v))) : padded, left, right);

  const drawEntry = (entry, index) => {
    const y = 26 + (index + 0.5) * pitch;
    const isDrawn = !intervalCaveat(entry);
    const drawMargin = (margin) => [
      line(x.at(margin), y - 18, x.at(margin), y + 18, "margin"),
      label(x.at(margin) + 4, y - 10, "margin", "start", "small"),
    ];
    return [
      line(0, y - pitch / 2, WIDE, y - pitch / 2, "grid"),
      shortLabel(0, y - 2, entry.name, 38, "start", "strong"),
      shortLabel(0, y + 13, entry.remark, 48, "start", "small"),
      entry.margins.map(drawMargin),
      isDrawn && line(x.at(entry.ci_low), y, x.at(entry.ci_high), y, "interval"),
      isDrawn && [entry.ci_low, entry.ci_high].map((end) => line(x.at(end), y - 4, x.at(end), y + 4, "interval")),
      known(entry.estimate) && marker(x.at(entry.estimate), y, entry.exploratory ? 0 : 2, isDrawn ? "" : "hollow"),
      label(800, y + 4, difference(metric, entry.estimate), "end", "strong"),
      label(WIDE, y + 4, intervalText(metric, entry), "end", isDrawn ? "" : "caveat"),
    ];
  };
  const better = { good_rate: "; right is better", bad_rate: "; left is better" }[metricSpecs.get(metric)?.scale] ?? "";
  const marks = [
    x.ticks.map((tick) => [
      line(x.at(tick), 26, x.at(tick), bottom + 4, tick === 0 ? "zero" : "grid"),
      label(x.at(tick), bottom + 18, difference(metric, tick).replace(/\.0$/, ""), "middle", "small"),
    ]),
    label(0, 16, "Condition − baseline", "start", "small"),
    label(800, 16, "Difference", "end", "small"),
    label(WIDE, 16, "Interval", "end", "small"),
    entries.map(drawEntry),
    line(0, bottom, WIDE, bottom, "grid"),
    label(
      (left + right) / 2,
      bottom + 38,
      `Difference in ${metricName(metric)}${isRate(metric) ? ", percentage points" : ""}${better}`,
      "middle",
    ),
  ];
  return plot(title, WIDE, bottom + 46, marks, caption);
}

function valueAxis(metric, y, left, right, middle) {
  return [
    y.ticks.map((tick) => [
      line(left, y.at(tick), right, y.at(tick), tick === 0 ? "zero" : "grid"),
      label(left - 8, y.at(tick) + 4, tickValue(metric, tick), "end", "small"),
    ]),
    svg("text", { transform: `translate(12 ${middle}) rotate(-90)`, "text-anchor": "middle" }, metricName(metric)),
  ];
}

// The points that no other beats on both cost and quality, cheapest first.
function paretoFront(points) {
  const beats = (a, b) => a.cost <= b.cost && a.quality >= b.quality && (a.cost < b.cost || a.quality > b.quality);
  return points.filter((point) => !points.some((other) => beats(other, point))).sort((a, b) => a.cost - b.cost);
}

// Puts each name in the nearest free place. One that finds none is left to its tooltip and the table.
function placeNames(spots, left, right, bottom) {
  const taken = spots.map(({ x, y }) => ({ x: x - 6, y: y - 6, width: 12 }));
  const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && Math.abs(a.y - b.y) < 12.5;
  const isInside = (box) => box.x > left && box.x + box.width < right && box.y >= 0 && box.y + 13 < bottom;
  return spots.map(({ x, y, text }) => {
    const width = text.length * LETTER_WIDTH;
    const places = [-10, 10, -24, 24, -38, 38, -52, 52].flatMap((rise) =>
      [x + 10, x - 10 - width].map((start) => ({ x: start, y: y + rise - 6, width, rise })),
    );
    const box = places.find((place) => isInside(place) && !taken.some((other) => overlap(place, other)));
    if (!box) return null;
    taken.push(box);
    const side = box.x > x ? 1 : -1;
    return [
      Math.abs(box.rise) > 10 && line(x, y, x + 9 * side, box.y + 6, "leader"),
      label(x + 10 * side, box.y + 10, text, side > 0 ? "start" : "end", "halo"),
    ];
  });
}

function paretoPlot(title, costMetric, arms) {
  const points = arms
    .map((arm) => ({ arm, cost: arm.metrics[costMetric]?.mean, quality: arm.metrics.passed?.mean }))
    .filter((point) => known(point.cost) && known(point.quality));
  if (!points.length) {
    const reason = arms[0]?.metrics[costMetric]?.reason ?? "no row has a measurement";
    return el("figure", el("h4", title), el("p.empty", `Unknown: ${reason}.`));
  }
  const [left, right, bottom] = [58, HALF - 26, 280];
  const x = metricAxis(costMetric, [0, ...points.map((point) => point.cost * 1.05)], left, right);
  const y = axis([0, 1], bottom, 18);
  const front = paretoFront(points);
  const steps = front.map(
    ({ cost, quality }, index) => `${index ? "H" : "M"}${x.at(cost)}${index ? "V" : " "}${y.at(quality)}`,
  );
  // Only what differs among these points is worth the room.
  const shared = settingOf(points[0].arm).filter((part) => points.every(({ arm }) => settingOf(arm).includes(part)));
  const nameOf = ({ arm }) => [arm.condition, ...settingOf(arm).filter((part) => !shared.includes(part))].join(" · ");
  const frontFirst = distinct([...front, ...points]);
  const spots = frontFirst.map((point) => ({
    x: x.at(point.cost),
    y: y.at(point.quality),
    text: shorten(nameOf(point), 28),
  }));
  const drawPoint = (point) => {
    const { ci_low: low, ci_high: high } = point.arm.metrics.passed;
    const at = x.at(point.cost);
    const text = `${armName(point.arm)}: ${percent(point.quality)}, ${metricValue(costMetric, point.cost)}`;
    return [
      known(low) && known(high) && line(at, y.at(low), at, y.at(high), "whisker"),
      marker(at, y.at(point.quality), 0, front.includes(point) ? "" : "hollow", text),
    ];
  };
  const marks = [
    valueAxis("passed", y, left, right, 150),
    x.ticks.map((tick) => label(x.at(tick), bottom + 20, tickValue(costMetric, tick), "middle", "small")),
    label((left + right) / 2, bottom + 40, `mean ${metricName(costMetric)} per row`, "middle"),
    svg("path", { d: `${steps.join("")}H${right}`, class: "front" }),
    frontFirst.map(drawPoint).reverse(),
    placeNames(spots, left, HALF, bottom),
  ];
  const unmeasured = arms.length - points.length;
  return plot(title, HALF, bottom + 48, marks, [
    "Filled points, on the dashed line, are the Pareto front of the means. Whiskers are 95% intervals.",
    unmeasured > 0 && ` Left out as unknown: ${count(unmeasured, "condition")}.`,
  ]);
}

// Pass rate by stratum and by whatever `columnOf` gives.
function heatMap(title, rows, columnOf) {
  const strata = groupBy(rows, stratumOf);
  const columns = distinct(rows.map(columnOf));
  const [head, pitch] = [26, 30];
  const longest = [...strata.keys()].reduce((most, stratum) => Math.max(most, stratum.length), 0);
  const left = 20 + Math.min(longest, 40) * 7.5;
  const width = Math.min(180, (WIDE - left) / columns.length);
  const drawCell = (planned, x, y) => {
    const members = (planned ?? []).filter((row) => known(row.passed));
    if (members.length === 0) return label(x + width / 2, y + 19, "–", "middle", "small");
    const passes = members.filter((row) => row.passed === true).length;
    const rate = passes / members.length;
    const share = `${passes}/${members.length}`;
    const box = { x: x + 1, y: y + 1, width: width - 2, height: pitch - 2, rx: 2 };
    const text = [`${Math.round(rate * 100)}%`, width > 84 && svg("tspan", { dx: 6, class: "share" }, share)];
    return [
      svg("rect", { ...box, class: "heat", "fill-opacity": 0.05 + rate * 0.5 }, tooltip(`${share} passed`)),
      label(x + width / 2, y + 19, text, "middle", "strong"),
    ];
  };
  const marks = [
    columns.map((column, index) =>
      shortLabel(left + (index + 0.5) * width, 16, column, Math.floor(width / LETTER_WIDTH), "middle"),
    ),
    [...strata.keys()].sort().map((stratum, index) => {
      const y = head + index * pitch;
      const cells = groupBy(strata.get(stratum), columnOf);
      return [
        shortLabel(left - 10, y + 19, stratum, 40, "end"),
        columns.map((column, position) => drawCell(cells.get(column), left + position * width, y)),
      ];
    }),
  ];
  const caption = "Rows passed, of those that have ended: a row with no answer fails. A dash is a cell with no rows.";
  return plot(title, WIDE, head + strata.size * pitch + 4, marks, caption);
}

function isAbout(hypothesis, comparison) {
  const isSame = (key) => (hypothesis[key] ?? null) === (comparison[key] ?? null);
  return ["model", "condition", "metric", "budget", "baseline", "baseline_model", "baseline_budget"].every(isSame);
}

function differences() {
  const { comparisons, hypotheses } = records;
  if (!comparisons.length) return el("p.empty", "There is no comparison in this run.");
  const compared = comparisons.map((comparison) => comparison.metric);
  const leading = [hypotheses[0]?.metric, "passed"].filter((metric) => compared.includes(metric));
  const entryOf = (comparison) => ({
    ...comparison,
    name: pairName(comparison),
    remark: [
      comparison.exploratory ? "exploratory" : "registered",
      ...settingOf(comparison),
      count(comparison.n, "task"),
    ].join(" · "),
    margins: hypotheses.filter((hypothesis) => isAbout(hypothesis, comparison)).map(({ margin }) => margin),
  });
  const caption =
    "Paired by task, with 95% intervals that are not corrected for multiple comparisons. Diamonds are registered and " +
    "circles exploratory. A hollow mark has no interval to trust, and is not certain.";
  return chosenView([metricMenu([...leading, ...compared])], (metric) => {
    const entries = comparisons.filter((comparison) => comparison.metric === metric).map(entryOf);
    return forestPlot(`Differences in ${metricName(metric)}`, metric, entries, caption);
  });
}

function costPlots() {
  const arms = records.conditions;
  const models = distinct(arms.map((arm) => arm.model));
  const menus = [
    menuOf("Model", models.length > 1 ? [null, ...models] : models),
    menuOf(
      "Catalog size",
      arms.map((arm) => arm.catalog_size),
    ),
  ];
  return chosenView(menus, (model, size) => {
    const shown = arms.filter((arm) => (model === null || arm.model === model) && arm.catalog_size === size);
    // Weights would hide any difference within one model, and must count between several.
    const mixesModels = model === null || records.views.some((view) => view.memory.metric === "peak_needed_bytes");
    return el(
      "div.pair",
      paretoPlot("Quality against compute", "total_tokens", shown),
      paretoPlot("Quality against memory", mixesModels ? "peak_needed_bytes" : "peak_kv_bytes", shown),
    );
  });
}
