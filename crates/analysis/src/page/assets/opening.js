// The first screen: what was compared, what each side scored and cost, and the verdict.

const MOST_CARDS = 6;
const PROMPT_LETTERS = 160;

/** @type {Record<string, Tone>} */
const CONCLUSION_TONES = {
  holds: "good",
  refuted: "bad",
  negligible: "plain",
  scores_only: "plain",
  fixture: "plain",
  invalid: "stopped",
  cancelled: "stopped",
  no_results: "stopped",
};

/** The rate as a bar, with its interval across its end. @param {Side} side */
function rateBar({ passed, ci_low: low, ci_high: high }) {
  if (!known(passed)) return null;
  return svg(
    "svg",
    { class: "bar", viewBox: "0 0 100 6", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("rect", { width: 100, height: 6, class: "track" }),
    svg("rect", { width: passed * 100, height: 6, class: "level" }),
    known(low) &&
      known(high) &&
      svg("rect", { x: low * 100, y: 2, width: (high - low) * 100, height: 2, class: "range" }),
  );
}

/** A long prompt is shown from just before it parts from the others. @param {string} text @param {string[]} others */
function differingPart(text, others) {
  let same = 0;
  while (same < text.length && others.every((other) => other[same] === text[same])) same++;
  const start = text.length > PROMPT_LETTERS ? text.lastIndexOf(" ", Math.max(0, same - 40)) + 1 : 0;
  return shorten(start > 0 && same > 40 ? `…${text.slice(start)}` : text, PROMPT_LETTERS);
}

/** The side's mean of what the first hypothesis is about, where that is not the pass rate. @param {Side} side */
function claimedMetric(side) {
  const metric = records.hypotheses[0]?.metric ?? "passed";
  const [arm, ...others] = records.conditions.filter((each) => isSameSide(each, side));
  const mean = metric !== "passed" && !others.length ? arm.metrics[metric]?.mean : null;
  return known(mean) && el("p.cost", `${metricName(metric)}: ${metricValue(metric, mean)}`);
}

/** @param {Side} side @param {Side[]} shown @param {string | false} role */
function sideCard(side, shown, role) {
  /** Only what tells the sides apart is worth the room. @param {"system" | "prompt"} key @param {string} title */
  const template = (key, title) =>
    shown.some((other) => other[key] !== side[key]) &&
    el(
      "p.template",
      `${title}: `,
      known(side[key])
        ? el(
            "q",
            differingPart(
              side[key],
              shown.map((other) => other[key] ?? ""),
            ),
          )
        : key === "prompt"
          ? "the task as it is"
          : "none",
    );
  const range = rateRange(side);
  return el(
    "article.side",
    el("header", el("h2", armName(side), known(side.title) && `: ${side.title}`), role && el("span.note", role)),
    el(
      "p.rate",
      known(side.passed) ? [el("strong", percent(side.passed)), " passed"] : "No result yet",
      fixtureLabel(),
    ),
    rateBar(side),
    known(side.passed) && [
      note(range ? `likely ${range}, on ` : "on ", count(side.tasks, "task")),
      el("p.cost", cost(side.cost), known(side.cost) && " a task"),
      claimedMetric(side),
    ],
    known(side.judged_samples) &&
      note(`With ${count(side.judged_samples, "sample")} a task, averaged over those drawn.`),
    el(
      "p.what",
      side.description,
      shown.some((other) => other.model_id !== side.model_id) && ` Model: ${side.model_id}.`,
    ),
    template("system", "System prompt"),
    template("prompt", "Prompt"),
  );
}

/** For figures of whole rows, where the verdict took only some of a side's samples. */
function wholeRowsNote() {
  const names = summary.compared.filter((side) => known(side.judged_samples)).map(sideName);
  return (
    names.length > 0 &&
    note(
      `Here ${names.join(" and ")} chose among all the samples drawn. The answer at the top may take fewer, to bring the costs level, and splits tied votes.`,
    )
  );
}

function sideCards() {
  const { compared, sides } = summary;
  const shown = compared.length ? compared : sides.slice(0, MOST_CARDS);
  const cards = shown.map((side, index) => sideCard(side, shown, compared.length > 0 && ["tested", "baseline"][index]));
  return el("div.sides", cards);
}

// The conditions that have no card, a line each.
function otherSides() {
  const { compared, sides } = summary;
  const rest = compared.length
    ? sides.filter((side) => !compared.some((card) => isSameSide(card, side)))
    : sides.slice(MOST_CARDS);
  /** @param {Side} side */
  const cellsOf = (side) => [
    el("strong", armName(side)),
    percent(side.passed),
    cost(side.cost),
    side.title ?? side.description,
  ];
  return rest.length > 0 && table(["Also run", "#Passed", "#A task costs", "What it is"], rest.map(cellsOf));
}

function opening() {
  const { conclusion, label: verdict, headline, difference: found, contrast, advice, basis } = summary.answer;
  const [limits, others] = [receipt.known_limitations.length, summary.answer.other_verdicts];
  return [
    el("p.eyebrow", badge(CONCLUSION_TONES[conclusion] ?? "open", verdict), " ", el("strong", receipt.name)),
    el("h1", headline),
    known(advice) && el("p.lead", withCode(advice)),
    known(others) && el("p", others, " ", partLink("See each one", "comparison"), "."),
    sideCards(),
    el("p.lead", present([found, contrast]).join(" ")),
    el("p", basis, limits > 0 && [" Read its ", partLink(count(limits, "caveat"), "limitations"), "."]),
    otherSides(),
  ];
}
