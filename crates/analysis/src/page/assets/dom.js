// The pieces that the page is built from. Text only ever becomes a text node, since any of it may be hostile.
"use strict";

const UNKNOWN = "unknown";
const FIXTURE_LABEL = "FIXTURE: not model performance";

/** @type {<T>(value: T) => value is NonNullable<T>} */
const known = (value) => value !== null && value !== undefined;
/** @type {<T>(values: T[]) => T[]} */
const distinct = (values) => [...new Set(values)];
/** @type {<T>(values: (T | false | null | undefined)[]) => T[]} */
const present = (values) => /** @type {any[]} */ (values.filter((value) => known(value) && value !== false));
/** @param {unknown} value */
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** @type {<T, K>(items: T[], keyOf: (item: T) => K) => Map<K, T[]>} */
const groupBy = (items, keyOf) => {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
};

/** @param {Element} node @param {Child} child */
function append(node, child) {
  if (Array.isArray(child)) child.forEach((each) => append(node, each));
  else if (known(child) && child !== false) node.append(child instanceof Node ? child : String(child));
}

/** Replaces a node's children. @template {Element} T @param {T} node @param {...Child} children */
function fill(node, ...children) {
  node.replaceChildren();
  append(node, children);
  return node;
}

/** Like `fill`, and gives the keyboard's focus to the control that takes the place of the one that had it.
 * @param {HTMLElement} node @param {Child} children */
function refill(node, children) {
  const focused = document.activeElement;
  const key = focused instanceof HTMLElement && node.contains(focused) && focused.dataset.key;
  fill(node, children);
  if (key) /** @type {Maybe<HTMLElement>} */ (node.querySelector(`[data-key="${CSS.escape(key)}"]`))?.focus();
}

/** `el("p.note", ...)` is a paragraph of class "note". @param {string} selector @param {...Child} children */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return fill(node, children);
}

/** @template {Element} T @param {T} node @param {Record<string, string | number>} attributes */
function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return node;
}

/** @param {...Child} children */
const note = (...children) => el("p.note", children);
/** @param {...Child} children */
const empty = (...children) => el("p.empty", children);
/** @param {Maybe<string>} text */
const code = (text) => (known(text) ? el("code", text) : UNKNOWN);
/** It scrolls, so the keyboard must reach it. @param {unknown} value */
const pre = (value) => withAttributes(el("pre", asText(value)), { tabindex: 0, dir: "auto" });
/** @param {Child[]} items */
const list = (items) =>
  el(
    "ul",
    items.map((item) => el("li", item)),
  );

/** Each tone has its own sign, so that none depends on colour. @type {Record<Tone, string>} */
const SIGNS = { good: "✓", bad: "✕", open: "?", plain: "–", stopped: "■" };
/** @param {Tone} tone @param {string} label */
const badge = (tone, label) => el(`span.badge.${tone}`, `${SIGNS[tone]} ${label}`);
const fixtureLabel = () => summary.is_fixture && el("span.fixture-label", FIXTURE_LABEL);

/** A heading that begins with "#" marks a column of numbers. @param {string[]} headings @param {Child[][]} body */
function table(headings, body, { figures = true } = {}) {
  /** @param {string} tag @param {number} column @param {Child} content */
  const cell = (tag, column, content) => el(headings[column].startsWith("#") ? `${tag}.number` : tag, content);
  const head = el(
    "tr",
    headings.map((heading, column) => cell("th", column, heading.replace(/^[# ]/, ""))),
  );
  const lines = body.map((cells) =>
    el(
      "tr",
      cells.map((content, column) => cell("td", column, content ?? UNKNOWN)),
    ),
  );
  const caption = figures && summary.is_fixture && el("caption", fixtureLabel());
  return el(figures ? "div.scroll.figures" : "div.scroll", el("table", caption, el("thead", head), el("tbody", lines)));
}

/** @param {([string, Child] | false)[]} pairs */
const facts = (pairs) =>
  el(
    "dl.facts",
    present(pairs).map(([term, value]) => [el("dt", term), el("dd", value ?? UNKNOWN)]),
  );

/** Built when first opened, which keeps a large run quick to load.
 * @param {Child} title @param {() => Child | Promise<Child>} build */
function fold(title, build) {
  const node = el("details", el("summary", title));
  node.addEventListener("toggle", async () => append(node, await build()), { once: true });
  return node;
}

/** What a suite's own script adds to the page. */
const suite = {
  /** @type {Part[]} */
  parts: [],
  /** @type {(() => Child | Promise<Child>)[]} */
  comparisons: [],
  /** @type {((row: Row, stored: Maybe<StoredTask>) => Child)[]} */
  rowFolds: [],
  /** Shows what was scored. @type {(output: string) => Child} */
  outputView: pre,
};
