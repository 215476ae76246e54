// The tasks on which two conditions disagree, with both replies side by side.

const DISAGREEMENTS_PER_PAGE = 4;

/** The share of a task's repeats that an arm passed, with its rows that have a verdict. @param {number} task @param {number} arm */
function outcomeOf(task, arm) {
  const first = task * rowsPerTask() + arm * manifest.repeats;
  const rows = allRows.slice(first, first + manifest.repeats).filter((row) => row.passed !== null);
  return { rows, share: rows.filter((row) => row.passed).length / rows.length };
}

/** Counts the tasks on which two arms agree, and gives the others. Each shows a row that passed beside one that failed.
 * @param {number[]} arms */
function compareArms(arms) {
  /** @type {{level: number, differing: {winner: number, rows: Row[], shares: number[]}[]}} */
  const found = { level: 0, differing: [] };
  for (let task = 0; task < taskIds.length; task++) {
    const outcomes = arms.map((arm) => outcomeOf(task, arm));
    if (outcomes.some((outcome) => !outcome.rows.length)) continue;
    const shares = outcomes.map((outcome) => outcome.share);
    if (shares[0] === shares[1]) {
      found.level++;
      continue;
    }
    const winner = shares[0] > shares[1] ? 0 : 1;
    const rows = outcomes.map(({ rows: own }, side) => own.find((row) => row.passed === (side === winner)) ?? own[0]);
    found.differing.push({ winner, rows, shares });
  }
  return found;
}

/** @param {{rows: Row[], shares: number[]}} disagreement */
async function disagreementCard({ rows, shares }) {
  const [{ task }] = rows;
  const stored = await loadTask(task);
  const replies = rows.map(async (row, side) => {
    const repeats = manifest.repeats > 1 && note(`${percent(shares[side])} of its repeats passed.`);
    return el(
      "div.reply",
      el("header", el("strong", rowName(row)), resultBadge(row)),
      repeats,
      await replyView(row, stored),
    );
  });
  return el(
    "article.card",
    el(
      "header",
      el("strong", "Task ", code(taskIds[task])),
      fixtureLabel(),
      link("Every call", { row: rows[0].row, beside: rows[1].row }),
    ),
    await questionView(task),
    el("div.replies", await Promise.all(replies)),
  );
}

/** The arms that the answer is about come first. */
function armMenus() {
  const arms = records.conditions;
  const [pair] = records.views;
  const usual = pair
    ? [pair, { model: pair.baseline_model, condition: pair.baseline, budget: pair.baseline_budget }]
    : [arms[1], arms[0]];
  return (summary.compared.length ? summary.compared : usual).map((side, position) => {
    const order = [arms.findIndex((arm) => isSameSide(arm, side)), ...arms.keys()].map(String);
    return menuOf(["first", "second"][position], ["Compare", "With"][position], order, (arm) =>
      armName(arms[Number(arm)]),
    );
  });
}

async function disagreementsPart() {
  if (records.conditions.length < 2) return empty("This run has one condition, so there is nothing to set beside it.");
  /** @type {Menu} */
  const winner = {
    key: "won",
    title: "Show",
    choices: [
      ["", "all"],
      ["first", "where the first did better"],
      ["second", "where the second did better"],
    ],
  };
  const [menus, firstPage] = [armMenus(), { "task-page": null }];
  const view = await addressedView(["first", "second", "won", "task-search", "task-page"], async () => {
    const arms = menus.map((menu) => Number(chosen(menu)));
    if (arms[0] === arms[1]) return empty("Choose two different conditions.");
    const [{ level, differing }, isSought] = [compareArms(arms), await rowSearch(param("task-search"))];
    const [first, second] = arms.map((arm, side) => {
      const wins = differing.filter((each) => each.winner === side).length;
      return `${armName(records.conditions[arm])} did better on ${count(wins, "task")}`;
    });
    const wanted = ["first", "second"].indexOf(chosen(winner));
    const shown = differing.filter((each) => (wanted < 0 || each.winner === wanted) && each.rows.some(isSought));
    return [
      el("p.tally", `${first}, and ${second}. They did the same on ${number(level)}.`, fixtureLabel()),
      wholeRowsNote(),
      differing.length > 0 &&
        (await paged("task-page", shown, DISAGREEMENTS_PER_PAGE, "task", (page) =>
          Promise.all(page.map(disagreementCard)),
        )),
    ];
  });
  return [
    el(
      "div.controls",
      [...menus, winner].map((menu) => chooser(menu, firstPage)),
      searchBox("task-search", firstPage),
    ),
    view,
  ];
}
