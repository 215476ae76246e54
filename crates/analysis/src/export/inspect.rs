//! Version 2 of Inspect's JSON log. A sample is a task under one arm, an epoch is a repeat, and each arm has a score.

use std::io::Write;

use rtin_core::manifest::Row;
use rtin_core::metric;
use rtin_core::model::{Message, Speaker};
use rtin_core::transcript::CallRecord;
use rtin_ledger::event::Ending;
use serde_json::{Value, json};

use super::fields::row_fields;
use crate::AnalysisError;
use crate::report::Report;
use crate::stored::{Stored, Winner};

fn arm_name(model: &str, condition: &str, budget: &Option<String>, size: Option<u32>) -> String {
    let parts = [Some(condition.to_owned()), budget.clone(), size.map(|size| size.to_string()), Some(model.to_owned())];
    parts.into_iter().flatten().collect::<Vec<_>>().join("/")
}

fn header(stored: &Stored, report: &Report) -> Value {
    let (manifest, run, findings) = (stored.state().manifest(), &stored.table.run, &report.findings);
    let model = report
        .models
        .first()
        .map(|record| format!("{}/{}", record.pin.as_ref().map_or("unpinned", |pin| &pin.runtime), record.spec.id));
    let scores = findings.conditions.iter().filter_map(|arm| {
        let accuracy = json!({"name": "accuracy", "value": arm.metrics.get(metric::PASSED)?.mean?});
        let name = arm_name(&arm.model, &arm.condition, &arm.budget, arm.catalog_size);
        Some(json!({"name": name, "scorer": metric::PASSED, "metrics": {"accuracy": accuracy}}))
    });
    json!({
        "version": 2,
        "status": match report.ending {
            Some(Ending::Finished) => "success",
            Some(Ending::Cancelled) => "cancelled",
            None => "started",
        },
        "eval": {
            "eval_id": report.run_id,
            "run_id": report.run_id,
            "created": run.started_at,
            "task": if report.uses_fixture() { format!("{} (fixture, not model performance)", report.name) } else { report.name.clone() },
            "task_id": report.run_id,
            "dataset": {"name": manifest.corpus.source, "samples": findings.rows.planned() / u64::from(manifest.repeats)},
            "model": model,
            "config": {"epochs": manifest.repeats},
            "metadata": {
                "result_state": report.result_state,
                "receipt_digest": report.receipt_digest,
                "known_limitations": report.known_limitations,
            },
        },
        "results": {
            "total_samples": findings.rows.planned(),
            "completed_samples": findings.rows.results(),
            "scores": scores.collect::<Vec<_>>(),
        },
        "stats": {"started_at": run.started_at, "completed_at": run.updated_at},
    })
}

fn message(Message { role, content, tool_call }: &Message) -> Value {
    match (role, tool_call) {
        (Speaker::Tool, Some(call)) => json!({"role": role, "content": content, "tool_call_id": call.id}),
        (_, Some(call)) => json!({"role": role, "content": format!("{content}\n{} {}", call.name, call.arguments)}),
        _ => json!({"role": role, "content": content}),
    }
}

fn reply(call: &CallRecord) -> Option<Value> {
    Some(json!({"role": "assistant", "content": call.completion.as_ref()?.text}))
}

fn event(call: &CallRecord, began: jiff::Timestamp) -> Value {
    let usage = call.completion.as_ref().and_then(|completion| completion.usage).map(|usage| {
        json!({"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "total_tokens": usage.total()})
    });
    let choices: Vec<_> = reply(call).map(|message| json!({"message": message})).into_iter().collect();
    json!({
        "event": "model",
        "timestamp": began.checked_add(jiff::SignedDuration::from_millis(call.started_ms as i64)).unwrap_or(began),
        "working_start": call.started_ms / 1000.0,
        "model": call.model,
        "role": call.step,
        "input": call.request.prompt.messages.iter().map(message).collect::<Vec<_>>(),
        "tools": [],
        "tool_choice": "auto",
        "config": {"max_tokens": call.request.max_tokens, "temperature": call.request.temperature, "seed": call.request.seed},
        "output": {"model": call.model, "choices": choices, "usage": usage},
        "error": call.error,
    })
}

fn sample(stored: &Stored, task: &Value, row: Row<'_>, winner: Option<&Winner>) -> Result<Value, AnalysisError> {
    let (fields, key) = (row_fields(stored, row, &Value::Null, winner), row.key());
    let (mut events, mut messages, mut output) = (Vec::new(), Vec::new(), json!({}));
    if let Some((record, _)) = winner {
        let calls = stored.transcript(record)?.calls;
        events.extend(calls.iter().map(|call| event(call, record.started_at)));
        messages.extend(
            calls.last().iter().flat_map(|last| last.request.prompt.messages.iter().map(message).chain(reply(last))),
        );
        output = events.last().map_or(output, |last| last["output"].clone());
    }
    let grade = if fields[metric::PASSED] == true { "C" } else { "I" };
    let scores = json!({metric::PASSED: {"value": grade, "answer": fields["answer"], "explanation": fields["reason"]}});
    Ok(json!({
        "id": format!("{}/{}", key.task_id, arm_name(&key.model, &key.condition, &key.budget, key.catalog_size)),
        "epoch": key.repeat + 1,
        "input": stored.suite.question(task),
        "target": Some(&task["target"]).filter(|target| target.is_string() || target.is_array()).unwrap_or(&json!("")),
        "messages": messages,
        "output": output,
        "scores": fields[metric::PASSED].is_boolean().then_some(scores),
        "events": events,
        "metadata": fields,
    }))
}

pub fn write(stored: &Stored, report: &Report, out: &mut impl Write) -> Result<(), AnalysisError> {
    let (header, tasks) = (header(stored, report).to_string(), stored.tasks()?);
    // Samples come last, so that they need not all be in memory.
    write!(out, "{},\"samples\":[", header.strip_suffix('}').unwrap_or(&header))?;
    stored.each_row(|row, winner| {
        let task = serde_json::from_str(&tasks[row.task_index as usize])?;
        Ok(write!(out, "{}\n{}", if row.index == 0 { "" } else { "," }, sample(stored, &task, row, winner.as_ref())?)?)
    })?;
    Ok(writeln!(out, "]}}")?)
}
