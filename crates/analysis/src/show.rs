//! One row in full: its calls, packets, verdicts, and the evidence behind them.

use std::fmt::{self, Write};

use rtin_core::manifest::{Layout, Row};
use rtin_core::metric::{self, Metric, MetricGroup, MetricSpec};
use rtin_core::model::Finish;
use rtin_core::row::RowRecord;
use rtin_core::text::{excerpt, grouped, printable, suggest};
use rtin_core::transcript::{CallRecord, Transcript};
use serde_json::{Map, Value, json};

use crate::export::row_fields;
use crate::figures::plain_table;
use crate::figures::{amount, quoted, section};
use crate::stored::Stored;
use crate::suite::SuiteAnalysis;
use crate::{AnalysisError, Bundle};

const CHOICES_LISTED: usize = 30;
/// Of a prompt's last message, unless whole prompts are asked for. Its end has the instruction.
const PROMPT_TAIL_CHARS: usize = 200;

pub struct ShownRow {
    heading: String,
    specs: Vec<MetricSpec>,
    suite: &'static dyn SuiteAnalysis,
    /// As `export` has them.
    fields: Map<String, Value>,
    /// `None` for a row that no attempt ended.
    attempt: Option<(RowRecord, Transcript)>,
    pub whole_prompts: bool,
}

/// Such as `task/C4/8k/0`. It has only the axes on which the run's rows differ, after the task and the condition.
fn name_of(layout: &Layout, row: Row<'_>) -> String {
    let (manifest, key) = (layout.manifest(), row.key());
    let is_sweep = manifest.lineups.iter().filter(|lineup| lineup.conditions.contains(&key.condition)).count() > 1;
    let axes = [
        key.budget.filter(|_| manifest.budgets.len() > 1),
        key.catalog_size.filter(|_| manifest.catalog_sizes.len() > 1).map(|size| size.to_string()),
        (manifest.repeats > 1).then(|| key.repeat.to_string()),
        is_sweep.then_some(key.model),
    ];
    [key.task_id, key.condition].into_iter().chain(axes.into_iter().flatten()).collect::<Vec<_>>().join("/")
}

/// `wanted` is a row's number, its name, or enough of its name to pick one.
pub(crate) fn find<'a>(layout: &'a Layout, wanted: &str) -> Result<Row<'a>, AnalysisError> {
    let refuse = |why: String| Err(AnalysisError::Unsuited(printable(&why)));
    if let Some(row) = wanted.parse().ok().and_then(|index| layout.row(index)) {
        return Ok(row);
    }
    let begins =
        |name: &str, start: &str| name.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let of_task = || layout.rows().filter(|row| begins(wanted, &row.task.id));
    let matching: Vec<_> = of_task().filter(|row| begins(&name_of(layout, *row), wanted)).collect();
    let choices: Vec<_> = if matching.is_empty() { of_task().collect() } else { matching.clone() };
    if let [only] = matching[..] {
        return Ok(only);
    }
    if choices.is_empty() {
        let ids: Vec<_> = layout.manifest().corpus.tasks.iter().map(|task| task.id.as_str()).collect();
        let fix = rtin_core::text::closest(wanted.split('/').next().unwrap_or(""), &ids)
            .map(|id| format!("; {}", suggest(id, &[id])));
        let last = layout.row_count() - 1;
        return refuse(format!(
            "there is no row `{}`: give a number from 0 to {last}, or TASK/CONDITION{}",
            excerpt(wanted, 80),
            fix.unwrap_or_default()
        ));
    }
    let lines =
        choices.iter().take(CHOICES_LISTED).map(|row| format!("\n  {:>5}  {}", row.index, name_of(layout, *row)));
    refuse(format!("`{wanted}` does not name one row; choose among {}:{}", choices.len(), lines.collect::<String>()))
}

impl ShownRow {
    pub fn of(bundle: &Bundle, wanted: &str) -> Result<Self, AnalysisError> {
        let stored = Stored::open(bundle)?;
        let (table, row, mut winner) = (&stored.table, find(stored.layout(), wanted)?, None);
        let task = serde_json::from_str(&stored.tasks()?[row.task_index as usize])?;
        stored.each_row(|visited, found| {
            winner = winner.take().or(found.filter(|_| visited.index == row.index));
            Ok(())
        })?;
        let fields = row_fields(&stored, row, &task, winner.as_ref());
        let attempt =
            winner.map(|(record, _)| stored.transcript(&record).map(|transcript| (record, transcript))).transpose()?;
        let (heading, specs) = (format!("Row {}: {}", row.index, row.key()), table.state().manifest().metrics.clone());
        Ok(Self { heading, specs, suite: stored.suite, fields, attempt, whole_prompts: false })
    }

