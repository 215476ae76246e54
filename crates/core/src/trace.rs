//! A row as a tree of spans. Ids come from the row's identity, so a coordinator and its workers agree on them without
//! passing any, and the tree can be drawn again from a bundle.

use jiff::{SignedDuration, Timestamp};

use crate::Digest;
use crate::metric::{self, Metric};
use crate::row::RowRecord;
use crate::transcript::CallRecord;

const CHILD: &str = "child-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceId(pub u128);

impl TraceId {
    fn of(parts: [&str; 2]) -> Self {
        Self(Digest::of_parts(parts).0.first_chunk().copied().map_or(1, u128::from_be_bytes))
    }

    pub fn of_run(run_id: &str) -> Self {
        Self::of([run_id, "run"])
    }

    /// Every attempt at the row is in this trace.
    pub fn of_row(run_id: &str, index: u32) -> Self {
        Self::of([run_id, &index.to_string()])
    }

    pub fn span(self, name: &str) -> u64 {
        Digest::of_parts([&self.0.to_be_bytes(), name.as_bytes()]).seed()
    }

    pub fn root(self) -> u64 {
        self.span("root")
    }
}

impl std::fmt::Display for TraceId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    Attempt,
    /// One of the samples that fill a budget, or a phase or child of it.
    Step,
    Call(&'a CallRecord),
    Scoring,
}

#[derive(Clone, Debug)]
pub struct Span<'a> {
    pub id: u64,
    pub parent: u64,
    /// An attempt's is 1.
    pub depth: usize,
    pub name: String,
    pub start: Timestamp,
    pub end: Timestamp,
    pub part: Part<'a>,
}

fn after(start: Timestamp, milliseconds: f64) -> Timestamp {
    let duration = SignedDuration::try_from_secs_f64(milliseconds / 1000.0).unwrap_or_default();
    start.checked_add(duration).unwrap_or(start)
}

/// The steps above a call. Children run within the step that merges them, which is the next that is no child.
fn steps_above(calls: &[CallRecord], position: usize, has_samples: bool) -> Vec<String> {
    let first_step = |call: &CallRecord| call.step.split('/').next().unwrap_or("").to_owned();
    let call = &calls[position];
    let mut steps = Vec::from_iter(has_samples.then(|| format!("sample {}", call.sample)));
    if call.step.starts_with(CHILD) {
        let merge =
            calls[position..].iter().find(|later| later.sample == call.sample && !later.step.starts_with(CHILD));
        steps.push(merge.map_or("children".to_owned(), first_step));
    }
    steps.push(first_step(call));
    steps
}

/// The worker's spans for one attempt, each after its parent. `calls` are in the order in which they began.
pub fn attempt_spans<'a>(record: &RowRecord, calls: &'a [CallRecord]) -> Vec<Span<'a>> {
    let (trace, began) = (TraceId::of_row(&record.run_id, record.index), record.started_at);
    let id = |position: usize| trace.span(&format!("{}/{position}", record.lease));
    let worked = after(began, record.metrics.get(metric::WALL_TIME).and_then(Metric::value).unwrap_or(0.0));
    let end = record.finished_at.unwrap_or(worked).max(worked);
    let name = format!("attempt {}", record.attempt);
    let mut spans =
        vec![Span { id: id(0), parent: trace.root(), depth: 1, name, start: began, end, part: Part::Attempt }];
    let has_samples = calls.iter().any(|call| call.sample > 0);
    // Positions in `spans`, from the attempt down to the latest call's step.
    let mut open = vec![0];
    for (position, call) in calls.iter().enumerate() {
        let (queued, steps) = (after(began, call.started_ms), steps_above(calls, position, has_samples));
        let start = after(queued, call.waited_ms);
        let end = after(start, call.served_ms);
        let kept = open[1..].iter().zip(&steps).take_while(|(span, step)| spans[**span].name == **step).count();
        open.truncate(kept + 1);
        let new_steps = steps.into_iter().skip(kept).map(|name| (name, queued, Part::Step));
        for (name, start, part) in new_steps.chain([(format!("chat {}", call.model), start, Part::Call(call))]) {
            let parent = open.last().map_or(id(0), |parent| id(*parent));
            spans.push(Span { id: id(spans.len()), parent, depth: open.len() + 1, name, start, end, part });
            open.push(spans.len() - 1);
        }
        open.pop();
        open.iter().for_each(|span| spans[*span].end = spans[*span].end.max(end));
    }
    let (name, end) = ("score".to_owned(), spans[0].end);
    spans.push(Span { id: id(spans.len()), parent: id(0), depth: 2, name, start: worked, end, part: Part::Scoring });
    spans
}
