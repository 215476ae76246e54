// Shows one answer at a time and sends its score. Tasks and answers may be hostile, so they are only ever text.
"use strict";

const byId = (id) => document.getElementById(id);

let item = null;
let isBusy = false;

function say(id, text) {
  byId(id).textContent = text ?? "";
  byId(id).hidden = !text;
}

async function request(path, options) {
  const response = await fetch(path, { cache: "no-store", ...options }).catch(() => {
    throw new Error("rtinctl rate did not answer. Is it still running?");
  });
  if (!response.ok) throw new Error((await response.text()) || `The server answered ${response.status}.`);
  return response.json();
}

const post = (path, body) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

// One request at a time. A failure leaves the answer and the note in place, to try again.
async function attempt(action) {
  if (isBusy) return;
  isBusy = true;
  try {
    await action();
    say("problem", null);
  } catch (error) {
    say("problem", error.message);
    byId("problem").scrollIntoView({ block: "nearest" });
  } finally {
    isBusy = false;
  }
}

function scoreButton(label, index) {
  const button = document.createElement("button");
  const key = document.createElement("kbd");
  key.textContent = index + 1;
  button.type = "button";
  button.append(key, " ", label);
  // The second click of a double click would score the next answer unread.
  button.addEventListener("click", (event) => event.detail < 2 && rate(index + 1));
  return button;
}

function show(state) {
  item = state.item;
  byId("bar").max = Math.max(state.total, 1);
  byId("bar").value = state.done;
  say("progress", `${state.done} of ${state.total} rated`);
  say("message", item ? null : "Nothing is left to rate. Choose Finish to record your ratings.");
  byId("item").hidden = !item;
  byId("finish").classList.toggle("due", !item);
  if (!item) return;
  say("question", state.question);
  say("guidance", state.guidance);
  for (const id of ["task", "answer"]) {
    byId(id).textContent = item[id];
    byId(id).scrollTop = 0;
  }
  byId("note").value = "";
  byId("scale").replaceChildren(...state.scale.map(scoreButton));
}

function rate(score) {
  attempt(async () => show(await post("rating", { position: item.position, score, note: byId("note").value })));
}

async function finish() {
  const { message } = await post("finish", {});
  item = null;
  byId("item").hidden = true;
  byId("finish").hidden = true;
  say("message", message);
}

function onKey(event) {
  if (event.target === byId("note")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // A held key must not score a run of answers.
  if (!item || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (/^[1-9]$/.test(event.key) && Number(event.key) <= byId("scale").children.length) rate(Number(event.key));
}

document.addEventListener("keydown", onKey);
byId("finish").addEventListener("click", () => attempt(finish));
attempt(async () => show(await request("next")));
