//! An episode whose agent is the study's own program. It has the built-in agent's view, executor and turns.

use rtin_core::meter::Stop;
use rtin_core::model::{Message, Speaker, ToolCall};
use rtin_core::program::{ProgramRequest, Tools};
use serde_json::{Map, Value, json};

use super::Episode;
use super::action::{Action, Closing, read_call, read_json};
use crate::prompts::Handoff;

impl Episode<'_> {
    /// The tools in view, as a chat request lists them.
    fn hand_over_tools(&self) -> Value {
        self.definitions(self.view.tools()).iter().map(|tool| json!({"type": "function", "function": tool})).collect()
    }

    pub(super) async fn program(&mut self, start: Handoff<'_>) -> Result<Option<Closing>, Stop> {
        let mut messages = self.prompt_showing(self.view.tools())?.messages;
        messages.push(Message::new(Speaker::User, self.suite.prompts.phase("middle.md", start)?));
        let task = json!({"messages": messages, "schema": self.turn_schema(false), "tools": self.hand_over_tools()});
        let (meter, sample, text) = (self.meter, self.sample, self.request);
        let exit = meter.run_program(ProgramRequest { sample, text, task, tools: Some(self) }).await?;
        self.has_overflowed = exit.has_overflowed;
        let Some(printed) = exit.printed else { return Ok(self.closing.take()) };
        Ok(self.closing.take().or_else(|| match read_json(&printed) {
            Action::Close(closing) => Some(closing),
            _ => Some(printed.trim()).filter(|text| !text.is_empty()).map(|text| Closing::Answer(text.to_owned())),
        }))
    }

    fn has_ended(&self) -> bool {
        self.closing.is_some() || self.turns_left == 0
    }
}

impl Tools for Episode<'_> {
    fn call(&mut self, name: String, arguments: String) -> Map<String, Value> {
        let before = self.view.tools().to_vec();
        let (action, _) = read_call(&ToolCall::new("", name, arguments), &self.suite.cards);
        let result = match action {
            _ if self.has_ended() => json!({"error": "The episode has ended."}),
            Action::Close(closing) => {
                self.closing = Some(closing);
                json!({"ok": true})
            }
            action => {
                self.turns_left -= 1;
                self.act(action)
            }
        };
        let tools = (before != self.view.tools() && !self.has_ended()).then(|| self.hand_over_tools());
        let fields = [("result", result), ("ended", self.has_ended().into()), ("tools", tools.into())];
        fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    fn on_reply(&mut self) {
        self.shown.extend(self.view.tools());
    }
}
