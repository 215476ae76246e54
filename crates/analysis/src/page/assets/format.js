// Numbers and names as the page shows them.

/** @param {string} identifier */
const words = (identifier) => identifier.replaceAll("_", " ");
/** @param {string} text @param {number} length */
const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
/** @param {string} text */
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?…]$/.test(text) ? "" : ".");
/** Our own sentences put names in backticks. @param {string} text */
const withCode = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part));
/** @param {Maybe<string>} time */
const moment = (time) => (known(time) ? `${time.slice(0, 19).replace("T", " ")} UTC` : null);

/** @param {Intl.NumberFormatOptions} options */
const numberFormat = (options) => new Intl.NumberFormat("en-US", options).format;
const wholeNumber = numberFormat({ maximumFractionDigits: 0 });
const threeDigits = numberFormat({ maximumSignificantDigits: 3 });
const oneDecimal = numberFormat({ minimumFractionDigits: 1, maximumFractionDigits: 1 });

/** @param {Maybe<number>} value */
function number(value) {
  if (!known(value)) return UNKNOWN;
  return (Math.abs(value) >= 100 ? wholeNumber : threeDigits)(value);
}

/** @param {number} n @param {string} noun */
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
/** @param {Maybe<number>} rate */
const percent = (rate) => (known(rate) ? `${oneDecimal(rate * 100)}%` : UNKNOWN);
/** @param {number} size */
const byteUnit = (size) => Math.max(0, Math.min(4, Math.floor(Math.log2(Math.abs(size) || 1) / 10)));

/** @param {Maybe<number>} size */
function bytes(size) {
  if (!known(size)) return UNKNOWN;
  const unit = byteUnit(size);
  return `${number(size / 1024 ** unit)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

/** In the study's unit. @param {Maybe<number>} value */
function cost(value) {
  if (!known(value)) return "cost unknown";
  return summary.cost.unit === "dollars" ? `$${number(value)}` : `${number(value)} ${summary.cost.unit}`;
}

/** Null where there is no interval, or it is a point, which would read as certainty. @param {Interval} interval */
const rateRange = ({ ci_low: low, ci_high: high }) =>
  known(low) && known(high) && low < high ? `${percent(low)} to ${percent(high)}` : null;

/** @param {string} metric */
const metricSpec = (metric) => manifest.metrics.find((spec) => spec.name === metric);
const metricNames = () => manifest.metrics.map((spec) => spec.name);
/** @param {string} metric */
const isRate = (metric) => (metricSpec(metric)?.scale ?? "amount") !== "amount";
const METRIC_NAMES = new Map([
  ["passed", "pass rate"],
  ["peak_kv_bytes", "peak KV cache"],
  ["peak_needed_bytes", "peak memory needed"],
]);
/** @param {string} metric */
const metricName = (metric) => METRIC_NAMES.get(metric) ?? words(metric);

/** @param {string} metric @param {Maybe<number>} value */
function metricValue(metric, value) {
  if (isRate(metric)) return percent(value);
  return metric.endsWith("_bytes") ? bytes(value) : number(value);
}

/** Rates differ by percentage points. @param {string} metric @param {Maybe<number>} value */
function difference(metric, value) {
  if (!known(value)) return UNKNOWN;
  const size = isRate(metric) ? oneDecimal(Math.abs(value) * 100) : metricValue(metric, Math.abs(value));
  return `${value > 0 ? "+" : value < 0 ? "−" : ""}${size}`;
}

/** The model, where the condition runs on several. @param {{model: string, condition: string}} record */
const modelOf = ({ model, condition }) =>
  summary.sides.some((side) => side.condition === condition && side.model !== model) && model;

/** What a record was run under, leaving out whatever the whole study shares. @param {Setting} record */
function settingOf(record) {
  return present([
    modelOf(record),
    known(record.budget) && manifest.budgets.length > 1 && `budget ${record.budget}`,
    known(record.catalog_size) && manifest.catalog_sizes.length > 1 && `${number(record.catalog_size)} tools`,
  ]);
}

/** @param {Setting} record */
const armName = (record) => [record.condition, ...settingOf(record)].join(" · ");
/** A condition on one model and budget, whatever its catalog. @param {Setting} record */
const sideName = ({ model, condition, budget }) => armName({ model, condition, budget });
/** @param {Row} row */
const rowName = (row) => armName(row) + (manifest.repeats > 1 ? ` · repeat ${row.repeat}` : "");
/** A condition on one model, whatever its budget. @param {{model: string, condition: string}} record */
const lineName = (record) => present([record.condition, modelOf(record)]).join(" · ");
/** @param {Setting} a @param {Setting} b */
const isSameSide = (a, b) => a.model === b.model && a.condition === b.condition && a.budget === b.budget;

/** The baseline's own model and budget are named where they are not the condition's. @param {Pair} pair */
function pairName(pair) {
  const model =
    pair.baseline_model !== pair.model && pair.baseline_model !== pair.baseline && ` on ${pair.baseline_model}`;
  const budget = pair.baseline_budget !== pair.budget && ` at ${pair.baseline_budget ?? "no budget"}`;
  return present([`${pair.condition} − ${pair.baseline}`, model, budget]).join("");
}

/** @param {Row} row */
function resultBadge(row) {
  if (row.passed) return badge("good", row.result);
  return badge(row.result === "error" || row.passed === null ? "open" : "bad", row.result);
}
