// What every plot is made of. Shapes and words carry every distinction, and colour only repeats it.

const LETTER_WIDTH = 6.8;
const NARROW = 640;

/** Plots are drawn at the width that they are shown at, so that their words stay readable on a phone. */
function plotWidth() {
  const screen = document.documentElement.clientWidth;
  return Math.max(280, Math.min(960, screen - (screen > NARROW ? 48 : 24)));
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...Child} children */
function svg(tag, attributes, ...children) {
  return fill(withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), children);
}

/** @type {(x1: number, y1: number, x2: number, y2: number, kind: string) => Element} */
const line = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });
/** @param {string} text */
const tooltip = (text) => svg("title", {}, text);
/** @type {(x: number, y: number, text: Child, anchor?: string, kind?: string) => Element} */
const label = (x, y, text, anchor = "start", kind = "") =>
  svg("text", { x, y, "text-anchor": anchor, class: kind }, text);
/** @type {(x: number, y: number, text: string, length: number, anchor?: string, kind?: string) => Element} */
const shortLabel = (x, y, text, length, anchor, kind) =>
  label(x, y, [shorten(text, length), text.length > length && tooltip(text)], anchor, kind);
/** @param {number[][]} points */
const pointList = (points) => points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");

const SHAPES = [
  "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
  "M-4.5-4.5h9v9h-9z",
  "M0-6.5l6.5 6.5-6.5 6.5-6.5-6.5z",
  "M0-6l6 10.5h-12z",
  "M0 6l6-10.5h-12z",
  "M-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",
];

/** @param {number} x @param {number} y @param {number} shape @param {string} kind @param {string} [title] */
function marker(x, y, shape, kind, title) {
  const size = kind === "minor" ? 0.6 : 1;
  const attributes = {
    d: SHAPES[shape % SHAPES.length],
    transform: `translate(${x} ${y}) scale(${size})`,
    class: `marker ${kind}`,
  };
  return svg("path", attributes, known(title) && tooltip(title));
}

/** One line's marks, in its own colour and dashes. @param {number} index @param {...Child} marks */
const series = (index, ...marks) => svg("g", { class: `series series-${index % 5}` }, marks);

/** @param {string[]} names Those of the lines, in their order. */
function legend(names) {
  /** @param {string} name @param {number} index */
  const entry = (name, index) => {
    const sample = series(index, svg("polyline", { points: "0,8 40,8" }), marker(20, 8, index, ""));
    return el("li", svg("svg", { viewBox: "0 0 40 16", "aria-hidden": "true" }, sample), name);
  };
  return el("ul.legend", names.map(entry));
}

/** A fixture's label is inside the drawing, and again across its marks, so that no crop can lose it.
 * @param {string} title @param {number} width @param {number} height @param {Child} marks @param {Child} caption */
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
  return el("figure", el("h4", title), drawing, el("figcaption", caption));
}

/** A linear scale that ends on round numbers of `unit`.
 * @param {number[]} values @param {number} from @param {number} to @returns {Scale} */
function axis(values, from, to, unit = 1) {
  const low = Math.min(...values);
  const high = Math.max(...values) > low ? Math.max(...values) : low + 1;
  const rough = (high - low) / unit / Math.max(3, Math.min(6, Math.abs(to - from) / 55));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = unit * power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step + 0);
  return { ticks, at: (value) => from + ((value / step - first) / (last - first)) * (to - from) };
}

/** For values above zero that lie far apart. @param {number[]} values @param {number} from @param {number} to @returns {Scale} */
function logAxis(values, from, to) {
  const [low, high] = [Math.min(...values) / 1.25, Math.max(...values) * 1.25];
  const isRoomy = Math.abs(to - from) / Math.log10(high / low) > 150;
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
    ticks.push(...(isRoomy ? [1, 2, 5] : [1]).map((factor) => factor * 10 ** power));
  }
  return {
    ticks: ticks.filter((tick) => tick >= low && tick <= high),
    at: (value) => from + (Math.log(value / low) / Math.log(high / low)) * (to - from),
  };
}

/** @param {string} metric @param {number[]} values @param {number} from @param {number} to */
function metricAxis(metric, values, from, to) {
  const unit = metric.endsWith("_bytes") ? 1024 ** byteUnit(Math.max(...values.map(Math.abs))) : 1;
  return axis(values, from, to, unit);
}

/** @param {string} metric @param {number} value */
const tickValue = (metric, value) => (isRate(metric) ? `${number(value * 100)}%` : metricValue(metric, value));

/** The upright axis, with its grid and its name.
 * @param {string} name @param {Scale} y @param {number} left @param {number} right @param {(tick: number) => string} show */
function valueAxis(name, y, left, right, show) {
  const middle = (y.at(y.ticks[0]) + y.at(y.ticks[y.ticks.length - 1])) / 2;
  return [
    y.ticks.map((tick) => [
      line(left, y.at(tick), right, y.at(tick), tick === 0 ? "zero" : "grid"),
      label(left - 8, y.at(tick) + 4, show(tick), "end", "small"),
    ]),
    svg("text", { transform: `translate(12 ${middle}) rotate(-90)`, "text-anchor": "middle" }, name),
  ];
}

/** The level axis, under a plot. @param {string} name @param {Scale} x @param {number} middle @param {number} bottom
 * @param {(tick: number) => string} show */
function bottomAxis(name, x, middle, bottom, show) {
  const ticks = x.ticks.map((tick) => label(x.at(tick), bottom + 20, show(tick), "middle", "small"));
  return [ticks, label(middle, bottom + 40, name, "middle")];
}

/** The area between the ends of the points' intervals.
 * @template {Interval} T @param {T[]} points @param {(point: T) => number} xOf @param {Scale} y */
function band(points, xOf, y) {
  const [lower, upper] = /** @type {number[][][]} */ ([[], []]);
  for (const point of points) {
    if (!known(point.ci_low) || !known(point.ci_high)) continue;
    lower.push([xOf(point), y.at(point.ci_low)]);
    upper.unshift([xOf(point), y.at(point.ci_high)]);
  }
  return svg("polygon", { points: pointList([...lower, ...upper]), class: "band" });
}
