//! C1 to C5 around the tool loop: Beginning frames the request, Middle runs the loop, End closes.

use std::sync::Arc;

use rtin_core::meter::{Call, Stop};
use rtin_core::model::{Message, Speaker};
use rtin_core::text::spaced_json;
use serde_json::{Value, json};

use super::Episode;
use super::action::{Action, Closing, any_of, closing_keys, form, read_json};
use crate::condition::Structure;
use crate::prompts::Handoff;
use crate::settings::Constrain;
use rtin_eval::json_reply::PacketSchema;
use rtin_eval::objects::{Object, objects_in};

const REFERENCES: [&str; 2] = ["raw:beginning", "raw:middle"];
const SUMMARISER: &str = "summariser";

fn continue_with(messages: &mut Vec<Message>, reply: String, follow_up: String) {
    messages.extend([Message::new(Speaker::Assistant, reply), Message::new(Speaker::User, follow_up)]);
}

/// At most `most` sub-goals, the last taking all that remain. One empty goal means that Middle does not split.
fn goals(frame: &Object, most: usize) -> Vec<String> {
    let listed = frame.get("subtasks").and_then(Value::as_array).into_iter().flatten();
    let mut goals: Vec<_> =
        listed.filter_map(Value::as_str).map(str::trim).filter(|goal| !goal.is_empty()).map(str::to_owned).collect();
    if goals.len().min(most) < 2 {
        return vec![String::new()];
    }
    let last = goals.split_off(goals.len().min(most) - 1).join("; then ");
    goals.push(last);
    goals
}

