//! The loop of turns: show the tools, read an action, give back its result.

use std::sync::Arc;

use rtin_core::meter::{Call, Stop};
use rtin_core::model::{Message, Prompt, Speaker, ToolCall};
use rtin_core::text::spaced_json;
use serde_json::{Value, json};

use super::Episode;
use super::action::{Action, Closing, control_tools, read_json, read_native, turn_schema};
use crate::executor::Fate;
use crate::prompts::Handoff;
use crate::settings::{Calling, Constrain};

/// All of a turn's request but the conversation. A large catalog's is costly to make, so it lasts while its tools do.
struct Opening {
    tools: Vec<usize>,
    plan_first: bool,
    prompt: Prompt,
    without_catalog: Prompt,
    schema: Option<Arc<Value>>,
}

/// What a loop did.
pub struct Work {
    /// Each reply and result, for later phases to read.
    pub log: String,
    pub closing: Option<Closing>,
}

impl Episode<'_> {
    fn is_native(&self) -> bool {
        self.suite.settings.calling == Calling::Native
    }

    /// In the form of native calling, with the agent's own actions.
    pub(super) fn definitions(&self, tools: &[usize]) -> Vec<Arc<Value>> {
        let cards = tools.iter().map(|tool| Arc::clone(&self.suite.cards.all[*tool].definition));
        cards.chain(control_tools(self.view.can_widen())).collect()
    }

    pub(super) fn prompt_showing(&self, tools: &[usize]) -> Result<Prompt, Stop> {
        let (cards, can_widen) = (tools.iter().map(|tool| &self.suite.cards.all[*tool]), self.view.can_widen());
        let (signatures, tools) = match self.is_native() {
            true => (Vec::new(), self.definitions(tools)),
            false => (cards.map(|card| card.signature.as_str()).collect(), Vec::new()),
        };
        Ok(Prompt {
            messages: vec![Message::new(Speaker::System, self.suite.prompts.system(&signatures, can_widen)?)],
            tools,
        })
    }

    pub(super) fn turn_schema(&self, plan_first: bool) -> Option<Arc<Value>> {
        let (tools, can_widen) = (self.view.tools(), self.view.can_widen());
        let route = |tool: &usize| self.suite.catalog.tools()[*tool].route.as_str();
        match self.suite.settings.constrain {
            _ if self.is_native() => None,
            Constrain::Nothing => None,
            Constrain::Route => {
                let any = (
                    json!({"enum": tools.iter().map(route).collect::<Value>()}),
                    json!({"type": "object", "additionalProperties": true}),
                );
                Some(turn_schema(Some(any).filter(|_| !tools.is_empty()).into_iter(), can_widen, plan_first))
            }
            Constrain::Arguments => {
                let call = |tool| {
                    (json!({"const": route(tool)}), self.suite.cards.all[*tool].definition["parameters"].clone())
                };
                Some(turn_schema(tools.iter().map(call), can_widen, plan_first))
            }
        }
    }

    fn opening(&self, plan_first: bool) -> Result<Opening, Stop> {
        let (tools, schema) = (self.view.tools(), self.turn_schema(plan_first));
        Ok(Opening {
            tools: tools.to_vec(),
            plan_first,
            prompt: self.prompt_showing(tools)?,
            without_catalog: self.prompt_showing(&[])?,
            schema,
        })
    }

    /// Runs until the agent closes or the turns are used up. `name` begins each call's step.
    pub(super) async fn tool_loop(
        &mut self,
        role: &'static str,
        name: &str,
        handoff: Handoff<'_>,
    ) -> Result<Work, Stop> {
        let mut conversation = vec![Message::new(Speaker::User, self.suite.prompts.phase("middle.md", handoff)?)];
        let (mut log, mut opening) = (Vec::new(), self.opening(handoff.plan_first)?);
        let mut turn = 0;
        while self.turns_left > 0 {
            turn += 1;
            if opening.tools != self.view.tools() || (opening.plan_first && turn > 1) {
                opening = self.opening(false)?;
            }
            let continued = |start: &Prompt| Prompt {
                messages: [&start.messages[..], &conversation].concat(),
                tools: start.tools.clone(),
            };
            let call = Call {
                role,
                step: format!("{name}turn-{turn}"),
                sample: self.sample,
                prompt: continued(&opening.prompt),
                without_catalog: Some(continued(&opening.without_catalog)),
                schema: opening.schema.clone(),
                max_tokens: None,
            };
            let mut reply = self.call(call).await?;
            self.shown.extend(&opening.tools);
            if self.is_native() {
                reply = super::unparsed::parsed(reply)?;
            }
            let actions = if self.is_native() {
                read_native(&reply, &self.suite.cards)
            } else {
                vec![(read_json(&reply.text), None)]
            };
            self.count_reply(actions.iter().all(|(action, _)| !matches!(action, Action::Unparsable(_))));

            // Several calls in one reply are taken as if they had come one by one.
            for (position, (action, tool_call)) in actions.into_iter().enumerate().take(self.turns_left as usize) {
                let text = std::mem::take(&mut reply.text);
                let written = as_written(&text, reply.tool_calls.get(position));
                log.push(written.clone());
                let result = match action {
                    Action::Close(closing) => return Ok(Work { log: log.join("\n"), closing: Some(closing) }),
                    action => spaced_json(&self.act(action)),
                };
                self.turns_left -= 1;
                log.push(self.suite.prompts.result(&result)?);
                conversation.extend(match tool_call {
                    Some(call) => {
                        // Some servers give no id, and some templates want one of nine letters and digits.
                        let id =
                            if call.id.is_empty() { format!("call{:05}", turn + 1000 * position) } else { call.id };
                        let tool_call = Some(ToolCall { id, ..call });
                        [(Speaker::Assistant, text), (Speaker::Tool, result)].map(|(role, content)| Message {
                            role,
                            content,
                            tool_call: tool_call.clone(),
                        })
                    }
                    None => [
                        Message::new(Speaker::Assistant, written),
                        Message::new(Speaker::User, self.suite.prompts.result(&result)?),
                    ],
                });
            }
        }
        Ok(Work { log: log.join("\n"), closing: None })
    }

    /// What the agent is told.
    pub(super) fn act(&mut self, action: Action) -> Value {
        match action {
            Action::Call { route, arguments } => {
                let record = self.executor.call(&route, arguments, self.view.tools());
                // A stray call's result has no field of the world's, so it adds nothing to retrieve by.
                let fields = if record.fate == Fate::Stray { &Value::Null } else { &record.result };
                self.view.after_call(fields, record.shows_an_error());
                record.result.clone()
            }
            Action::Unparsable(problem) => {
                self.view.widen();
                json!({"error": problem})
            }
            _ if self.view.widen() => json!({"tools": "More are listed now."}),
            _ => json!({"error": "There are no more tools."}),
        }
    }
}

fn as_written(text: &str, call: Option<&ToolCall>) -> String {
    let call = call.map_or(String::new(), |call| format!("{}({})", call.name, call.arguments));
    format!("{}\n{call}", text.trim()).trim().to_owned()
}
