// Each condition's pass rate within groups of tasks.

/** A cell's shade follows its rate, in tenths. @param {Row[]} rows @param {Changes} filters */
function totalCell(rows, filters) {
  if (!rows.length) return "–";
  const passes = rows.filter((row) => row.passed).length;
  const figures = [
    el("strong", `${Math.round((100 * passes) / rows.length)}%`),
    ` ${number(passes)}/${number(rows.length)}`,
  ];
  const node = link(figures, { ...withoutRowFilters(), ...filters }, "rows");
  node.classList.add("heat", `heat-${Math.round((10 * passes) / rows.length)}`);
  return node;
}

/** @param {string} field @param {Row[]} rows @param {string} across Another field, or "" for the conditions. */
function totalsTable(field, rows, across) {
  /** @param {string} name @param {Row} row */
  const valueOf = (name, row) => taskFields.get(name)?.[row.task] ?? "";
  /** @param {Row} row */
  const columnOf = (row) => (across ? valueOf(across, row) : sideName(row));
  const inOrder = new Intl.Collator("en", { numeric: true }).compare;
  const columns = across ? distinct(rows.map(columnOf)).sort(inOrder) : distinct(summary.sides.map(sideName));
  /** @param {string} title @param {Row[]} members @param {Changes} filters */
  const cellsOf = (title, members, filters) => {
    const cells = groupBy(members, columnOf);
    /** @param {string} column */
    const filtersOf = (column) =>
      across ? { side: sideName(members[0]), [`field-${across}`]: column } : { side: column };
    return [
      title,
      ...columns.map((column) => totalCell(cells.get(column) ?? [], { ...filters, ...filtersOf(column) })),
    ];
  };
  const groups = groupBy(rows, (row) => valueOf(field, row));
  const body = [...groups.keys()]
    .sort(inOrder)
    .map((value) => cellsOf(value, groups.get(value) ?? [], { [`field-${field}`]: value }));
  return table([` ${words(field)}`, ...columns.map((column) => `#${column}`)], [...body, cellsOf("All", rows, {})]);
}

async function totalsPart() {
  const [fields, scored] = [[...taskFields.keys()], allRows.filter((row) => row.passed !== null)];
  if (!fields.length)
    return empty("No field sorts these tasks into groups. A column such as `language` or `topic` would.");
  if (!scored.length) return empty("No row has a result yet.");
  const menus = [
    menuOf("by", "Group tasks by", fields, words),
    menuOf("across", "Columns", ["", ...(fields.length > 1 ? fields : [])], (field) =>
      field ? words(field) : "conditions",
    ),
  ];
  /** @param {string} field @param {string} across */
  const draw = (field, across) => {
    if (!across) return totalsTable(field, scored, "");
    return [...groupBy(scored, sideName)].map(([name, rows]) => [el("h4", name), totalsTable(field, rows, across)]);
  };
  return [
    await chosenView(menus, draw),
    wholeRowsNote(),
    note(
      "Rows passed, of those with a result. Small groups differ by chance, so take a difference here as a lead to test.",
      summary.is_judge_corrected && " These are the judge's own verdicts, without the correction.",
    ),
  ];
}
