//! C4: phases that pass a Task Frame and a Resolution Packet, with bounded repairs and escalations.

use rtin_core::meter::{Reply, Stop};
use rtin_core::model::{Message, Speaker};
use rtin_core::text::spaced_json;
use serde_json::{Map, Value};

use super::Episode;
use crate::tsp::brief::Brief;
use crate::tsp::prompts::{Handoff, Step};
use crate::tsp::reply::json_object;
use crate::tsp::schemas::{FETCH, PacketSchema, with_fetch};

/// The raw output that later phases of one sample may fetch.
struct Shelf {
    /// References with their text.
    outputs: Vec<(String, String)>,
    fetches_left: u32,
}

impl Shelf {
    fn references(&self) -> Vec<&str> {
        self.outputs.iter().filter(|_| self.fetches_left > 0).map(|(reference, _)| reference.as_str()).collect()
    }

    fn requested_by(&self, reply: &str) -> Option<&(String, String)> {
        let in_json =
            || Some(json_object(reply, |object| object.contains_key(FETCH))?.get(FETCH)?.as_str()?.to_owned());
        let in_text = || Some(reply.trim().lines().last()?.strip_prefix("Fetch:")?.trim().trim_matches('"').to_owned());
        let wanted = in_json().or_else(in_text).filter(|_| self.fetches_left > 0)?;
        self.outputs.iter().find(|(reference, _)| *reference == wanted)
    }
}

fn reference_to(phase: &str) -> String {
    format!("raw:{phase}")
}

/// A valid frame or packet as the next phase sees it: notes stay behind in the raw output, and each quote gains its
/// byte offsets in the source, or null where the source does not hold it.
pub fn handoff(mut object: Map<String, Value>, phase: &str, brief: &Brief) -> String {
    object.shift_remove("notes");
    let claims = object.get_mut("claims").and_then(Value::as_array_mut).into_iter().flatten();
    let evidence = claims.filter_map(|claim| claim.get_mut("evidence")?.as_array_mut()).flatten();
    for evidence in evidence.filter_map(Value::as_object_mut) {
        let span = || {
            let quote = evidence.get("quote")?.as_str().filter(|quote| !quote.trim().is_empty())?;
            let start = brief.source_text(evidence.get("source")?.as_str()?)?.find(quote)?;
            Some(vec![start, start + quote.len()])
        };
        let span = span();
        evidence.insert("span".into(), span.into());
    }
    object.insert("raw".into(), reference_to(phase).into());
    spaced_json(&object.into())
}

fn continue_with(messages: &mut Vec<Message>, reply: String, follow_up: String) {
    messages.extend([Message::new(Speaker::Assistant, reply), Message::new(Speaker::User, follow_up)]);
}

impl Episode<'_> {
    pub(super) async fn typed_handoff(&mut self) -> Result<Option<Reply>, Stop> {
        let (prompts, nothing) = (&self.tsp.prompts, Handoff::default());
        let shelf = &mut Shelf { outputs: Vec::new(), fetches_left: self.tsp.settings.escalations };
        let Some(frame) = &self.typed_phase(Step::Frame, nothing, &prompts.frame, shelf).await? else {
            return Ok(None);
        };
        let Some(packet) =
            &self.typed_phase(Step::Packet, Handoff { frame, ..nothing }, &prompts.packet, shelf).await?
        else {
            return Ok(None);
        };
        let mut messages = self.messages(Step::Close, Handoff { frame, packet, ..nothing })?;
        self.reply_after_fetches(Step::Close, 0, &mut messages, shelf).await.map(Some)
    }

    /// Returns what the next phase is handed, or `None` once the repairs are used up.
    async fn typed_phase(
        &mut self,
        step: Step,
        earlier: Handoff<'_>,
        schema: &PacketSchema,
        shelf: &mut Shelf,
    ) -> Result<Option<String>, Stop> {
        let (_, phase, _) = step.parts();
        let mut messages = self.messages(step, earlier)?;
        for repair in 0..=self.tsp.settings.repairs {
            let reply = self.reply_after_fetches(step, repair, &mut messages, shelf).await?;
            let object = schema.read(&reply.text);
            self.tally.repairs += u64::from(repair > 0);
            self.tally.count_reply(object.is_ok());
            match object {
                Ok(object) => {
                    shelf.outputs.push((reference_to(phase), reply.text));
                    return Ok(Some(handoff(object, phase, self.brief)));
                }
                Err(problem) => continue_with(&mut messages, reply.text, self.tsp.prompts.repair(&problem)?),
            }
        }
        Ok(None)
    }

    async fn reply_after_fetches(
        &mut self,
        step: Step,
        repair: u32,
        messages: &mut Vec<Message>,
        shelf: &mut Shelf,
    ) -> Result<Reply, Stop> {
        let mut suffix = if repair == 0 { String::new() } else { format!("/repair-{repair}") };
        loop {
            let schema = self.schema(step).map(|schema| with_fetch(schema, &shelf.references()));
            let reply = self.call(step, &suffix, messages.clone(), schema).await?;
            let Some((reference, text)) = shelf.requested_by(&reply.text) else { return Ok(reply) };
            continue_with(messages, reply.text, self.tsp.prompts.fetched(reference, text)?);
            shelf.fetches_left -= 1;
            self.tally.escalations += 1;
            suffix += "/fetch";
        }
    }
}
