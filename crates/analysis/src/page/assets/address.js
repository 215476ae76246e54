// Every choice lives in the address, as in `#rows&result=failed&row=12`, so that links and Back work.

/** @typedef {Record<string, string | number | null>} Changes */

/** What brings each view or control up to date with the address. @type {WeakMap<Element, () => unknown>} */
const followers = new WeakMap();

function readAddress() {
  const [first, ...rest] = location.hash.slice(1).split("&");
  const hasPart = !first.includes("=");
  return { part: hasPart ? first : "", params: new URLSearchParams((hasPart ? rest : [first, ...rest]).join("&")) };
}

/** @param {string} key */
const param = (key) => readAddress().params.get(key) ?? "";

/** The address with these changes. Null or an empty text removes a key. @param {Changes} changes @param {string} [part] */
function addressWith(changes, part) {
  const { params, part: current } = readAddress();
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === "") params.delete(key);
    else params.set(key, String(value));
  }
  return `#${part ?? current}${params.size ? `&${params}` : ""}`;
}

function followAddress() {
  for (const node of document.querySelectorAll(".follows")) followers.get(node)?.();
}

/** Marks the entries of the history that have been shown. The browser knows where the reader was in those. */
const VISITED = "visited";

/** @param {string} address */
function visit(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](VISITED, "", address);
  followAddress();
}

/** @param {Changes} changes @param {Element} source The address names its section, so that a link opens there. */
function go(changes, source, { replace = false } = {}) {
  visit(addressWith(changes, source.closest("section")?.id), { replace });
}

/** Runs `follow` now, and whenever the address changes. @template {Element} T @param {T} node @param {() => unknown} follow */
function following(node, follow) {
  node.classList.add("follows");
  followers.set(node, follow);
  follow();
  return node;
}

/** A real link, so that it can be copied or opened in a new tab. With a `part`, it also scrolls there.
 * @param {Child} label @param {Changes} changes @param {string} [part] */
function link(label, changes, part) {
  const node = withAttributes(el("a", label), { "data-key": JSON.stringify([changes, part]) });
  node.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(addressWith(changes, part ?? node.closest("section")?.id));
    if (part) showPart(part);
  });
  return following(node, () => node.setAttribute("href", addressWith(changes, part)));
}

/** @param {Child} label @param {string} part */
const partLink = (label, part) => link(label, {}, part);

/** @param {string} part */
function showPart(part) {
  const section = part ? document.getElementById(part) : null;
  section?.scrollIntoView();
  section?.focus({ preventScroll: true });
}

/** A view that is drawn again whenever one of these keys changes, or what `alsoOn` gives.
 * @param {string[]} keys @param {() => Child | Promise<Child>} draw @param {() => unknown} alsoOn */
async function addressedView(keys, draw, alsoOn = () => null) {
  const view = el("div");
  let [shown, drawing] = ["", Promise.resolve()];
  const redraw = async () => {
    const wanted = shown;
    const children = await draw();
    if (wanted === shown) refill(view, children);
  };
  following(view, () => {
    const wanted = JSON.stringify([keys.map(param), alsoOn()]);
    if (wanted === shown) return;
    shown = wanted;
    drawing = redraw();
  });
  await drawing;
  return view;
}

/** The address's choice, or else the menu's first. @param {Menu} menu */
const chosen = ({ key, choices }) => (choices.find(([value]) => value === param(key)) ?? choices[0] ?? [""])[0];

/** With nothing to choose between, it is left out. @param {Menu} menu @param {Changes} alsoChanged */
function chooser(menu, alsoChanged = {}) {
  const { key, title, choices } = menu;
  if (choices.length < 2) return null;
  const options = choices.map(([value, label]) => withAttributes(el("option", label), { value }));
  const select = withAttributes(fill(document.createElement("select"), options), {
    "aria-label": title,
    "data-key": key,
  });
  select.addEventListener("change", () =>
    go({ ...alsoChanged, [key]: select.selectedIndex ? select.value : null }, select),
  );
  return el(
    "label",
    el("span", title),
    following(select, () => (select.value = chosen(menu))),
  );
}

/** One search is one step of the history, however many keys it took. @param {string} key @param {Changes} alsoChanged */
function searchBox(key, alsoChanged) {
  const attributes = { type: "search", placeholder: "task or answer", "data-key": key };
  const input = withAttributes(document.createElement("input"), attributes);
  input.addEventListener("input", () =>
    go({ ...alsoChanged, [key]: input.value }, input, { replace: param(key) !== "" }),
  );
  return el(
    "label",
    el("span", "Search"),
    following(input, () => input.value === param(key) || (input.value = param(key))),
  );
}

/** Menus over a view that is drawn from their values.
 * @param {Menu[]} menus @param {(...values: string[]) => Child | Promise<Child>} draw */
async function chosenView(menus, draw) {
  const view = await addressedView(
    menus.map((menu) => menu.key),
    () => draw(...menus.map(chosen)),
  );
  return [
    el(
      "div.controls",
      menus.map((menu) => chooser(menu)),
    ),
    view,
  ];
}

/** @type {(key: string, title: string, values: string[], label?: (value: string) => string) => Menu} */
const menuOf = (key, title, values, label = String) => ({
  key,
  title,
  choices: distinct(values).map((value) => [value, label(value)]),
});
/** @param {string} key @param {string[]} metrics */
const metricMenu = (key, metrics) => menuOf(key, "Metric", metrics, metricName);

/** One page of `items`, whose number is under `key`.
 * @template T @param {string} key @param {T[]} items @param {number} size @param {string} noun
 * @param {(items: T[]) => Child | Promise<Child>} draw */
async function paged(key, items, size, noun, draw) {
  if (!items.length) return withAttributes(empty(`No ${noun} matches.`), { role: "status" });
  const pages = Math.ceil(items.length / size);
  const page = Math.min(pages, Math.max(1, Math.trunc(Number(param(key))) || 1));
  const [start, end] = [(page - 1) * size, Math.min(page * size, items.length)];
  /** A button that is disabled would drop the keyboard's focus. @param {string} label @param {number} to */
  const turn = (label, to) => {
    const isThere = to >= 1 && to <= pages;
    const node = withAttributes(el("button", label), {
      "aria-disabled": String(!isThere),
      "data-key": `${key} ${label}`,
    });
    node.addEventListener("click", () => isThere && go({ [key]: to > 1 ? to : null }, node));
    return node;
  };
  const position = `${number(start + 1)}–${number(end)} of ${count(items.length, noun)}`;
  const status = withAttributes(el("span.position", position), { role: "status" });
  const pager = el("div.pager", status, pages > 1 && [turn("Previous", page - 1), turn("Next", page + 1)]);
  return [pager, await draw(items.slice(start, end))];
}
