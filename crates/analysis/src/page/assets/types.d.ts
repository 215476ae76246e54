// The shapes of the page's data, as far as its scripts read them. schemas/ has the receipt in full.

type Maybe<T> = T | null | undefined;
/** What an element may be given. Null and false are skipped, so that a child can be conditional. */
type Child = Node | string | number | false | null | undefined | Child[];
type Tone = "good" | "bad" | "open" | "plain" | "stopped";
/** A menu's choices: each is a value for the address, and its label. */
type Choices = [string, string][];
interface Menu {
  key: string;
  title: string;
  choices: Choices;
}
interface Scale {
  ticks: number[];
  at: (value: number) => number;
}
/** A section: its id, its name in the navigation if it has one, its heading, and what draws it. */
type Part = [string, string | null, string, () => Child | Promise<Child>];

interface Setting {
  model: string;
  condition: string;
  budget: Maybe<string>;
  catalog_size?: Maybe<number>;
}
interface Interval {
  ci_low?: Maybe<number>;
  ci_high?: Maybe<number>;
}
interface Pair extends Setting {
  baseline: string;
  baseline_model: string;
  baseline_budget: Maybe<string>;
}
interface MetricSummary extends Interval {
  n: number;
  mean: Maybe<number>;
  sd?: number;
  reason?: string;
}
interface Arm extends Setting {
  metrics: Record<string, MetricSummary | undefined>;
}
interface Comparison extends Pair, Interval {
  metric: string;
  n: number;
  estimate: number;
  method: string;
  exploratory: boolean;
}
interface ForestEntry extends Comparison {
  name: string;
  remark: string;
  margins: number[];
}
interface Hypothesis extends Pair, Interval {
  metric: string;
  direction: string;
  margin: number;
  view: string;
  verdict: string;
  reason: string;
  confidence: number;
  estimate: Maybe<number>;
}
interface CostView {
  status: string;
  metric: string;
  condition_mean: Maybe<number>;
  baseline_mean: Maybe<number>;
}
interface Views extends Pair {
  differences: string[];
  compute: CostView;
  memory: CostView;
}
interface CurvePoint extends Interval {
  samples: number;
  cost: Maybe<number>;
  passed: number;
  pass_any: number;
  pass_all: number;
}
interface Curve extends Setting {
  points: CurvePoint[];
}
interface Spending {
  attempts: number;
  lost_attempts: number;
  at_least: boolean;
  model_invocations: Maybe<number>;
  input_tokens_total: Maybe<number>;
  output_tokens_total: Maybe<number>;
  estimated_cost_usd: Maybe<number>;
}
interface RatingNote extends Setting {
  rater: string;
  row: number;
  task_id: string;
  score: number;
  note: string;
}
interface Ratings {
  question: string;
  scale: string[];
  raters: string[];
  ratings: number;
  rows: number;
  rows_rated_twice: number;
  disagreements: number;
  alpha: Maybe<number>;
  conditions: (Setting & { n: number; mean: number })[];
  notes?: RatingNote[];
}
interface JudgeAgreement extends Setting {
  labels: number;
  agreement: Maybe<number>;
  kappa: Maybe<number>;
  uncorrected: Maybe<number>;
}
interface Findings {
  tasks: number;
  clusters: number;
  rows: Record<string, number>;
  conditions: Arm[];
  comparisons: Comparison[];
  views: Views[];
  hypotheses: Hypothesis[];
  totals: Spending & { waste: Spending };
  curves: Curve[];
  frontier: { model: string; condition: string; from_cost: number; passed: number }[];
  ratings?: Ratings;
  judge_agreement?: JudgeAgreement[];
}
interface Model {
  name: string;
  id: string;
  commit: Maybe<string>;
  temperature: Maybe<number>;
  max_output_tokens: number;
  context_tokens: Maybe<number>;
  pin?: Maybe<Record<string, string>>;
}
interface Receipt {
  name: string;
  run_id: string;
  result_state: string;
  result_reason: string;
  ending: Maybe<string>;
  started_at: string;
  finished_at: Maybe<string>;
  metric_records: Findings;
  known_limitations: string[];
  invalid_conditions_checked: { number: number; condition: string; status: string; detail: string }[];
  reviews?: { reviewer: string; at: string; note: string; key: string }[];
  earlier_runs: Maybe<{ run_id: string; name: string; result_state: string; other_prompts: boolean }[]>;
  model_and_runtime: Model[];
  environment: unknown;
  configuration_digest: string;
  environment_digest: string;
  raw_artifact_refs: { ledger_head: { digest: string } };
  previous_receipt: Maybe<string>;
  suite_id: string;
  suite_version: string;
  commit: Maybe<string>;
}
interface Budget {
  name: string;
  total_tokens: Maybe<number>;
  output_tokens?: number;
  model_invocations: Maybe<number>;
  peak_memory_bytes: Maybe<number>;
  spend: string;
}
interface Manifest {
  seed: string;
  repeats: number;
  models: Model[];
  conditions: { label: string; model?: string }[];
  budgets: Budget[];
  catalog_sizes: number[];
  metrics: { name: string; scale: string; absent: string }[];
  disclosures: string[];
  protocol: unknown;
  corpus: { source: string; split: Maybe<string>; digest: string };
}
interface Answer {
  conclusion: string;
  label: string;
  headline: string;
  difference: Maybe<string>;
  contrast: Maybe<string>;
  advice: Maybe<string>;
  other_verdicts: Maybe<string>;
  basis: string;
}
interface Side extends Setting, Interval {
  title: Maybe<string>;
  description: string;
  model_id: string;
  prompt: Maybe<string>;
  system: Maybe<string>;
  passed: Maybe<number>;
  tasks: number;
  cost: Maybe<number>;
  judged_samples: Maybe<number>;
}
interface Summary {
  receipt: Receipt;
  receipt_digest: Maybe<string>;
  manifest: Manifest;
  answer: Answer;
  is_fixture: boolean;
  sides: Side[];
  compared: Side[];
  cost: { metric: string; unit: string };
  is_judge_corrected: boolean;
  results: string[];
  workers: Record<string, number>;
  updated_at: string;
  version: Maybe<string>;
  prompts: Record<string, string>;
  reproduce: string[];
}
/** What `rtinctl view` says besides the page. */
interface LiveStatus {
  version: string;
  notes: string[];
  history: (Interval & { tasks: number; estimate: number })[];
  metric: string;
  workers: Maybe<{ name: string; state: string; leased_rows: number }[]>;
}

interface Row extends Setting {
  row: number;
  task: number;
  arm: number;
  repeat: number;
  result: string;
  passed: boolean | null;
}
interface ToolRequest {
  name: string;
  arguments: string;
}
interface Message {
  role: string;
  content: string;
  tool_call?: ToolRequest;
}
interface Call {
  step: string;
  sample: number;
  model: string;
  served_ms: number;
  error: Maybe<string>;
  request: { earlier_messages: number; new_messages: Message[]; tool_count: number };
  completion: Maybe<{
    text: string;
    reasoning?: Maybe<string>;
    refusal?: Maybe<string>;
    tool_calls?: ToolRequest[];
    usage?: Maybe<{ input_tokens: number; output_tokens: number }>;
  }>;
}
interface Transcript {
  details: Record<string, any>;
  why: string;
  abridged: Maybe<{ output: Maybe<string>; calls: Call[] }>;
}
/** A task's frozen line, and the transcript of each of its rows by the row's number. */
interface StoredTask {
  task: Record<string, any>;
  rows: Record<string, Transcript | undefined>;
}
