//! The loop of turns: show the tools, read an action, give back its result.

use std::sync::Arc;

use rtin_core::meter::{Call, Reply, Stop};
use rtin_core::model::{Message, Prompt, Speaker, ToolCall};
use rtin_core::text::spaced_json;
use serde_json::{Value, json};

use super::Episode;
use super::action::{Action, Closing, control_tools, read_json, read_native, turn_schema};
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
        for turn in 1..=self.turns_left {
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
            let reply = self.call(call).await?;
            self.shown.extend(&opening.tools);

            let (action, tool_call) =
                if self.is_native() { read_native(&reply, &self.suite.cards) } else { (read_json(&reply.text), None) };
            self.count_reply(!matches!(action, Action::Unparsable(_)));
            log.push(as_written(&reply));
            let result = match action {
                Action::Close(closing) => return Ok(Work { log: log.join("\n"), closing: Some(closing) }),
                action => spaced_json(&self.act(action)),
            };
            self.turns_left -= 1;
            log.push(self.suite.prompts.result(&result)?);
            conversation.extend(match tool_call {
                Some(call) => {
                    // Some servers give no id, and some templates want one of nine letters and digits.
                    let id = if call.id.is_empty() { format!("call{turn:05}") } else { call.id };
                    let tool_call = Some(ToolCall { id, ..call });
                    [(Speaker::Assistant, reply.text), (Speaker::Tool, result)].map(|(role, content)| Message {
                        role,
                        content,
                        tool_call: tool_call.clone(),
                    })
                }
                None => [
                    Message::new(Speaker::Assistant, as_written(&reply)),
                    Message::new(Speaker::User, self.suite.prompts.result(&result)?),
                ],
            });
        }
        Ok(Work { log: log.join("\n"), closing: None })
    }

    /// What the agent is told.
    pub(super) fn act(&mut self, action: Action) -> Value {
        match action {
            Action::Call { route, arguments } => {
                let record = self.executor.call(&route, arguments, self.view.tools());
                self.view.after_call(&record.result, record.shows_an_error());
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

/// A reply as text, its first native call included.
fn as_written(reply: &Reply) -> String {
    let call = reply.tool_calls.first().map_or(String::new(), |call| format!("{}({})", call.name, call.arguments));
    format!("{}\n{call}", reply.text.trim()).trim().to_owned()
}
