//! The spans of rows and runs, with their attributes.

use std::time::SystemTime;

use jiff::Timestamp;
use opentelemetry::trace::{Link, SpanContext, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry::{Array, InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks, SpanProcessor};
use rtin_core::metric::{self, Metric};
use rtin_core::model::Finish;
use rtin_core::pin::Pin;
use rtin_core::row::{Outcome, RowRecord};
use rtin_core::trace::{Part, TraceId, attempt_spans};
use rtin_core::transcript::CallRecord;
use serde_json::json;

use crate::names;
use crate::traces::tracer_for;

fn context(trace: TraceId, id: u64) -> SpanContext {
    SpanContext::new(trace.0.into(), id.into(), TraceFlags::SAMPLED, false, TraceState::default())
}

fn system_time(time: Timestamp) -> SystemTime {
    time.try_into().unwrap_or(SystemTime::UNIX_EPOCH)
}

/// A root has 0 for its parent.
fn span(trace: TraceId, [id, parent]: [u64; 2], name: String, [start, end]: [Timestamp; 2]) -> SpanData {
    SpanData {
        span_context: context(trace, id),
        parent_span_id: parent.into(),
        parent_span_is_remote: false,
        span_kind: SpanKind::Internal,
        name: name.into(),
        start_time: system_time(start),
        end_time: system_time(end.max(start)),
        attributes: Vec::new(),
        dropped_attributes_count: 0,
        events: SpanEvents::default(),
        links: SpanLinks::default(),
        status: Status::Unset,
        instrumentation_scope: InstrumentationScope::builder("rtinctl").with_version(env!("CARGO_PKG_VERSION")).build(),
    }
}

fn count(name: &'static str, count: Option<u64>) -> Option<KeyValue> {
    Some(KeyValue::new(name, i64::try_from(count?).ok()?))
}

/// A reason's message may quote a prompt, so only its code is sent.
fn describe_row(span: &mut SpanData, record: &RowRecord) {
    let row = &record.row;
    let texts = [
        ("rtin.run.id", Some(record.run_id.clone())),
        ("rtin.row.model", Some(row.model.clone())),
        ("rtin.row.task_id", Some(row.task_id.clone())),
        ("rtin.row.condition", Some(row.condition.clone())),
        ("rtin.row.budget", row.budget.clone()),
        ("rtin.row.outcome", Some(record.outcome.name().to_owned())),
    ];
    span.attributes.extend(texts.into_iter().filter_map(|(name, text)| Some(KeyValue::new(name, text?))));
    span.attributes.extend(count("rtin.row.index", Some(record.index.into())));
    let passed = record.metrics.get(metric::PASSED).and_then(Metric::count);
    span.attributes.extend(passed.map(|passed| KeyValue::new("rtin.row.passed", passed == 1)));
    if let Some(reason) = record.reason.as_ref().filter(|_| record.outcome == Outcome::Error) {
        span.attributes.push(KeyValue::new(names::ERROR_TYPE, reason.code.clone()));
        span.status = Status::error(reason.code.clone());
    }
}

fn describe_call(span: &mut SpanData, call: &CallRecord, pin: Option<&Pin>, captures_messages: bool) {
    let (request, attributes) = (&call.request, &mut span.attributes);
    span.span_kind = SpanKind::Client;
    attributes.extend([
        KeyValue::new(names::OPERATION, "chat"),
        KeyValue::new(names::PROVIDER, pin.map_or(String::new(), |pin| pin.runtime.clone())),
        KeyValue::new(names::MODEL, pin.map_or(&call.model, |pin| &pin.model_id).clone()),
        KeyValue::new(names::MAX_TOKENS, i64::from(request.max_tokens)),
        KeyValue::new(names::TEMPERATURE, request.temperature),
        KeyValue::new(names::SEED, i64::from(request.seed)),
        KeyValue::new("rtin.call.step", call.step.clone()),
        KeyValue::new("rtin.call.waited_ms", call.waited_ms),
    ]);
    let message =
        |role: serde_json::Value, text: &str| json!({"role": role, "parts": [{"type": "text", "content": text}]});
    if captures_messages {
        let messages: Vec<_> =
            request.prompt.messages.iter().map(|turn| message(json!(turn.role), &turn.content)).collect();
        attributes.push(KeyValue::new(names::INPUT_MESSAGES, json!(messages).to_string()));
    }
    let Some(reply) = &call.completion else {
        attributes.push(KeyValue::new(names::ERROR_TYPE, "no_completion"));
        span.status = Status::error("the call gave no completion");
        return;
    };
    let finish = if reply.finish == Finish::Length { "length" } else { "stop" };
    attributes.push(KeyValue::new(names::FINISH_REASONS, Value::Array(Array::String(vec![finish.into()]))));
    if let Some(usage) = reply.usage {
        let counts = [
            count(names::INPUT_TOKENS, Some(usage.input_tokens)),
            count(names::OUTPUT_TOKENS, Some(usage.output_tokens)),
            count(names::CACHED_TOKENS, usage.cached_tokens),
            count(names::REASONING_TOKENS, usage.reasoning_tokens),
        ];
        attributes.extend(counts.into_iter().flatten());
    }
    if captures_messages {
        let mut written = message("assistant".into(), &reply.text);
        written["finish_reason"] = finish.into();
        attributes.push(KeyValue::new(names::OUTPUT_MESSAGES, json!([written]).to_string()));
    }
}

/// The worker's part of a row's trace. `pin_of` finds a model's pin by its name in the manifest.
pub fn attempt<'a>(record: &RowRecord, calls: &[CallRecord], worker: &str, pin_of: impl Fn(&str) -> Option<&'a Pin>) {
    let trace = TraceId::of_row(&record.run_id, record.index);
    let Some(tracer) = tracer_for(trace) else { return };
    for span_of_row in attempt_spans(record, calls) {
        let mut data =
            span(trace, [span_of_row.id, span_of_row.parent], span_of_row.name, [span_of_row.start, span_of_row.end]);
        match span_of_row.part {
            Part::Attempt => {
                describe_row(&mut data, record);
                data.attributes.push(KeyValue::new("rtin.worker", worker.to_owned()));
                data.parent_span_is_remote = true;
            }
            Part::Call(call) => describe_call(&mut data, call, pin_of(&call.model), tracer.captures_messages),
            Part::Step | Part::Scoring => {}
        }
        tracer.processor.on_end(data);
    }
}

