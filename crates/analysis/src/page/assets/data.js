// The run's data. All but its summary is in packed blocks, which are unpacked when first needed.

/** @type {Summary} */
let summary;
/** @type {Receipt} */
let receipt;
/** @type {Manifest} */
let manifest;
/** @type {Findings} */
let records;
/** In the plan's order: by task, then by arm, then by repeat. @type {Row[]} */
let allRows = [];
/** @type {string[]} */
let taskIds = [];
/** Each field by which tasks can be grouped, with its value for each task. @type {Map<string, string[]>} */
let taskFields = new Map();
/** Null for a block that the page lacks. @type {(name: string) => Promise<any>} */
let block;

const WITHOUT_VERDICT = ["no verdict", "not run", "not needed"];

/** @param {Maybe<string>} text */
async function unpack(text) {
  if (!known(text)) return null;
  const binary = atob(text);
  const packed = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) packed[index] = binary.charCodeAt(index);
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/** @param {Document} page */
function blocksOf(page) {
  /** @type {Map<string, Maybe<string>>} */
  const packed = new Map();
  for (const node of page.querySelectorAll("script[data-block]")) {
    packed.set(node.getAttribute("data-block") ?? "", node.textContent);
  }
  const unpacked = new Map();
  return (/** @type {string} */ name) => {
    if (!unpacked.has(name)) unpacked.set(name, unpack(packed.get(name)));
    return unpacked.get(name);
  };
}

/** @param {number[]} results Each is a position in the summary's `results`. */
function rowsOf(results) {
  return results.map((position, row) => {
    const arm = Math.floor(row / manifest.repeats) % records.conditions.length;
    const { model, condition, budget, catalog_size } = records.conditions[arm];
    const result = summary.results[position];
    const passed = WITHOUT_VERDICT.includes(result) ? null : result === "passed";
    const [task, repeat] = [Math.floor(row / rowsPerTask()), row % manifest.repeats];
    return { row, task, arm, repeat, model, condition, budget, catalog_size, result, passed };
  });
}

/** Takes the data of this page, or of a newer copy of it. @param {Document} page */
async function loadRun(page) {
  const blocks = blocksOf(page);
  const [results, ids, fields] = await Promise.all(["result", "task-id", "task-fields"].map(blocks));
  summary = JSON.parse(page.getElementById("summary")?.textContent ?? "");
  ({ receipt, manifest } = summary);
  records = receipt.metric_records;
  [block, allRows, taskIds, taskFields] = [blocks, rowsOf(results), ids, new Map(fields)];
}

const rowsPerTask = () => records.conditions.length * manifest.repeats;
/** @param {number} task */
const rowsOfTask = (task) => allRows.slice(task * rowsPerTask(), (task + 1) * rowsPerTask());
/** By row: "answer" or "why". By task: "question", "context" or "expected". @type {(name: string) => Promise<Maybe<string>[]>} */
const texts = (name) => block(name);
/** By row. It is empty for a metric that no row has. @type {(metric: string) => Promise<Maybe<number>[]>} */
const metricColumn = async (metric) => (await block(`metric-${metricNames().indexOf(metric)}`)) ?? [];

/** Null where the task was left out of the page. @param {number} task @returns {Promise<Maybe<StoredTask>>} */
async function loadTask(task) {
  const position = (await block("task-block"))[task];
  return known(position) ? (await block(`tasks-${position}`))?.[task] : null;
}

/** Makes a test of whether a row, or its task, has the words sought. @param {string} sought */
async function rowSearch(sought) {
  /** @param {Maybe<string>} text */
  const plain = (text) => (text ?? "").normalize("NFKC").toLowerCase().replace(/\s+/g, " ");
  const phrase = plain(sought).trim();
  if (!phrase) return () => true;
  const [answers, reasons, ...ofTasks] = await Promise.all(
    ["answer", "why", "question", "context", "expected"].map(texts),
  );
  /** @param {Maybe<string>} text */
  const mentions = (text) => known(text) && plain(text).includes(phrase);
  const inTask = taskIds.map((id, task) => mentions(id) || ofTasks.some((column) => mentions(column[task])));
  return (/** @type {Row} */ row) => inTask[row.task] || mentions(answers[row.row]) || mentions(reasons[row.row]);
}
