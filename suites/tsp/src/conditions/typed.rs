//! C4: phases that pass a Task Frame and a Resolution Packet, with bounded repairs and escalations.

use rtin_core::meter::{Reply, Stop};
use rtin_core::model::{Message, Speaker};
use rtin_core::text::spaced_json;

use super::{Episode, Phase, Turn};
use crate::packets::{as_result, handed_on, raw_reference};
use crate::prompts::{Handoff, Step};
use crate::schemas::{FETCH, with_fetch};
use rtin_eval::reading::marker::json_object;

/// What later phases of one sample may fetch.
#[derive(Default)]
pub struct Shelf {
    /// References with their text.
    pub items: Vec<(String, String)>,
    pub fetches_left: u32,
}

impl Shelf {
    fn references(&self) -> Vec<&str> {
        self.items.iter().filter(|_| self.fetches_left > 0).map(|(reference, _)| reference.as_str()).collect()
    }

    fn requested_by(&self, reply: &str) -> Option<&(String, String)> {
        let in_json =
            || Some(json_object(reply, |object| object.contains_key(FETCH))?.get(FETCH)?.as_str()?.to_owned());
        let in_text = || Some(reply.trim().lines().last()?.strip_prefix("Fetch:")?.trim().trim_matches('"').to_owned());
        let wanted = in_json().or_else(in_text).filter(|_| self.fetches_left > 0)?;
        self.items.iter().find(|(reference, _)| *reference == wanted)
    }
}

fn continue_with(messages: &mut Vec<Message>, reply: String, follow_up: String) {
    messages.extend([Message::new(Speaker::Assistant, reply), Message::new(Speaker::User, follow_up)]);
}

impl Episode<'_> {
    pub(super) fn shelf(&self) -> Shelf {
        Shelf { items: Vec::new(), fetches_left: self.tsp.settings.escalations }
    }

    pub(super) async fn typed_handoff(&mut self) -> Result<Option<Reply>, Stop> {
        let (task, nothing, shelf) = (self.task_text, Handoff::default(), &mut self.shelf());
        let mut frame = String::new();
        if self.has(Phase::Beginning) {
            let Some(reply) = self.typed_phase(Turn::new(Step::Frame, task, nothing), shelf).await? else {
                return Ok(None);
            };
            frame = reply.text;
        }
        self.middle_and_end(Turn::new(Step::Packet, task, Handoff { frame: &frame, ..nothing }), Step::Close, shelf)
            .await
    }

    pub(super) async fn middle_and_end(
        &mut self,
        middle: Turn<'_>,
        end: Step,
        shelf: &mut Shelf,
    ) -> Result<Option<Reply>, Stop> {
        let mut packet = String::new();
        if self.has(Phase::Middle) {
            let Some(reply) = self.typed_phase(middle, shelf).await? else { return Ok(None) };
            if !self.has(Phase::End) {
                // Its claims become the root's, so they are not also a packet to cite.
                let text = self.trail.packets.pop().map(|packet| as_result(&packet.body, self.brief.form));
                return Ok(text.map(|text| Reply { text, ..reply }));
            }
            packet = reply.text;
        }
        let end = Turn::new(end, middle.task, Handoff { packet: &packet, ..middle.handoff });
        self.reply_after_fetches(end, 0, &mut self.messages(end)?, shelf).await.map(Some)
    }

    /// The reply's text is what the next phase is handed. `None` once the repairs are used up.
    pub(super) async fn typed_phase(&mut self, turn: Turn<'_>, shelf: &mut Shelf) -> Result<Option<Reply>, Stop> {
        let prompts = &self.tsp.prompts;
        let schema = if turn.step == Step::Frame { &prompts.frame } else { &prompts.packet };
        let mut messages = self.messages(turn)?;
        for repair in 0..=self.tsp.settings.repairs {
            // A child that has no room for a repair fails alone, and the row goes on.
            if repair > 0 && turn.step == Step::Child && !self.size(turn.role, messages.clone()).await?.fits(1) {
                break;
            }
            let reply = self.reply_after_fetches(turn, repair, &mut messages, shelf).await?;
            let object = schema.read(&reply.text);
            self.tally.repairs += u64::from(repair > 0);
            self.tally.count_reply(object.is_ok());
            match object {
                Ok(object) => {
                    let packet = handed_on(object, turn.name, self.brief);
                    let text = spaced_json(&packet.body);
                    self.trail.packets.push(packet);
                    shelf.items.push((raw_reference(turn.name), reply.text));
                    return Ok(Some(Reply { text, ..reply }));
                }
                Err(problem) => continue_with(&mut messages, reply.text, prompts.repair(&problem)?),
            }
        }
        Ok(None)
    }

    async fn reply_after_fetches(
        &mut self,
        turn: Turn<'_>,
        repair: u32,
        messages: &mut Vec<Message>,
        shelf: &mut Shelf,
    ) -> Result<Reply, Stop> {
        let mut suffix = if repair == 0 { String::new() } else { format!("/repair-{repair}") };
        loop {
            let schema = self.schema(turn.step).map(|schema| with_fetch(schema, &shelf.references()));
            let reply = self.call(turn, &suffix, messages.clone(), schema).await?;
            let Some((reference, text)) = shelf.requested_by(&reply.text) else { return Ok(reply) };
            continue_with(messages, reply.text, self.tsp.prompts.fetched(reference, text)?);
            shelf.fetches_left -= 1;
            self.tally.escalations += 1;
            suffix += "/fetch";
        }
    }
}
