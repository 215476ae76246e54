// The page's data, and the pieces it is built from. Text only ever becomes a text node, since any of it may be hostile.
"use strict";

// The block is removed once read, since a section may need its id.
function takeBlock(id) {
  const block = document.getElementById(id);
  block.remove();
  return JSON.parse(block.textContent);
}

const summary = takeBlock("summary");
const { receipt, manifest } = summary;
const records = receipt.metric_records;
const metricSpecs = new Map(manifest.metrics.map((spec) => [spec.name, spec]));

const UNKNOWN = "unknown";
const FIXTURE_LABEL = "FIXTURE: not model performance";

const known = (value) => value !== null && value !== undefined;
const distinct = (values) => [...new Set(values)];
const words = (identifier) => String(identifier).replaceAll("_", " ");
const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const present = (children) => children.flat(Infinity).filter((child) => known(child) && child !== false);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Replaces a node's children. Null and false are skipped, so that a child can be conditional.
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of present(children)) node.append(child);
  return node;
}

// `el("p.note", ...)` is a paragraph of class "note".
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return fill(node, children);
}

const withProps = (node, props) => Object.assign(node, props);
const note = (...children) => el("p.note", children);
const code = (text) => (known(text) ? el("code", text) : UNKNOWN);
const pre = (value) => withProps(el("pre", asText(value)), { tabIndex: 0 });
const list = (items) =>
  el(
    "ul",
    items.map((item) => el("li", item)),
  );
const button = (label, onclick, selector = "button") => withProps(el(selector, label), { type: "button", onclick });

const numberFormat = (options) => new Intl.NumberFormat("en-US", options).format;
const wholeNumber = numberFormat({ maximumFractionDigits: 0 });
const threeDigits = numberFormat({ maximumSignificantDigits: 3 });
const oneDecimal = numberFormat({ minimumFractionDigits: 1, maximumFractionDigits: 1 });

function number(value) {
  if (!known(value)) return UNKNOWN;
  return (Math.abs(value) >= 100 ? wholeNumber : threeDigits)(value);
}

const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (rate) => (known(rate) ? `${oneDecimal(rate * 100)}%` : UNKNOWN);
const byteUnit = (size) => Math.max(0, Math.min(4, Math.floor(Math.log2(Math.abs(size) || 1) / 10)));

function bytes(size) {
  if (!known(size)) return UNKNOWN;
  const unit = byteUnit(size);
  return `${number(size / 1024 ** unit)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

const isRate = (metric) => (metricSpecs.get(metric)?.scale ?? "amount") !== "amount";
const METRIC_NAMES = { passed: "pass rate", peak_kv_bytes: "peak KV cache", peak_needed_bytes: "peak memory needed" };
const metricName = (metric) => METRIC_NAMES[metric] ?? words(metric);

function metricValue(metric, value) {
  if (isRate(metric)) return percent(value);
  return metric.endsWith("_bytes") ? bytes(value) : number(value);
}

// Rates differ by percentage points.
function difference(metric, value) {
  if (!known(value)) return UNKNOWN;
  const size = isRate(metric) ? oneDecimal(Math.abs(value) * 100) : metricValue(metric, Math.abs(value));
  return `${value > 0 ? "+" : value < 0 ? "−" : ""}${size}`;
}

// What a record was run under, leaving out whatever the whole study shares.
function settingOf(record) {
  return present([
    manifest.models.length > 1 && record.model,
    known(record.budget) && manifest.budgets.length > 1 && `budget ${record.budget}`,
    known(record.catalog_size) && manifest.catalog_sizes.length > 1 && `${number(record.catalog_size)} tools`,
  ]);
}

const armName = (record) => [record.condition, ...settingOf(record)].join(" · ");

// Each tone has its own sign, so that none depends on colour.
const SIGNS = { good: "✓", bad: "✕", open: "?", plain: "–" };
const badge = (tone, label) => el(`span.badge.${tone}`, `${SIGNS[tone]} ${label}`);
const fixtureLabel = () => summary.is_fixture && el("span.fixture-label", FIXTURE_LABEL);

// A heading that begins with "#" marks a column of numbers.
function table(headings, body, { figures = true } = {}) {
  const cell = (tag, column, content) => el(headings[column].startsWith("#") ? `${tag}.number` : tag, content);
  const grid = el(
    "table",
    figures && summary.is_fixture && el("caption", fixtureLabel()),
    el(
      "thead",
      el(
        "tr",
        headings.map((heading, column) => cell("th", column, heading.replace(/^#/, ""))),
      ),
    ),
    el(
      "tbody",
      body.map((cells) =>
        el(
          "tr",
          cells.map((content, column) => cell("td", column, content ?? UNKNOWN)),
        ),
      ),
    ),
  );
  return el(figures ? "div.scroll.figures" : "div.scroll", grid);
}

function facts(pairs) {
  return el(
    "dl.facts",
    pairs.filter(Boolean).map(([term, value]) => [el("dt", term), el("dd", value ?? UNKNOWN)]),
  );
}

// Built when first opened, which keeps a large run quick to load.
function fold(title, build) {
  const node = el("details", el("summary", title));
  node.addEventListener("toggle", () => node.append(...present([build()])), { once: true });
  return node;
}

// A menu of `[value, label]` pairs. With nothing to choose between, it stays hidden.
function chooser(label, options, onchange) {
  const menu = withProps(
    el(
      "select",
      options.map(([, text]) => el("option", text)),
    ),
    { onchange },
  );
  menu.setAttribute("aria-label", label);
  const node = withProps(el("label", el("span", label), menu), { hidden: options.length < 2 });
  return { node, value: () => options[menu.selectedIndex]?.[0] };
}

// Menus over a view that is drawn again from their values whenever one changes.
function chosenView(menus, draw) {
  const view = el("div");
  const redraw = () => fill(view, draw(...choosers.map((menu) => menu.value())));
  const choosers = menus.map(([label, options]) => chooser(label, options, redraw));
  redraw();
  return el(
    "div",
    el(
      "div.controls",
      choosers.map((menu) => menu.node),
    ),
    view,
  );
}

const metricMenu = (metrics) => ["Metric", distinct(metrics).map((metric) => [metric, metricName(metric)])];
const menuOf = (title, values) => [title, distinct(values).map((value) => [value, String(value ?? "all")])];

// The baseline's own model and budget are named where they are not the condition's.
function pairName(record) {
  const model = record.baseline_model !== record.model && ` on ${record.baseline_model}`;
  const budget = record.baseline_budget !== record.budget && ` at ${record.baseline_budget ?? "no budget"}`;
  return present([`${record.condition} − ${record.baseline}`, model, budget]).join("");
}

// What a suite's own script adds to the page.
const suite = { parts: [], comparisons: [], rowFolds: [] };