    /// The line that `export --transcripts` has for it.
    pub fn to_json(&self) -> Value {
        let mut fields = self.fields.clone();
        fields.insert("details".into(), json!(self.attempt.as_ref().map(|(record, _)| &record.details)));
        fields.insert("transcript".into(), json!(self.attempt.as_ref().map(|(_, transcript)| transcript)));
        fields.into()
    }

    fn write(&self, out: &mut String) -> fmt::Result {
        let text = |key: &str| self.fields.get(key).and_then(Value::as_str);
        let verdict = match self.fields.get(metric::PASSED).and_then(Value::as_bool) {
            Some(true) => "passed",
            Some(false) => "did not pass",
            None => "no verdict",
        };
        writeln!(out, "{}\n{}, {verdict}", self.heading, text("outcome").unwrap_or_default())?;
        text("reason").into_iter().try_for_each(|reason| writeln!(out, "{reason}"))?;
        if text("runtime") == Some("fixture") {
            writeln!(out, "The replies are scripted, and are not a model's.")?;
        }
        let Some((record, Transcript { calls, packets, output, .. })) = &self.attempt else { return Ok(()) };
        section(out, "Calls", calls, |out, call| self.write_call(out, call))?;
        section(out, "Packets", packets, |out, packet| match &packet.body {
            Value::Null => writeln!(out, "  {}: failed", packet.cell),
            Value::String(summary) => writeln!(out, "  {}:\n{}", packet.cell, quoted(summary)),
            body => writeln!(out, "  {}:\n{}", packet.cell, quoted(&rtin_core::text::spaced_json(body))),
        })?;
        self.suite.write_details(out, record)?;
        let program = record.details.get("program");
        section(
            out,
            "What was scored",
            output.as_ref().filter(|_| program.is_some() || calls.is_empty()).as_slice(),
            |out, text| writeln!(out, "{}", quoted(text)),
        )?;
        let log = program.and_then(|remarks| remarks["stderr"].as_str()).filter(|log| !log.is_empty());
        section(out, "The program's stderr", log.as_slice(), |out, log| writeln!(out, "{}", quoted(log)))?;
        let others: Vec<_> =
            record.details.iter().filter(|(key, _)| !self.suite.explained_details().contains(&key.as_str())).collect();
        section(out, "Findings", &others, |out, (key, value)| writeln!(out, "  {key}: {value}"))?;

        let figure = |spec: &MetricSpec| {
            let value = match (record.metrics.get(&spec.name), self.fields.get(&spec.name)?) {
                (_, Value::Null) => return None,
                (Some(Metric::Ratio(part, whole)), _) => format!("{}/{}", grouped(*part), grouped(*whole)),
                (Some(Metric::Count(count)), _) if spec.group == MetricGroup::Resource => grouped(*count),
                (_, value) if spec.group == MetricGroup::Resource => amount(value.as_f64()?),
                (_, value) => value.to_string(),
            };
            Some(vec![spec.name.clone(), value])
        };
        writeln!(out, "\n{}", plain_table(&["metric", "value"], self.specs.iter().filter_map(figure)))
    }

    fn write_call(&self, out: &mut String, call: &CallRecord) -> fmt::Result {
        let CallRecord { step, sample, model, request, completion, error, .. } = call;
        write!(out, "  {step}, sample {sample}, on {model}")?;
        if let Some(usage) = completion.as_ref().and_then(|reply| reply.usage) {
            write!(out, ": {} in, {} out", grouped(usage.input_tokens), grouped(usage.output_tokens))?;
        }
        writeln!(
            out,
            "{}",
            if completion.as_ref().is_some_and(|reply| reply.finish == Finish::Length) { ", cut off" } else { "" }
        )?;
        let messages = &request.prompt.messages;
        if self.whole_prompts {
            messages
                .iter()
                .try_for_each(|message| writeln!(out, "    {:?}:\n{}", message.role, quoted(&message.content)))?;
        } else if let Some(line) = messages.last().and_then(|message| message.content.lines().last()) {
            writeln!(out, "    asked: {}", excerpt(line, PROMPT_TAIL_CHARS))?;
        }
        for reply in completion.iter() {
            reply.reasoning.iter().try_for_each(|reasoning| writeln!(out, "    reasoning:\n{}", quoted(reasoning)))?;
            reply.refusal.iter().try_for_each(|words| writeln!(out, "    refused:\n{}", quoted(words)))?;
            writeln!(out, "    reply:\n{}", quoted(&reply.text))?;
            reply
                .tool_calls
                .iter()
                .try_for_each(|call| writeln!(out, "    called {} with {}", call.name, call.arguments))?;
        }
        error.iter().try_for_each(|error| writeln!(out, "    error: {error}"))
    }
}

impl fmt::Display for ShownRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write(&mut text)?;
        f.write_str(&printable(&text))
    }
}
