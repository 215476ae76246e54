// Pass rate against cost: a line for each condition, and the same figures as tables.

/** @typedef {Interval & {cost: number, passed: number, remark: string}} CostPoint */

/** A condition's points: one for each budget or, with a single budget, for each number of samples.
 * @param {Side[]} sides @returns {CostPoint[]} */
function costPoints(sides) {
  const curve = sides.length === 1 && records.curves.find((other) => isSameSide(other, sides[0]));
  const points = curve
    ? curve.points.map((point) => ({ ...point, remark: count(point.samples, "sample") }))
    : sides.map((side) => ({ ...side, remark: known(side.budget) ? `budget ${side.budget}` : "" }));
  const measured = points.flatMap(({ cost: spent, passed, ...rest }) =>
    known(spent) && known(passed) ? [{ ...rest, cost: spent, passed }] : [],
  );
  return measured.sort((a, b) => a.cost - b.cost);
}

function curvePlot() {
  const all = [...groupBy(summary.sides, lineName)].map(([name, sides]) => ({
    name,
    sides,
    points: costPoints(sides),
  }));
  const lines = all.filter(({ points }) => points.length);
  if (!lines.length) return empty("There is no condition with both a pass rate and a known cost.");
  const points = lines.flatMap((each) => each.points);
  const costs = points.map((point) => point.cost);
  const isLog = Math.min(...costs) > 0 && Math.max(...costs) > 10 * Math.min(...costs);
  const width = plotWidth();
  const [left, right, bottom] = [58, width - 22, width > NARROW ? 320 : 240];
  const x = isLog ? logAxis(costs, left, right) : axis([0, Math.max(...costs) * 1.05], left, right);
  const rates = present(points.flatMap((point) => [point.passed, point.ci_low, point.ci_high]));
  const y = axis([Math.max(0, Math.min(...rates) - 0.02), Math.min(1, Math.max(...rates) + 0.02)], bottom, 12);

  /** @param {{name: string, points: CostPoint[]}} each @param {number} index */
  const drawLine = ({ name, points: own }, index) => {
    const [{ ci_low: low, ci_high: high, passed }] = own;
    const start = x.at(own[0].cost);
    /** @param {CostPoint} point */
    const drawPoint = (point) => {
      const said = `${name}${point.remark && `, ${point.remark}`}: ${percent(point.passed)} for ${cost(point.cost)}`;
      return marker(x.at(point.cost), y.at(point.passed), index, own.length > 12 ? "minor" : "", said);
    };
    const alone = [
      line(start, y.at(passed), right, y.at(passed), "level"),
      known(low) && known(high) && line(start, y.at(low), start, y.at(high), "whisker"),
    ];
    const path = svg("polyline", { points: pointList(own.map((point) => [x.at(point.cost), y.at(point.passed)])) });
    return series(
      index,
      own.length > 1 ? [band(own, (point) => x.at(point.cost), y), path] : alone,
      own.map(drawPoint),
    );
  };
  const marks = [
    valueAxis("tasks passed", y, left, right, (tick) => tickValue("passed", tick)),
    bottomAxis(`${summary.cost.unit} a task${isLog ? " (log scale)" : ""}`, x, (left + right) / 2, bottom, number),
    lines.map(drawLine),
  ];
  const unmeasured = all.length - lines.length;
  return plot("Pass rate against cost", width, bottom + 48, marks, [
    legend(lines.map(({ name, sides }) => (known(sides[0].title) ? `${name}: ${sides[0].title}` : name))),
    "Higher and further left is better. Bands and upright lines are 95% intervals.",
    lines.some((each) => each.points.length === 1) && " A dotted line carries a single result across, to compare.",
    distinct(summary.sides.map((side) => side.model_id)).length > 1 &&
      summary.cost.unit.endsWith("tokens") &&
      " Tokens of different models are not the same cost.",
    unmeasured > 0 && ` Left out as unknown: ${count(unmeasured, "condition")}.`,
  ]);
}

function budgetTable() {
  const budgets = distinct(summary.sides.map((side) => side.budget));
  if (budgets.length === 1) {
    const body = summary.sides.map((side) => [
      sideName(side),
      percent(side.passed),
      rateRange(side) ?? "–",
      cost(side.cost),
    ]);
    return table(["Condition", "#Passed", "#95% interval", "#A task costs"], body);
  }
  /** @param {Maybe<Side>} side */
  const cell = (side) => {
    if (!side || !known(side.passed)) return "–";
    return [el("strong", percent(side.passed)), el("span.under", rateRange(side)), el("span.under", cost(side.cost))];
  };
  const body = [...groupBy(summary.sides, lineName)].map(([name, sides]) => [
    name,
    ...budgets.map((budget) => cell(sides.find((side) => side.budget === budget))),
  ]);
  return table(["Condition", ...budgets.map((budget) => (known(budget) ? `#Budget ${budget}` : "#No budget"))], body);
}

/** @param {Curve} curve */
function samplesTable(curve) {
  /** @param {CurvePoint} point */
  const cellsOf = (point) => [
    point.samples,
    cost(point.cost),
    percent(point.passed),
    rateRange(point) ?? "–",
    percent(point.pass_any),
    percent(point.pass_all),
  ];
  const headings = [
    "Samples",
    "#Cost",
    "#Chosen one passed",
    "#95% interval",
    "#Any passed (pass@k)",
    "#All passed (pass^k)",
  ];
  return fold(`${armName(curve)}, by number of samples`, () => table(headings, curve.points.map(cellsOf)));
}

function curvePart() {
  const leads = records.frontier.map((lead) => `${lineName(lead)} from ${cost(lead.from_cost)}`);
  return [
    curvePlot(),
    leads.length > 1 && el("p", `The best at each cost, by the means alone: ${leads.join(", then ")}.`),
    el("h3", manifest.budgets.length > 1 ? "Conditions by budget" : "Each condition, with all that it spent"),
    budgetTable(),
    records.curves.map(samplesTable),
  ];
}
