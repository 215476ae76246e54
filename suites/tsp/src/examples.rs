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
    /// The one call of C0, and of C1, reasons as the phases do before it gives the result.
    reasoned: String,
    planned: String,
    /// With the same reasoning as their notes.
    noted_frame: String,
    noted_packet: String,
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

/// The object's text, with these fields before its own.
fn preceded_by(first: &[(&str, &String)], object: &Object) -> String {
    let first = first.iter().map(|(key, text)| ((*key).to_owned(), json!(text)));
    spaced_json(&Object::from_iter(first.chain(object.clone())).into())
}

/// A frame's or packet's text, with notes if its schema has a place for them.
fn noted(notes: &String, object: &Object, schema: &PacketSchema) -> String {
    let has_notes = schema.schema.get("properties").is_some_and(|properties| properties.get("notes").is_some());
    preceded_by(has_notes.then_some(("notes", notes)).as_slice(), object)
}

impl Example {
    fn new(
        mut written: Written,
        form: Form,
        frame_schema: &PacketSchema,
        packet_schema: &PacketSchema,
    ) -> Result<Self, String> {
        written.task.form = form;
        let Written { task, plan, work, result, .. } = &written;
        let (frame, packet) = (frame_schema.read(&written.frame)?, packet_schema.read(&written.packet)?);
        let handed = |object: &Object, cell| spaced_json(&handed_on(object.clone(), cell, task).body);
        let merged = citing(packet.clone(), CHILD);
        let fields = serde_json::from_str::<Object>(result).ok();
        let (reasoned, planned) = match &fields {
            Some(fields) => (
                preceded_by(&[("reasoning", work)], fields),
                preceded_by(&[("plan", plan), ("reasoning", work)], fields),
            ),
            None => (format!("{work}\n{result}"), format!("Plan: {plan}\n{work}\n{result}")),
        };
        Ok(Self {
            outline: task.outline(),
            sourceless: task.with_sources(Vec::new()),
            reasoned,
            planned,
            noted_frame: noted(plan, &frame, frame_schema),
            noted_packet: noted(work, &packet, packet_schema),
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
        let Written { task, plan, plan_summary, work, work_summary, result, .. } = &self.written;
        let (frame, packet) = (&self.noted_frame, &self.noted_packet);
        let nothing = Handoff::default();
        let raw = Handoff { beginning: plan, middle: work, ..nothing };
        let summarised = Handoff { beginning: plan_summary, middle: work_summary, ..nothing };
        let typed = Handoff { frame: &self.handed_frame, packet: &self.handed_packet, ..nothing };
        let merged = Handoff { children: &self.merge_of_packets, packet: &self.handed_merged_packet, ..typed };
        let (brief, handoff, reply) = match step {
            Step::Direct | Step::Same => (task, nothing, &self.reasoned),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prompts::builtin_prompts;

    #[test]
    fn every_condition_s_examples_show_the_work_before_the_result() {
        let files = builtin_prompts();
        let schema = |name| PacketSchema::parse(text_of(&files, name).unwrap()).unwrap();
        let (frame, packet) = (schema("frame.schema.json"), schema("packet.schema.json"));
        for (form, examples) in read(&files, 2, &frame, &packet).unwrap() {
            for example in examples {
                let Written { plan, work, result, .. } = &example.written;
                let reply = |step| example.at(step, None).2;
                if form == Form::Plain {
                    assert_eq!(reply(Step::Direct), format!("{work}\n{result}"));
                    assert_eq!(reply(Step::PlanThenAnswer), format!("Plan: {plan}\n{work}\n{result}"));
                } else {
                    let (plan, work, fields) = (json!(plan), json!(work), &result[1..]);
                    assert_eq!(reply(Step::Direct), format!(r#"{{"reasoning": {work}, {fields}"#));
                    assert_eq!(
                        reply(Step::PlanThenAnswer),
                        format!(r#"{{"plan": {plan}, "reasoning": {work}, {fields}"#)
                    );
                }
                assert_eq!(frame.read(reply(Step::Frame)).unwrap()["notes"], *plan);
                assert_eq!(packet.read(reply(Step::Packet)).unwrap()["notes"], *work);
            }
        }
    }
}
