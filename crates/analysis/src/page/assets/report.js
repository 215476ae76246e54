// The page's parts, in a reader's order: the answer, what supports it, then how to check it.

/** @returns {Part[]} */
function listParts() {
  /** @type {Part[]} */
  const progress =
    known(summary.version) || !known(receipt.ending) ? [["progress", "Progress", "Progress", progressPart]] : [];
  return [
    ["answer", "Answer", "", opening],
    ...progress,
    ["cost", "Cost", "What each condition gets for its cost", curvePart],
    ["disagreements", "Disagreements", "Where they disagree", disagreementsPart],
    ["totals", "Groups", "By group of tasks", totalsPart],
    ["rows", "Rows", "Every row", rowsPart],
    ["failures", "Failures", "Failures", failuresPart],
    ...suite.parts,
    ["comparison", "Statistics", "Statistics", comparisonPart],
    ["resources", null, "Resources", resourcesPart],
    ["limitations", "Caveats", "Caveats", limitationsPart],
    ["state", "How to check", "State of the evidence", statePart],
    ["checks", null, "Checks for an invalid run", checksPart],
    ["corpus", null, "Tasks", corpusPart],
    ["models", null, "Models and runtimes", modelsPart],
    ["prompts", null, "Prompts and schemas", promptsPart],
    ["reproduce", null, "Reproduce", reproducePart],
    ["receipt", null, "Receipt", receiptPart],
  ];
}

/** Drawing it again would close a fold or a menu, or move the caret. @param {HTMLElement} section */
function isInUse(section) {
  const menu = CSS.supports("selector(:open)") ? "select:open" : "select:focus";
  return known(section.querySelector(`details[open], input:focus, ${menu}`));
}

/** Draws the parts that are out of date, and those named. One that fails does not take the others with it.
 * @param {string[]} changed */
async function drawParts(changed) {
  for (const [id, , title, build] of listParts()) {
    const section = document.getElementById(id);
    const drawnFor = `${summary.version} ${plotWidth()}`;
    if (!section || (section.dataset.drawnFor === drawnFor && !changed.includes(id))) continue;
    const isHeld = isInUse(section);
    section.classList.toggle("held", isHeld && section.dataset.version !== String(summary.version));
    if (isHeld) continue;
    Object.assign(section.dataset, { drawnFor, version: String(summary.version) });
    const heading = title !== "" && el("h2", title);
    try {
      refill(section, [heading, await build()]);
    } catch (error) {
      console.error(error);
      fill(section, heading, empty(`This part could not be drawn: ${error}`));
    }
  }
  document.documentElement.classList.toggle("fixture", summary.is_fixture);
}

async function drawPage() {
  await loadRun(document);
  const parts = listParts();
  const links = parts.map(([id, name]) => known(name) && partLink(name, id));
  const banner = el("p.fixture-banner", "FIXTURE RUN. Replies were scripted. Nothing here is model performance.");
  const sections = parts.map(([id]) => withAttributes(el("section"), { id, tabindex: -1 }));
  document.querySelector("main")?.append(el("div.masthead", banner, el("nav", links)), ...sections);
  await drawParts([]);
  // The browser looked for the address's section before it existed.
  const arrive = () => {
    visit(location.href, { replace: true });
    showPart(readAddress().part);
  };
  arrive();
  await taskDialog();
  addEventListener("popstate", () => (history.state === VISITED ? followAddress() : arrive()));
  addEventListener("resize", () => drawParts([]));
  document.documentElement.dataset.ready = "true";
  if (known(summary.version)) poll();
}

drawPage();