/// The coordinator's part, once an attempt is durable. `row_began` is given when the attempt ended its row.
pub fn commit(record: &RowRecord, received: Timestamp, row_began: Option<Timestamp>) {
    let (trace, now) = (TraceId::of_row(&record.run_id, record.index), Timestamp::now());
    let Some(tracer) = tracer_for(trace) else { return };
    let id = trace.span(&format!("{}/commit", record.lease));
    tracer.processor.on_end(span(trace, [id, trace.root()], "commit".into(), [received, now]));
    if let Some(began) = row_began {
        let mut root =
            span(trace, [trace.root(), 0], format!("row {}", record.row.condition), [began.min(received), now]);
        describe_row(&mut root, record);
        let run = TraceId::of_run(&record.run_id);
        root.links.links.push(Link::with_context(context(run, run.root())));
        tracer.processor.on_end(root);
    }
}

/// The span that each of the run's rows links to.
pub fn run(run_id: &str, name: &str, began: Timestamp, result_state: &str) {
    let trace = TraceId::of_run(run_id);
    let Some(tracer) = crate::traces::tracer() else { return };
    let mut root = span(trace, [trace.root(), 0], format!("run {name}"), [began, Timestamp::now()]);
    root.attributes = vec![
        KeyValue::new("rtin.run.id", run_id.to_owned()),
        KeyValue::new("rtin.run.result_state", result_state.to_owned()),
    ];
    tracer.processor.on_end(root);
}