impl Episode<'_> {
    pub(super) async fn run(&mut self, structure: Structure) -> Result<(), Stop> {
        let start = Handoff { request: self.request, ..Handoff::default() };
        self.closing = match structure {
            Structure::Plain => self.tool_loop("main", "", start).await?.closing,
            Structure::PlanFirst => self.tool_loop("main", "", Handoff { plan_first: true, ..start }).await?.closing,
            Structure::RawHandoff => self.in_prose(start, false).await?,
            Structure::SummaryHandoff => self.in_prose(start, true).await?,
            Structure::TypedHandoff => self.typed(start, 1).await?,
            Structure::Recursive => self.typed(start, self.suite.settings.children as usize).await?,
            Structure::Program => self.program(start).await?,
        };
        Ok(())
    }

    fn first_message(&self, file: &str, handoff: Handoff<'_>) -> Result<Vec<Message>, Stop> {
        Ok(vec![Message::new(Speaker::User, self.suite.prompts.phase(file, handoff)?)])
    }

    /// A call that shows no tools.
    async fn ask(
        &self,
        role: &'static str,
        step: String,
        messages: Vec<Message>,
        schema: Option<Arc<Value>>,
    ) -> Result<String, Stop> {
        let settings = &self.suite.settings;
        let (schema, max_tokens) = (
            schema.filter(|_| settings.constrain != Constrain::Nothing),
            (role == SUMMARISER).then_some(settings.summary_tokens),
        );
        let call = Call {
            role,
            step,
            sample: self.sample,
            prompt: messages.into(),
            without_catalog: None,
            schema,
            max_tokens,
        };
        Ok(self.call(call).await?.text)
    }

    async fn summary(&self, phase: &str, start: Handoff<'_>, notes: &str) -> Result<String, Stop> {
        self.ask(
            SUMMARISER,
            format!("{phase}-summary"),
            self.first_message("summary.md", Handoff { notes, ..start })?,
            None,
        )
        .await
    }

    async fn in_prose(&mut self, start: Handoff<'_>, summarised: bool) -> Result<Option<Closing>, Stop> {
        let plan = self.ask("beginning", "beginning".into(), self.first_message("beginning.md", start)?, None).await?;
        let beginning = &if summarised { self.summary("beginning", start, &plan).await? } else { plan };
        let log = self.tool_loop("middle", "middle/", Handoff { beginning, ..start }).await?.log;
        let middle = &if summarised { self.summary("middle", start, &log).await? } else { log };
        self.end(Handoff { beginning, middle, ..start }, None).await
    }

    async fn typed(&mut self, start: Handoff<'_>, most_children: usize) -> Result<Option<Closing>, Stop> {
        let (prompts, start) = (&self.suite.prompts, Handoff { typed: true, ..start });
        let messages = self.first_message("frame.md", start)?;
        let Some((frame, raw_frame)) = self.filled_in(&prompts.frame, "beginning", "beginning", messages).await? else {
            return Ok(None);
        };
        let (goals, beginning) = (goals(&frame, most_children), &spaced_json(&frame.into()));

        // Children run in turn, since one may need what another found.
        let (mut packets, mut logs) = (Vec::new(), Vec::new());
        for (number, goal) in (1..).zip(&goals) {
            let name = if goal.is_empty() { "middle/".to_owned() } else { format!("middle/child-{number}/") };
            self.tally.children += u64::from(!goal.is_empty());
            let handoff = Handoff { beginning, middle: &packets.join("\n"), goal, ..start };
            let log = self.tool_loop("middle", &name, handoff).await?.log;
            let messages = self.first_message("packet.md", Handoff { notes: &log, ..handoff })?;
            let Some((packet, _)) =
                self.filled_in(&prompts.packet, "middle", &format!("{name}packet"), messages).await?
            else {
                return Ok(None);
            };
            let part = Some(("part".to_owned(), goal.as_str().into())).filter(|_| !goal.is_empty());
            packets.push(spaced_json(&Value::Object(part.into_iter().chain(packet).collect())));
            logs.push(log);
            if self.turns_left == 0 {
                break;
            }
        }
        self.end(Handoff { beginning, middle: &packets.join("\n"), ..start }, Some([&raw_frame, &logs.join("\n")]))
            .await
    }

    /// A valid frame or packet without its notes, and the reply that held it. `None` once the repairs are used up.
    async fn filled_in(
        &mut self,
        schema: &PacketSchema,
        role: &'static str,
        name: &str,
        mut messages: Vec<Message>,
    ) -> Result<Option<(Object, String)>, Stop> {
        for repair in 0..=self.suite.settings.repairs {
            let step = if repair == 0 { name.to_owned() } else { format!("{name}/repair-{repair}") };
            let reply = self.ask(role, step, messages.clone(), Some(Arc::new(schema.as_written()))).await?;
            let object = schema.read(&reply);
            self.tally.repairs += u64::from(repair > 0);
            self.count_reply(object.is_ok());
            match object {
                Ok(mut object) => {
                    object.shift_remove("notes");
                    return Ok(Some((object, reply)));
                }
                Err(problem) => continue_with(&mut messages, reply, self.suite.prompts.repair(&problem)?),
            }
        }
        Ok(None)
    }

    /// `raw` holds what each of [`REFERENCES`] fetches.
    async fn end(&mut self, handoff: Handoff<'_>, raw: Option<[&str; 2]>) -> Result<Option<Closing>, Stop> {
        let mut fetches_left = raw.map_or(0, |_| self.suite.settings.escalations);
        let (mut messages, mut step) =
            (self.first_message("end.md", Handoff { can_fetch: fetches_left > 0, ..handoff })?, "end".to_owned());
        loop {
            let fetch = (fetches_left > 0).then(|| ("fetch", json!({"enum": REFERENCES})));
            let schema = any_of(closing_keys().into_iter().chain(fetch).map(|key| form([key])));
            let reply = self.ask("end", step.clone(), messages.clone(), Some(schema)).await?;
            let wanted =
                objects_in(&reply).find_map(|object| object.get("fetch").cloned()).filter(|_| fetches_left > 0);
            let fetched = REFERENCES
                .into_iter()
                .zip(raw.into_iter().flatten())
                .find(|(reference, _)| wanted.as_ref().is_some_and(|wanted| wanted == reference));
            let Some((reference, text)) = fetched else {
                let closing = if let Action::Close(closing) = read_json(&reply) { Some(closing) } else { None };
                self.count_reply(closing.is_some());
                return Ok(closing);
            };
            continue_with(&mut messages, reply, self.suite.prompts.fetched(reference, text)?);
            (fetches_left, step) = (fetches_left - 1, step + "/fetch");
            self.tally.escalations += 1;
        }
    }
}
