// The page's evidence traces: each claim, followed back to the words that it cites.

/** @typedef {{via: string[], end: string, source: string, quote: string, span: number[], supports: boolean}} EvidencePath */
/**
 * @typedef {{subject: string, value: string, supported: boolean, recovered: boolean, contradicted: boolean,
 *   links_unquoted: number, misstated_by?: string[], paths: EvidencePath[]}} Claim
 */
/** @typedef {{sources?: {id: string, text: string}[]}} SourcedTask */

const CONTEXT_LETTERS = 180;

/** Spans count UTF-8 bytes, where a string counts UTF-16 units. @param {string} text @param {number[]} span */
function highlightedSpan(text, [start, end]) {
  const encoded = new TextEncoder().encode(text);
  /** @param {number} from @param {number} [to] */
  const slice = (from, to) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(encoded.subarray(from, to));
  const [before, after] = [[...slice(0, start)], [...slice(end)]];
  return el(
    "blockquote",
    before.length > CONTEXT_LETTERS && "…",
    before.slice(-CONTEXT_LETTERS).join(""),
    el("mark", slice(start, end)),
    after.slice(0, CONTEXT_LETTERS).join(""),
    after.length > CONTEXT_LETTERS && "…",
  );
}

/** @param {EvidencePath} path @param {SourcedTask} task */
function evidencePath(path, task) {
  const via = path.via.length > 0 && `Through ${path.via.join(" → ")}. `;
  if (path.end === "summary") return note(via, "Ends at a summary, which is no evidence.");
  if (path.end === "broken") return note(via, "Broken: it cites nothing that exists.");
  const quote = el("blockquote", path.quote);
  if (path.end !== "span") return [note(via, "This quote is not in ", code(path.source), ":"), quote];
  const source = task.sources?.find(({ id }) => id === path.source);
  const verdict = path.supports ? "supports the claim" : "does not support the claim";
  return [
    note(via, code(path.source), `, bytes ${path.span[0]}–${path.span[1]}, ${verdict}:`),
    known(source?.text) ? highlightedSpan(source.text, path.span) : quote,
  ];
}

/** @param {Claim[]} claims @param {SourcedTask} task */
function evidenceTrace(claims, task) {
  return claims.map((claim) =>
    el(
      "article.claim",
      el(
        "header",
        el("strong", `${claim.subject}: ${claim.value}`),
        claim.supported ? badge("good", "supported") : badge("bad", "unsupported"),
        claim.supported && !claim.recovered && badge("open", "a path is broken"),
        claim.links_unquoted > 0 && badge("open", `no support for ${count(claim.links_unquoted, "link")}`),
        claim.misstated_by && badge("bad", `misstated by ${claim.misstated_by.join(", ")}`),
        claim.contradicted && badge("bad", "contradicted"),
      ),
      claim.paths.map((path) => evidencePath(path, task)),
    ),
  );
}

/** @type {(row: Row, stored: Maybe<StoredTask>) => Claim[]} */
const claimsOf = (row, stored) => stored?.rows[row.row]?.details.evidence_trace ?? [];
/** @param {Claim} claim */
const hasSpan = (claim) => claim.paths.some((path) => path.end === "span");

/** @param {number} task */
async function tracesOfTask(task) {
  const stored = await loadTask(task);
  if (!stored) return leftOut();
  const traced = rowsOfTask(task).filter((row) => claimsOf(row, stored).length);
  if (!traced.length) return empty("No row of this task made a claim that could be traced.");
  const withSpansFirst = [...traced.filter((row) => claimsOf(row, stored).some(hasSpan)), ...traced];
  const menu = menuOf(
    "evidence-row",
    "Row",
    withSpansFirst.map((row) => String(row.row)),
    (row) => rowName(allRows[Number(row)]),
  );
  return chosenView([menu], (value) => {
    const row = allRows[Number(value)];
    return [
      el("p", `${rowName(row)} `, resultBadge(row), " ", link("Every call", { row: row.row, beside: null })),
      fixtureLabel(),
      el("div.claims", evidenceTrace(claimsOf(row, stored), stored.task)),
    ];
  });
}

async function evidenceBrowser() {
  // The metrics tell which tasks have traces, without unpacking any.
  const [recovered, unsupported] = await Promise.all(
    ["evidence_recoverability", "unsupported_claim_rate"].map(metricColumn),
  );
  const traced = allRows.filter((row) => known(recovered[row.row]) || known(unsupported[row.row]));
  if (!traced.length) return empty("No task of this run asks for claims with evidence.");
  const withSpansFirst = [...traced.filter((row) => recovered[row.row]), ...traced];
  const menu = menuOf(
    "evidence-task",
    "Task",
    withSpansFirst.map((row) => String(row.task)),
    (task) => taskIds[Number(task)],
  );
  return [
    note("Each claim, followed back to the words that it cites."),
    await chosenView([menu], (task) => tracesOfTask(Number(task))),
  ];
}

suite.parts.push(["evidence", "Evidence", "Evidence traces", evidenceBrowser]);
suite.rowFolds.push((row, stored) => {
  const claims = claimsOf(row, stored);
  return (
    claims.length > 0 &&
    fold(`Evidence for ${count(claims.length, "claim")}`, () => evidenceTrace(claims, stored?.task ?? {}))
  );
});
