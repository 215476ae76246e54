//! Worked examples. A file gives each one's plan, work, frame, packet and result, and every step's turn is made of those.

use std::collections::BTreeMap;

use rtin_core::text::spaced_json;
use rtin_core::transcript::Packet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::brief::{Brief, Form};
use super::conditions::Phase;
use super::packets::{handed_on, merge};
use super::prompts::{Handoff, Step};
use super::schemas::PacketSchema;
use rtin_eval::objects::Object;
use rtin_eval::templates::{PromptError, PromptFiles, in_file, text_of};

/// Each form's file, and its list there.
const LISTS: [(Form, &str, &str); 5] = [
    (Form::Plain, "examples.toml", "plain"),
    (Form::Artifact, "examples.toml", "structured"),
    (Form::Claims, "examples-synthesis.toml", "example"),
    (Form::Plan, "examples-planning.toml", "example"),
    (Form::Patch, "examples-repository.toml", "example"),
];
const CHILD: &str = "child-1";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    task: Brief,
    plan: String,
    plan_summary: String,
    work: String,
    work_summary: String,
    frame: String,
    packet: String,
    result: String,
}

pub struct Example {
    written: Written,
    outline: Brief,
    sourceless: Brief,
    planned: String,
    handed_frame: String,
    handed_packet: String,
    /// As though one child had done the work.
    merge_of_packets: String,
    merge_of_summaries: String,
    merged_packet: String,
    handed_merged_packet: String,
    merged_result: String,
}

pub fn read(
    files: &PromptFiles,
    wanted: usize,
    frame: &PacketSchema,
    packet: &PacketSchema,
) -> Result<BTreeMap<Form, Vec<Example>>, PromptError> {
    let list = |(form, file, key): (Form, &str, &str)| {
        let mut lists: BTreeMap<String, Vec<Written>> = toml::from_str(text_of(files, file)?).map_err(in_file(file))?;
        let written = lists.remove(key).unwrap_or_default();
        if written.len() < wanted.max(1) {
            return Err(in_file(file)(format!("it has {} of [[{key}]], and needs {}", written.len(), wanted.max(1))));
        }
        let examples = written.into_iter().map(|written| Example::new(written, form, frame, packet));
        Ok((form, examples.collect::<Result<_, _>>().map_err(in_file(file))?))
    };
    LISTS.into_iter().map(list).collect()
}

/// The object with each claim resting on the claim of that id in `cell`.
fn citing(mut object: Object, cell: &str) -> Object {
    let claims = object.get_mut("claims").and_then(Value::as_array_mut).into_iter().flatten();
    for claim in claims.filter(|claim| claim.is_object()) {
        claim["evidence"] = json!([{"claim": format!("{cell}/{}", claim["id"].as_str().unwrap_or(""))}]);
    }
    object
}

impl Example {
    fn new(mut written: Written, form: Form, frame: &PacketSchema, packet: &PacketSchema) -> Result<Self, String> {
        written.task.form = form;
        let Written { task, plan, work, result, .. } = &written;
        let (frame, packet) = (frame.read(&written.frame)?, packet.read(&written.packet)?);
        let handed = |object: &Object, cell| spaced_json(&handed_on(object.clone(), cell, task).body);
        let merged = citing(packet.clone(), CHILD);
        let fields = serde_json::from_str::<Object>(result).ok();
        let with_plan = |fields| Object::from_iter([("plan".to_owned(), json!(plan))].into_iter().chain(fields));
        Ok(Self {
            outline: task.outline(),
            sourceless: task.with_sources(Vec::new()),
            planned: fields
                .clone()
                .map_or(format!("Plan: {plan}\n{result}"), |object| spaced_json(&with_plan(object).into())),
            handed_frame: handed(&frame, "beginning"),
            handed_packet: handed(&packet, "middle"),
            merge_of_packets: merge(&[handed_on(packet.clone(), CHILD, task)]).shown,
            merge_of_summaries: merge(&[Packet { cell: CHILD.into(), body: json!(work) }]).shown,
            handed_merged_packet: handed(&merged, "middle"),
            merged_packet: spaced_json(&merged.into()),
            merged_result: fields.map_or(result.clone(), |fields| spaced_json(&citing(fields, "middle").into())),
            written,
        })
    }

    /// What the step is shown and handed, and its reply.
    pub fn at(&self, step: Step, dropped: Option<Phase>) -> (&Brief, Handoff<'_>, &str) {
        let Written { task, plan, plan_summary, work, work_summary, frame, packet, result } = &self.written;
        let nothing = Handoff::default();
        let raw = Handoff { beginning: plan, middle: work, ..nothing };
        let summarised = Handoff { beginning: plan_summary, middle: work_summary, ..nothing };
        let typed = Handoff { frame: &self.handed_frame, packet: &self.handed_packet, ..nothing };
        let merged = Handoff { children: &self.merge_of_packets, packet: &self.handed_merged_packet, ..typed };
        let (brief, handoff, reply) = match step {
            Step::Direct | Step::Same => (task, nothing, result),
            Step::PlanThenAnswer => (task, nothing, &self.planned),
            Step::Beginning => (task, nothing, plan),
            Step::Middle => (task, raw, work),
            Step::End => (task, raw, result),
            Step::BeginningSummary => (&self.sourceless, Handoff { notes: plan, ..nothing }, plan_summary),
            Step::MiddleSummary => (&self.sourceless, Handoff { notes: work, ..nothing }, work_summary),
            Step::MiddleAfterSummary => (task, summarised, work),
            Step::EndAfterSummaries => (task, summarised, result),
            Step::Frame => (task, nothing, frame),
            Step::Packet | Step::Child => (task, typed, packet),
            Step::Close => (task, typed, result),
            Step::ChildSummary => (task, typed, work),
            Step::Merge => (&self.outline, merged, &self.merged_packet),
            Step::MergeSummaries => (&self.outline, Handoff { children: &self.merge_of_summaries, ..typed }, packet),
            Step::CloseMerged => (&self.outline, merged, &self.merged_result),
        };
        let handoff = match dropped {
            None => handoff,
            Some(Phase::Beginning) => Handoff { beginning: "", frame: "", ..handoff },
            Some(Phase::Middle | Phase::End) => Handoff { middle: "", packet: "", ..handoff },
        };
        (brief, handoff, reply)
    }
}
