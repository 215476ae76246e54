// Shows one answer at a time and sends its score. Tasks and answers may be hostile, so they are only ever text.
"use strict";

/** @typedef {{position: number, task: string, requirements: string[], targets: string[], answer: string}} Item */
/**
 * @typedef {{question: string, scale: string[], guidance: string | null, done: number, total: number,
 *   can_undo: boolean, item: Item | null, undone?: {score: number, note: string}}} State
 */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const noteField = /** @type {HTMLTextAreaElement} */ (byId("note"));
const confirmation = /** @type {HTMLDialogElement} */ (byId("confirm"));

/** Null before the first answer comes, and after Finish. @type {State | null} */
let state = null;
let isBusy = false;

/** @param {string} id @param {string | null} text */
function say(id, text) {
  byId(id).textContent = text ?? "";
  byId(id).hidden = !text;
}

/** @param {string} path @param {object} [body] With one, the request is a POST. */
async function request(path, body) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, { cache: "no-store", ...sent }).catch(() => {
    throw new Error("rtinctl rate did not answer. Is it still running?");
  });
  if (!response.ok) throw new Error((await response.text()) || `The server answered ${response.status}.`);
  return response.json();
}

/** One request at a time. A failure leaves the answer and the note in place, to try again. @param {() => Promise<void>} action */
async function attempt(action) {
  if (isBusy) return;
  isBusy = true;
  try {
    await action();
    say("problem", null);
  } catch (error) {
    say("problem", error instanceof Error ? error.message : String(error));
    byId("problem").scrollIntoView({ block: "nearest" });
  } finally {
    isBusy = false;
  }
}

/** A note that has no score yet is kept under this key, across a reload or an undo. @param {Item} item */
const draftKey = (item) => `${location.pathname}${item.position}`;

/** @param {string} label @param {number} index */
function scoreButton(label, index) {
  const button = document.createElement("button");
  const key = document.createElement("kbd");
  key.textContent = String(index + 1);
  button.type = "button";
  button.append(key, " ", label);
  button.classList.toggle("undone", state?.undone?.score === index + 1);
  // The second click of a double click would score the next answer unread.
  button.addEventListener("click", (event) => event.detail < 2 && rate(index + 1));
  return button;
}

/** @param {string} id @param {string[]} texts */
function showList(id, texts) {
  const entries = texts.map((text) => Object.assign(document.createElement("li"), { textContent: text }));
  byId(id)
    .querySelector("ul")
    ?.replaceChildren(...entries);
  byId(id).hidden = !texts.length;
}

/** @param {State} next */
function show(next) {
  state = next;
  const { item, done, total } = next;
  Object.assign(byId("bar"), { max: Math.max(total, 1), value: done });
  say("progress", `${done} of ${total} rated`);
  say("message", item ? null : "Nothing is left to rate. Choose Finish to record your ratings.");
  byId("item").hidden = !item;
  byId("undo").toggleAttribute("disabled", !next.can_undo);
  byId("finish").classList.toggle("due", !item);
  noteField.value = item ? (next.undone?.note ?? sessionStorage.getItem(draftKey(item)) ?? "") : "";
  if (!item) return;
  say("question", next.question);
  say("guidance", next.guidance);
  showList("requirements", item.requirements);
  showList("targets", item.targets);
  byId("task").textContent = item.task;
  byId("answer").textContent = item.answer;
  for (const id of ["given", "answer"]) byId(id).scrollTop = 0;
  const focused = [...byId("scale").children].findIndex((button) => button === document.activeElement);
  const buttons = next.scale.map(scoreButton);
  byId("scale").replaceChildren(...buttons);
  buttons[focused]?.focus();
}

/** @param {number} score */
function rate(score) {
  attempt(async () => show(await request("rating", { position: state?.item?.position, score, note: noteField.value })));
}

function undo() {
  if (state?.can_undo) attempt(async () => show(await request("undo", {})));
}

function askToFinish() {
  if (!state) return;
  const left = state.total - state.done;
  const warnings = [
    `You have rated ${state.done} of ${state.total}. Once recorded, a rating cannot be changed.`,
    left > 0 && `The same command goes on with the other ${left}.`,
    noteField.value.trim() && "The note on this answer has no score yet, and will not be recorded.",
  ];
  say("warning", warnings.filter(Boolean).join(" "));
  confirmation.returnValue = "";
  confirmation.showModal();
}

async function finish() {
  const { message } = await request("finish", {});
  state = null;
  for (const id of ["item", "undo", "finish"]) byId(id).hidden = true;
  say("message", message);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.target === noteField) {
    if (event.key === "Escape") noteField.blur();
    return;
  }
  // A held key must not score a run of answers.
  if (confirmation.open || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key.toLowerCase() === "u") undo();
  if (state?.item && /^[1-9]$/.test(event.key) && Number(event.key) <= state.scale.length) rate(Number(event.key));
}

document.addEventListener("keydown", onKey);
noteField.addEventListener("input", () => state?.item && sessionStorage.setItem(draftKey(state.item), noteField.value));
byId("undo").addEventListener("click", undo);
byId("finish").addEventListener("click", askToFinish);
confirmation.addEventListener("close", () => confirmation.returnValue === "yes" && attempt(finish));
attempt(async () => show(await request("next")));
